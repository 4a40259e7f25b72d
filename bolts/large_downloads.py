"""Downloads that are too large for memory, and may take longer than a tuple lives.

When its tuple's time is up, such a download goes on, and its URL is postponed. The tuple in which
the URL comes back waits for the same download, so nothing is requested twice.
"""

import asyncio
import time
from collections.abc import Callable
from typing import Any, cast

from crawlkit.fetching.fetch_request import FetchItem
from crawlkit.metadata import FrontierLocation, Metadata
from crawlkit.parsing.media import is_text, media_type
from crawlkit.protocols.http.codings import BodyDecoder
from crawlkit.protocols.http.head import ResponseHead
from crawlkit.records import Page, Postponed
from crawlstore.warc import files
from crawlstore.warc.large_files import SpooledBody
from crawlstore.warc.settings import ArchiveSettings
from topology import Ticket, clock
from topology.lru import LruCache

MAX_UNCLAIMED = 256


class _RelayTicket:
    """Stands in for a URL's ticket, and passes the outcome to whichever is the present one."""

    expired = False

    def __init__(self, item: FetchItem[Ticket], on_delivered: Callable[[], object]) -> None:
        self._url, self._metadata, self._on_delivered = item.url, item.metadata, on_delivered
        self._outputs: list[Any] = []
        self._is_done = False
        self._held: tuple[Ticket, asyncio.TimerHandle] | None = None

    def hold(self, ticket: Ticket, until: float) -> None:
        self.release()
        self._held = (
            ticket,
            asyncio.get_running_loop().call_later(until - clock.now(), self.release),
        )
        if self._is_done:
            self.release()

    def release(self) -> None:
        """End the present ticket: with the outcome, or else by postponing its URL."""
        if self._held is None:
            return
        (ticket, timer), self._held = self._held, None
        timer.cancel()
        later = Postponed(self._url, self._metadata, clock.now())
        for output in self._outputs if self._is_done else [later]:
            ticket.emit(output)
        if self._is_done and not ticket.expired:
            self._on_delivered()
        ticket.ack()

    def emit(self, output: Any) -> None:
        self._outputs.append(output)

    def ack(self) -> None:
        self._is_done = True
        self.release()


class LargeDownloads:
    """Those of one fetch context."""

    def __init__(self, settings: ArchiveSettings, *, has_secrets: bool) -> None:
        self.settings, self.has_secrets = settings, has_secrets
        self.directory, self.limit = settings.folder.warc, settings.large_bytes
        self._relays = LruCache[tuple[str, str], _RelayTicket](MAX_UNCLAIMED)
        self._has_recovered = False

    def new_download(self, item: FetchItem[Ticket], timeout: asyncio.Timeout) -> "Download":
        return Download(self, item, timeout)

    def takes_back(self, url: str, metadata: Metadata, ticket: Ticket, until: float) -> bool:
        """Whether the URL has a download already, which then takes care of the ticket."""
        if relay := self._relays.get(_name(url, metadata)):
            relay.hold(ticket, until)
        return relay is not None

    def release_all(self) -> None:
        for relay in list(self._relays.values()):
            relay.release()

    @staticmethod
    def is_detached(item: FetchItem[Ticket]) -> bool:
        return isinstance(item.ticket, _RelayTicket)

    def detach(self, item: FetchItem[Ticket]) -> None:
        """Let the item outlive its tuple."""
        if not self.is_detached(item):
            name = _name(item.url, item.metadata)
            relay = self._relays.put(name, _RelayTicket(item, lambda: self._relays.pop(name, None)))
            relay.hold(item.ticket, item.end_by)
            item.ticket = cast(Ticket, relay)

    def archive(self, body: SpooledBody, page: Page) -> Page:
        """It blocks, so use a thread."""
        if not self._has_recovered:  # The WARC bolt may be writing, and recovering, elsewhere.
            self._has_recovered = True
            files.recover(self.directory)
        return body.archive(page, files.WarcWriter(self.directory, 1, index=self.settings.index()))


class Download:
    """One request, whose body is streamed if it turns out to be large."""

    def __init__(
        self, downloads: LargeDownloads, item: FetchItem[Ticket], timeout: asyncio.Timeout
    ) -> None:
        self._downloads, self._item, self._timeout = downloads, item, timeout
        self._body: SpooledBody | None = None
        self._has_answer = False

    def new_body(
        self, head: ResponseHead, limit: int, set_deadline: Callable[[float], None]
    ) -> BodyDecoder:
        """As `Request.new_body`. Any later response is to a request of the page's scripts."""
        downloads, settings = self._downloads, self._downloads.settings
        is_first, self._has_answer = not self._has_answer, True
        headers = Page("", headers=head.headers)
        length = headers.header("content-length")
        size = int(length) if length.isdecimal() and len(length) < 20 else None
        fits = size is not None and size <= limit and not (head.codings or head.chunked)
        if fits or not (is_first and head.status == 200) or limit >= downloads.limit:
            return BodyDecoder(head.codings, limit)
        media = media_type(headers.header("content-type"), b"")
        # Secrets are taken out of a text only in memory.
        may_leak = downloads.has_secrets and (is_text(media) or not media)
        if may_leak or _is_live(media, head):
            return BodyDecoder(head.codings, limit)

        def allow_more_time() -> None:
            set_deadline(time.monotonic() + settings.large_timeout_s)
            self._timeout.reschedule(None)
            downloads.detach(self._item)

        self._body = body = SpooledBody(
            head.codings, limit, downloads.limit, downloads.directory, allow_more_time
        )
        if size and size > limit:
            body.spool(size)
        return body

    async def archived(self, page: Page) -> Page:
        """The page to pass on, once a large body is safe in its WARC file."""
        if not (self._body and self._body.is_spooled):
            return page
        return await asyncio.to_thread(self._downloads.archive, self._body, page)

    def close(self) -> None:
        if self._body:
            self._body.close()


def _is_live(media: str, head: ResponseHead) -> bool:
    """Whether it is a camera's pictures, a radio's sound or a feed of events, which never end."""
    is_radio = any(name.lower().startswith("icy-") for name, _ in head.headers)
    return is_radio or media in ("multipart/x-mixed-replace", "text/event-stream")


def _name(url: str, metadata: Metadata) -> tuple[str, str]:
    home = FrontierLocation.of(metadata)
    return url, home.crawl_id if home else ""
