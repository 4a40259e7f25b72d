"""A seed as users write it: a URL, optionally followed by tab-separated `key=value` pairs."""

import re
from collections.abc import Collection
from typing import NamedTuple

from crawlkit.links.stored_requests import new_mark
from crawlkit.metadata import MAX_DEPTH, Metadata, first
from crawlkit.protocols.http.request_metadata import asked_request, unsupported_key
from crawlkit.protocols.schemes import WEB, how_to_enable
from crawlkit.urls import normalize, parse
from crawlkit.user_files import unquoted
from topology.settings import ConfigError

MAX_LINE = 65536
_BEFORE_A_URL = re.compile(r"[\s,;|]{1,9}(?=https?://)", re.IGNORECASE)
# A URL may hold a comma, a semicolon or a bar. In these places, one starts a row's next cell.
URL_BEFORE_A_CELL = re.compile(
    r"""https?://(?:
        [^/?\#,;|\s]+ (?=[,;|]) (?![^/\s]*@)                  # In the host.
      | [^/?\#\s]+ / (?=[,|])                                 # After a site's root.
      | [^?\#\s]*? (?:/|\.html?) (?=[,;|][^/=_]{0,300}$)      # After what ends a path.
      | [^?,;|\s]+ (?=[,;|](?:"|(?![\d_])\S*[ ][^=]*$))       # Before a quote, or several words.
    )""",
    re.IGNORECASE | re.VERBOSE,
)


class Seed(NamedTuple):
    url: str
    metadata: Metadata


def split_seeds(line: str) -> list[str]:
    """A line for each URL, where several are joined by commas, semicolons or spaces.

    A URL with others inside it, as in `?from=https://a.test/,https://b.test/`, stays whole.
    What can only be a table's further cells, as in `https://a.test/,Title`, is left out.
    """
    if len(line) > MAX_LINE or not (
        "," in line or ";" in line or "|" in line or line.count("://") > 1
    ):
        return [line]
    written, tab, pairs = line.strip().partition("\t")
    urls = _BEFORE_A_URL.split(written)
    if not all(url[:4].lower() == "http" and url.count("://") == 1 for url in urls[:-1]):
        return [line]
    return [
        (row[0] if (row := URL_BEFORE_A_CELL.match(url)) else url) + tab + pairs for url in urls
    ]


def parse_seed(line: str, schemes: Collection[str] = WEB) -> Seed:
    """`schemes` are those that are enabled."""
    if len(line) > MAX_LINE:
        raise ConfigError(f"the line is longer than {MAX_LINE} characters")
    written, *pairs = map(unquoted, line.strip().split("\t"))
    if "\ufffd" in line or "\0" in line:
        raise ConfigError("the line is not UTF-8 text; save the file as UTF-8")
    url = normalize(written)
    if url is None:
        bare = "://" not in written and "@" not in written and {".", ":"} & set(written)
        prefixed = f"http{'' if ':' in written else 's'}://{written}"
        fix = f"; write {prefixed}" if bare and normalize(prefixed) else ""
        shown = written.rpartition("@")[2]  # What comes before may be a password.
        raise ConfigError(f"{shown[:200]!r} is not an http or https URL{fix}")
    scheme = url.partition(":")[0]
    if scheme not in schemes:
        raise ConfigError(f"{scheme}: URLs are not enabled; {how_to_enable(scheme, schemes)}")
    if "@" in written and (parsed := parse(written)) and parsed.has_credentials():
        place = (
            "ftp.credentials" if scheme.startswith("ftp") else "http.basicauth.user and .password"
        )
        raise ConfigError(f"a login in a URL would end up in exports; put it in {place}")
    if len(written.split()) > 1:
        raise ConfigError("the URL holds a space; write %20 for it, or a tab before key=value")
    metadata: Metadata = {}
    for pair in filter(None, pairs):
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise ConfigError(
                f"{pair[:80]!r} after the URL is not key=value, and has no column heading"
            )
        metadata.setdefault(key.strip().lower(), []).append(unquoted(value))
    depth = first(metadata, MAX_DEPTH, "0").removeprefix("-")
    if not depth.isdecimal() or len(depth) > 18:
        raise ConfigError(f"{MAX_DEPTH} must be a whole number")
    if metadata and (refusal := unsupported_key(metadata, of_seed=True)):
        raise ConfigError(refusal)
    if metadata and (request := asked_request(metadata)):
        if not (request.method.isascii() and request.method.isalpha()):
            raise ConfigError("http.method must be a method such as GET, POST or PUT")
        url += new_mark(request.method, request.body)
    return Seed(url, metadata)
