"""Stores which links each trap budget has admitted, and sample pages to compare others with.

Because admitted links are remembered, a replayed page does not spend the budget twice.
"""

import hashlib
import sqlite3
from collections.abc import Mapping

from crawlstore.database import explained, open_for_writing
from crawlstore.folder import CrawlFolder

FORMAT_VERSION = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS budgets (budget INTEGER PRIMARY KEY, spent INTEGER);
CREATE TABLE IF NOT EXISTS members (
    budget INTEGER, member INTEGER, PRIMARY KEY (budget, member)
) WITHOUT ROWID
"""
# Apart from the schema, since a file of this version may lack it.
_SAMPLES = "CREATE TABLE IF NOT EXISTS samples (key INTEGER PRIMARY KEY, value BLOB)"
_ADD = "INSERT OR IGNORE INTO members VALUES (?, ?)"
_SAMPLE = "SELECT value FROM samples WHERE key = ?"
_FIND = "SELECT 1 FROM members WHERE budget = ? AND member = ?"


class TrapBudgetStore:
    """One SQLite file for all workers of a machine, created when it is first needed."""

    def __init__(self, folder: CrawlFolder) -> None:
        self._path = folder.hosts.with_name(folder.hosts.name.replace("hosts", "traps", 1))
        self._sql: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._sql:
            self._sql.close()

    def admit(self, budget: str, members: list[str], limit: int, *, whole: bool) -> set[str]:
        sql, key, admitted = self._open(), _hash(budget), set()
        with explained(self._path), sql:
            sql.execute("BEGIN IMMEDIATE")
            row = sql.execute("SELECT spent FROM budgets WHERE budget = ?", [key]).fetchone()
            before = spent = row[0] if row else 0
            for member in members:
                pair = key, _hash(member)
                if (before if whole else spent) < limit:
                    spent += sql.execute(_ADD, pair).rowcount
                elif not sql.execute(_FIND, pair).fetchone():
                    continue
                admitted.add(member)
            if spent > before:
                sql.execute("INSERT OR REPLACE INTO budgets VALUES (?, ?)", [key, spent])
        return admitted

    def raise_spent(self, budget: str, spent: int) -> None:
        """Note that at least so much of a budget is spent, counting other folders too."""
        update = "UPDATE budgets SET spent = max(spent, ?) WHERE budget = ?"
        with explained(self._path), self._open() as sql:
            sql.execute(update, (spent, _hash(budget)))

    def remember(self, values: Mapping[str, bytes]) -> dict[str, bytes]:
        sql, held = self._open(), {}
        with explained(self._path), sql:
            sql.execute("BEGIN IMMEDIATE")
            for name, value in values.items():
                key = _hash(name)
                sql.execute("INSERT OR IGNORE INTO samples VALUES (?, ?)", [key, value])
                [held[name]] = sql.execute(_SAMPLE, [key]).fetchone()
        return held

    def _open(self) -> sqlite3.Connection:
        if not self._sql:
            # Not synced: what a power cut takes from here only leaves a budget more room.
            self._sql = open_for_writing(self._path, _SCHEMA, FORMAT_VERSION, sync=False)
            with explained(self._path):
                self._sql.execute(_SAMPLES)
        return self._sql


def _hash(text: str) -> int:
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
