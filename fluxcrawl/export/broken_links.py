"""The links, requisites, fragments and sitemap entries that lead nowhere.

Links and requisites come from the page store. Fragments and the entries of sitemaps and feeds are
read from the WARC files, so that a crawl pays nothing for them.
"""

import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from crawlkit import metadata as keys
from crawlkit.discovery.feeds import FeedParser
from crawlkit.discovery.settings import FeedSettings, SitemapSettings
from crawlkit.discovery.sitemaps import SitemapParser
from crawlkit.discovery.sniffing import sniff
from crawlkit.discovery.unpacking import UnpackedText
from crawlkit.fetching.outcomes import is_broken
from crawlkit.links.canonical import Canonicalizer, CanonicalSettings
from crawlkit.metadata import Metadata, first, number
from crawlkit.parsing.links import is_no_place
from crawlkit.parsing.parse_cost import may_be_slow
from crawlkit.records import Page, Status
from crawlkit.urls import address_of, method_of
from crawlstore.pages import Content, Visit
from crawlstore.rows import explanation
from crawlstore.warc.reading import intact_pages
from fluxcrawl.export.fragments import ArchivedHtml, place_named_by
from fluxcrawl.export.links import links_of
from fluxcrawl.export.raw import archived
from fluxcrawl.export.table import ColumnType, Row, Table, scratch_database
from fluxcrawl.export.truncation import TruncationReport

log = logging.getLogger(__name__)

_COLUMNS = dict.fromkeys(
    [
        *("url", "status", "http_status", "error", "redirects_to"),
        *("source", "anchor", "crawl_id", "kind"),
    ],
    ColumnType.TEXT,
) | {"http_status": ColumnType.INTEGER}
_URL_COLUMNS = "url", "redirects_to", "source"

MAX_HOPS = 100
SCHEMA = """
-- `type` is html, sitemap, feed or empty. `is_whole` says that the archive has all that it shows.
CREATE TABLE sources (
    id INTEGER PRIMARY KEY, url, crawl_id, http_status, type, is_own, is_whole, is_read DEFAULT 0,
    has_places DEFAULT 0, UNIQUE (url, crawl_id)
);
-- Without its type, SQLite would use no index to compare a `source` with an `id`.
CREATE TABLE links (source INTEGER, target, anchor, kind);
CREATE TABLE places (source INTEGER, name, PRIMARY KEY (source, name)) WITHOUT ROWID;
CREATE TABLE fragments (source INTEGER, target, fragment, name, anchor);
CREATE TABLE redirects (
    url, crawl_id, target, http_status, end_url, keeps_fragment DEFAULT 0,
    PRIMARY KEY (url, crawl_id)
);
CREATE TABLE broken (
    url, crawl_id, status, http_status, error, redirects_to, PRIMARY KEY (url, crawl_id)
);
CREATE TABLE findings (
    url, status, http_status, error, redirects_to, source, anchor, crawl_id, kind
);
"""
_FIND_MISSING = """
CREATE TABLE missing AS
SELECT fragments.target || '#' || fragment AS link, page.http_status, end_url, origin.url AS source,
       anchor, origin.crawl_id, page.url AS page, fragments.name
FROM fragments CROSS JOIN sources origin ON origin.id = fragments.source
LEFT JOIN redirects ON redirects.url = fragments.target AND redirects.crawl_id = origin.crawl_id
CROSS JOIN sources page
    ON page.url = coalesce(end_url, fragments.target) AND page.crawl_id = origin.crawl_id
WHERE page.has_places AND NOT EXISTS (
    SELECT 1 FROM places WHERE places.source = page.id AND places.name = fragments.name
);
CREATE INDEX missing_places ON missing (page, name)
"""
# Links outnumber all else, so they are read once and never sorted or indexed. A broken URL that
# nothing leads to, such as a seed, gets a row without a source.
_FIND = """
INSERT INTO findings
SELECT broken.url, status, broken.http_status, error, redirects_to, sources.url, anchor,
       broken.crawl_id, kind
FROM links CROSS JOIN broken ON broken.url = target
CROSS JOIN sources ON id = links.source AND sources.crawl_id = broken.crawl_id;

INSERT INTO findings
SELECT url, status, http_status, error, redirects_to, NULL, NULL, crawl_id, NULL FROM broken
WHERE url || ' ' || crawl_id NOT IN (
    SELECT url || ' ' || crawl_id FROM findings
    UNION SELECT target || ' ' || crawl_id FROM redirects
);

INSERT INTO findings
SELECT link, 'FETCHED', http_status, 'no such fragment', end_url, source, min(anchor), crawl_id,
       'fragment'
FROM missing GROUP BY link, source, crawl_id
"""
_AT = "WHERE url = ? AND crawl_id = ?"


