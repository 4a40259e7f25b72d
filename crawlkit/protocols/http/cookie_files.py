"""Reads a `cookies.txt`, as browser extensions, curl and wget write it."""

import functools
import math
import re
import stat
from pathlib import Path

from crawlkit.protocols.http.cookies import Cookie
from crawlkit.urls import host_of, normalize
from crawlkit.user_files import UnreadableError, read_text

# Editors turn tabs into spaces, and drop those before an empty value.
_LINE = re.compile(
    r"""(?P<domain>[^\s/@]+?)(?::\d+)? \s+ (?P<subdomains>true|false) \s+ (?P<path>/[^\t]*?) \s+
    (?P<secure>true|false) (?:\t\t | \s+(?P<expiry>-?\d+(?:\.\d+)?)(?:\ *\t|\ +|$))
    (?P<name>[^\t]*?(?=\t)|\S*) \s* (?P<value>.*)""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_FORM = "domain, TRUE or FALSE, path, TRUE or FALSE, expiry, name and value"
_EXPORT = "Export the cookies in Netscape's format, cookies.txt."
_FROM_1601_S = 11_644_473_600


def read_cookie_file(path: Path) -> tuple[Cookie, ...]:
    """Raises `UnreadableError`, which never quotes the file."""
    try:
        status = path.stat()
    except OSError as error:
        raise UnreadableError(path, f"cannot be read: {error.strerror}. Check the path.") from None
    if not stat.S_ISREG(status.st_mode):
        raise UnreadableError(path, "is not a plain file, which each worker could read.")
    return _read(path, status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=4)
def _read(path: Path, *_version: int) -> tuple[Cookie, ...]:
    text = read_text(path)
    if re.match(r"""\s*(\{|\[\s*[{\]"])""", text):
        raise UnreadableError(path, f"this is JSON. {_EXPORT}")
    cookies = {}
    for number, raw in enumerate(text.split("\n"), start=1):
        line = re.sub(r"(?i)^#HttpOnly_", "", raw.strip())
        if not line or line.startswith("#"):
            continue
        if not (fields := _LINE.fullmatch(line)) or not (cookie := _cookie_in(fields)):
            raise UnreadableError(path, f"a cookie needs a {_FORM}. {_EXPORT}", number)
        if cookie.name:
            cookies[cookie.key] = cookie._replace(http_only=line != raw.strip())
    if not cookies:
        raise UnreadableError(path, f"there is no cookie in it. {_EXPORT}")
    return tuple(cookies.values())


def _cookie_in(fields: re.Match[str]) -> Cookie | None:
    domain, name, value = fields["domain"], fields["name"].strip(), fields["value"]
    host = f"[{domain}]" if ":" in domain and "[" not in domain else domain.removeprefix(".")
    if not (url := normalize(f"http://{host}/")) or _CONTROL.search(name + value):
        return None
    host_only = fields["subdomains"].lower() == "false" and not domain.startswith(".")
    secure, expires_at = fields["secure"].lower() == "true", _moment(float(fields["expiry"] or 0))
    return Cookie(name, value, host_of(url), host_only, fields["path"], secure, expires_at, True)


def _moment(expiry: float) -> float:
    """Besides seconds, exports have Firefox's milliseconds and Chromium's microseconds."""
    if expiry <= 0:
        return math.inf  # A session cookie.
    if expiry > 1e16:
        return expiry / 1e6 - _FROM_1601_S
    return expiry / 1000 if expiry > 1e12 else expiry
