"""The link database.

Links are stored as written, and redirects are resolved on reading, so pages may arrive in any
order.
"""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from crawlstore.database import explained, open_for_writing
from crawlstore.graph.aliases import resolve

FORMAT_VERSION = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS urls (
    id INTEGER PRIMARY KEY, url TEXT NOT NULL, crawl_id TEXT NOT NULL,
    is_page INTEGER NOT NULL DEFAULT 0, onward INTEGER, stamp BLOB, UNIQUE (url, crawl_id)
);
CREATE INDEX IF NOT EXISTS by_onward ON urls (onward) WHERE onward IS NOT NULL;
CREATE TABLE IF NOT EXISTS links (
    source INTEGER, target INTEGER, anchor TEXT NOT NULL, PRIMARY KEY (source, target)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_target ON links (target)
"""
_ID = "(SELECT id FROM urls WHERE url = ? AND crawl_id = ?)"
_LEADING_HERE = """
WITH RECURSIVE found (id) AS (
    SELECT ? UNION SELECT urls.id FROM urls JOIN found ON urls.onward = found.id
) SELECT id FROM found
"""
_ADD_URLS = "INSERT OR IGNORE INTO urls (url, crawl_id) SELECT value, ? FROM json_each(?)"
_ADD_LINKS = """
INSERT INTO links SELECT ?, urls.id, value FROM json_each(?) CROSS JOIN urls
WHERE url = key AND crawl_id = ?
"""
_IDS = "(SELECT value FROM json_each(?))"


class UrlOutcome(NamedTuple):
    """What a URL turned out to be: a page, an alias of another URL, both or neither."""

    url: str
    crawl_id: str
    is_page: bool = False
    alias_of: str = ""
    """Where it redirects to, or its canonical URL."""
    links: Mapping[str, str] = {}


class LinkedPage(NamedTuple):
    """The page at the other end of a link, and the link's text."""

    url: str
    """The page at the other end."""
    anchor: str


class LinkDatabase:
    """The links of all crawl ids, kept apart. Any number of processes may have it open."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sql = open_for_writing(path, _SCHEMA, FORMAT_VERSION, sync=False)

    def close(self) -> None:
        self._sql.close()

    def write(self, entries: list[UrlOutcome]) -> None:
        with explained(self._path), self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            for entry in entries:
                self._write(entry)

    def crawls_with(self, url: str) -> list[str]:
        return [
            crawl_id for (crawl_id,) in self._rows("SELECT crawl_id FROM urls WHERE url = ?", url)
        ]

    def page_for(self, url: str, crawl_id: str) -> str:
        """The page that `url` stands for, or else `url`."""
        query = "SELECT id FROM urls WHERE url = ? AND crawl_id = ? AND onward NOT NULL"
        alias = self._value(f"SELECT ({query})", url, crawl_id)
        return url if alias is None else self._url(self._resolve(alias))

    def outlinks(self, url: str, crawl_id: str) -> Iterator[LinkedPage]:
        return self._other_ends("source", "target", url, crawl_id)

    def inlinks(self, url: str, crawl_id: str) -> Iterator[LinkedPage]:
        return self._other_ends("target", "source", url, crawl_id)

    def anchors(self, url: str, crawl_id: str, limit: int) -> dict[str, int]:
        """The commonest texts of other pages' links to this one, and how often each is used."""
        names = self._names(url, crawl_id)
        query = (
            f"SELECT anchor, count(*) FROM links WHERE target IN {_IDS} AND source NOT IN {_IDS} "
            "AND anchor != '' GROUP BY anchor ORDER BY 2 DESC, 1 LIMIT ?"
        )
        return dict(self._rows(query, names, names, limit))

    def _write(self, entry: UrlOutcome) -> None:
        url, crawl_id, is_page, alias_of, links = entry
        digest = hashlib.blake2b(msgspec.msgpack.encode(entry), digest_size=12).digest()
        run = self._sql.execute
        known = "SELECT 1 FROM urls WHERE url = ? AND crawl_id = ? AND stamp = ?"
        if run(known, (url, crawl_id, digest)).fetchone():
            return
        named = msgspec.json.encode([name for name in (url, alias_of, *links) if name]).decode()
        run(_ADD_URLS, (crawl_id, named))
        (source,) = run(f"SELECT {_ID}", (url, crawl_id)).fetchone()
        run(
            f"UPDATE urls SET is_page = ?, onward = {_ID}, stamp = ? WHERE id = ?",
            (is_page, alias_of, crawl_id, digest, source),
        )
        run("DELETE FROM links WHERE source = ?", (source,))
        run(_ADD_LINKS, (source, msgspec.json.encode(links).decode(), crawl_id))

    def _other_ends(self, near: str, far: str, url: str, crawl_id: str) -> Iterator[LinkedPage]:
        """Each page once, with the first of its anchor texts."""
        names = self._names(url, crawl_id)
        query = (
            f"SELECT {far}, anchor FROM links JOIN urls ON id = {far} "
            f"WHERE {near} IN {_IDS} AND {far} NOT IN {_IDS} ORDER BY url, anchor"
        )
        seen = set()
        for other, anchor in self._rows(query, names, names):
            if (page := self._resolve(other)) not in seen:
                seen.add(page)
                yield LinkedPage(self._url(page), anchor)

    def _names(self, url: str, crawl_id: str) -> str:
        """The ids of all URLs that stand for the same page as `url`, as JSON."""
        page = self._find(url, crawl_id)
        leading_here = [] if page is None else list(self._rows(_LEADING_HERE, page))
        return str(
            [
                number
                for (number,) in leading_here
                if number == page or self._resolve(number) == page
            ]
        )

    def _find(self, url: str, crawl_id: str) -> int | None:
        query = "SELECT id, onward FROM urls WHERE url = ? AND crawl_id = ?"
        for found, alias_of in list(self._rows(query, url, crawl_id)):
            return int(found) if alias_of is None else self._resolve(found)
        return None

    def _resolve(self, start: int) -> int:
        page = resolve(
            start,
            lambda number: self._value("SELECT onward FROM urls WHERE id = ?", number),
            lambda number: self._value("SELECT is_page FROM urls WHERE id = ?", number),
        )
        return start if page is None else page

    def _url(self, number: int) -> str:
        return str(self._value("SELECT url FROM urls WHERE id = ?", number))

    def _value(self, query: str, *values: object) -> Any:
        with explained(self._path):
            return self._sql.execute(query, values).fetchone()[0]

    def _rows(self, query: str, *values: object) -> Iterator[Any]:
        with explained(self._path):
            yield from self._sql.execute(query, values)
