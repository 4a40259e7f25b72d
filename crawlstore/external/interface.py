"""The interface of an external store. Its callers do the waiting, retrying and acking."""

import contextlib
import re
from collections.abc import AsyncGenerator, Iterator
from typing import ClassVar, Generic, TypeVar
from urllib.parse import quote, unquote

from crawlkit.extras import require
from crawlkit.metadata import Metadata
from crawlkit.records import Document, Status
from crawlstore.database import StoreError
from crawlstore.external.items import StoreItem, key_of, page_json
from crawlstore.pages import Content, Visit
from topology import clock
from topology.settings import Problem, Settings, setting

REQUEST_S = 30.0
"""How long a server may take to answer before it counts as down."""
DELETIONS_KEPT_S = 86_400
"""How long a deletion is remembered, so that a late write cannot bring the page back."""
READ_AHEAD = 50

_PROBE_URL = "https://fluxcrawl.invalid/"
_URL_PASSWORD = re.compile(r"://[^/:@]*:(.*)@")


class OutageError(StoreError):
    """The same request may succeed later."""


class RefusalError(StoreError):
    """The store will never take some item of this request."""


class StoreSettings(Settings):
    connect_s: float = setting(
        "stores.connect.secs",
        15.0,
        "Seconds to keep trying an external store at start-up. A later outage is waited out.",
        minimum=0,
    )


S = TypeVar("S", bound=StoreSettings)


class ExternalStore(Generic[S]):
    """The base class of all external stores. A subclass wraps one driver."""

    name: ClassVar[str]
    """The store's name in messages and metrics, which is also the name of its extra."""
    driver: ClassVar[str] = ""
    """The module that the extra installs."""
    settings_class: ClassVar[type[StoreSettings]]
    keeps_bodies: ClassVar[bool] = False
    largest_item: ClassVar[int] = 64 << 20
    largest_write: ClassVar[int] = 8 << 20
    """An item that is larger than this is written alone."""

    def __init__(self, settings: S) -> None:
        if self.driver:
            require(self.driver, self.name, f"The {self.name} store")
        self.settings = settings
        self._connections = contextlib.AsyncExitStack()

    def item(self, document: Document, crawl_id: str, time: float) -> StoreItem:
        visit = Visit(document.url, crawl_id, time, Status.FETCHED, document.http_status)
        value = page_json(visit, self.content(document))
        body = document.content if self.keeps_bodies else b""
        return StoreItem(key_of(crawl_id, document.url), document.url, crawl_id, time, value, body)

    def content(self, document: Document) -> Content:
        return Content.of(document)

    def deletion(self, url: str, metadata: Metadata, crawl_id: str, time: float) -> StoreItem:
        return StoreItem(key_of(crawl_id, url), url, crawl_id, time)

    def probe(self) -> list[StoreItem]:
        """An ordinary page and its deletion. A store that refuses these would refuse any page."""
        now = clock.now()
        page = Document(_PROBE_URL, b"<p>A test", text="A test", title="A test", fetched_at=now)
        return [self.item(page, "probe", now), self.deletion(page.url, {}, "probe", now + 0.001)]

    async def connect(self) -> None:
        """Prove that the server can be used. What needs closing goes into `_connections`."""
        raise NotImplementedError

    async def prepare(self) -> None:
        """Create the table, topic or index, if it is missing. Readers do not call this."""

    async def write(self, items: list[StoreItem]) -> dict[str, str]:
        """Write the items durably. Returns the reason for each refused one, by its key."""
        raise NotImplementedError

    def read(self) -> AsyncGenerator[Visit, None]:
        """Yield each stored page once, in any order."""
        raise NotImplementedError

    def classify(self, error: Exception) -> type[StoreError] | None:
        """The class of our error for one of the driver's.

        Plain `StoreError` means that the store is set up wrongly, and None that the error is a bug.
        """
        return None

    def describe(self, error: Exception) -> str:
        return str(error)

    async def close(self) -> None:
        await self._connections.aclose()

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Turn a driver's error into one of our three, with secrets masked."""
        try:
            yield
        except Exception as error:
            kind = type(error) if isinstance(error, StoreError) else self.classify(error)
            if kind is None and not isinstance(error, OSError):
                raise
            cause = self.without_secrets(self.describe(error)).rstrip(". ")[:400] or "no answer"
            # Not chained: the driver's own message may hold a secret.
            raise (kind or OutageError)(f"{self.name}: {cause}.") from None

    def without_secrets(self, text: str) -> str:
        for secret in sorted(_secrets(self.settings), key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "********", text)
        return text


def _secrets(settings: Settings) -> Iterator[str]:
    for name, value in vars(settings).items():
        if isinstance(value, Settings):
            yield from _secrets(value)
        elif value and getattr(type(settings), name).secret:
            for secret in (value, *filter(None, _URL_PASSWORD.findall(value))):
                yield from (secret, quote(secret, safe=""), unquote(secret))


def must_be(key: str, what: str) -> Problem:
    return Problem(f"{key} must be {what}.", key=key)
