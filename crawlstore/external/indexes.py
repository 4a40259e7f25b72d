"""What the search servers share: a page becomes the fields that the `indexer.*` settings choose."""

from typing import Any, TypeVar

import msgspec

from crawlkit.metadata import Metadata
from crawlkit.records import Document
from crawlkit.stormcrawler.indexing import IndexEntry, IndexerSettings, IndexMapping
from crawlstore.external.interface import StoreSettings
from crawlstore.external.items import StoreItem
from crawlstore.external.rest import RestStore
from crawlstore.processing.blacklist import MARK
from frontier_client.interface import DEFAULT_CRAWL
from topology.settings import group


class IndexSettings(StoreSettings):
    indexer: IndexerSettings = group(IndexerSettings)


S = TypeVar("S", bound=IndexSettings)


class IndexStore(RestStore[S]):
    """The base class of search servers. Pages cannot be read back from them."""

    def __init__(self, settings: S) -> None:
        super().__init__(settings)
        self._mapping = IndexMapping(settings.indexer)

    def item(self, document: Document, crawl_id: str, time: float) -> StoreItem:
        entry = None if MARK in document.metadata else self._mapping.entry(document)
        if entry is None:  # An earlier visit may have been indexed.
            return self.deletion(document.url, document.metadata, crawl_id, time)
        value = msgspec.json.encode(self.fields(entry))
        return StoreItem(_id(entry.id, crawl_id), document.url, crawl_id, time, value)

    def deletion(self, url: str, metadata: Metadata, crawl_id: str, time: float) -> StoreItem:
        return StoreItem(_id(self._mapping.id_of(url, metadata), crawl_id), url, crawl_id, time)

    def fields(self, entry: IndexEntry) -> dict[str, Any]:
        """The entry as this server takes it, with its records."""
        raise NotImplementedError


def _id(name: str, crawl_id: str) -> str:
    """A document's id. In the default crawl, it is the id that StormCrawler gives."""
    return name if crawl_id == DEFAULT_CRAWL else f"{crawl_id}:{name}"
