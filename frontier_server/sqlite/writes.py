"""Storing URLs. Each function runs inside a write transaction."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from sqlite3 import Connection

from crawlkit.metadata import PRIORITY
from frontier_client import FrontierUrl, KnownUrl
from frontier_client.interface import StoredUrl
from frontier_server.encoding import (
    UNLIMITED,
    pack,
    priority_of,
    to_ms,
    to_optional_ms,
    url_hash,
    url_hashes,
)
from frontier_server.sqlite import priorities, queues
from frontier_server.sqlite.queues import IN_CRAWL, QueueCounters
from frontier_server.store import QueueInfo

# One statement for many rows is faster, and a few fixed sizes keep the statement cache small.
_INSERTS = {
    count: "INSERT OR IGNORE INTO urls VALUES "
    + ", ".join(
        f"(?1, ?{n}, ?2, ?{n + 1}, NULL, ?2, ?{n + 2}, ?{n + 3}, NULL, NULL)"
        for n in range(3, 4 * count, 4)
    )
    for count in (32, 16, 8, 4, 2, 1)
}

_WAITS = {
    "urls": ("due", "leased_until"),
    "queues": ("head_due", "served_at", "own_block", "blocked_until"),
    "blocks": ("until",),
}


def discover(sql: Connection, urls: Sequence[FrontierUrl], now: int) -> list[bool]:
    new = [False] * len(urls)
    by_queue = defaultdict(list)
    for position, url in enumerate(urls):
        by_queue[url.key, url.crawl_id].append(position)
    for (key, crawl_id), positions in by_queue.items():
        counters = queues.find_or_create(sql, key, crawl_id)
        members = [urls[position] for position in positions]
        for index in _insert(sql, counters, members, now):
            new[positions[index]] = True
        for url in members:
            if PRIORITY in url.metadata:  # This ranks a new URL, and lets a known one rise.
                priority = priority_of(url.metadata)
                priorities.assign(sql, counters.id, url.url, priority, now, only_raise=True)
    return new


def prioritize(sql: Connection, urls: Iterable[tuple[str, str, str, int]], now: int) -> int:
    changed = 0
    for (key, crawl_id), run in itertools.groupby(urls, lambda row: row[1:3]):
        if counters := queues.find(sql, key, crawl_id):
            changed += sum(
                priorities.assign(sql, counters.id, url, to, now) for url, _, _, to in run
            )
    return changed


def _insert(
    sql: Connection, counters: QueueCounters, urls: list[FrontierUrl], now: int
) -> Sequence[int]:
    """Returns the indexes of the URLs that were new. Their arrival numbers tell which they are."""
    queue, first = counters.id, counters.arrivals
    texts = [url.url for url in urls]
    cells: list[object] = [None] * (4 * len(urls))
    cells[0::4] = url_hashes(texts)
    cells[1::4] = range(first, first + len(urls))
    cells[2::4] = texts
    # sqlite3 binds a bytearray as it is, but first looks for an adapter for bytes or None.
    cells[3::4] = [(packed := pack(url.metadata)) and bytearray(packed) for url in urls]
    inserted = start = 0
    for count, statement in _INSERTS.items():
        while (end := start + 4 * count) <= len(cells):
            inserted += sql.execute(statement, (queue, now, *cells[start:end])).rowcount
            start = end
    if not inserted:
        return ()
    counters.schedule(now, inserted)
    counters.arrivals = first + len(urls)
    counters.save(sql)
    if inserted == len(urls):
        return range(inserted)
    rows = sql.execute(
        f"SELECT arrival FROM {priorities.BY_DATE} AND due = :now AND arrival >= :first",
        {"queue": queue, "now": now, "first": first},
    )
    return [arrival - first for (arrival,) in rows]


def update(sql: Connection, urls: Sequence[KnownUrl], now: int) -> None:
    by_queue = defaultdict(list)
    for known in urls:
        by_queue[known.info.key, known.info.crawl_id].append(known)
    for (key, crawl_id), members in by_queue.items():
        counters = queues.find_or_create(sql, key, crawl_id)
        for known in members:
            _replace(sql, counters, known, now)
        counters.save(sql)


def _replace(sql: Connection, counters: QueueCounters, known: KnownUrl, now: int) -> None:
    url = known.info
    row = (counters.id, url_hash(url.url))
    old = sql.execute(
        "SELECT due, leased_until FROM urls WHERE queue = ? AND hash = ?", row
    ).fetchone()
    due = None if known.due is None else to_ms(known.due)
    state: tuple[object, ...] = (None, None, None, None)
    if due is not None:
        state = (
            due,
            counters.arrivals,
            pack(url.metadata),
            priorities.rank_of(url.metadata, due, now),
        )
    if old is None:
        sql.execute(
            """INSERT INTO urls (due, arrival, metadata, rank, queue, hash, created, url)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
            (*state, *row, now, url.url),
        )
    else:
        sql.execute(
            """UPDATE urls SET due = ?, arrival = ?, metadata = ?, rank = ?,
               leased_until = NULL, holder = NULL WHERE queue = ? AND hash = ?""",
            (*state, *row),
        )
        _uncount(sql, counters, *old)
    if due is None:
        counters.completed += 1
    else:
        counters.schedule(due)


