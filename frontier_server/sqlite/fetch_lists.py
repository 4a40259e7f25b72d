"""The frontier's part in fetch lists.

A fetch list is a second frontier that is given some URLs to fetch elsewhere. The main frontier
reserves their queues for it, in the table `loans`, and serves nothing from them meanwhile. The list
keeps the links that it discovers in the table `finds`. Both tables are created only when they are
needed.
"""

from collections.abc import Iterable, Iterator, Sequence
from sqlite3 import Connection, Row

from frontier_client import FrontierUrl
from frontier_server.encoding import UNLIMITED, pack, unpack
from frontier_server.sqlite import queues, reads

RESERVED_UNTIL = UNLIMITED / 1000
"""A reserved queue is blocked until this time, in seconds."""


def reserve_queues(sql: Connection, keys: Iterable[str], fetch_list: str) -> None:
    """Block these queues in every crawl, since all crawls share the host."""
    sql.execute("CREATE TABLE IF NOT EXISTS loans (key TEXT PRIMARY KEY, borrower TEXT NOT NULL)")
    crawls = reads.crawls(sql)
    for key in keys:
        sql.execute("INSERT INTO loans VALUES (?, ?)", (key, fetch_list))
        for crawl_id in crawls:
            queues.configure(sql, key, crawl_id, "own_block", UNLIMITED)


def reserved_queues(sql: Connection) -> dict[str, list[str]]:
    """The keys of the queues that are reserved, by fetch list."""
    reserved: dict[str, list[str]] = {}
    for key, fetch_list in (
        sql.execute("SELECT * FROM loans") if reads.has_table(sql, "loans") else ()
    ):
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
    return reads.has_table(sql, "finds")


def save_discovered(sql: Connection, urls: Sequence[FrontierUrl]) -> list[bool]:
    """Keep links for the merge. Only the main frontier can tell which of them are new."""
    rows = ((url.crawl_id, url.key, url.url, pack(url.metadata)) for url in urls)
    sql.executemany("INSERT OR IGNORE INTO finds VALUES (?, ?, ?, ?)", rows)
    return [False] * len(urls)


def discovered_links(rows: Iterable[Row]) -> Iterator[FrontierUrl]:
    return (FrontierUrl(url, key, crawl, unpack(packed)) for crawl, key, url, packed in rows)
