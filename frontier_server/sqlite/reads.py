"""Counting and listing what the frontier holds."""

from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import Any

from frontier_client import FrontierStats, FrontierUrl, KnownUrl
from frontier_client.interface import StoredUrl
from frontier_server.encoding import to_seconds, unpack, url_hash
from frontier_server.sqlite import leases, queues
from frontier_server.sqlite.queues import IN_CRAWL
from frontier_server.store import OwnSettings, Policy, QueueInfo

_URL = "url, key, name, metadata, due, created, arrival"

SCHEDULED = f"""
    SELECT {_URL} FROM urls
    CROSS JOIN queues ON queues.id = urls.queue CROSS JOIN crawls ON crawls.id = queues.crawl
    WHERE due IS NOT NULL ORDER BY url, name"""
SCHEDULED_OF_CRAWL = """
    SELECT url FROM crawls
    CROSS JOIN queues ON crawl = crawls.id CROSS JOIN urls ON queue = queues.id
    WHERE name = ? AND ? IN ('', key) AND queues.scheduled AND due IS NOT NULL AND url > ?
    ORDER BY url"""


def known_url(row: Iterable[Any]) -> KnownUrl:
    url, key, crawl_id, metadata, due, *_ = row
    return KnownUrl(FrontierUrl(url, key, crawl_id, unpack(metadata)), to_seconds(due))


def _stored_url(row: Sequence[Any]) -> StoredUrl:
    return StoredUrl(known_url(row), row[-2] / 1000, row[-1] or 0)


def stats(sql: Connection, crawl_id: str | None, now: int) -> FrontierStats:
    scheduled, completed, total, active = sql.execute(
        f"""SELECT total(scheduled), total(completed), total(queues), total(active_queues)
            FROM crawls WHERE {IN_CRAWL}""",
        {"crawl": crawl_id},
    ).fetchone()
    leased = leases.count_leases(sql, crawl_id, None, now)
    return FrontierStats(int(scheduled), leased, int(completed), int(total), int(active))


def queue_stats(sql: Connection, key: str, crawl_id: str, now: int) -> FrontierStats:
    counters = queues.find(sql, key, crawl_id)
    if counters is None or counters.scheduled + counters.completed == 0:
        return FrontierStats()
    leased = counters.leased and leases.count_leases(sql, crawl_id, key, now)
    return FrontierStats(
        counters.scheduled, leased, counters.completed, 1, int(counters.scheduled > 0)
    )


def has_table(sql: Connection, name: str) -> bool:
    return bool(sql.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (name,)).fetchone())


def crawls(sql: Connection, *, with_empty: bool = False) -> list[str]:
    rows = sql.execute("SELECT name FROM crawls WHERE queues OR ? ORDER BY name", (with_empty,))
    return [name for (name,) in rows]


def defaults(sql: Connection) -> tuple[dict[str, Policy], float | None]:
    rows = sql.execute("SELECT key, delay, crawl_limit, priority FROM policies")
    policies = {key: Policy(to_seconds(delay), *rest) for key, delay, *rest in rows}
    return policies, to_seconds(sql.execute("SELECT default_delay FROM state").fetchone()[0])


def queues_from(sql: Connection, crawl_id: str, key: str, count: int) -> list[QueueInfo]:
    """A page of a crawl's queues in the order of their keys, those with no URLs included."""
    own_block = "own_block" if has_table(sql, "blocks") else "blocked_until"  # As in format 1.
    rows = sql.execute(
        f"""SELECT key, scheduled, completed, delay / 1000.0, blocked_until / 1000.0,
                   own_delay, own_limit, {own_block}, served_at
            FROM queues WHERE crawl = (SELECT id FROM crawls WHERE name = ?) AND key >= ?
            ORDER BY key LIMIT ?""",
        (crawl_id, key, count),
    )
    return [
        QueueInfo(key, crawl_id, scheduled, completed, delay_s, until, OwnSettings.from_ms(*own))
        for key, scheduled, completed, delay_s, until, *own in rows
    ]


def urls_after(
    sql: Connection, key: str, crawl_id: str, url: str | None, count: int
) -> list[StoredUrl]:
    """A page of a queue's URLs, in an order that is arbitrary but fixed."""
    rows = sql.execute(
        f"""SELECT {_URL} FROM crawls
            CROSS JOIN queues ON crawl = crawls.id CROSS JOIN urls ON queue = queues.id
            WHERE name = ? AND key = ? AND hash > ? ORDER BY hash LIMIT ?""",
        (crawl_id, key, float("-inf") if url is None else url_hash(url), count),
    )
    return list(map(_stored_url, rows))


def find(sql: Connection, url: str, key: str, crawl_id: str | None) -> list[StoredUrl]:
    rows = sql.execute(
        f"""SELECT {_URL} FROM crawls
            CROSS JOIN queues ON crawl = crawls.id AND key = :key
            CROSS JOIN urls ON queue = queues.id AND hash = :hash
            WHERE {IN_CRAWL} ORDER BY name""",
        {"key": key, "hash": url_hash(url), "crawl": crawl_id},
    )
    return list(map(_stored_url, rows))
