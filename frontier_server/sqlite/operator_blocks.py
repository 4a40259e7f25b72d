"""An operator's blocks. They are kept apart from the pauses that crawlers ask for."""

from sqlite3 import Connection

from frontier_client.interface import OperatorBlock
from frontier_server.encoding import UNLIMITED
from frontier_server.sqlite import queues


def replace(sql: Connection, key: str, crawl_id: str | None, until: int, now: int) -> None:
    """Set the block on a key.

    A time in the past lifts it, and a crawler's pause too, but not a fetch list's reservation.
    """
    values = {"key": key, "crawl": crawl_id, "until": until, "lent": UNLIMITED}
    in_crawls = f"key = :key AND crawl IN (SELECT id FROM crawls WHERE {queues.IN_CRAWL})"
    sql.execute("DELETE FROM blocks WHERE until <= ?", (now,))
    sql.execute("DELETE FROM blocks WHERE key = :key AND crawl = coalesce(:crawl, crawl)", values)
    if until > now:
        sql.execute("INSERT INTO blocks VALUES (:key, coalesce(:crawl, ''), :until)", values)
    else:
        sql.execute(
            f"UPDATE queues SET own_block = 0 WHERE {in_crawls} AND own_block != :lent", values
        )
    sql.execute(f"{queues.INHERIT} WHERE {in_crawls}", values)


def in_force(sql: Connection, now: int) -> list[OperatorBlock]:
    if sql.execute("PRAGMA user_version").fetchone()[0] < 2:  # A reader does not migrate a file.
        return []
    rows = sql.execute("SELECT key, crawl, until FROM blocks WHERE until > ?", (now,))
    return [OperatorBlock(key, crawl_id or None, until / 1000) for key, crawl_id, until in rows]
