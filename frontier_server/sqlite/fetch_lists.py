"""Fetch lists: a frontier lends whole queues to another, which serves only what it was given.

The two tables exist only in the frontiers that need them.
"""

from collections.abc import Iterable, Iterator, Sequence
from sqlite3 import Connection, Row

from frontier_client import FrontierUrl
from frontier_server.sqlite import queues, reads
from frontier_server.sqlite.columns import UNLIMITED, pack, unpack

RESERVED_UNTIL = UNLIMITED / 1000
"""A lent queue is blocked until then, in seconds."""


def _has_table(sql: Connection, name: str) -> bool:
    return bool(sql.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (name,)).fetchone())


def reserve_queues(sql: Connection, keys: Iterable[str], fetch_list: str) -> None:
    """In every crawl, since they share the host."""
    sql.execute("CREATE TABLE IF NOT EXISTS loans (key TEXT PRIMARY KEY, borrower TEXT NOT NULL)")
    crawls = reads.crawls(sql)
    for key in keys:
        sql.execute("INSERT INTO loans VALUES (?, ?)", (key, fetch_list))
        for crawl_id in crawls:
            queues.configure(sql, key, crawl_id, "own_block", UNLIMITED)


def reserved_queues(sql: Connection) -> dict[str, list[str]]:
    """The keys that each borrower has."""
    reserved: dict[str, list[str]] = {}
    for key, fetch_list in sql.execute("SELECT * FROM loans") if _has_table(sql, "loans") else ():
        reserved.setdefault(fetch_list, []).append(key)
    return reserved


def release_queues(sql: Connection, fetch_list: str) -> None:
    borrowed = "key IN (SELECT key FROM loans WHERE borrower = ?)"
    sql.execute(
        f"UPDATE queues SET own_block = 0 WHERE own_block = ? AND {borrowed}",
        (UNLIMITED, fetch_list),
    )
    sql.execute(f"{queues.INHERIT} WHERE {borrowed}", (fetch_list,))
    sql.execute("DELETE FROM loans WHERE borrower = ?", (fetch_list,))


def make_fetch_list(sql: Connection) -> None:
    sql.execute(
        """CREATE TABLE finds (
            crawl TEXT, key TEXT, url TEXT, metadata BLOB, PRIMARY KEY (crawl, key, url)
        ) WITHOUT ROWID"""
    )


def is_fetch_list(sql: Connection) -> bool:
    return _has_table(sql, "finds")


def save_discovered(sql: Connection, urls: Sequence[FrontierUrl]) -> list[bool]:
    """Only the lender can tell which of a list's links are new."""
    rows = ((url.crawl_id, url.key, url.url, pack(url.metadata)) for url in urls)
    sql.executemany("INSERT OR IGNORE INTO finds VALUES (?, ?, ?, ?)", rows)
    return [False] * len(urls)


def discovered_links(rows: Iterable[Row]) -> Iterator[FrontierUrl]:
    return (FrontierUrl(url, key, crawl, unpack(packed)) for crawl, key, url, packed in rows)
