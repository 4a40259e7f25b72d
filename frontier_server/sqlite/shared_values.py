"""Small values that a crawl's workers share. Their table is made when the first one comes."""

from collections.abc import Sequence
from sqlite3 import Connection

from frontier_client.interface import Swap
from frontier_server.sqlite.reads import has_table

_SCHEMA = """CREATE TABLE IF NOT EXISTS shared_values (
    crawl TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (crawl, key)
) WITHOUT ROWID"""


def swap(sql: Connection, crawl_id: str, swaps: Sequence[Swap]) -> list[str]:
    sql.execute(_SCHEMA)
    held = []
    for change in swaps:
        name = crawl_id, change.key
        row = sql.execute("SELECT value FROM shared_values WHERE (crawl, key) = (?, ?)", name)
        (value,) = row.fetchone() or ("",)
        if value != change.new and change.old in (None, value):
            value = change.new
            sql.execute("INSERT OR REPLACE INTO shared_values VALUES (?, ?, ?)", (*name, value))
        held.append(value)
    return held


def page(sql: Connection, crawl_id: str, after: str, size: int) -> dict[str, str]:
    query = "SELECT key, value FROM shared_values WHERE crawl = ? AND key > ? ORDER BY key LIMIT ?"
    has_values = has_table(sql, "shared_values")
    return dict(sql.execute(query, (crawl_id, after, size))) if has_values else {}


def delete(sql: Connection, crawl_id: str) -> None:
    if has_table(sql, "shared_values"):
        sql.execute("DELETE FROM shared_values WHERE crawl = ?", (crawl_id,))