def restore_queues(sql: Connection, listed: Iterable[QueueInfo]) -> None:
    for queue in listed:
        own, row = queue.own, queues.find_or_create(sql, queue.key, queue.crawl_id).id
        times = (to_ms(own.blocked_until), to_ms(own.served_at))
        sql.execute(
            "UPDATE queues SET own_delay = ?, own_limit = ?, own_block = ?, served_at = ? "
            "WHERE id = ?",
            (to_optional_ms(own.delay_s), own.limit, *times, row),
        )
        sql.execute(f"{queues.INHERIT} WHERE id = ?", (row,))


def restore_urls(sql: Connection, urls: Iterable[StoredUrl], now: int) -> None:
    for name, run in itertools.groupby(urls, attrgetter("known.info.key", "known.info.crawl_id")):
        counters = queues.find_or_create(sql, *name)
        for stored in run:
            url, due = stored.known.info, to_optional_ms(stored.known.due)
            rank = None if due is None else priorities.rank_of(url.metadata, due, now)
            identity = (counters.id, url_hash(url.url), to_ms(stored.created), url.url)
            if not sql.execute(
                """INSERT OR IGNORE INTO urls
                       (queue, hash, created, url, due, arrival, metadata, rank)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
                (*identity, due, stored.arrival, pack(url.metadata), rank),
            ).rowcount:
                continue
            if due is None:
                counters.completed += 1
            else:
                counters.arrivals = max(counters.arrivals, stored.arrival)
                counters.schedule(due)
        counters.save(sql)


def forget(sql: Connection, urls: Sequence[FrontierUrl]) -> None:
    by_queue = defaultdict(list)
    for url in urls:
        by_queue[url.key, url.crawl_id].append(url_hash(url.url))
    for (key, crawl_id), hashes in by_queue.items():
        if counters := queues.find(sql, key, crawl_id):
            for hashed in hashes:
                deleted = sql.execute(
                    "DELETE FROM urls WHERE queue = ? AND hash = ? RETURNING due, leased_until",
                    (counters.id, hashed),
                ).fetchall()
                for due, leased_until in deleted:
                    _uncount(sql, counters, due, leased_until)
            counters.save(sql)


def _uncount(
    sql: Connection, counters: QueueCounters, due: int | None, leased_until: int | None
) -> None:
    if due is None:
        counters.completed -= 1
        return
    counters.scheduled -= 1
    if leased_until is not None:
        counters.leased -= 1
    elif due == counters.head_due:
        counters.find_head(sql)


def make_all_due(sql: Connection, crawl_id: str | None, now: int) -> int:
    crawls = f"crawl IN (SELECT id FROM crawls WHERE {IN_CRAWL})"
    values = {"crawl": crawl_id, "now": now}
    sql.execute(f"UPDATE queues SET head_due = :now WHERE head_due > :now AND {crawls}", values)
    return sql.execute(
        f"""UPDATE urls INDEXED BY waiting SET due = :now
            WHERE queue IN (SELECT id FROM queues WHERE head_due IS NOT NULL AND {crawls})
              AND due > :now AND leased_until IS NULL AND coalesce(rank, 0) = 0""",
        values,
    ).rowcount


def shift_times(sql: Connection, shift: int) -> None:
    """Move all dates that something waits for. NULL, 0 and "for ever" stay as they are."""
    for table, columns in _WAITS.items():
        moves = ", ".join(
            f"{name} = iif({name} BETWEEN 1 AND :last, max({name} + :shift, 1), {name})"
            for name in columns
        )
        rows = "due IS NOT NULL" if table == "urls" else "true"
        sql.execute(
            f"UPDATE {table} SET {moves} WHERE {rows}", {"shift": shift, "last": UNLIMITED // 2}
        )


def purge(sql: Connection, counters: QueueCounters, created_before: int) -> int:
    old = "FROM urls WHERE queue = ? AND created < ?"
    values = (counters.id, created_before)
    total, scheduled, leased = sql.execute(
        f"SELECT count(*), count(due), count(leased_until) {old}", values
    ).fetchone()
    if total:
        sql.execute(f"DELETE {old}", values)
        counters.scheduled -= scheduled
        counters.completed -= total - scheduled
        counters.leased -= leased
        counters.find_head(sql)
        counters.save(sql)
    return int(total)