def broken_links(
    current: Iterable[Visit],
    truncation: TruncationReport,
    archives: Sequence[Path],
    canonical: CanonicalSettings,
) -> Table:
    """A row for each broken URL and each page, style sheet or sitemap that points to it."""

    def rows() -> Iterator[Row]:
        with scratch_database(SCHEMA) as sql:
            check = LinkCheck(sql, truncation, canonical)
            for visit in current:
                check.note(visit, visit.content())
            check.finish(archives)
            if gap := check.gap():
                log.warning("%s", gap)
            for values in sql.execute("SELECT * FROM findings ORDER BY url, crawl_id, source"):
                row = dict(zip(_COLUMNS, values, strict=True))
                yield row | {name: row[name] and address_of(row[name]) for name in _URL_COLUMNS}

    return Table(_COLUMNS, rows())


def is_own(metadata: Metadata) -> bool:
    """False for what was fetched only because the site needs it or links to it."""
    is_fringe = first(metadata, keys.MAX_DEPTH) == "0" and number(metadata, keys.DEPTH) > 0
    return not is_fringe and keys.REQUISITE not in metadata


class LinkCheck:
    """Fills the tables of `SCHEMA`. Call `note` for each URL, then `finish`; read `findings`."""

    def __init__(
        self, sql: sqlite3.Connection, truncation: TruncationReport, canonical: CanonicalSettings
    ) -> None:
        self._sql, self._truncation = sql, truncation
        self._canonicalizer = Canonicalizer(canonical)

    def note(self, visit: Visit, content: Content) -> None:
        sql, key = self._sql, (visit.url, visit.crawl_id)
        if visit.status == Status.REDIRECTION:
            hop = visit.detail, visit.http_status
            sql.execute("INSERT INTO redirects VALUES (?, ?, ?, ?, NULL, 0)", (*key, *hop))
        elif is_broken(visit.status, visit.http_status, visit.reason):
            if not is_no_place(visit.url):  # 0.1.0 fetched these.
                method = method_of(visit.url)
                error = explanation(visit) + (method and f" ({method})")
                failure = visit.status, visit.http_status, error
                sql.execute("INSERT INTO broken VALUES (?, ?, ?, ?, ?, NULL)", (*key, *failure))
        elif visit.status == Status.FETCHED:
            self._note_source(visit, content)

    def finish(
        self,
        archives: Sequence[Path],
        on_html: Callable[[Page, ArchivedHtml | None], None] = lambda _page, _html: None,
    ) -> None:
        """`on_html` is shown each archived HTML page, with its tree unless that costs too much."""
        sql = self._sql
        wanted = sql.execute("SELECT url, crawl_id FROM sources WHERE type != ''")
        visits = (Visit(url, crawl_id, 0, Status.FETCHED) for url, crawl_id in wanted)
        for found in archived(visits, archives, as_sent=False) if archives else ():
            self._read(found.page, on_html)
        self._follow_redirects()
        sql.executescript(_FIND_MISSING)
        self._spare_scripted_fragments(archives)
        sql.executescript(_FIND)
        self._spare_replaced_fragments(archives)

    def gap(self) -> str:
        """What could not be checked; empty if all was."""
        query = "SELECT count(*) FROM sources WHERE type != '' AND NOT is_read"
        if not (count := self._sql.execute(query).fetchone()[0]):
            return ""
        return (
            f"Fragments and sitemap entries were not checked in {count:,} "
            f"file{'s' * (count != 1)}, which the WARC files lack or which are too complex."
        )

    def _note_source(self, visit: Visit, content: Content) -> None:
        metadata = content.metadata
        kind = visit.reason if visit.reason in ("sitemap", "feed") else ""
        if first(metadata, keys.PARSED_BY) == "html" and "#" not in address_of(visit.url):
            kind = "html"
        is_whole = not content.truncated and metadata.keys().isdisjoint(keys.RENDER_FAULTS)
        source = self._sql.execute(
            "INSERT INTO sources VALUES (NULL, ?, ?, ?, ?, ?, ?, 0, 0)",
            (visit.url, visit.crawl_id, visit.http_status, kind, is_own(metadata), is_whole),
        ).lastrowid
        insert, links = f"INSERT INTO links VALUES ({source}, ?, ?, {{}})", content.links
        self._sql.executemany(
            insert.format("'link'"), links_of(visit.url, content, self._truncation).items()
        )
        needed = ((url, "", kind) for url, kind in content.requisites.items() if url not in links)
        self._sql.executemany(insert.format("?"), needed)

    def _read(self, page: Page, on_html: Callable[[Page, ArchivedHtml | None], None]) -> None:
        sql, html = self._sql, None
        query = "SELECT id, type, is_own, is_whole FROM sources WHERE url = ? AND type != ''"
        for source, kind, own, is_whole in sql.execute(query, [page.url]).fetchall():
            places = None
            if kind != "html":
                rows = ((source, entry, "", kind) for entry in self._entries(page, kind))
                sql.executemany("INSERT INTO links VALUES (?, ?, ?, ?)", rows)
            else:
                html = html or (None if may_be_slow(page.content) else ArchivedHtml(page))
                on_html(page, html)
                if html is None:
                    continue
                places = html.places() if is_whole and not page.truncated else None
                self._note_fragments(source, html if own else None, places)
            update = "UPDATE sources SET is_read = 1, has_places = ? WHERE id = ?"
            sql.execute(update, (places is not None, source))

    def _note_fragments(
        self, source: int, html: ArchivedHtml | None, places: set[str] | None
    ) -> None:
        self._sql.executemany(f"INSERT INTO places VALUES ({source}, ?)", zip(places or ()))
        rows = (
            (
                (source, target, fragment, place_named_by(fragment), anchor)
                for target, fragment, anchor in html.fragment_links(self._canonicalizer.resolve)
            )
            if html
            else ()
        )
        self._sql.executemany("INSERT INTO fragments VALUES (?, ?, ?, ?, ?)", rows)

    def _spare_scripted_fragments(self, archives: Sequence[Path]) -> None:
        """Searching scripts costs more than all else, so it waits for a fragment to be missing."""
        sql = self._sql
        if not sql.execute("SELECT 1 FROM missing").fetchone():
            return
        wanted = sql.execute("SELECT DISTINCT page FROM missing")
        visits = (Visit(url, "", 0, Status.FETCHED) for (url,) in wanted)
        for page in (found.page for found in archived(visits, archives, as_sent=False)):
            rows = sql.execute("SELECT DISTINCT name FROM missing WHERE page = ?", [page.url])
            quoted = ArchivedHtml(page).quoted_in_scripts(name for (name,) in rows)
            spare = "DELETE FROM missing WHERE page = ? AND name = ?"
            sql.executemany(spare, ((page.url, name) for name in quoted))

    def _entries(self, page: Page, name: str) -> Iterator[str]:
        settings = SitemapSettings()
        parser = SitemapParser(settings) if name == "sitemap" else FeedParser(FeedSettings())
        if kind := sniff(page.content, settings.window, expected=True):
            text = UnpackedText(page.content, max(parser.limit_bytes, len(page.content)))
            for found in filter(None, parser.links(page, kind, text, 0)):
                yield from filter(None, map(self._canonicalizer.canonical, found.links))

    def _follow_redirects(self) -> None:
        """Note where each redirect ends, and count it as broken if that URL is."""
        sql = self._sql
        query = "SELECT url, crawl_id, target, http_status FROM redirects"
        for url, crawl_id, target, http_status in sql.execute(query):
            hops = [(url, http_status), *redirects_from(sql, target, crawl_id)]
            end = hops.pop()[0]
            failure = sql.execute(
                f"SELECT status, http_status, error, url FROM broken {_AT}", (end, crawl_id)
            ).fetchone()
            if len(hops) > MAX_HOPS:  # The fetcher misses a loop whose URLs were each linked.
                failure = Status.ERROR.value, http_status, "redirect loop", end
            if failure:
                sql.execute(
                    "INSERT INTO broken VALUES (?, ?, ?, ?, ?, ?)", (url, crawl_id, *failure)
                )
            # A refresh, whose status is 200, does not pass a fragment on.
            keeps_fragment = all((code or 0) >= 300 for _, code in hops)
            update = f"UPDATE redirects SET end_url = ?, keeps_fragment = ? {_AT}"
            sql.execute(update, (end, keeps_fragment, url, crawl_id))

    def _spare_replaced_fragments(self, archives: Sequence[Path]) -> None:
        """A `Location` with a fragment of its own replaces the link's (RFC 9110 section 10.2.2)."""
        sql = self._sql
        query = "SELECT rowid, url, crawl_id FROM findings WHERE kind = 'fragment'"
        query += " AND redirects_to NOT NULL"
        if not sql.execute(query).fetchone():
            return
        for page in (page for path in archives for page in intact_pages(path)):
            if "#" in page.header("location"):
                sql.execute("UPDATE redirects SET keeps_fragment = 0 WHERE url = ?", [page.url])
        replaces = f"SELECT 1 FROM redirects {_AT} AND NOT keeps_fragment"
        for rowid, url, crawl_id in sql.execute(query):
            hops = redirects_from(sql, url.partition("#")[0], crawl_id)
            if any(sql.execute(replaces, (hop, crawl_id)).fetchone() for hop, _ in hops):
                sql.execute("DELETE FROM findings WHERE rowid = ?", [rowid])


def redirects_from(
    sql: sqlite3.Connection, url: str, crawl_id: str
) -> Iterator[tuple[str, int | None]]:
    """Each URL on the way from `url`, with the status of its redirect. The last has None."""
    for _ in range(MAX_HOPS):
        query = f"SELECT target, http_status FROM redirects {_AT}"
        if not (hop := sql.execute(query, (url, crawl_id)).fetchone()):
            break
        yield url, hop[1]
        url = hop[0]
    yield url, None
