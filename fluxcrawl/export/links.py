"""The links between pages, and those that lead nowhere."""

import sqlite3
from collections.abc import Iterable, Iterator

from crawlkit.fetching.outcomes import is_broken
from crawlkit.parsing.truncation import Part, cut_parts
from crawlkit.records import Status
from crawlstore.pages import Visit
from crawlstore.rows import explanation
from fluxcrawl.export.table import ColumnType, Row, Table, scratch_database
from fluxcrawl.export.truncation import TruncationReport

_LINK_COLUMNS = dict.fromkeys(["source", "target", "anchor", "crawl_id"], ColumnType.TEXT)
_BROKEN_COLUMNS = dict.fromkeys(
    ["url", "status", "http_status", "error", "redirects_to", "source", "anchor", "crawl_id"],
    ColumnType.TEXT,
) | {"http_status": ColumnType.INTEGER}

MAX_HOPS = 100
_SCHEMA = """
CREATE TABLE sources (id INTEGER PRIMARY KEY, url, crawl_id);
CREATE TABLE links (source, target, anchor);
CREATE TABLE redirects (url, crawl_id, target, http_status, PRIMARY KEY (url, crawl_id));
CREATE TABLE broken (
    url, crawl_id, status, http_status, error, redirects_to, PRIMARY KEY (url, crawl_id)
)
"""
# Links outnumber all else, so they are read once and never sorted or indexed. A broken URL that
# nothing leads to, such as a seed, gets a row without a source.
_REPORT = """
WITH linked AS MATERIALIZED (
    SELECT broken.url, status, http_status, error, redirects_to, sources.url AS source, anchor,
           broken.crawl_id
    FROM links CROSS JOIN broken ON broken.url = target
    CROSS JOIN sources ON id = links.source AND sources.crawl_id = broken.crawl_id
)
SELECT * FROM linked UNION ALL
SELECT url, status, http_status, error, redirects_to, NULL, NULL, crawl_id FROM broken
WHERE url || ' ' || crawl_id NOT IN (
    SELECT url || ' ' || crawl_id FROM linked
    UNION SELECT target || ' ' || crawl_id FROM redirects
)
ORDER BY url, crawl_id, source
"""


def links(current: Iterable[Visit], truncation: TruncationReport) -> Table:
    rows = (
        {"source": visit.url, "target": target, "anchor": anchor, "crawl_id": visit.crawl_id}
        for visit in current
        for target, anchor in _links_of(visit, truncation).items()
    )
    return Table(_LINK_COLUMNS, rows)


def _links_of(visit: Visit, truncation: TruncationReport) -> dict[str, str]:
    content = visit.content()
    if content.links or content.text:  # A cut image or archive has lost no links.
        truncation.note(visit.url, cut_parts(content), (Part.LINKS, Part.ANCHORS))
    return content.links


def broken_links(current: Iterable[Visit], truncation: TruncationReport) -> Table:
    """A row for each broken URL and each page that links to it."""
    return Table(_BROKEN_COLUMNS, _broken_rows(current, truncation))


def _broken_rows(current: Iterable[Visit], truncation: TruncationReport) -> Iterator[Row]:
    with scratch_database(_SCHEMA) as sql:
        for visit in current:
            _note(sql, visit, truncation)
        for url, crawl_id, target, http_status in sql.execute("SELECT * FROM redirects"):
            if end := _dead_end(sql, crawl_id, target, http_status):
                sql.execute("INSERT INTO broken VALUES (?, ?, ?, ?, ?, ?)", (url, crawl_id, *end))
        for values in sql.execute(_REPORT):
            yield dict(zip(_BROKEN_COLUMNS, values, strict=True))


def _note(sql: sqlite3.Connection, visit: Visit, truncation: TruncationReport) -> None:
    key = visit.url, visit.crawl_id
    if visit.status == Status.REDIRECTION:
        hop = visit.detail, visit.http_status
        sql.execute("INSERT INTO redirects VALUES (?, ?, ?, ?)", (*key, *hop))
    elif is_broken(visit.status, visit.http_status, visit.reason):
        failure = visit.status, visit.http_status, explanation(visit)
        sql.execute("INSERT INTO broken VALUES (?, ?, ?, ?, ?, NULL)", (*key, *failure))
    elif found := _links_of(visit, truncation):
        source = sql.execute("INSERT INTO sources VALUES (NULL, ?, ?)", key).lastrowid
        sql.executemany(f"INSERT INTO links VALUES ({source}, ?, ?)", found.items())


def _dead_end(
    sql: sqlite3.Connection, crawl_id: str, target: str, http_status: int
) -> tuple[object, ...] | None:
    """The failure in which the redirects from `target` on end, and its URL."""
    at = "WHERE url = ? AND crawl_id = ?"
    for _ in range(MAX_HOPS):
        key = target, crawl_id
        if not (hop := sql.execute(f"SELECT target FROM redirects {at}", key).fetchone()):
            end = sql.execute(f"SELECT status, http_status, error, url FROM broken {at}", key)
            return tuple(end.fetchone() or ()) or None
        target = hop[0]
    # The fetcher cannot see a loop whose URLs were each found by a link.
    return Status.ERROR.value, http_status, "redirect loop", target
