"""The base of the sitemap and feed bolts, which read long lists without blocking the worker."""

import asyncio
import time
from collections import deque

from crawlkit.callbacks.settings import CallbackSettings
from crawlkit.discovery.focus import Focus, FocusSettings
from crawlkit.discovery.listings import ListingParser
from crawlkit.discovery.sniffing import ListingKind
from crawlkit.discovery.unpacking import UnpackedText
from crawlkit.metadata import Metadata
from crawlkit.parsing.truncation import CUT_LIST, CUT_PAGES, Part
from crawlkit.records import Outlinks, Page, Postponed, Status, StatusUpdate
from topology import ManualBolt, Ticket, clock
from topology.metrics import Counter
from topology.settings import Settings, group

LISTED = Counter("fluxcrawl_listed_links_total", "Links read from a sitemap or a feed.", "source")

MAX_WAITING_BYTES = 64 << 20
"""Lists can be downloaded faster than read. Beyond this they are fetched again later."""
POSTPONE_S = 10
MAX_UNCONFIRMED_LINKS = 10_000


def note_if_cut(page: Page, text: UnpackedText) -> str:
    """If the list was truncated, count that and return a remark for its status's detail."""
    if not (text.cut or page.truncated):
        return ""
    CUT_PAGES.inc(Part.BODY.value)
    return CUT_LIST


class ListingSettings(Settings):
    focus: FocusSettings = group(FocusSettings)
    callbacks: CallbackSettings = group(CallbackSettings)


class ListingBolt(ManualBolt):
    """Turns a sitemap or a feed into links and a status. Other pages pass through on `default`."""

    outputs = {"default": Page, "status": Outlinks | StatusUpdate | Postponed}
    settings: ListingSettings

    def listings(self) -> ListingParser:
        raise NotImplementedError

    def was_cut_needlessly(self, page: Page) -> bool:
        """Whether the page would be fetched whole now that we know what it is."""
        return False

    async def open(self) -> None:
        self._listings = self.listings()
        focus = self.settings.focus
        self._focus = Focus(focus, self.context.folders if focus.samples else ())
        self._waiting: deque[tuple[Page, ListingKind, Ticket]] = deque()
        self._waiting_bytes = self._unconfirmed = 0
        self._reader: asyncio.Task[None] | None = None

    def accept(self, page: Page, ticket: Ticket) -> None:
        # A user's function is given every page, unless a seed says that it is a list.
        is_for_function = self.settings.callbacks.entry and self._listings.mark not in page.metadata
        kind = None if is_for_function else self._listings.recognize(page)
        if kind is None:
            ticket.emit(page)
        elif self.was_cut_needlessly(page):
            ticket.emit(Postponed(page.url, self._marked(page), clock.now()))
        elif self._waiting and self._waiting_bytes + len(page.content) > MAX_WAITING_BYTES:
            ticket.emit(Postponed(page.url, page.metadata, clock.now() + POSTPONE_S))
        else:
            self._waiting.append((page, kind, ticket))
            self._waiting_bytes += len(page.content)
            if len(self._waiting) == 1:
                self._reader = asyncio.create_task(self._read_all())
            return
        ticket.ack()

    async def close(self) -> None:
        if self._reader:
            self._reader.cancel()
            await asyncio.wait([self._reader])

    def _marked(self, page: Page) -> Metadata:
        return page.metadata | {self._listings.mark: ["true"]}

    async def _read_all(self) -> None:
        while self._waiting:
            page, kind, ticket = self._waiting[0]
            try:
                await self._read(page, kind, ticket)
            except Exception as error:
                ticket.fail(f"{type(error).__name__}: {error}")
            self._waiting.popleft()
            self._waiting_bytes -= len(page.content)

    async def _read(self, page: Page, kind: ListingKind, ticket: Ticket) -> None:
        listings, count, page = self._listings, 0, page.replace(metadata=self._marked(page))
        text = UnpackedText(page.content, listings.limit_bytes)
        for found in listings.links(page, kind, text, time.time()):
            if found is None:
                await asyncio.sleep(0)
            else:
                ticket.emit(self._focus.filter_listed(found) if self._focus.enabled else found)
                count += len(found.links)
                LISTED.inc(listings.name, by=len(found.links))
                await self._apply_backpressure(len(found.links), ticket)
            if ticket.expired:
                return  # The spout counts it as a time-out, and it is read again.
        detail = f"{count:,} link{'s' * (count != 1)}"
        detail += note_if_cut(page, text)
        why = listings.name, detail, page.http_status
        ticket.emit(StatusUpdate(page.url, page.metadata, Status.FETCHED, *why))
        ticket.ack()

    async def _apply_backpressure(self, links: int, ticket: Ticket) -> None:
        """Now and then, wait for the frontier, or the links would pile up on their way to it."""
        self._unconfirmed += links
        if self._unconfirmed < MAX_UNCONFIRMED_LINKS:
            return
        self._unconfirmed = 0
        stored = asyncio.get_running_loop().create_future()
        ticket.when_last(lambda: stored.set_result(None))
        while not (stored.done() or ticket.expired):
            await asyncio.wait([stored], timeout=0.5)
