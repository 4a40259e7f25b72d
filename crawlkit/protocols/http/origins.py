"""Takes a URL apart into where to connect and what to ask for."""

import functools
import re
from typing import NamedTuple
from urllib.parse import quote

from crawlkit.protocols.http.response import FetchError
from crawlkit.urls import ip_literal

_ORIGIN = re.compile(r"(https?)://(\[[0-9a-f:.]+\]|[!\"$-.0-9;=A-Z_-~]+)(?::([0-9]{1,5}))?")
_UNSENDABLE = re.compile(r"[^!\"$-~]")


class HttpOrigin(NamedTuple):
    """The scheme, host and port of an http or https URL, in the forms that the client needs."""

    secure: bool
    name: str
    """The name to look up in DNS, with any trailing dot and without brackets."""
    host: str
    """As `host_of` spells it."""
    port: int
    authority: str
    """For the Host header."""
    address: str | None
    """The IP address, if the host is written as one."""


def origin_in(url: str) -> HttpOrigin:
    return _origin(url[: url.find("/", 8)])


@functools.lru_cache(maxsize=4096)
def _origin(text: str) -> HttpOrigin:
    found = _ORIGIN.fullmatch(text)
    if not found or not found[2].strip(".") or int(found[3] or 0) > 65535:
        raise FetchError("malformed URL", sent=False, lasting=True)
    scheme, name, port = found.groups()
    secure, host = scheme == "https", name.lower().rstrip(".")
    address = ip_literal(host)
    number = int(port or (443 if secure else 80))
    authority = f"{host}:{port}" if port else host
    return HttpOrigin(secure, address or name, host, number, authority, address)


def target_in(url: str) -> str:
    """Path and query. A middleware may have put anything there, and none of it ends the line."""
    target = url[url.find("/", 8) :]
    if _UNSENDABLE.search(target):
        target = target.partition("#")[0]
        return _UNSENDABLE.sub(lambda match: quote(match[0], errors="replace"), target)
    return target
