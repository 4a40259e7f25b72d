"""URLs as browsers parse them (WHATWG), reduced to one spelling for each page."""

import functools
import ipaddress
import re
import string
from typing import Any, Literal

import can_ada

PartitionMode = Literal["byHost", "byDomain", "byIP"]

FILE_HOST = "file:"
"""What stands for the host of a `file:` URL. No real host can be spelt this way."""

MARK_DIGITS = 20
_MARK = re.compile(rf"#[A-Z]+-[0-9a-f]{{{MARK_DIGITS}}}(?=#|\Z)")
# It passes over the common escapes that are normal already: punctuation, and bytes beyond ASCII.
_ESCAPE = re.compile(r"%(?![89A-F][0-9A-F]|2[0-9ABCF]|3[A-F])[0-9A-Fa-f]{2}")
_BROKEN_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")


def normalize(url: str) -> str | None:
    """The normal form of an absolute `scheme://` URL, or None if it is not one."""
    parsed = parse(url)
    return None if parsed is None else normal_form(parsed)


def parse(url: str) -> can_ada.URL | None:
    try:
        return can_ada.parse(url)
    except (ValueError, TypeError):  # TypeError is a lone surrogate.
        return None


def absolute(base: str, reference: str) -> str:
    """The reference as a browser would complete it, or as it is if it is no URL."""
    try:
        return (can_ada.parse(base) + reference).href
    except (ValueError, TypeError):
        return reference


def resolve(base: can_ada.URL, reference: str) -> str | None:
    """Like `normalize`, for a link on the page `base`."""
    try:
        return normal_form(base + reference)
    except (ValueError, TypeError):
        return None


def normal_form(parsed: can_ada.URL) -> str | None:
    """It takes the user info out of `parsed`."""
    url = parsed.href
    if not url.startswith(("http://", "https://")):
        url = _spelt_like_http(parsed)
        if not url:
            return None
    elif "@" in url and parsed.has_credentials():
        parsed.username = parsed.password = ""  # They would end up in logs and exports.
        url = parsed.href
    if "#" in url:
        url = url.partition("#")[0]
    if url[-1] == "?" and url.count("?") == 1:
        url = url[:-1]  # Servers take an empty query for none.
    return normal_escapes(url) if "%" in url else url


def normal_escapes(text: str) -> str:
    """RFC 3986 section 6.2.2. Beside a stray "%", decoding could form a new escape."""
    return text if _BROKEN_ESCAPE.search(text) else _ESCAPE.sub(_normal_escape, text)


def _spelt_like_http(parsed: can_ada.URL) -> str:
    """With a canonical host and a path, which WHATWG gives to only a few schemes; or empty."""
    scheme, name = parsed.protocol, parsed.hostname
    if scheme == "file:":
        return "" if name else parsed.href  # A host would be another machine's share.
    as_http = parse(f"http://{name}/") if name and scheme != "javascript:" else None
    if as_http is None:
        return ""
    port = f":{parsed.port}" if parsed.port else ""
    return f"{scheme}//{as_http.hostname}{port}{parsed.pathname or '/'}{parsed.search}"


def _normal_escape(match: re.Match[str]) -> str:
    character = chr(int(match[0][1:], 16))
    return character if character in _UNRESERVED else match[0].upper()


def mark_of(link: str) -> str:
    """What tells a request with a method, headers or a body from the others for its URL.

    It is a fragment such as `#POST-` and a digest, and is empty for a plain GET.
    """
    mark = _MARK.search(link) if "#" in link else None
    return mark[0] if mark else ""


def address_of(link: str) -> str:
    """The URL that a link requests, which is what users are shown."""
    return link.replace(mark, "", 1) if (mark := mark_of(link)) else link


def method_of(link: str) -> str:
    """The method in a link's mark. It is empty for any GET."""
    return mark_of(link)[1:].partition("-")[0].removeprefix("GET")


def origin_of(url: str) -> str:
    """Scheme, host and port of a normalised URL."""
    return url[: url.index("/", url.index(":") + 3)]


def directories_above(url: str) -> list[str]:
    """Of a normalised URL, nearest first."""
    head, start = url.partition("?")[0], len(origin_of(url))
    found = [head[: at + 1] for at in range(len(head) - 1, start - 1, -1) if head[at] == "/"]
    return [directory for directory in found if directory != url]


def host_of(url: str) -> str:
    """The host of a normalised or canonical URL, without port or trailing dot."""
    authority = url.split("/", 3)[2].rpartition("@")[2].lower()
    if authority.startswith("["):
        return authority[: authority.index("]") + 1]
    return authority.partition(":")[0].rstrip(".") or authority or FILE_HOST


def ip_literal(host: str) -> str | None:
    """The address that a normalised host spells out, if it is not a name."""
    if host.startswith("["):
        return host[1:-1]
    if host[-1:].isdigit():
        try:
            return str(ipaddress.IPv4Address(host))
        except ValueError:
            return None
    return None


@functools.lru_cache(maxsize=10_000)
def domain_of(host: str) -> str:
    """The registered domain. An address or a bare name is its own."""
    return host if ip_literal(host) else _public_suffixes().privatesuffix(host) or host


def same_site(one: str, other: str) -> bool:
    """Whether two hosts are in one registered domain. Most pairs need no list of suffixes."""
    if one.rsplit(".", 2)[-2:] != other.rsplit(".", 2)[-2:]:
        return False
    return one == other or domain_of(one) == domain_of(other)


@functools.cache
def _public_suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList  # 0.1 s that most crawls never need.

    return PublicSuffixList()


def queue_key(url: str, mode: PartitionMode) -> str:
    """A normalised URL's queue in the frontier. Not its address, even byIP: that can change."""
    host = host_of(url)
    return domain_of(host) if mode == "byDomain" else host
