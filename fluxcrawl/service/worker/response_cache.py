"""The latest answer to each URL, kept on a worker's machine for other jobs to reuse."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from isal import isal_zlib

from crawlstore.database import explained, open_for_writing

FORMAT_VERSION = 1
# A rewritten row gets a new rowid, so the lowest is always the oldest.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS answers (
    url TEXT NOT NULL, audience TEXT NOT NULL, job TEXT NOT NULL, time REAL NOT NULL, packed BLOB,
    UNIQUE (url, audience)
);
CREATE INDEX IF NOT EXISTS by_job ON answers (job)
"""
_AT_A_TIME = 500


class CachedResponse(msgspec.Struct, omit_defaults=True):
    """A response, or what a robots.txt said."""

    http_status: int = 0
    headers: list[tuple[str, str]] = []
    content: bytes = b""
    denied: bool = False
    has_sitemaps: bool = False
    """Its origin's robots.txt names some. They have a row of their own."""
    sitemaps: tuple[str, ...] = ()

    def pack(self) -> bytes:
        return isal_zlib.compress(msgspec.msgpack.encode(self), 1)


class CacheRow(NamedTuple):
    """One cached response. `audience` says which jobs may use it."""

    url: str
    audience: str
    job: str
    time: float
    packed: bytes | None
    """The compressed response, or None if the URL's last response must not be reused."""

    def answer(self) -> CachedResponse:
        assert self.packed is not None
        return msgspec.msgpack.decode(isal_zlib.decompress(self.packed), type=CachedResponse)


class ResponseCache:
    """The SQLite file of responses. Losing it only costs requests, so it is not synced to disk."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sql = open_for_writing(path, _SCHEMA, FORMAT_VERSION, sync=False)

    def close(self) -> None:
        self._sql.close()

    def find(self, url: str, audiences: tuple[str, str], max_age_s: float) -> Iterator[CacheRow]:
        """The rows of a URL that are recent enough and meant for these audiences, newest first."""
        query = """SELECT * FROM answers WHERE url = ? AND audience IN (?, ?) AND time >= ?"""
        with explained(self._path):
            rows = self._sql.execute(query, (url, *audiences, time.time() - max_age_s)).fetchall()
        return iter(sorted(map(CacheRow._make, rows), key=lambda row: -row.time))

    def write(self, rows: Iterable[CacheRow], limit_bytes: int) -> None:
        with explained(self._path), self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            self._sql.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?)", rows)
            oldest = "DELETE FROM answers WHERE rowid = (SELECT min(rowid) FROM answers)"
            while self._used_bytes() > limit_bytes and self._sql.execute(oldest).rowcount:
                pass

    def jobs(self) -> Iterator[str]:
        query, job = "SELECT min(job) FROM answers WHERE job > ?", ""
        with explained(self._path):
            while job := self._sql.execute(query, [job]).fetchone()[0]:
                yield job

    def forget_some(self, job_id: str) -> bool:
        """Deletes a batch of a job's rows. Returns False once none is left."""
        some = f"SELECT rowid FROM answers WHERE job = ? LIMIT {_AT_A_TIME}"
        with explained(self._path):
            deleted = self._sql.execute(f"DELETE FROM answers WHERE rowid IN ({some})", [job_id])
        return deleted.rowcount == _AT_A_TIME

    def _used_bytes(self) -> int:
        pages, free, size = (
            self._sql.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * size)
