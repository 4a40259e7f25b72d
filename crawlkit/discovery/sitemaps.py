"""Sitemaps (sitemaps.org): sets of URLs, indexes of further sitemaps, and plain lists."""

from collections.abc import Iterator

from crawlkit import metadata as keys
from crawlkit.discovery.listings import Entry, Listings, records_in
from crawlkit.discovery.markup import MAX_TEXT, RecordScanner
from crawlkit.discovery.settings import SitemapSettings
from crawlkit.discovery.sniffing import Kind
from crawlkit.discovery.unpacking import Unpacked
from crawlkit.metadata import Metadata
from crawlkit.records import Page
from crawlkit.scope import DROPPED

LAST_MODIFIED = "sitemap.lastmodified"


class Sitemaps(Listings):
    name, mark, kinds = "sitemap", keys.IS_SITEMAP, (Kind.SITEMAP, Kind.TEXT)

    def __init__(self, settings: SitemapSettings) -> None:
        self.limit_bytes, self._max_age_h = settings.limit_bytes, settings.max_age_h
        self._sniff, self._window, self._strict = settings.sniff, settings.window, settings.strict

    def _entries(self, page: Page, kind: Kind, text: Unpacked) -> Iterator[Entry | None]:
        if kind is Kind.TEXT:
            yield from _lines(page, text)
            return
        of_child: Metadata = {
            keys.IS_SITEMAP: ["true"],
            keys.SCOPE_SOURCE: page.metadata.get(keys.SCOPE_SOURCE) or [page.url],
        }
        for record in records_in(RecordScanner({"url", "sitemap"}, {"loc", "lastmod"}), text):
            if record is None:
                yield None
                continue
            details = of_child if record.element.name == "sitemap" else {}
            if date := record.text("lastmod")[:40]:
                details = details | {LAST_MODIFIED: [date]}
            yield Entry(record.text("loc"), details, date)

    def _may_list(self, page: Page, link: str) -> bool:
        if self._strict and not link.startswith(
            page.url.partition("?")[0].rpartition("/")[0] + "/"
        ):
            DROPPED.inc("sitemap.strict")
            return False
        return True


def _lines(page: Page, text: Unpacked) -> Iterator[Entry | None]:
    unfinished = ""
    for piece in text:
        *lines, unfinished = (unfinished[:MAX_TEXT] + piece).replace("\r", "\n").split("\n")
        yield from _urls_among(lines)
        yield None
    if not (page.truncated or text.cut):  # Half a URL is another URL.
        yield from _urls_among([unfinished])


def _urls_among(lines: list[str]) -> Iterator[Entry]:
    for line in (it.strip(" \t\ufeff") for it in lines):
        if line[:8].lower().startswith(("http://", "https://", "/")):
            yield Entry(line)
