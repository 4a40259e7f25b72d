"""Finds the page that a document repeats: in the folder, and on Kafka in the whole cluster."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from bolts.shared_values import SharedValues
from crawlkit.metadata import FrontierLocation
from crawlkit.parsing.fingerprints import fingerprint
from crawlkit.records import Document, StatusUpdate
from crawlstore.duplicates import FILE_NAME, DuplicateIndex, DuplicateOf
from crawlstore.folder import CrawlFolder


class DuplicateMarker:
    """Exact duplicates are found across workers, and near ones within a folder."""

    def __init__(self, folder: CrawlFolder, config: Mapping[str, Any], *, near: bool) -> None:
        self._index = DuplicateIndex(folder.path / FILE_NAME)
        self._shared = SharedValues.in_cluster(config)
        self._near = near

    async def close(self) -> None:
        self._index.close()
        if self._shared:
            await self._shared.close()

    async def mark(self, documents: Sequence[Document]) -> list[DuplicateOf]:
        firsts = await self._firsts_in_cluster(documents)
        # All before the transaction, which other workers wait for.
        signatures = [fingerprint(page.main_text) if self._near else b"" for page in documents]
        with self._index.transaction():
            return list(map(self._mark_in_folder, documents, signatures, firsts))

    async def forget(self, gone: Sequence[StatusUpdate]) -> None:
        """Note that these URLs have no page any more."""
        with self._index.transaction():
            for update in gone:
                self._index.forget(update.url, _crawl_of(update))
        for crawl_id, updates in itertools.groupby(gone, _crawl_of):
            if self._shared and crawl_id:
                await self._shared.forget_pages(crawl_id, (update.url for update in updates))

    async def _firsts_in_cluster(self, documents: Sequence[Document]) -> list[str]:
        """For each document, the URL that had its bytes first. Empty if no cluster tells."""
        firsts: list[str] = []
        for crawl_id, same_crawl in itertools.groupby(documents, _crawl_of):
            pages = [(page.url, page.digest) for page in same_crawl]
            found = self._shared and crawl_id and await self._shared.originals(crawl_id, pages)
            firsts += found or [""] * len(pages)
        return firsts

    def _mark_in_folder(self, page: Document, signature: bytes, first: str) -> DuplicateOf:
        index, crawl_id = self._index, _crawl_of(page)
        if first not in ("", page.url):
            index.forget(page.url, crawl_id)  # It is no original any more.
            return DuplicateOf("exact", first)
        repeat = index.mark(page.url, page.digest, signature, crawl_id)
        while first and repeat.kind == "exact":  # Another worker has seen that page change.
            index.forget(repeat.url, crawl_id)
            repeat = index.mark(page.url, page.digest, signature, crawl_id)
        return repeat


def _crawl_of(record: Document | StatusUpdate) -> str:
    """Empty for a page that did not come from a frontier."""
    home = FrontierLocation.of(record.metadata)
    return home.crawl_id if home else ""
