"""Makes the link for a request that is more than a URL: it has a method, headers or a body.

Such a link is its URL and a mark, such as `#POST-` and a digest, that tells it from the other
requests for that URL. The normal form of a URL has no fragment, so scope, queues and robots.txt go
by the real one. The request travels in the link's metadata as a `StoredRequest`. Its secrets stay
in this process, and any other gets them by running the page's function again.
"""

import contextlib
import json
import math
import re
from collections import defaultdict
from typing import Any, NamedTuple, Self
from urllib.parse import quote_plus, unquote_plus

import msgspec

from crawlkit import metadata as keys
from crawlkit.links import request_secrets as secrets
from crawlkit.links.stored_requests import (
    REDACTED,
    SAFE_METHODS,
    Source,
    StoredRequest,
    digest_of,
    new_mark,
    stored_request,
)
from crawlkit.metadata import Metadata
from crawlkit.protocols.http.credentials import HEADER_NAME
from crawlkit.protocols.http.logins import has_login_path
from crawlkit.records import Page
from crawlkit.urls import address_of, host_of, mark_of, normalize
from topology.lru import SizedLruCache

LARGEST_BODY = 1 << 18
MAX_STEPS = 8
"""How many pages it may take to make a request again."""
HELD_BYTES = 32 << 20

_SET_BY_CLIENT = "host", "content-length", "transfer-encoding", "connection", "upgrade"
# These say who asks, and not for what.
_INCIDENTAL_HEADERS = "referer", "origin", "user-agent"

_Values = dict[str, list[str]]
"""Values by the name of their field or header, spelt as they are sent."""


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
            raise ValueError(f"{self.method!r} is not a method such as GET, POST or PUT")
        if len(self.body) > LARGEST_BODY:
            raise ValueError(f"the body has {len(self.body):,} bytes, of {LARGEST_BODY:,} at most")
        for name, value in self.headers.items():
            if not HEADER_NAME.fullmatch(name) or name.lower() in _SET_BY_CLIENT:
                raise ValueError(f"a request cannot set the header {name!r}")
            if not (isinstance(value, str) and value.isprintable()):
                raise ValueError(f"the header {name} must be text on one line")

    def __repr__(self) -> str:
        return f"<{self.method} {self.url.partition('?')[0]}>"  # The rest may be secret.

    @property
    def is_repeatable(self) -> bool:
        return not self.login and (self.retry or self.method in SAFE_METHODS)

    @property
    def fields(self) -> list[tuple[str, str]]:
        """Those of its query and its body, and its headers. Values are spelt as they are sent."""
        found: list[tuple[str, str]] = []

        def note(name: str, value: str) -> str:
            found.append((name, value))
            return value

        secrets.edit_query(self.url, note)
        secrets.edit_body(self.body.decode(errors="replace"), self.headers, note)
        return [*found, *self.headers.items()]

    @property
    def passwords(self) -> set[str]:
        """The secrets that a response must not be stored with, if it repeats them."""
        found: set[str] = set()
        for name, value in self.fields if self.secret_fields else ():
            if name in self.secret_fields and not secrets.is_anti_forgery(name):
                found.update((value, unquote_plus(value)))
                if name in self.headers:
                    found.add(value.rpartition(" ")[2])  # Without a scheme such as Bearer.
                with contextlib.suppress(ValueError):
                    found.add(json.loads(f'"{value}"'))
        return found

    def as_login(self, page: Page | None) -> Self:
        """A token that the form's page shows is no password: the site's next step may need it."""
        named = {name for name, value in self.fields if secrets.is_secret(name, value, page)}
        return self.replace(login=True, secret_fields=self.secret_fields | named)

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


class _Held(NamedTuple):
    """What this process keeps to itself of one request, or of all the requests of one page."""

    made_at: float
    values: _Values = {}
    login: LinkRequest | None = None


_held = SizedLruCache[str, _Held](HELD_BYTES)
# For the latest page, the different secrets that each link was made with.
_variants: tuple[Page | None, dict[str, list[_Values]]] = None, {}


