"""Which queue is served next, and the leases on what it hands out.

The `lanes` index groups queues by crawl, priority and number of leases. Within such a lane they
stand in the order in which they become ready, and serving one sends it to the back. A search hops
from the head of one lane to the next, so it never meets a queue that is blocked, waiting or full.
"""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterator
from sqlite3 import Connection
from typing import NamedTuple

from frontier_client import FrontierUrl
from frontier_server.encoding import UNLIMITED, unpack
from frontier_server.sqlite import priorities
from frontier_server.sqlite.queues import IN_CRAWL

_LEASES = """urls INDEXED BY leases
    CROSS JOIN queues ON queues.id = urls.queue CROSS JOIN crawls ON crawls.id = queues.crawl"""

_ROW = "SELECT due, hash, url, metadata FROM"
_BY_DATE = (f"{_ROW} {priorities.BY_DATE} ORDER BY due, arrival",)
# What is ranked has been due, even if the clock has since been set back.
_RANKED_ROW = f"SELECT min(due, :now), hash, url, metadata FROM {priorities.BY_RANK}"
_BY_PRIORITY = (
    f"{_RANKED_ROW} AND rank > 0 ORDER BY rank DESC, due, arrival",
    f"{_ROW} {priorities.BY_DATE} AND due <= :now ORDER BY due, arrival",
    f"{_RANKED_ROW} AND rank < 0 ORDER BY rank DESC, due, arrival",
)

_turns = itertools.count(1)


class LeaseRequest(NamedTuple):
    """Which URLs a caller may lease. `budget` is the most leases that a queue may have out."""

    budget: int
    crawl_id: str | None
    key: str | None = None
    holder: int | None = None


class _Lane(NamedTuple):
    """The queues of one crawl with the same priority and the same number of leases."""

    crawl: int
    crawl_id: str
    priority: int
    leased: int
    ready_at: int


class _ReadyQueue(NamedTuple):
    """A queue that can be served. These sort in the order of serving."""

    rank: int
    ready_at: int
    turn: int
    id: int
    key: str
    leased: int
    crawl_id: str


def paused(sql: Connection) -> bool:
    return bool(sql.execute("SELECT paused FROM state").fetchone()[0])


def has_work(sql: Connection, request: LeaseRequest, now: int) -> bool:
    """Whether `lease` would find anything, worked out without writing."""
    if paused(sql):
        return False
    if request.key is not None:
        if _keyed(sql, request, now):
            return True
    elif any(lane.ready_at <= now for lane in _lanes(sql, request)):
        return True
    return _first_expiry(sql, request, before=now + 1) <= now


def next_due(sql: Connection, request: LeaseRequest, now: int) -> int | None:
    ready_at = min((lane.ready_at for lane in _lanes(sql, request)), default=UNLIMITED + 1)
    first = _first_expiry(sql, request, before=ready_at)
    if first > UNLIMITED:
        return None
    # A pause can end at any moment, and must not look like the end of the crawl.
    return max(first, now + 1000) if paused(sql) else first


def lease(
    sql: Connection, request: LeaseRequest, *, max_queues: int, max_urls: int, now: int, until: int
) -> list[FrontierUrl]:
    if paused(sql):
        return []
    release(sql, None, ending_by=now)
    if request.key is not None:
        ready = _keyed(sql, request, now)[:max_queues]
    else:
        ready = _in_turn(sql, request, now, min(max_queues, max_urls))
    urls: list[FrontierUrl] = []
    for queue in ready:
        if room := min(request.budget - queue.leased, max_urls - len(urls)):
            urls += _serve(sql, queue, room, now, until, request.holder)
    return urls


def release(
    sql: Connection, crawl_id: str | None, *, ending_by: int, holder: int | None = None
) -> None:
    """Put leased URLs back where they stood in their queues."""
    rows = sql.execute(
        f"""SELECT queue, hash, due FROM {_LEASES}
            WHERE leased_until <= :end AND {IN_CRAWL} AND (:holder IS NULL OR holder = :holder)""",
        {"end": ending_by, "crawl": crawl_id, "holder": holder},
    ).fetchall()
    for queue, hashed, due in rows:
        sql.execute(
            "UPDATE urls SET leased_until = NULL, holder = NULL WHERE queue = ? AND hash = ?",
            (queue, hashed),
        )
        sql.execute(
            """UPDATE queues SET leased = leased - 1, head_due = coalesce(min(head_due, :due), :due)
               WHERE id = :queue""",
            {"due": due, "queue": queue},
        )


def count_leases(sql: Connection, crawl_id: str | None, key: str | None, now: int) -> int:
    query = f"""SELECT count(*) FROM {_LEASES}
                WHERE leased_until > :now AND {IN_CRAWL} AND (:key IS NULL OR key = :key)"""
    return int(sql.execute(query, {"now": now, "crawl": crawl_id, "key": key}).fetchone()[0])


