"""What an indexer takes from a document, by StormCrawler's `indexer.*` keys."""

import hashlib
from typing import NamedTuple

from crawlkit.records import Document
from topology.settings import Settings


class IndexerSettings(Settings):
    pass


class IndexEntry(NamedTuple):
    id: str
    fields: dict[str, str | list[str]]


class IndexMapping:
    def __init__(self, settings: IndexerSettings) -> None:
        self._settings = settings

    def id_of(self, url: str) -> str:
        return hashlib.sha256(url.encode()).hexdigest()

    def entry(self, document: Document) -> IndexEntry | None:
        """None for a page that is not to be indexed."""
        fields = {"url": document.url, "content": document.text, "title": document.title}
        return IndexEntry(self.id_of(document.url), dict(fields))
