"""Sitemaps (sitemaps.org): sets of URLs, indexes of further sitemaps, and plain lists."""

from collections.abc import Iterator

from crawlkit import metadata as keys
from crawlkit.discovery.listings import ListedUrl, ListingParser, lines_of
from crawlkit.discovery.seed_lists import is_seed_list
from crawlkit.discovery.settings import SitemapSettings
from crawlkit.discovery.sniffing import ListingKind
from crawlkit.discovery.unpacking import UnpackedText
from crawlkit.links.scope import DROPPED
from crawlkit.metadata import Metadata, number
from crawlkit.records import Page

LAST_MODIFIED = "sitemap.lastmodified"


class SitemapParser(ListingParser):
    """Reads the URLs of a sitemap, a sitemap index or a plain list."""

    name, mark, kinds = "sitemap", keys.IS_SITEMAP, (ListingKind.SITEMAP, ListingKind.TEXT)

    def __init__(self, settings: SitemapSettings) -> None:
        self.limit_bytes, self._max_age_h = settings.limit_bytes, settings.max_age_h
        self._sniff, self._window, self._strict = settings.sniff, settings.window, settings.strict

    def recognize(self, page: Page) -> ListingKind | None:
        return ListingKind.TEXT if is_seed_list(page.metadata) else super().recognize(page)

    def _entries(
        self, page: Page, kind: ListingKind, text: UnpackedText
    ) -> Iterator[ListedUrl | None]:
        if kind is ListingKind.TEXT:
            yield from _urls_among(lines_of(page, text))
            return
        from crawlkit.discovery.xml_records import RecordScanner  # Many crawls meet no sitemap.

        of_child: Metadata = {
            keys.IS_SITEMAP: ["true"],
            keys.SCOPE_SOURCE: page.metadata.get(keys.SCOPE_SOURCE) or [page.url],
        }
        if number(page.metadata, keys.DEPTH) < 0:  # It lists seeds, and so do its children.
            of_child[keys.DEPTH] = page.metadata[keys.DEPTH]
        for record in RecordScanner({"url", "sitemap"}, {"loc", "lastmod"}).read(text):
            if record is None:
                yield None
                continue
            details = of_child if record.element.name == "sitemap" else {}
            if date := record.text("lastmod")[:40]:
                details = details | {LAST_MODIFIED: [date]}
            places = [field.text for field in record.fields if field.name == "loc"]
            yield from (ListedUrl(place, details, date) for place in places or [""])

    def _may_list(self, page: Page, link: str) -> bool:
        if self._strict and not link.startswith(
            page.url.partition("?")[0].rpartition("/")[0] + "/"
        ):
            DROPPED.inc("sitemap.strict")
            return False
        return True


def _urls_among(lines: Iterator[str | None]) -> Iterator[ListedUrl | None]:
    for line in lines:
        if line is None:
            yield None
        elif line[:8].lower().startswith(("http://", "https://", "/")):
            yield ListedUrl(
                line.partition("\t")[0]
            )  # A URL parser would drop the tab, and read on.
