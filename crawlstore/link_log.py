"""The link log: the links that each page offered, and what became of them.

With it a crawl can say why a link was not followed, take up dropped links when its settings are
widened, and extend a branch when a shorter path to it turns up. None of this needs a request.
"""

import asyncio
import contextlib
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from isal import isal_zlib

from crawlkit.links.shortest_paths import LinkPath
from crawlkit.metadata import REQUISITE, SCOPE_SOURCE, first, is_sitemap
from crawlkit.records import Outlinks
from crawlkit.urls import domain_of, host_of, normalize
from crawlstore import damage
from crawlstore.database import StoreError, explained, open_for_writing, reading
from frontier_client import FrontierUrl

FORMAT_VERSION = 1
EXCLUDED = "narrowed settings"
"""The rule for a URL that the settings no longer lead to."""
_SCHEMA = """
-- A page has a row for each set of links from its last visit. A sitemap has many.
CREATE TABLE IF NOT EXISTS pages (
    url TEXT, crawl_id TEXT, part INTEGER, distance INTEGER, sitemap_of TEXT, visit REAL,
    dropped BLOB, outlinks BLOB, UNIQUE (url, crawl_id, part)
);
CREATE INDEX IF NOT EXISTS sitemaps ON pages (sitemap_of) WHERE sitemap_of NOT NULL;
-- Better ways to URLs that the frontier knew. While `pending`, the page's links have yet to hear.
CREATE TABLE IF NOT EXISTS routes (
    url TEXT, crawl_id TEXT, distance INTEGER, pending INTEGER, route BLOB,
    PRIMARY KEY (url, crawl_id)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS pending_routes ON routes (distance) WHERE pending;
-- Links that a trap guard holds back without being sure.
CREATE TABLE IF NOT EXISTS held (
    url TEXT, crawl_id TEXT, pattern TEXT, PRIMARY KEY (url, crawl_id)
) WITHOUT ROWID;
-- URLs that were followed once, and that the present settings do not lead to.
CREATE TABLE IF NOT EXISTS excluded (
    url TEXT, crawl_id TEXT, PRIMARY KEY (url, crawl_id)
) WITHOUT ROWID;
-- Queued URLs that were taken out of the frontier, as it had them.
CREATE TABLE IF NOT EXISTS withdrawn (
    url TEXT, crawl_id TEXT, rule TEXT, queued BLOB, PRIMARY KEY (url, crawl_id)
) WITHOUT ROWID;
-- URLs that some page needs, even if they are pages too.
CREATE TABLE IF NOT EXISTS requisites (
    url TEXT, crawl_id TEXT, kind TEXT, PRIMARY KEY (url, crawl_id)
) WITHOUT ROWID;
-- In a crawl with requisites, the pages that count towards its limits.
CREATE TABLE IF NOT EXISTS counted (
    crawl_id TEXT, key TEXT, url TEXT, PRIMARY KEY (crawl_id, key, url)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID
"""
_ONE = "url = ? AND crawl_id = ?"
_PUT_PAGE = """
INSERT INTO pages VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
SET distance = excluded.distance, outlinks = excluded.outlinks,
    dropped = coalesce(excluded.dropped, dropped), visit = coalesce(excluded.visit, visit)
"""
_encode = msgspec.msgpack.Encoder().encode

UrlKey = tuple[str, str]
"""A URL and its crawl id."""


class LinkLogEntry(NamedTuple):
    """One batch of a page's links, and what was decided about them."""

    crawl_id: str
    page: Outlinks
    distance: int
    dropped: dict[str, str] | None = None
    """The rule for each link that was not followed. None keeps what the log has."""
    held: dict[str, str] = {}
    """The pattern for each of those that a trap guard only holds back."""
    visit: float | None = None
    """A time that all entries of one visit share. Those of earlier visits are removed."""
    requisites: Sequence[FrontierUrl] = ()
    """Those that were followed now. They are not read back."""


