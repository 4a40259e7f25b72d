"""Storing URLs. Each function runs inside a write transaction."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from sqlite3 import Connection

from frontier_client import FrontierUrl, KnownUrl
from frontier_server import queues
from frontier_server.columns import pack, to_ms, url_hash
from frontier_server.queues import IN_CRAWL, Tally

# One statement for many rows is faster, and a few fixed sizes keep the statement cache small.
_INSERTS = {
    count: "INSERT OR IGNORE INTO urls VALUES "
    + ", ".join(
        f"(?1, ?{n}, ?2, ?{n + 1}, NULL, ?2, ?{n + 2}, ?{n + 3})" for n in range(3, 4 * count, 4)
    )
    for count in (16, 4, 1)
}


def discover(sql: Connection, urls: Sequence[FrontierUrl], now: int) -> list[bool]:
    new = [False] * len(urls)
    by_queue = defaultdict(list)
    for position, url in enumerate(urls):
        by_queue[url.key, url.crawl_id].append(position)
    for (key, crawl_id), positions in by_queue.items():
        tally = queues.find_or_create(sql, key, crawl_id)
        for index in _insert(sql, tally, [urls[position] for position in positions], now):
            new[positions[index]] = True
    return new


def _insert(sql: Connection, tally: Tally, urls: list[FrontierUrl], now: int) -> Sequence[int]:
    """Returns the indexes of the URLs that were new. Their arrival numbers tell which they are."""
    queue, first = tally.id, tally.arrivals
    values = [
        (url_hash(url.url), arrival, url.url, pack(url.metadata))
        for arrival, url in enumerate(urls, first)
    ]
    inserted = start = 0
    for count, statement in _INSERTS.items():
        while len(values) - start >= count:
            cells = itertools.chain.from_iterable(values[start : start + count])
            inserted += sql.execute(statement, (queue, now, *cells)).rowcount
            start += count
    if not inserted:
        return ()
    tally.schedule(now, inserted)
    tally.arrivals = first + len(urls)
    tally.save(sql)
    if inserted == len(urls):
        return range(inserted)
    rows = sql.execute(
        """SELECT arrival FROM urls INDEXED BY waiting
           WHERE queue = ? AND due = ? AND arrival >= ? AND leased_until IS NULL""",
        (queue, now, first),
    )
    return [arrival - first for (arrival,) in rows]


def update(sql: Connection, urls: Sequence[KnownUrl], now: int) -> None:
    by_queue = defaultdict(list)
    for known in urls:
        by_queue[known.info.key, known.info.crawl_id].append(known)
    for (key, crawl_id), members in by_queue.items():
        tally = queues.find_or_create(sql, key, crawl_id)
        for known in members:
            _replace(sql, tally, known, now)
        tally.save(sql)


def _replace(sql: Connection, tally: Tally, known: KnownUrl, now: int) -> None:
    url = known.info
    row = (tally.id, url_hash(url.url))
    old = sql.execute(
        "SELECT due, leased_until FROM urls WHERE queue = ? AND hash = ?", row
    ).fetchone()
    due = None if known.due is None else to_ms(known.due)
    state = (None, None, None) if due is None else (due, tally.arrivals, pack(url.metadata))
    if old is None:
        sql.execute(
            """INSERT INTO urls (due, arrival, metadata, queue, hash, created, url)
               VALUES (?, ?, ?, ?, ?, ?, ?)""",
            (*state, *row, now, url.url),
        )
    else:
        sql.execute(
            """UPDATE urls SET due = ?, arrival = ?, metadata = ?, leased_until = NULL
               WHERE queue = ? AND hash = ?""",
            (*state, *row),
        )
        _uncount(sql, tally, *old)
    if due is None:
        tally.completed += 1
    else:
        tally.schedule(due)


def _uncount(sql: Connection, tally: Tally, due: int | None, leased_until: int | None) -> None:
    if due is None:
        tally.completed -= 1
        return
    tally.scheduled -= 1
    if leased_until is not None:
        tally.leased -= 1
    elif due == tally.head_due:
        tally.find_head(sql)


def hasten(sql: Connection, crawl_id: str | None, now: int) -> int:
    crawls = f"crawl IN (SELECT id FROM crawls WHERE {IN_CRAWL})"
    values = {"crawl": crawl_id, "now": now}
    sql.execute(f"UPDATE queues SET head_due = :now WHERE head_due > :now AND {crawls}", values)
    return sql.execute(
        f"""UPDATE urls INDEXED BY waiting SET due = :now
            WHERE queue IN (SELECT id FROM queues WHERE head_due IS NOT NULL AND {crawls})
              AND due > :now AND leased_until IS NULL""",
        values,
    ).rowcount


def purge(sql: Connection, tally: Tally, created_before: int) -> int:
    old = "FROM urls WHERE queue = ? AND created < ?"
    values = (tally.id, created_before)
    total, scheduled, leased = sql.execute(
        f"SELECT count(*), count(due), count(leased_until) {old}", values
    ).fetchone()
    if total:
        sql.execute(f"DELETE {old}", values)
        tally.scheduled -= scheduled
        tally.completed -= total - scheduled
        tally.leased -= leased
        tally.find_head(sql)
        tally.save(sql)
    return int(total)
