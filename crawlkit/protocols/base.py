"""What a protocol is given, and what it must do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from crawlkit.links.stored_requests import SAFE_METHODS
from crawlkit.metadata import Metadata, number
from crawlkit.protocols.http.addresses import AddressFilter
from crawlkit.protocols.http.cookies import NO_STORE, CookieStore
from crawlkit.records import Page
from crawlkit.robots.rules import RobotsArchive

LARGEST_BODY = 1 << 30


class Request(msgspec.Struct, frozen=True):
    """What a protocol is asked to fetch, and within which limits."""

    url: str
    """Normalised."""
    headers: dict[str, str] = {}
    """Added to the usual ones, or replacing them."""
    metadata: Metadata = {}
    timeout_s: float = 60.0
    limit_bytes: int = -1
    """-1 leaves it to `http.content.limit`."""
    for_robots: bool = False
    withdrawn: Callable[[], bool] = bool
    """Once this is true, the request must not be sent."""
    method: str = "GET"
    body: bytes = b""
    """Its type goes in `headers`. Its length is worked out."""
    fragment: str = ""
    """What follows the `#`, if the crawl keeps that. It is never sent, but a browser shows it."""
    new_body: Callable[..., Any] | None = None
    """Makes the `BodyDecoder`, from the head, the limit and a function that moves the deadline."""
    repeatable: bool | None = None
    """Whether it may be sent a second time. None leaves that to its method."""

    @property
    def is_repeatable(self) -> bool:
        return self.method in SAFE_METHODS if self.repeatable is None else self.repeatable

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


def byte_limit(request: Request, configured: int) -> int:
    """The request's own limit, or else its URL's, or else the setting's."""
    if request.limit_bytes >= 0:
        return request.limit_bytes
    limit = configured
    if "http.content.limit" in request.metadata:
        limit = number(request.metadata, "http.content.limit", limit)
    return limit if limit >= 0 else LARGEST_BODY


@dataclass(frozen=True)
class Surroundings:
    """What a protocol is constructed with: the configuration, address filter and robots.txt."""

    config: Mapping[str, Any]
    """The whole configuration, for `Settings.read`."""
    addresses: AddressFilter
    """To be asked about every address before it is connected to."""
    archive: RobotsArchive
    """The robots.txt files that the fetcher has read."""
    cookies: CookieStore = NO_STORE
    """Where received cookies are kept for a later run."""


class Protocol:
    """Name a subclass in `SCHEME.protocol.implementation`, and add the scheme to `protocols`."""

    has_robots_txt = True
    paced = True
    """False where there is no server to spare, so that no delay applies."""

    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings

    async def fetch(self, request: Request) -> Page:
        """Answer as HTTP would, without following redirects, or raise `FetchError`."""
        raise NotImplementedError

    def script_cookies(self, url: str) -> list[str]:
        """The cookies that the scripts of a rendered page may read, each as in Set-Cookie."""
        return []

    def has_session(self, url: str) -> bool:
        """Whether it has cookies that a login at this URL's site was given."""
        return False

    def end_session(self, url: str) -> None:
        """Forget the cookies of this URL's site."""

    async def close(self) -> None:
        pass