class LinkLog:
    """One SQLite file for all processes of a machine. Call its writes inside `transaction`."""

    def __init__(self, path: Path, *, sync: bool = False) -> None:
        self._path = path
        self._sql = open_for_writing(path, _SCHEMA, FORMAT_VERSION, sync=sync)

    def close(self) -> None:
        self._sql.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with explained(self._path), self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            yield

    async def append(self, entries: Sequence[LinkLogEntry]) -> bool:
        """Store the entries.

        Returns whether a shorter path to one of the pages was found meanwhile.
        """
        with self.transaction():
            self.put(entries)
            overtaken = (
                self.has("routes")
                and self._sql.executemany(
                    f"UPDATE routes SET pending = 1 WHERE {_ONE} AND distance < ?",
                    [(entry.page.url, entry.crawl_id, entry.distance) for entry in entries],
                ).rowcount
            )
            await asyncio.to_thread(self._sql.commit)  # Only this waits for the disk.
        return bool(overtaken)

    def put(self, entries: Sequence[LinkLogEntry]) -> None:
        self._sql.executemany(_PUT_PAGE, map(_row, entries))
        self._sql.executemany(
            f"DELETE FROM pages WHERE {_ONE} AND visit < ? - 0.1",
            [(entry.page.url, entry.crawl_id, entry.visit) for entry in entries if entry.visit],
        )
        held = [
            (url, entry.crawl_id, pattern)
            for entry in entries
            for url, pattern in entry.held.items()
        ]
        if held:
            self._sql.executemany("INSERT OR REPLACE INTO held VALUES (?, ?, ?)", held)
        if needed := [
            (url.url, url.crawl_id, first(url.metadata, REQUISITE))
            for entry in entries
            for url in entry.requisites
        ]:
            self._sql.executemany("INSERT OR IGNORE INTO requisites VALUES (?, ?, ?)", needed)

    def requisite_kind(self, name: UrlKey) -> str:
        """What a page needs this URL as; empty if none does."""
        rows = self._all(f"SELECT kind FROM requisites WHERE {_ONE}", *name)
        return rows[0][0] if rows else ""

    def count_page(self, url: FrontierUrl) -> None:
        row = url.crawl_id, url.key, url.url
        self._sql.execute("INSERT OR IGNORE INTO counted VALUES (?, ?, ?)", row)

    def is_counted(self, url: FrontierUrl) -> bool:
        return bool(
            self._all(
                f"SELECT 1 FROM counted WHERE {_ONE} AND key = ?", url.url, url.crawl_id, url.key
            )
        )

    def counted_in_queue(self, url: FrontierUrl) -> int:
        query = "SELECT count(*) FROM counted WHERE crawl_id = ? AND key = ?"
        return int(self._all(query, url.crawl_id, url.key)[0][0])

    def entries(self, name: UrlKey) -> Iterator[LinkLogEntry]:
        """Yield a page's entries one at a time, since a sitemap's may be large."""
        for (rowid,) in self._all(f"SELECT rowid FROM pages WHERE {_ONE} ORDER BY rowid", *name):
            query = "SELECT distance, dropped, outlinks FROM pages WHERE rowid = ?"
            [(distance, dropped, outlinks)] = self._all(query, rowid)
            yield LinkLogEntry(name[1], _unpacked(outlinks, Outlinks), distance, _rules(dropped))

    def distance(self, name: UrlKey) -> int | None:
        """The distance from the seeds that the page's links were judged at; None if it has none."""
        [(found,)] = self._all(f"SELECT max(distance) FROM pages WHERE {_ONE}", *name)
        return None if found is None else int(found)

    def pages(self) -> Iterator[tuple[str, str, int]]:
        """The URL, crawl id and distance of each page. Finish it before you write."""
        with explained(self._path):
            yield from self._sql.execute(
                "SELECT url, crawl_id, min(distance) FROM pages GROUP BY url, crawl_id"
            )

    def sitemaps(self, url: str, crawl_id: str) -> list[UrlKey]:
        """The sitemaps that were read for the registered domain of `url`."""
        query = "SELECT DISTINCT url, crawl_id FROM pages WHERE sitemap_of = ? AND crawl_id = ?"
        return self._all(query, domain_of(host_of(url)), crawl_id)

    def link_path(self, name: UrlKey) -> LinkPath | None:
        rows = self._all(f"SELECT route FROM routes WHERE {_ONE}", *name)
        return msgspec.msgpack.decode(rows[0][0], type=LinkPath) if rows else None

    def link_paths_to(self, urls: Sequence[str]) -> dict[UrlKey, LinkPath]:
        """The paths to these URLs in any crawl. One query costs much less than one for each."""
        query = (
            "SELECT url, crawl_id, route FROM routes WHERE url IN (SELECT value FROM json_each(?))"
        )
        rows = self._all(query, msgspec.json.encode(urls).decode())
        return {
            (url, crawl): msgspec.msgpack.decode(packed, type=LinkPath)
            for url, crawl, packed in rows
        }

    def set_link_path(self, name: UrlKey, link_path: LinkPath, *, pending: bool) -> None:
        row = *name, link_path.distance, pending, _encode(link_path)
        self._sql.execute("INSERT OR REPLACE INTO routes VALUES (?, ?, ?, ?, ?)", row)

    def pending_link_paths(self, limit: int) -> list[tuple[UrlKey, LinkPath]]:
        query = "SELECT url, crawl_id, route FROM routes WHERE pending ORDER BY distance LIMIT ?"
        return [
            ((url, crawl_id), msgspec.msgpack.decode(link_path, type=LinkPath))
            for url, crawl_id, link_path in self._all(query, limit)
        ]

    def settle_link_path(self, name: UrlKey, link_path: LinkPath) -> None:
        """Mark this path as passed on to the page's links. A newer one stays pending."""
        update = f"UPDATE routes SET pending = 0 WHERE {_ONE} AND route = ?"
        self._sql.execute(update, (*name, _encode(link_path)))

    def is_excluded(self, name: UrlKey) -> bool:
        return bool(self._all(f"SELECT 1 FROM excluded WHERE {_ONE}", *name))

    def exclude(self, names: Iterable[UrlKey]) -> None:
        self._sql.executemany("INSERT OR IGNORE INTO excluded VALUES (?, ?)", names)

    def include(self, names: Iterable[UrlKey]) -> None:
        self._sql.executemany(f"DELETE FROM excluded WHERE {_ONE}", names)

    def withdraw(self, url: FrontierUrl, rule: str) -> None:
        row = url.url, url.crawl_id, rule, _encode(url)
        self._sql.execute("INSERT OR REPLACE INTO withdrawn VALUES (?, ?, ?, ?)", row)

    def is_withdrawn(self, name: UrlKey) -> bool:
        return bool(self._all(f"SELECT 1 FROM withdrawn WHERE {_ONE}", *name))

    def withdrawn(self, after: UrlKey, limit: int) -> list[FrontierUrl]:
        query = "SELECT queued FROM withdrawn WHERE (url, crawl_id) > (?, ?) ORDER BY url, crawl_id"
        rows = self._all(f"{query} LIMIT ?", *after, limit)
        return [msgspec.msgpack.decode(queued, type=FrontierUrl) for (queued,) in rows]

    def restored(self, names: Iterable[UrlKey]) -> None:
        self._sql.executemany(f"DELETE FROM withdrawn WHERE {_ONE}", names)

    def forget_held(self) -> None:
        self._sql.execute("DELETE FROM held")

    def has(self, table: str) -> bool:
        return bool(self._all(f"SELECT 1 FROM {table} LIMIT 1"))

    def count(self, table: str) -> int:
        return int(self._all(f"SELECT count(*) FROM {table}")[0][0])

    def judged_with(self) -> str:
        """A digest of the settings that the links were last judged by; empty in a new log."""
        rows = self._all("SELECT value FROM state WHERE name = 'judged with'")
        return rows[0][0] if rows else ""

    def set_judged_with(self, digest: str) -> None:
        self._sql.execute("INSERT OR REPLACE INTO state VALUES ('judged with', ?)", [digest])

    def absorb(self, other: Path) -> None:
        """Add the pages of another log, that of a fetch list."""
        for table, width in (("pages", 8), ("held", 3)):
            insert = f"INSERT OR REPLACE INTO {table} VALUES (?{', ?' * (width - 1)})"
            self._sql.executemany(insert, _read(other, f"SELECT * FROM {table}"))

    def _all(self, query: str, *values: object) -> list[Any]:
        try:
            return self._sql.execute(query, values).fetchall()
        except sqlite3.Error:
            with explained(self._path):  # Only now: entering it costs as much as the query.
                raise


