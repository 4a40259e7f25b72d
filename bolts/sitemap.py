"""Turns sitemaps into links, and lists of seeds into seeds."""

import asyncio

from bolts.listing import LISTED, ListingBolt, ListingSettings, note_if_cut
from crawlkit import metadata as keys
from crawlkit.discovery.seed_lists import is_seed_list, seeds_in
from crawlkit.discovery.settings import SitemapSettings
from crawlkit.discovery.sitemaps import SitemapParser
from crawlkit.discovery.sniffing import ListingKind
from crawlkit.discovery.unpacking import UnpackedText
from crawlkit.metadata import FrontierLocation
from crawlkit.records import Page, Status, StatusUpdate
from topology import Ticket
from topology.settings import group


class SitemapBoltSettings(ListingSettings):
    sitemaps: SitemapSettings = group(SitemapSettings)


class SitemapBolt(ListingBolt):
    """Reads XML and text sitemaps and their indexes, plain or gzip. Other pages pass through."""

    settings: SitemapBoltSettings

    def listings(self) -> SitemapParser:
        return SitemapParser(self.settings.sitemaps)

    def was_cut_needlessly(self, page: Page) -> bool:
        return (
            page.truncated == "length"
            and len(page.content) < self._listings.limit_bytes
            and page.metadata.keys().isdisjoint((keys.IS_SITEMAP, "http.content.limit"))
            and FrontierLocation.of(page.metadata) is not None
        )

    async def _read(self, page: Page, kind: ListingKind, ticket: Ticket) -> None:
        if not is_seed_list(page.metadata):
            await super()._read(page, kind, ticket)
            return
        home, count = FrontierLocation.of(page.metadata), 0
        metadata = home.stamp({keys.DEPTH: ["0"]}) if home else {keys.DEPTH: ["0"]}
        text = UnpackedText(page.content, self._listings.limit_bytes)
        for url in seeds_in(page, text):
            if url is None:
                await asyncio.sleep(0)
            else:
                ticket.emit(StatusUpdate(url, metadata, Status.DISCOVERED))
                count += 1
                await self._apply_backpressure(1, ticket)
            if ticket.expired:
                return
        LISTED.inc("seed list", by=count)
        detail = f"{count:,} seed{'s' * (count != 1)}"
        detail += note_if_cut(page, text)
        status = Status.FETCHED if count else Status.ERROR
        why = "seed list", detail, page.http_status
        ticket.emit(StatusUpdate(page.url, page.metadata, status, *why))
        ticket.ack()
