"""The page store: one row for each visit to a URL, in a SQLite file for each writer."""

import asyncio
import contextlib
import heapq
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from isal import isal_zlib

from crawlkit.metadata import Metadata
from crawlstore.database import explained, open_for_writing, reading

FORMAT_VERSION = 1
# The large column is last, so that counting statuses never reads it.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS visits (
    url TEXT NOT NULL, crawl_id TEXT NOT NULL, time REAL NOT NULL, status TEXT NOT NULL,
    http_status INTEGER, reason TEXT, detail TEXT, content BLOB
);
CREATE INDEX IF NOT EXISTS by_url ON visits (url, crawl_id, time)
"""


class Content(msgspec.Struct, omit_defaults=True):
    """Stored as deflated MessagePack."""

    title: str = ""
    text: str = ""
    content_type: str = ""
    truncated: str = ""
    links: dict[str, str] = {}
    metadata: Metadata = {}

    def pack(self) -> bytes:
        return isal_zlib.compress(msgspec.msgpack.encode(self), 1)


class Visit(NamedTuple):
    url: str
    crawl_id: str
    time: float
    status: str
    http_status: int | None = None
    reason: str = ""
    detail: str = ""
    packed: bytes | None = None

    def content(self) -> Content:
        if self.packed is None:
            return Content()
        return msgspec.msgpack.decode(isal_zlib.decompress(self.packed), type=Content)


class PageWriter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._sql = open_for_writing(self._path, _SCHEMA, FORMAT_VERSION, sync=True)

    async def write(self, visits: list[Visit]) -> None:
        # Only the commit waits for the disk. A thread would fight for the GIL at every row.
        with explained(self._path), self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            self._sql.executemany("INSERT INTO visits VALUES (?, ?, ?, ?, ?, ?, ?, ?)", visits)
            await asyncio.to_thread(self._sql.commit)

    def close(self) -> None:
        self._sql.close()


def visits(directory: Path, url: str | None = None, *, content: bool = True) -> Iterator[Visit]:
    """Every visit, or those to one URL, ordered by URL, crawl and time."""
    query = (
        f"SELECT url, crawl_id, time, status, http_status, reason, detail, "
        f"{'content' if content else 'NULL'} FROM visits {'WHERE url = ?' if url else ''} "
        "ORDER BY url, crawl_id, time"
    )
    with contextlib.ExitStack() as files:
        readers = [
            files.enter_context(reading(path, FORMAT_VERSION))
            for path in sorted(directory.glob("*.sqlite"))
        ]
        cursors = [sql.execute(query, [url] if url else []) for sql in readers if sql]
        yield from map(Visit._make, heapq.merge(*cursors, key=lambda row: row[:3]))


def latest(ordered: Iterator[Visit]) -> Iterator[Visit]:
    for _, same_url in itertools.groupby(ordered, key=lambda visit: visit[:2]):
        yield max(same_url, key=lambda visit: visit.time)