class DroppedLink(NamedTuple):
    """Why a link was not followed."""

    rule: str
    source: str
    """A page that links to the URL; empty if that is not known."""
    pattern: str = ""


def dropped_links(path: Path, urls: Sequence[str]) -> Iterator[tuple[str, DroppedLink]]:
    """Why links to each of `urls` were not followed. It reads the dropped links of every page."""
    patterns = {
        url: next(_read(path, "SELECT pattern FROM held WHERE url = ?", url), [""])[0]
        for url in urls
    }
    wanted = [url.encode(errors="replace") for url in urls]
    for source, packed in _read(path, "SELECT url, dropped FROM pages WHERE length(dropped)"):
        if any(map(isal_zlib.decompress(packed).__contains__, wanted)):
            rules = _rules(packed) or {}
            for url in filter(rules.get, urls):
                yield url, DroppedLink(rules[url], source, patterns[url])
    for url in urls:
        for (rule,) in _read(path, "SELECT rule FROM withdrawn WHERE url = ?", url):
            yield url, DroppedLink(rule, "")


def withdrawn_by(path: Path, rule: str) -> Iterator[FrontierUrl]:
    """The URLs that one rule has withdrawn, those nearest to a seed first."""
    query = (
        "SELECT queued FROM withdrawn LEFT JOIN routes USING (url, crawl_id) "
        "WHERE rule = ? ORDER BY distance"
    )
    for (queued,) in _read(path, query, rule):
        yield msgspec.msgpack.decode(queued, type=FrontierUrl)