def _lanes(sql: Connection, request: LeaseRequest) -> Iterator[_Lane]:
    """The lanes whose queues are within the budget, each with the time of its first queue."""
    crawls = sql.execute(
        f"SELECT id, name FROM crawls WHERE scheduled > 0 AND {IN_CRAWL}",
        {"crawl": request.crawl_id},
    ).fetchall()
    for crawl, name in crawls:
        start = (-UNLIMITED, 0)
        while head := _lane_from(sql, crawl, *start):
            lane = _Lane(crawl, name, *head)
            if lane.leased < request.budget:
                yield lane
                start = (lane.priority, lane.leased + 1)
            else:
                start = (lane.priority + 1, 0)


def _lane_from(
    sql: Connection, crawl: int, priority: int, leased: int
) -> tuple[int, int, int] | None:
    head: tuple[int, int, int] | None = sql.execute(
        """SELECT priority, leased, ready_at FROM queues INDEXED BY lanes
           WHERE crawl = ? AND (priority, leased) >= (?, ?) AND ready_at IS NOT NULL
           ORDER BY priority, leased, ready_at LIMIT 1""",
        (crawl, priority, leased),
    ).fetchone()
    return head


def _in_turn(sql: Connection, request: LeaseRequest, now: int, count: int) -> list[_ReadyQueue]:
    lanes = [
        sql.execute(
            """SELECT -priority, ready_at, turn, id, key, leased, ? FROM queues INDEXED BY lanes
               WHERE crawl = ? AND priority = ? AND leased = ? AND ready_at <= ?
               ORDER BY ready_at, turn""",
            (lane.crawl_id, lane.crawl, lane.priority, lane.leased, now),
        )
        for lane in _lanes(sql, request)
        if lane.ready_at <= now
    ]
    return [_ReadyQueue(*row) for row in itertools.islice(heapq.merge(*lanes), count)]


def _keyed(sql: Connection, request: LeaseRequest, now: int) -> list[_ReadyQueue]:
    rows = sql.execute(
        f"""SELECT -priority, ready_at, turn, queues.id, key, leased, name
            FROM crawls CROSS JOIN queues ON crawl = crawls.id AND key = :key
            WHERE {IN_CRAWL} AND +ready_at <= :now AND leased < :budget""",
        {"crawl": request.crawl_id, "key": request.key, "now": now, "budget": request.budget},
    )
    return sorted(_ReadyQueue(*row) for row in rows)


def _first_expiry(sql: Connection, request: LeaseRequest, *, before: int) -> int:
    """When an expiring lease first makes a queue ready, or `before` if none does sooner."""
    ended: Counter[int] = Counter()
    for until, queue, leased, opens_at, room in sql.execute(
        f"""SELECT leased_until, queue, leased,
                   max(blocked_until, served_at + delay * (served_at > 0)),
                   iif(crawl_limit, crawl_limit - queues.completed, :budget)
            FROM {_LEASES} WHERE leased_until < :before
              AND {IN_CRAWL} AND (:key IS NULL OR key = :key)
            ORDER BY leased_until""",
        {"before": before, "crawl": request.crawl_id, "key": request.key, "budget": request.budget},
    ):
        if until >= before:
            break
        ended[queue] += 1
        if leased - ended[queue] < min(room, request.budget):
            before = min(before, max(until, opens_at))
    return before


def _serve(
    sql: Connection, queue: _ReadyQueue, room: int, now: int, until: int, holder: int | None
) -> list[FrontierUrl]:
    # What is leased counts towards a limit, or a large hand-out would overshoot it.
    room, has_ranks = sql.execute(
        f"""SELECT iif(crawl_limit, min(:room, crawl_limit - completed - leased), :room),
                   EXISTS (SELECT 1 FROM {priorities.BY_RANK})
                   OR EXISTS (SELECT 1 FROM {priorities.NEWLY_DUE})
            FROM queues WHERE id = :queue""",
        {"room": room, "queue": queue.id, "now": now},
    ).fetchone()
    if has_ranks:
        priorities.rank_due_urls(sql, queue.id, now)
    values = {"queue": queue.id, "now": now}
    rows: list[tuple[int, int, str, bytes | None]] = []
    head_due = None
    for row in itertools.chain.from_iterable(
        sql.execute(query, values) for query in (_BY_PRIORITY if has_ranks else _BY_DATE)
    ):
        if len(rows) == room or row[0] > now:
            head_due = row[0]
            break
        rows.append(row)
    sql.executemany(
        "UPDATE urls SET leased_until = ?, holder = ? WHERE queue = ? AND hash = ?",
        [(until, holder, queue.id, hashed) for _, hashed, _, _ in rows],
    )
    if has_ranks:
        head_due = priorities.head_due(sql, queue.id)
    sql.execute(
        "UPDATE queues SET leased = leased + ?, head_due = ?, served_at = ?, turn = ? WHERE id = ?",
        (len(rows), head_due, now, next(_turns), queue.id),
    )
    return [FrontierUrl(url, queue.key, queue.crawl_id, unpack(meta)) for _, _, url, meta in rows]
