"""A link that is more than a URL: it has a method, headers or a body.

Such a link is its URL and a fragment, such as `#POST-` and a digest, that tells it from the other
requests for that URL. The normal form of a URL has no fragment, so scope, queues and robots.txt go
by the real one. The request itself travels in the link's metadata, without its secrets.
"""

import hashlib
import re
from typing import Any, Self

import msgspec

from crawlkit.links import request_secrets as secrets
from crawlkit.links.request_secrets import REDACTED, Edit
from crawlkit.metadata import REQUEST, Metadata, first
from crawlkit.protocols.http.credentials import HEADER_NAME
from crawlkit.protocols.http.logins import has_login_path
from crawlkit.records import Page
from crawlkit.urls import normalize
from topology.lru import LruCache

LARGEST_BODY = 1 << 19
SAFE_METHODS = "GET", "HEAD", "OPTIONS"
FUNCTION_KEYS = "callback", "callback.data"

_DIGEST_LENGTH = 20
_MARK = re.compile(rf"#[A-Z]+-[0-9a-f]{{{_DIGEST_LENGTH}}}\Z")
_SET_BY_CLIENT = "host", "content-length", "transfer-encoding", "connection", "upgrade"
# These say who asks, and not for what.
_INCIDENTAL_HEADERS = "referer", "origin", "user-agent"
_MAX_STEPS = 8


class LinkRequest(msgspec.Struct, frozen=True):
    """A request that a page leads to. Raises `ValueError` if it could not be sent."""

    url: str
    """Absolute."""
    method: str = "GET"
    headers: dict[str, str] = {}
    """The body's type goes here."""
    body: bytes = b""
    retry: bool = False
    """Whether it may be sent again after a failure, even if its method may change something."""
    login: bool = False
    """Whether it logs in. All of its fields are then secret, and it is repeated when needed."""
    secret_fields: frozenset[str] = frozenset()
    """The fields of its body or query that are secret, whatever their names suggest."""

    def __post_init__(self) -> None:
        if not re.fullmatch("[A-Z]+", self.method) or self.method in ("CONNECT", "TRACE"):
            raise ValueError(f"{self.method!r} is not a method such as GET, POST or PUT.")
        if len(self.body) > LARGEST_BODY:
            raise ValueError(f"A request's body may have {LARGEST_BODY:,} bytes at most.")
        for name, value in self.headers.items():
            if not HEADER_NAME.fullmatch(name) or name.lower() in _SET_BY_CLIENT:
                raise ValueError(f"A request cannot set the header {name!r}.")
            if not (isinstance(value, str) and value.isprintable()):
                raise ValueError(f"The header {name} must be text on one line.")

    def __repr__(self) -> str:
        return f"<{self.method} {self.url.partition('?')[0]}>"  # The rest may be secret.


class Source(msgspec.Struct, frozen=True, omit_defaults=True):
    """A page and the function that read it, from which a request can be made again."""

    link: str
    function: Metadata = {}
    request: "StoredRequest | None" = None


