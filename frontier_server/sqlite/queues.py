"""Queue rows: their counters, and their own or inherited blocks, delays, limits and priorities."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Literal

from frontier_server.encoding import UNLIMITED, to_ms
from frontier_server.sqlite import priorities
from frontier_server.store import Policy

OwnSetting = Literal["own_delay", "own_limit", "own_block"]

IN_CRAWL = "(:crawl IS NULL OR crawls.name = :crawl)"

INHERIT = """
    UPDATE queues SET
        blocked_until = max(own_block, coalesce((
            SELECT max(until) FROM blocks WHERE blocks.key = queues.key
            AND blocks.crawl IN ('', (SELECT name FROM crawls WHERE id = queues.crawl))), 0)),
        delay = coalesce(
            own_delay, (SELECT delay FROM policies WHERE key = queues.key),
            (SELECT default_delay FROM state), (SELECT delay FROM policies WHERE key = ''), 0),
        crawl_limit = coalesce(
            own_limit, (SELECT crawl_limit FROM policies WHERE key = queues.key),
            (SELECT crawl_limit FROM policies WHERE key = ''), 0),
        priority = coalesce((SELECT priority FROM policies WHERE key = queues.key), 0)
"""


@dataclass(slots=True)
class QueueCounters:
    """A queue's counters, read once in a transaction and written back once."""

    id: int
    scheduled: int = 0
    completed: int = 0
    leased: int = 0
    arrivals: int = 0
    head_due: int | None = None

    def schedule(self, due: int, count: int = 1) -> None:
        self.scheduled += count
        self.arrivals += count
        if self.head_due is None or due < self.head_due:
            self.head_due = due

    def find_head(self, sql: Connection) -> None:
        self.head_due = priorities.head_due(sql, self.id)

    def save(self, sql: Connection) -> None:
        sql.execute(
            """UPDATE queues SET scheduled = ?, completed = ?, leased = ?, arrivals = ?,
               head_due = ? WHERE id = ?""",
            (self.scheduled, self.completed, self.leased, self.arrivals, self.head_due, self.id),
        )


def find(sql: Connection, key: str, crawl_id: str) -> QueueCounters | None:
    row = sql.execute(
        """SELECT id, scheduled, completed, leased, arrivals, head_due FROM queues
           WHERE crawl = (SELECT id FROM crawls WHERE name = ?) AND key = ?""",
        (crawl_id, key),
    ).fetchone()
    return QueueCounters(*row) if row else None


def find_or_create(sql: Connection, key: str, crawl_id: str) -> QueueCounters:
    if counters := find(sql, key, crawl_id):
        return counters
    sql.execute("INSERT OR IGNORE INTO crawls (name) VALUES (?)", (crawl_id,))
    queue = sql.execute(
        "INSERT INTO queues (crawl, key) SELECT id, ? FROM crawls WHERE name = ?", (key, crawl_id)
    ).lastrowid
    assert queue is not None
    sql.execute(f"{INHERIT} WHERE id = ?", (queue,))
    return QueueCounters(queue)


def configure(sql: Connection, key: str, crawl_id: str, column: OwnSetting, value: int) -> None:
    queue = find_or_create(sql, key, crawl_id).id
    sql.execute(f"UPDATE queues SET {column} = ? WHERE id = ?", (min(value, UNLIMITED), queue))
    sql.execute(f"{INHERIT} WHERE id = ?", (queue,))


def set_default_delay(sql: Connection, delay: int) -> None:
    changed = sql.execute(
        "UPDATE state SET default_delay = :delay WHERE default_delay IS NOT :delay",
        {"delay": delay},
    )
    if changed.rowcount:
        sql.execute(INHERIT)


def replace_policies(sql: Connection, policies: Mapping[str, Policy]) -> None:
    rows = {
        (key, None if each.delay_s is None else to_ms(each.delay_s), each.limit, each.priority)
        for key, each in policies.items()
        if each != Policy()
    }
    if rows == set(sql.execute("SELECT key, delay, crawl_limit, priority FROM policies")):
        return
    sql.execute("DELETE FROM policies")
    sql.executemany("INSERT INTO policies VALUES (?, ?, ?, ?)", rows)
    if policies.get("", Policy()).delay_s is not None:
        sql.execute("UPDATE state SET default_delay = NULL")  # The newer setting wins.
    sql.execute(INHERIT)


def delete(sql: Connection, queues: Iterable[QueueCounters]) -> int:
    """Remove queues with their URLs and settings. Returns how many URLs they had."""
    removed = 0
    for counters in queues:
        removed += sql.execute("DELETE FROM urls WHERE queue = ?", (counters.id,)).rowcount
        QueueCounters(counters.id).save(sql)  # Takes its counts off the crawl's.
        sql.execute("DELETE FROM queues WHERE id = ?", (counters.id,))
    return removed
