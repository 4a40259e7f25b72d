"""The links that each trap budget has admitted. Remembering them makes a replay cost nothing."""

import hashlib
import sqlite3

from crawlstore.database import explained, open_for_writing
from crawlstore.folder import CrawlFolder

FORMAT_VERSION = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS budgets (budget INTEGER PRIMARY KEY, spent INTEGER);
CREATE TABLE IF NOT EXISTS members (
    budget INTEGER, member INTEGER, PRIMARY KEY (budget, member)
) WITHOUT ROWID
"""
_ADD = "INSERT OR IGNORE INTO members VALUES (?, ?)"
_FIND = "SELECT 1 FROM members WHERE budget = ? AND member = ?"


class TrapLedger:
    """One file for all workers of a machine, made when it is first needed."""

    def __init__(self, folder: CrawlFolder) -> None:
        self._path = folder.hosts.with_name(folder.hosts.name.replace("hosts", "traps", 1))
        self._sql: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._sql:
            self._sql.close()

    def admit(self, budget: str, members: list[str], limit: int, *, whole: bool) -> set[str]:
        # Not synced: what a power cut takes from here only leaves a budget more room.
        sql = self._sql or open_for_writing(self._path, _SCHEMA, FORMAT_VERSION, sync=False)
        self._sql, key, admitted = sql, _mark(budget), set()
        with explained(self._path), sql:
            sql.execute("BEGIN IMMEDIATE")
            row = sql.execute("SELECT spent FROM budgets WHERE budget = ?", [key]).fetchone()
            before = spent = row[0] if row else 0
            for member in members:
                pair = key, _mark(member)
                if (before if whole else spent) < limit:
                    spent += sql.execute(_ADD, pair).rowcount
                elif not sql.execute(_FIND, pair).fetchone():
                    continue
                admitted.add(member)
            if spent > before:
                sql.execute("INSERT OR REPLACE INTO budgets VALUES (?, ?)", [key, spent])
        return admitted


def _mark(text: str) -> int:
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