def to_link(request: LinkRequest, page: Page | None = None) -> tuple[str, Metadata]:
    """The link that stands for a request, and the metadata that must go with it.

    `page` is the one whose function made the request. Without it, a request with secrets can be
    sent only by this process.
    """
    if request.login or _looks_like_login(request, page):
        link, stored = login_link(request, page)
        if page is None or keys.REPARSED not in page.metadata:  # A stored form's token is spent.
            made_at = page.fetched_at if page else math.inf
            _hold(stored.id, _Held(made_at, login=request.as_login(page)))
        return link, stored.metadata | Source(link, {}, stored).metadata
    if request.method == "GET" and not (request.headers or request.body or request.secret_fields):
        return request.url, {}

    values: _Values = defaultdict(list)
    hidden: _Values = {}

    def is_secret(name: str, value: str) -> bool:
        return name in request.secret_fields or secrets.is_secret(name, value, page)

    def redact(name: str, value: str) -> str:
        if is_secret(name, value):
            values[name].append(value)
            hidden[name] = values[name]
            return REDACTED
        if secrets.is_anti_forgery(name):
            values[name].append(value)
        return value

    url = secrets.edit_query(
        request.url.partition("#")[0],
        lambda name, value: redact(name, value) if is_secret(name, value) else value,
    )
    headers = {name: redact(name, value) for name, value in request.headers.items()}
    body = secrets.edit_body(request.body.decode("latin-1"), headers, redact)
    stored = StoredRequest(request.method, headers, body, request.retry)
    link = link_for(url, stored)
    if not values:
        return link, stored.metadata
    if variant := _variant(link, hidden, page):
        link = url + new_mark(request.method, link, variant)
    stored = stored.replace(
        secrets=tuple(hidden),
        tokens=tuple(name for name in values if name not in hidden),
        id=digest_of(link),
        made_at=page.fetched_at if page else 0.0,
        source=_source(page, set(values)) if page else None,
    )
    _hold_values(url, stored, dict(values))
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
    if stored.method == "GET" and not (headers or stored.body):
        return url
    body = secrets.edit_body(
        stored.body,
        stored.headers,
        lambda name, value: REDACTED if secrets.is_anti_forgery(name) else value,
    )
    return url + new_mark(stored.method, headers, body)


def login_link(request: LinkRequest, page: Page | None) -> tuple[str, StoredRequest]:
    """Of a login's fields only the names are kept. Those and its page tell it from another."""
    names: list[str] = []

    def note(name: str, _value: str) -> str:
        names.append(name)
        return REDACTED

    url = request.url.partition("#")[0]
    if request.body:
        url = secrets.edit_query(
            url, lambda name, value: REDACTED if secrets.is_secret(name, value, page) else value
        )
    else:
        url = secrets.edit_query(url, note)
    secrets.edit_body(request.body.decode("latin-1"), request.headers, note)
    body = "&".join(f"{quote_plus(name)}={REDACTED}" for name in names)
    headers = {
        name: value if name.lower() in ("content-type", *_INCIDENTAL_HEADERS) else REDACTED
        for name, value in request.headers.items()
    }
    source = _source(page, None) if page else None
    link = url + new_mark(request.method, body, source and source.link)
    if variant := _variant(link, {"": [repr((request.url, request.body))]}, page):
        link = url + new_mark(request.method, link, variant)
    return link, StoredRequest(
        request.method, headers, body, login=True, id=digest_of(link), source=source
    )


def held_login(stored: StoredRequest, since: float = 0.0) -> LinkRequest | None:
    """The whole login, if this process has made it lately. It is given once: its token is spent."""
    if held := _held.use(stored.id):
        _held.pop(stored.id)
    return held.login if held and held.made_at >= since else None


