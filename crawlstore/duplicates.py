"""Remembers each page's digest and fingerprint, to find the page that a new one duplicates."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from crawlkit.parsing.fingerprints import NEAR, bands, similarity
from crawlstore.database import explained, open_for_writing

FORMAT_VERSION = 1
FILE_NAME = "duplicates.sqlite"
# Only a page that repeats none has a fingerprint and bands.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS pages (
    id INTEGER PRIMARY KEY, crawl_id TEXT NOT NULL, url TEXT NOT NULL, digest TEXT NOT NULL,
    kind TEXT NOT NULL, repeats INTEGER, fingerprint BLOB NOT NULL, UNIQUE (crawl_id, url)
);
CREATE INDEX IF NOT EXISTS by_digest ON pages (crawl_id, digest) WHERE kind != 'exact';
CREATE TABLE IF NOT EXISTS bands (
    crawl_id TEXT, band INTEGER, page INTEGER, PRIMARY KEY (crawl_id, band, page)
) WITHOUT ROWID
"""
_ADD_BANDS = "INSERT OR IGNORE INTO bands SELECT ?, value, ? FROM json_each(?)"
_KNOWN_BANDS = """
SELECT value FROM json_each(?)
WHERE EXISTS (SELECT 1 FROM bands WHERE crawl_id = ? AND band = value)
"""
# The pages of one template share bands without being near. This bounds the work for each.
_CANDIDATES_PER_BAND = 16


class DuplicateOf(NamedTuple):
    """The page that another one duplicates. Both fields are empty if there is none."""

    kind: str = ""
    """`exact` or `near`."""
    url: str = ""


class SeenPage(NamedTuple):
    """A page as the index has recorded it."""

    url: str
    digest: str
    fingerprint: bytes


class DuplicateIndex:
    """One SQLite file for all workers. The links from duplicate to original never form a cycle."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sql = open_for_writing(path, _SCHEMA, FORMAT_VERSION, sync=False)

    def close(self) -> None:
        self._sql.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Group changes into one commit. That is faster, but other processes wait for its end."""
        with explained(self._path):
            if self._sql.in_transaction:
                yield
            else:
                with self._sql:
                    self._sql.execute("BEGIN IMMEDIATE")
                    yield

    def mark(
        self, url: str, digest: str, fingerprint: bytes = b"", crawl_id: str = ""
    ) -> DuplicateOf:
        """Record what `url` holds now. Without a fingerprint, only exact duplicates are found."""
        sql = self._sql
        # The write lock decides which of two equal pages in two workers is the original.
        with self.transaction():
            query = "SELECT id, digest, kind, fingerprint FROM pages WHERE crawl_id = ? AND url = ?"
            page, *before = sql.execute(query, (crawl_id, url)).fetchone() or [None]
            if before == [digest, "", fingerprint]:
                return DuplicateOf()
            if before:
                self._drop_bands(crawl_id, page, before[-1])
            keys = bands(fingerprint)
            kind, original = "exact", self._exact_duplicate(crawl_id, digest, page)
            if original is None:
                kind, original = "near", self._nearest(crawl_id, fingerprint, keys)
            verdict = ("", None, fingerprint) if original is None else (kind, original, b"")
            insert = "INSERT OR REPLACE INTO pages VALUES (?, ?, ?, ?, ?, ?, ?)"
            page = sql.execute(insert, (page, crawl_id, url, digest, *verdict)).lastrowid
            if original is None:
                sql.execute(_ADD_BANDS, (crawl_id, page, str(keys)))
                return DuplicateOf()
            (repeated,) = sql.execute("SELECT url FROM pages WHERE id = ?", [original]).fetchone()
            return DuplicateOf(kind, repeated)

    def original(self, url: str, crawl_id: str = "") -> str:
        """The last page in the chain of duplicates from `url`; empty if `url` is unknown."""
        columns = "SELECT url, repeats FROM pages WHERE"
        with explained(self._path):
            found = self._sql.execute(f"{columns} crawl_id = ? AND url = ?", (crawl_id, url))
            original, repeats = found.fetchone() or ("", None)
            while repeats is not None:
                original, repeats = self._sql.execute(f"{columns} id = ?", [repeats]).fetchone()
        return str(original)

    def some_pages(self, crawl_id: str, limit: int) -> list[SeenPage]:
        query = "SELECT url, digest, fingerprint FROM pages WHERE crawl_id = ? LIMIT ?"
        with explained(self._path):
            return list(map(SeenPage._make, self._sql.execute(query, (crawl_id, limit))))

    def forget(self, url: str, crawl_id: str = "") -> None:
        """Record that `url` is gone, so that a page that moved from there is no duplicate."""
        sql = self._sql
        with self.transaction():
            query = "SELECT id, fingerprint FROM pages WHERE crawl_id = ? AND url = ?"
            for page, fingerprint in sql.execute(query, (crawl_id, url)).fetchall():
                self._drop_bands(crawl_id, page, fingerprint)
                # The row stays, since others may lead to it.
                sql.execute("UPDATE pages SET digest = '', fingerprint = x'' WHERE id = ?", [page])

    def _drop_bands(self, crawl_id: str, page: int | None, fingerprint: bytes) -> None:
        rows = [(crawl_id, band, page) for band in bands(fingerprint)]
        self._sql.executemany("DELETE FROM bands WHERE (crawl_id, band, page) = (?, ?, ?)", rows)

    def _exact_duplicate(self, crawl_id: str, digest: str, page: int | None) -> int | None:
        query = "SELECT id FROM pages WHERE crawl_id = ? AND digest = ? AND kind != 'exact'"
        same_digest = [other for (other,) in self._sql.execute(query, (crawl_id, digest))]
        return next((other for other in same_digest if not self._leads_to(other, page)), None)

    def _leads_to(self, start: int | None, page: int | None) -> bool:
        while page is not None and start is not None:
            if start == page:
                return True
            (start,) = self._sql.execute(
                "SELECT repeats FROM pages WHERE id = ?", [start]
            ).fetchone()
        return False

    def _nearest(self, crawl_id: str, fingerprint: bytes, keys: list[int]) -> int | None:
        query = (
            "SELECT id, fingerprint FROM bands JOIN pages ON id = page "
            f"WHERE bands.crawl_id = ? AND band = ? LIMIT {_CANDIDATES_PER_BAND}"
        )
        candidates: dict[int, bytes] = {}
        for (band,) in self._sql.execute(_KNOWN_BANDS, (str(keys), crawl_id)).fetchall():
            candidates.update(self._sql.execute(query, (crawl_id, band)))
        scores = {page: similarity(fingerprint, other) for page, other in candidates.items()}
        best = max(scores, key=scores.__getitem__, default=None)
        return best if best is not None and scores[best] >= NEAR else None
