"""Orders a queue's URLs by their `priority` metadata.

No index can answer "the highest priority among those that are due", so a URL enters the `ranked`
index only once it is due. Until then its rank is `NOT_DUE`, and it waits by date like any other. A
URL without a priority has no rank, and costs no entry in the two extra indexes.
"""

from sqlite3 import Connection

from crawlkit.metadata import PRIORITY
from frontier_server.encoding import Metadata, pack, priority_of, unpack, url_hash

NOT_DUE = 0
RANKED_AT_ONCE = 5000
"""This limit keeps a `take` short when a great many URLs fall due together."""

BY_DATE = """urls INDEXED BY waiting
    WHERE queue = :queue AND due IS NOT NULL AND leased_until IS NULL AND coalesce(rank, 0) = 0"""
BY_RANK = "urls INDEXED BY ranked WHERE queue = :queue AND leased_until IS NULL AND rank != 0"
NEWLY_DUE = """urls INDEXED BY ripening
    WHERE queue = :queue AND leased_until IS NULL AND rank = 0 AND due <= :now"""


def rank_of(metadata: Metadata, due: int, now: int) -> int | None:
    if PRIORITY not in metadata or not (priority := priority_of(metadata)):
        return None
    return priority if due <= now else NOT_DUE


def rank_due_urls(sql: Connection, queue: int, now: int) -> None:
    """Move the URLs that have become due into the `ranked` index."""
    rows = sql.execute(
        f"SELECT hash, metadata FROM {NEWLY_DUE} ORDER BY due LIMIT {RANKED_AT_ONCE}",
        {"queue": queue, "now": now},
    ).fetchall()
    sql.executemany(
        "UPDATE urls SET rank = ? WHERE queue = ? AND hash = ?",
        [(priority_of(unpack(metadata)), queue, hashed) for hashed, metadata in rows],
    )


def assign(
    sql: Connection, queue: int, url: str, priority: int, now: int, *, only_raise: bool = False
) -> bool:
    """Set a URL's priority. False if it is not scheduled, or `only_raise` leaves it as it is."""
    row = (queue, url_hash(url))
    found = sql.execute(
        "SELECT due, metadata FROM urls WHERE queue = ? AND hash = ? AND due IS NOT NULL", row
    ).fetchone()
    if found is None:
        return False
    due, metadata = found[0], unpack(found[1])
    if only_raise and priority < priority_of(metadata):
        return False
    metadata[PRIORITY] = [str(priority)]
    sql.execute(
        "UPDATE urls SET rank = ?, metadata = ? WHERE queue = ? AND hash = ?",
        (rank_of(metadata, due, now), pack(metadata), *row),
    )
    return True


def head_due(sql: Connection, queue: int) -> int | None:
    """The earliest due date of a URL without a lease; or, if that is past, some past one."""
    due: int | None = sql.execute(
        f"""SELECT min(due) FROM (
                SELECT min(due) AS due FROM {BY_DATE}
                UNION ALL SELECT * FROM (SELECT due FROM {BY_RANK} LIMIT 1))""",
        {"queue": queue},
    ).fetchone()[0]
    return due