def held_links(path: Path) -> Iterator[tuple[str, str, str]]:
    """The URL, crawl id and pattern of each link that was held back, if only on one page."""
    return _read(path, "SELECT url, crawl_id, pattern FROM held")


def link_paths(path: Path, url: str | None) -> Iterator[tuple[UrlKey, LinkPath]]:
    """All paths, or those to one URL, in the order of the page store."""
    query = "SELECT url, crawl_id, route FROM routes WHERE ?1 IS NULL OR url = ?1 ORDER BY 1, 2"
    for found, crawl_id, link_path in _read(path, query, url):
        yield (found, crawl_id), msgspec.msgpack.decode(link_path, type=LinkPath)


def _read(path: Path, query: str, *values: object) -> Iterator[Any]:
    try:
        with reading(path, FORMAT_VERSION) as sql:
            yield from sql.execute(query, values) if sql else ()
    except StoreError as error:
        if not damage.is_corruption(error):
            raise
        damage.report(f"{path} is damaged")


def _row(entry: LinkLogEntry) -> tuple[object, ...]:
    page = entry.page
    # This tells one visit's sets of links apart, and lets a replay replace its rows.
    part = zlib.crc32(_encode((len(page.links), page.links[:1], page.links[-1:])))
    dropped = None if entry.dropped is None else _packed(entry.dropped) if entry.dropped else b""
    site = None
    if is_sitemap(page.metadata):
        site = domain_of(host_of(normalize(first(page.metadata, SCOPE_SOURCE)) or page.url))
    # The sitemaps of robots.txt come with only some of a page's visits.
    visit = None if page.details and _announces(page) else entry.visit
    return page.url, entry.crawl_id, part, entry.distance, site, visit, dropped, _packed(page)


def _announces(page: Outlinks) -> bool:
    return SCOPE_SOURCE in next(iter(page.details.values()))


def _rules(packed: bytes | None) -> dict[str, str] | None:
    return None if packed is None else _unpacked(packed, dict[str, str]) if packed else {}


def _packed(value: object) -> bytes:
    return isal_zlib.compress(_encode(value), 0)


def _unpacked(packed: bytes, kind: Any) -> Any:
    return msgspec.msgpack.decode(isal_zlib.decompress(packed), type=kind)
