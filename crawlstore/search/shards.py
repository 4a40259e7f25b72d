"""Writes an index's shards.

A page is committed together with a hash of its version, so after a crash an update still knows what
to write.
"""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tantivy

from crawlkit.file_lock import try_lock
from crawlstore import database
from crawlstore.folder import CrawlFolder
from crawlstore.search import schema
from crawlstore.search.layout import IndexLayout

_HEAP_BYTES, _SHARD_HEAP_BYTES = 128_000_000, 16_000_000  # For all; and tantivy's least for one.


class IndexBusyError(database.StoreError):
    """Another process is writing the index."""


@contextlib.contextmanager
def locked(folder: CrawlFolder) -> Iterator[None]:
    with database.explained(folder.index):
        folder.index.mkdir(parents=True, exist_ok=True)
        lock = (folder.index / "lock").open("a+")
    with lock:
        if not try_lock(lock):
            raise IndexBusyError(
                f"{folder.index} is being written by a crawl or another command. Wait for its end."
            )
        yield


def page_id(url: str, crawl_id: str) -> str:
    return hashlib.blake2b(f"{url} {crawl_id}".encode(), digest_size=16).hexdigest()


def _share(shard: Path) -> None:
    """Make `meta.json` readable by others. tantivy writes it for its owner alone."""
    with contextlib.suppress(PermissionError):
        (shard / "meta.json").chmod(shard.stat().st_mode & 0o666)


class ShardWriter:
    """Writes each page to the shard that its id hashes to. The index must be `locked`."""

    def __init__(self, folder: CrawlFolder, layout: IndexLayout) -> None:
        self._folder = folder
        self._paths = layout.shard_paths(folder)
        self._shards = schema.open_shards(folder, layout, create=True)
        heap = max(_HEAP_BYTES // layout.shards, _SHARD_HEAP_BYTES)
        with schema.explained(folder):
            self._writers = [shard.writer(heap, 1) for shard in self._shards]
            self._searchers = [shard.searcher() for shard in self._shards]
        self._uncommitted: dict[str, int | None] = {}
        self._changed: set[int] = set()

    def __len__(self) -> int:
        """The number of committed pages."""
        return sum(searcher.num_docs for searcher in self._searchers)

    @property
    def uncommitted(self) -> int:
        return len(self._uncommitted)

    def version_hash_of(self, page: str) -> int | None:
        """The hash that the page was indexed with, or None if it is not in the index."""
        if page in self._uncommitted:
            return self._uncommitted[page]
        with schema.explained(self._folder):
            searcher, found = self._find(page)
            return (
                int(searcher.fast_field_values(schema.VERSION_HASH, found)[0] or 0)
                if found
                else None
            )

    def stored_bytes(self, page: str, field: str) -> bytes:
        """A stored field of a page as of the last commit; empty if the page was not in it."""
        with schema.explained(self._folder):
            searcher, found = self._find(page)
            return bytes(searcher.doc(found[0])[field][0]) if found else b""

    def put(self, page: str, version_hash: int, fields: Mapping[str, Any]) -> None:
        self.delete(page)
        number, values = (
            self._number(page),
            {**fields, schema.ID: page, schema.VERSION_HASH: version_hash},
        )
        with schema.explained(self._folder):
            document = tantivy.Document.from_dict(values, self._shards[number].schema)
            self._writers[number].add_document(document)
        self._uncommitted[page] = version_hash

    def delete(self, page: str) -> None:
        self._delete(self._number(page), schema.ID, page)
        self._uncommitted[page] = None

    def delete_copies(self, text_digest: str) -> None:
        """Delete all pages with this text. `version_hash_of` finds them until the next commit."""
        for number in range(len(self._shards)):
            self._delete(number, schema.TEXT_DIGEST, text_digest)

    def commit(self) -> None:
        with schema.explained(self._folder):
            for number in self._changed:
                self._writers[number].commit()
                _share(self._paths[number])
                self._shards[number].reload()
                self._searchers[number] = self._shards[number].searcher()
        self._changed.clear()
        self._uncommitted.clear()

    def close(self) -> None:
        """What was not committed is dropped."""
        with schema.explained(self._folder):
            for writer, path in zip(self._writers, self._paths, strict=True):
                writer.wait_merging_threads()
                _share(path)

    def _find(self, page: str) -> tuple[tantivy.Searcher, list[tantivy.DocAddress]]:
        number = self._number(page)
        searcher = self._searchers[number]
        query = tantivy.Query.term_query(self._shards[number].schema, schema.ID, page, "basic")
        return searcher, [address for _, address in searcher.search(query, 1, count=False).hits]

    def _delete(self, number: int, field: str, value: str) -> None:
        with schema.explained(self._folder):
            self._writers[number].delete_documents_by_term(field, value)
        self._changed.add(number)

    def _number(self, page: str) -> int:
        return int(page[:8], 16) % len(self._shards)
