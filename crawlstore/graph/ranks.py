"""The scores of the latest ranking."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from crawlstore.database import explained, open_for_writing, reading

if TYPE_CHECKING:
    from crawlstore.graph.pagerank import Ranking

FORMAT_VERSION = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS ranks (
    crawl_id TEXT, url TEXT, score REAL NOT NULL, PRIMARY KEY (crawl_id, url)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS crawls (crawl_id TEXT PRIMARY KEY, pages INTEGER NOT NULL)
"""


class Rank(NamedTuple):
    """One page's PageRank."""

    url: str
    crawl_id: str
    score: float
    """A crawl's scores add up to 1."""
    relative: float
    """The score as a multiple of its crawl's average."""


def save_ranks(path: Path, rankings: Mapping[str, "Ranking"]) -> None:
    """Replace all scores in one step."""
    sql = open_for_writing(path, _SCHEMA, FORMAT_VERSION, sync=False)
    with contextlib.closing(sql), explained(path), sql:
        sql.execute("BEGIN IMMEDIATE")
        sql.execute("DELETE FROM ranks")
        sql.execute("DELETE FROM crawls")
        for crawl_id, ranking in sorted(rankings.items()):
            sql.execute("INSERT INTO crawls VALUES (?, ?)", (crawl_id, len(ranking)))
            rows = ((crawl_id, url, score) for url, score in ranking)
            sql.executemany("INSERT INTO ranks VALUES (?, ?, ?)", rows)


class Ranks:
    """Reads the stored ranks. A folder that was never ranked has none."""

    _SELECT = "SELECT url, crawl_id, score, score * pages FROM crawls JOIN ranks USING (crawl_id)"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._open = contextlib.ExitStack()
        self._sql = (
            self._open.enter_context(reading(path, FORMAT_VERSION)) if path.exists() else None
        )

    def close(self) -> None:
        self._open.close()

    def of(self, url: str, crawl_id: str) -> Rank | None:
        return next(self._select("WHERE crawl_id = ? AND url = ?", crawl_id, url), None)

    def best(self, limit: int | None = None) -> Iterator[Rank]:
        """The best pages by relative score, which is the only one that compares between crawls."""
        return self._select("ORDER BY 4 DESC, url, crawl_id LIMIT ?", limit or -1)

    def _select(self, rest: str, *values: object) -> Iterator[Rank]:
        if self._sql:
            with explained(self._path):
                yield from map(Rank._make, self._sql.execute(f"{self._SELECT} {rest}", values))