def with_secrets(url: str, stored: StoredRequest, since: float = 0.0) -> LinkRequest | None:
    """The whole request. None if this process lacks its secrets, or has them from before `since`.

    A token against forgery that is older than that is replaced too.
    """
    values: _Values | None = {}
    if stored.secrets or (stored.tokens and stored.made_at < since):
        names, places = (*stored.secrets, *stored.tokens), (stored.id, _source_key(url, stored))
        fresh = (held.values for held in map(_held.use, places) if held and held.made_at >= since)
        values = next((each for each in fresh if all(map(each.get, names))), None)
    if values is None:
        return None
    left = {name: iter(values[name]) for name in (*stored.secrets, *stored.tokens) if values}

    def restore(name: str, value: str) -> str:
        is_due = name in left and (value == REDACTED or name in stored.tokens)
        return next(left[name], value) if is_due else value

    if left:
        url = secrets.edit_query(
            url, lambda name, value: restore(name, value) if value == REDACTED else value
        )
    headers = {name: restore(name, value) for name, value in stored.headers.items()}
    body = secrets.edit_body(stored.body, headers, restore) if left else stored.body
    content, secret = body.encode("latin-1", "replace"), frozenset(stored.secrets)
    return LinkRequest(url, stored.method, headers, content, stored.retry, secret_fields=secret)


def _looks_like_login(request: LinkRequest, page: Page | None) -> bool:
    """A page at a login's URL may already be the one behind it."""
    urls = [request.url] if page is None or keys.LOGIN in page.metadata else [request.url, page.url]
    is_post = request.method == "POST" and len(request.secret_fields) < 2  # Or it sets a password.
    return is_post and any(map(has_login_path, map(address_of, urls)))


def _variant(link: str, hidden: _Values, page: Page | None) -> int:
    """Numbers the requests of one page that differ only in a secret, so that none is lost."""
    global _variants  # noqa: PLW0603
    if page is None:
        return 0
    if _variants[0] is not page:
        _variants = page, {}
    own = {name: hidden[name] for name in hidden if not secrets.is_anti_forgery(name)}
    if own not in (known := _variants[1].setdefault(link, [])):
        known.append(own)
    return known.index(own)


def _source(page: Page, names: set[str] | None) -> Source | None:
    """Where the values of these names can be had again. None stands for all of a login's."""
    own = stored_request(page.metadata)
    function = {key: page.metadata[key] for key in keys.CALLBACK_KEYS if key in page.metadata}
    login = Source.of_login(page.metadata) if keys.LOGIN in page.metadata else None
    before = login if names is None else None
    if own is None:
        start = keys.first(page.metadata, keys.REDIRECTS, page.url)
        # A login on another host works only in the exchange that sent us there.
        is_sent_away = names is None and host_of(start) != host_of(page.url) and not mark_of(start)
        via = tuple(page.metadata.get(keys.REDIRECTS, ())) if names is None else ()
        source = Source(start if is_sent_away else page.url, function, before=before, via=via)
    elif login and (own.login or own.after_login):
        source = Source(login.link, function, login.request)
    elif own.source and names and names <= {*own.secrets, *own.tokens}:
        return own.source  # Each page of a long list would otherwise need all that came before.
    elif own.is_repeatable:
        source = Source(page.url, function, own, before)
    else:
        return None
    return source if len(source.steps) < MAX_STEPS else None


def _source_key(url: str, stored: StoredRequest) -> str:
    return f"{host_of(normalize(url) or url)} {stored.source.link}" if stored.source else ""


def _hold_values(url: str, stored: StoredRequest, values: _Values) -> None:
    _hold(stored.id, _Held(stored.made_at, values))
    if not (key := _source_key(url, stored)):
        return
    if (others := _held.use(key)) and others.made_at == stored.made_at:
        # A secret that differs among a page's requests cannot be lent from one to another.
        values = others.values | {
            name: own
            if secrets.is_anti_forgery(name) or others.values.get(name, own) == own
            else []
            for name, own in values.items()
        }
    if not others or others.made_at <= stored.made_at:
        _hold(key, _Held(stored.made_at, values))


def _hold(key: str, held: _Held) -> None:
    size = len(held.login.body) if held.login else len(str(held.values))
    _held.put(key, held, size + 600)
