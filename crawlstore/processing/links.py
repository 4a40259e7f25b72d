"""Keeps the link database up to date."""

from crawlkit.records import Document
from crawlstore.folder import CrawlFolder
from crawlstore.graph.links import LinkDatabase, UrlOutcome
from crawlstore.processing.processor import Processor
from crawlstore.processing.stored import crawl_of


class Links(Processor):
    """The processor that writes each page's links to the link database."""

    def open(self, folder: CrawlFolder) -> None:
        self._database = LinkDatabase(folder.links)
        # Written together, since all workers take turns at the one file.
        self._entries: list[UrlOutcome] = []

    def process(self, document: Document) -> None:
        url, crawl_id = document.url, crawl_of(document.metadata)
        self._entries.append(UrlOutcome(url, crawl_id, True, document.canonical, document.links))

    def remove(self, url: str, crawl_id: str, redirect: str) -> None:
        self._entries.append(UrlOutcome(url, crawl_id, alias_of=redirect))

    def commit(self) -> None:
        entries, self._entries = self._entries, []
        self._database.write(entries)

    def close(self) -> None:
        self._database.close()
