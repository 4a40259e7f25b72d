"""The archived responses that are to be parsed again, each with the metadata of its visit."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from crawlkit.metadata import REPARSED, Metadata
from crawlkit.records import Outlinks, Page, digest_of
from crawlstore import damage
from crawlstore.database import explained
from crawlstore.warc.originals import Originals
from crawlstore.warc.reading import response_at, responses

_SCHEMA = """
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS pages (
    url, crawl_id, time, digest, metadata, file, position, score DEFAULT -1,
    PRIMARY KEY (url, crawl_id)
);
CREATE TABLE IF NOT EXISTS redirects (outlinks);
CREATE TABLE IF NOT EXISTS archives (file)
"""
# The response that a visit was made of, or else the newest.
_LOCATE = """
UPDATE pages SET file = :file, position = :position, score = :time + 1e12 * (digest = :digest)
WHERE url = :url AND score <= :time + 1e12 * (digest = :digest)
"""


class PlannedPage(NamedTuple):
    """A page that is to be parsed again."""

    url: str
    crawl_id: str
    time: float
    """The time of the visit to replace; 0 if that visit is lost."""
    digest: str
    metadata: Metadata


class ReparsePlan:
    """A temporary file, which the command fills in and a worker reads."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with explained(path):
            self._sql = sqlite3.connect(path, check_same_thread=False)
            self._sql.executescript(_SCHEMA)

    def close(self) -> None:
        self._sql.close()

    def add(self, items: Iterable[PlannedPage | Outlinks]) -> None:
        """Add pages, and redirects. A redirect needs no archive, so it is given as its link."""
        encode = msgspec.msgpack.encode
        with explained(self.path), self._sql:
            for item in items:
                if isinstance(item, Outlinks):
                    self._sql.execute("INSERT INTO redirects VALUES (?)", [encode(item)])
                else:
                    insert = "INSERT OR REPLACE INTO pages VALUES (?, ?, ?, ?, ?, NULL, NULL, -1)"
                    self._sql.execute(insert, (*item[:4], encode(item.metadata)))

    def remove(self, names: Iterable[tuple[str, str]]) -> None:
        with explained(self.path), self._sql:
            self._sql.executemany("DELETE FROM pages WHERE url = ? AND crawl_id = ?", names)

    def locate(self, archives: Sequence[Path]) -> None:
        """Find each page's response, if it is intact."""
        with explained(self.path), self._sql, damage.tolerated(), Originals(archives) as bodies:
            for file in archives:
                self._sql.execute("INSERT INTO archives VALUES (?)", [str(file)])
                for position, page in responses(file, bodies):
                    place = {"file": str(file), "position": position, "url": page.url}
                    found = {
                        "time": page.fetched_at,
                        "digest": page.digest or digest_of(page.content),
                    }
                    self._sql.execute(_LOCATE, place | found)

    def replaces(self, visit: tuple[str, str, float]) -> bool:
        query = "SELECT 1 FROM pages WHERE url = ? AND crawl_id = ? AND time = ? AND file NOT NULL"
        return self._sql.execute(query, visit).fetchone() is not None

    def count(self, *, archived: bool) -> int:
        query = "SELECT count(*) FROM pages WHERE (file IS NOT NULL) = ?"
        return int(self._sql.execute(query, [archived]).fetchone()[0])

    def wanted(self, *, archived: bool) -> Iterator[PlannedPage]:
        query = (
            "SELECT url, crawl_id, time, digest, metadata FROM pages WHERE (file IS NOT NULL) = ?"
        )
        for url, crawl_id, time, digest, metadata in self._sql.execute(query, [archived]):
            yield PlannedPage(url, crawl_id, time, digest, msgspec.msgpack.decode(metadata))

    def redirects(self) -> Iterator[Outlinks]:
        for (packed,) in self._sql.execute("SELECT outlinks FROM redirects"):
            yield msgspec.msgpack.decode(packed, type=Outlinks)

    def pages(self) -> Iterator[Page]:
        query = "SELECT file, position, metadata FROM pages WHERE file NOT NULL ORDER BY 1, 2"
        archives = (Path(file) for (file,) in self._sql.execute("SELECT file FROM archives"))
        with Originals(archives) as originals:
            for file, position, packed in self._sql.execute(query):
                page = response_at(Path(file), position, originals)
                metadata = {REPARSED: [repr(page.fetched_at)]} | msgspec.msgpack.decode(packed)
                yield page.replace(metadata=metadata | page.metadata)
