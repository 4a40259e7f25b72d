"""Turns sitemaps into links."""

from bolts.listing import ListingBolt
from crawlkit import metadata as keys
from crawlkit.discovery.settings import SitemapSettings
from crawlkit.discovery.sitemaps import Sitemaps
from crawlkit.identity import Home
from crawlkit.records import Page


class SitemapBolt(ListingBolt):
    """Reads XML and text sitemaps and their indexes, plain or gzip. Other pages pass through."""

    settings: SitemapSettings

    def listings(self) -> Sitemaps:
        return Sitemaps(self.settings)

    def was_cut_needlessly(self, page: Page) -> bool:
        return (
            page.truncated == "length"
            and len(page.content) < self.settings.limit_bytes
            and page.metadata.keys().isdisjoint((keys.IS_SITEMAP, "http.content.limit"))
            and Home.of(page.metadata) is not None
        )