class StoredRequest(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the frontier and the stores know of a request. Each secret reads `REDACTED`."""

    method: str = "GET"
    headers: dict[str, str] = {}
    body: str = ""
    """Its bytes, as Latin-1."""
    retry: bool = False
    login: bool = False
    has_secrets: bool = False
    source: Source | None = None
    """Where its secrets came from."""
    after: Source | None = None
    """The login that was redirected here."""

    @classmethod
    def of(cls, metadata: Metadata) -> Self | None:
        """None for a plain GET. Raises `ValueError` if something else wrote the key."""
        if REQUEST not in metadata:
            return None
        try:
            return msgspec.json.decode(first(metadata, REQUEST), type=cls)
        except msgspec.DecodeError as error:
            raise ValueError(f"the metadata {REQUEST} is no request: {error}") from None

    @property
    def metadata(self) -> Metadata:
        return {REQUEST: [msgspec.json.encode(self).decode()]}

    @property
    def content(self) -> bytes:
        return self.body.encode("latin-1")

    @property
    def is_repeatable(self) -> bool:
        return self.retry or (self.method in SAFE_METHODS and not self.login)

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


whole_requests = LruCache[str, LinkRequest](10_000)
"""The latest requests with secrets that this process made, by link. They go nowhere else."""


def to_link(request: LinkRequest, page: Page | None = None) -> tuple[str, Metadata]:
    """The link that stands for a request, and the metadata that must go with it.

    `page` is the one whose function made the request. Without it, a request with secrets can be
    sent only by this process.
    """
    if request.method == "GET" and not (
        request.headers or request.body or request.login or request.secret_fields
    ):
        return request.url, {}
    is_login = request.login or (request.method == "POST" and has_login_path(request.url))
    found = []

    def redact(name: str, value: str) -> str:
        if name in request.secret_fields or _is_secret(name, value, page):
            found.append(name)
            return REDACTED
        return value

    url = request.url.partition("#")[0]
    if request.secret_fields:
        url = secrets.edit_query(url, redact)
    headers = {name: redact(name, value) for name, value in request.headers.items()}
    body = request.body.decode("latin-1")
    if is_login:
        blank = secrets.edit_body(body, headers, lambda _name, _value: REDACTED)
        # Lists and free text have no fields to redact, so only a form's names are kept.
        body = blank if re.fullmatch(f"(?:[^&=]*=(?:{REDACTED})?&?)*+", blank) else REDACTED
    else:
        body = secrets.edit_body(body, headers, redact)
    stored = StoredRequest(
        request.method, headers, body, request.retry, is_login, has_secrets=is_login or bool(found)
    )
    if stored.has_secrets and page:
        stored = stored.replace(source=_source(page, stored))
    link = link_for(url, stored)
    if stored.has_secrets:
        whole_requests.put(mark_of(link) + (normalize(link) or ""), request)
    return link, stored.metadata


def link_for(url: str, stored: StoredRequest) -> str:
    """Requests that differ only in their secrets, or in who sends them, have the same link."""
    headers = sorted(
        (name.lower(), value)
        for name, value in stored.headers.items()
        if value != REDACTED
        and name.lower() not in _INCIDENTAL_HEADERS
        and not secrets.is_anti_forgery(name)
    )
    if stored.method == "GET" and not (headers or stored.body or stored.login):
        return url
    body = secrets.edit_body(
        stored.body,
        stored.headers,
        lambda name, value: REDACTED if secrets.is_anti_forgery(name) else value,
    )
    return marked(url, stored.method, headers, body)


def marked(url: str, method: str, *identity: object) -> str:
    digest = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()
    return f"{url}#{method}-{digest[:_DIGEST_LENGTH]}"


def mark_of(link: str) -> str:
    """The fragment that tells a link from the other requests for its URL, or an empty string."""
    mark = _MARK.search(link) if "#" in link else None
    return mark[0] if mark else ""


def address_of(link: str) -> str:
    """The URL that a link requests."""
    return link.removesuffix(mark_of(link))


def edited(url: str, stored: StoredRequest, edit: Edit) -> LinkRequest:
    """The request, with each of its headers and fields as `edit` returns it."""
    return LinkRequest(
        secrets.edit_query(url, edit),
        stored.method,
        {name: edit(name, value) for name, value in stored.headers.items()},
        secrets.edit_body(stored.body, stored.headers, edit).encode("latin-1"),
    )


def _is_secret(name: str, value: str, page: Page | None) -> bool:
    """A token that the page itself shows is stored with the page, and often says what is next."""
    if secrets.is_password(name):
        return True
    return secrets.is_token(name) and not (page and secrets.is_shown(value, page.content))


def _source(page: Page, stored: StoredRequest) -> Source:
    own = StoredRequest.of(page.metadata)
    function = {key: page.metadata[key] for key in FUNCTION_KEYS if key in page.metadata}
    return Source(page.url, function, own)
