"""A link's method, headers and body as its metadata holds them, and what a redirect leaves."""

import hashlib
from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import parse_qsl

import msgspec

from crawlkit.metadata import LOGIN, REQUEST, Metadata, first
from crawlkit.protocols.http.credentials import is_secret_name
from crawlkit.urls import MARK_DIGITS, address_of, mark_of, origin_of

REDACTED = "REDACTED"
SAFE_METHODS = "GET", "HEAD", "OPTIONS"


class Source(msgspec.Struct, frozen=True, omit_defaults=True):
    """A page and the function that reads it, from which a request can be made again."""

    link: str
    function: Metadata = {}
    request: "StoredRequest | None" = None
    before: "Source | None" = None
    """For a later step of a login, the step that its page is behind."""
    via: tuple[str, ...] = ()
    """For a login's form, the URLs that redirected to it."""

    @classmethod
    def of_login(cls, metadata: Metadata) -> Self:
        """The login that led to a URL. Raises `ValueError` if something else wrote the key."""
        login: Self = _decoded(metadata, LOGIN, cls)
        return login

    @property
    def metadata(self) -> Metadata:
        """For a login, what the URLs that it leads to inherit."""
        return {LOGIN: [msgspec.json.encode(self).decode()]}

    @property
    def is_login(self) -> bool:
        return bool(self.request and self.request.login)

    @property
    def steps(self) -> list["Source"]:
        """All the pages that it takes to get this one, in their order."""
        earlier = self.before or (self.request and self.request.source)
        return [*(earlier.steps if earlier else ()), self]


class StoredRequest(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the frontier and the stores know of a request. Each secret reads `REDACTED`."""

    method: str = "GET"
    headers: dict[str, str] = {}
    body: str = ""
    """Its bytes, as Latin-1. Of a login, only the names of its fields."""
    retry: bool = False
    login: bool = False
    after_login: bool = False
    """Whether its page is the one that a login ended at."""
    secrets: tuple[str, ...] = ()
    """The fields and headers that are redacted."""
    tokens: tuple[str, ...] = ()
    """Those against forgery. The page showed them, but they last only as long as its session."""
    id: str = ""
    """The name under which the process that made it holds those values."""
    made_at: float = 0.0
    source: Source | None = None
    """Where they came from."""

    @classmethod
    def of(cls, metadata: Metadata) -> Self | None:
        """None for a plain GET. Raises `ValueError` if something else wrote the key."""
        return _decoded(metadata, REQUEST, cls) if REQUEST in metadata else None

    @property
    def metadata(self) -> Metadata:
        return {REQUEST: [msgspec.json.encode(self).decode()]}

    @property
    def content(self) -> bytes:
        return self.body.encode("latin-1", "replace")

    @property
    def content_type(self) -> str:
        return content_type_in(self.headers)

    @property
    def is_repeatable(self) -> bool:
        return not self.login and (self.retry or self.method in SAFE_METHODS)

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)

    def redirected(self, link: str, code: int, target: str) -> tuple[str, Self] | None:
        """The link and the request that follow. None if a secret body would leave its origin."""
        method, url = method_after(self.method, code), address_of(link)
        headers = headers_after(self.headers, method == self.method, url, target)
        if method == self.method and (self.login or REDACTED in self.body):
            if not is_same_origin(url, target):
                return None
            return target + mark_of(link), self.replace(headers=headers)
        body = self.body if method == self.method else ""
        # A redirect often repeats the query, and the client has taken the secrets out of that.
        query = parse_qsl(target.partition("?")[2]) if is_same_origin(url, target) else []
        secrets = tuple(
            name for name in self.secrets if name in headers or (name, REDACTED) in query
        )
        tokens = tuple(name for name in self.tokens if body or name in headers)
        request = type(self)(method, headers, body, self.retry, secrets=secrets, tokens=tokens)
        if secrets or tokens:
            request = request.replace(id=self.id, made_at=self.made_at, source=self.source)
        # The page that answers a form is that form's own, even if the crawl has been to its URL.
        mark = mark_of(link) if method == self.method else new_mark(method, link)
        return target + mark, request


def stored_request(metadata: Metadata) -> StoredRequest | None:
    """Like `StoredRequest.of`, for a reader that need not report a malformed one."""
    try:
        return StoredRequest.of(metadata)
    except ValueError:
        return None


def is_repeatable(metadata: Metadata) -> bool:
    """Whether a URL may be requested again, once a server may have acted on its request."""
    return REQUEST not in metadata or (stored_request(metadata) or StoredRequest()).is_repeatable


def new_mark(method: str, *identity: object) -> str:
    return f"#{method}-{digest_of(identity)}"


def digest_of(identity: object) -> str:
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:MARK_DIGITS]


def content_type_in(headers: Mapping[str, str]) -> str:
    return next((value for name, value in headers.items() if name.lower() == "content-type"), "")


def method_after(method: str, code: int) -> str:
    """As browsers redirect (Fetch Standard, section 4.4)."""
    is_dropped = (code == 303 and method != "HEAD") or (code in (301, 302) and method == "POST")
    return "GET" if is_dropped else method


def headers_after(
    headers: Mapping[str, str], keeps_body: bool, url: str, target: str
) -> dict[str, str]:
    stays = is_same_origin(url, target)
    return {
        name: value
        for name, value in headers.items()
        if (keeps_body or not name.lower().startswith(("content-", "origin")))
        and (stays or not (value == REDACTED or is_secret_name(name) or name.lower() == "referer"))
    }


def is_same_origin(url: str, target: str) -> bool:
    """A move to https counts as the same."""
    return origin_of(target) in (origin_of(url), origin_of(url).replace("http:", "https:", 1))


def _decoded(metadata: Metadata, key: str, kind: Any) -> Any:
    try:
        return msgspec.json.decode(first(metadata, key), type=kind)
    except msgspec.DecodeError as error:
        raise ValueError(f"the metadata {key} is malformed: {error}") from None
