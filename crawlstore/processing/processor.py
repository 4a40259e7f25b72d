"""The class that users extend."""

from crawlkit.records import Document
from crawlstore.folder import CrawlFolder
from crawlstore.processing.plugins import Plugin


class Processor(Plugin):
    """Looks at each page of a crawl, as it is fetched or later. It may see a page again."""

    def open(self, folder: CrawlFolder) -> None:
        """Called once, before the first page."""

    def preview(self, document: Document) -> None:
        """Over a folder, called for every page before any is processed. Never in a live crawl."""

    def process(self, document: Document) -> Document | None:
        """Return `document.replace(...)` to change what is stored, exported and indexed."""
        return None

    def remove(self, url: str, crawl_id: str, redirect: str) -> None:
        """The URL is no page, or is none any more. If it redirects, `redirect` has its target."""

    def commit(self) -> None:
        """Save what has been found. No page counts as done before this returns."""

    def close(self) -> None:
        """Called once, after the last commit."""
