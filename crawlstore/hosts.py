"""What a crawl must remember about hosts to stay polite across a restart."""

import contextlib
import sqlite3
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from crawlkit.sqlite import stored_clock
from crawlstore.database import explained, open_for_writing, reading
from topology import clock

FORMAT_VERSION = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS robots (origin TEXT PRIMARY KEY, expires REAL, body BLOB);
CREATE TABLE IF NOT EXISTS holds (key TEXT PRIMARY KEY, until REAL, gap REAL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS bans (key TEXT PRIMARY KEY, cause TEXT, until REAL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS seed_hosts (host TEXT PRIMARY KEY) WITHOUT ROWID
"""
_REFUSALS = "CREATE TABLE IF NOT EXISTS refusals (host TEXT PRIMARY KEY, rules TEXT) WITHOUT ROWID"
_ALL_HOSTS = ""
_KEPT_SEED_HOSTS = 10_000
BANS_KEPT_S = 7 * 86400
"""`status` lists bans that are over, too."""
# Each table's key, the time at which a row expires, and how long it is kept after that.
_EXPIRING = {
    "robots": ("origin", "expires", 0),
    "holds": ("key", "until", 0),
    "bans": ("key", "until", BANS_KEPT_S),
}
# Pruning moves through the tables faster than they can grow, and never stalls a fetcher for long.
PRUNE_EVERY_WRITES, PRUNED_AT_ONCE = 500, 2000


class HostLog:
    """Stores robots.txt files, the earliest time of each host's next request, bans and seed hosts.

    All workers share one file, so that their number can change between runs.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sql = open_for_writing(path, _SCHEMA, FORMAT_VERSION, sync=False)
        self._run(stored_clock.SCHEMA)
        self._run(_REFUSALS)
        self._clock = stored_clock.StoredClock()
        self._writes = 0
        self._pruned_up_to = dict.fromkeys(_EXPIRING, _ALL_HOSTS)
        self._opened = clock.now()
        self._active_until = 0.0
        self._seed_hosts: set[str] = set()
        self.last_run_ended = self.held_until(_ALL_HOSTS)
        """No request of an earlier run ended after this."""

    def take_over(self) -> None:
        """Bring the times of earlier runs onto this run's clock, and drop what has expired."""
        with explained(self._path), self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            if shift_s := stored_clock.take_over(self._sql):
                for table, (_, expiry, _) in _EXPIRING.items():
                    self._run(f"UPDATE {table} SET {expiry} = {expiry} + ?", shift_s)
            self._prune(-1)
        self.last_run_ended = self.held_until(_ALL_HOSTS)

    def close(self) -> None:
        with contextlib.suppress(sqlite3.Error):
            self._clock.note_last(self._sql)
        self._sql.close()

    def note_activity(self, until: float) -> None:
        """Call before each request, with the latest that it can end."""
        if until > self._active_until:
            self._active_until = until + 10  # Spares the next requests a write.
            self._write(
                "INSERT INTO holds VALUES (?, ?, 0) "
                "ON CONFLICT DO UPDATE SET until = max(until, excluded.until)",
                _ALL_HOSTS,
                self._active_until,
            )

    def hold(self, key: str, until: float, gap_s: float | None = None) -> None:
        """Allow no request to a host before `until`.

        With `gap_s`, a request is in flight: the host is free `gap_s` after it ends, and `until` is
        only the upper bound.
        """
        self._write("INSERT OR REPLACE INTO holds VALUES (?, ?, ?)", key, until, gap_s)

    def held_until(self, key: str) -> float:
        row = self._run("SELECT until, gap FROM holds WHERE key = ?", key)
        if row is None:
            return 0.0
        until, gap_s = row
        # A request that was in flight when its process died had ended by the time we started.
        return float(until if gap_s is None else min(until, self._opened + gap_s))

    def holds(self, now: float) -> dict[str, float]:
        """The holds in force, apart from those of requests in flight."""
        with explained(self._path):
            query = "SELECT key, until FROM holds WHERE gap IS NULL AND until > ?"
            return dict(self._sql.execute(query, [now]))

    def note_ban(self, key: str, cause: str, until: float) -> None:
        self._write("INSERT OR REPLACE INTO bans VALUES (?, ?, ?)", key, cause, until)

    def note_refusal(self, host: str, rules: str) -> bool:
        """Record that the host's address was refused. Returns whether that is news."""
        if self._run("SELECT 1 FROM refusals WHERE host = ? AND rules = ?", host, rules):
            return False
        self._write("INSERT OR REPLACE INTO refusals VALUES (?, ?)", host, rules)
        return True

    def forget_refusal(self, host: str, rules: str) -> None:
        self._write("DELETE FROM refusals WHERE host = ? AND rules = ?", host, rules)

    def load_robots(self, origin: str) -> tuple[bytes, float] | None:
        row = self._run("SELECT body, expires FROM robots WHERE origin = ?", origin)
        return (zlib.decompress(row[0]), row[1]) if row else None

    def save_robots(self, origin: str, body: bytes, expires: float) -> None:
        packed = zlib.compress(body, 1)
        self._write("INSERT OR REPLACE INTO robots VALUES (?, ?, ?)", origin, expires, packed)

    def add_seed_hosts(self, hosts: Iterable[str]) -> None:
        """Record the hosts of seeds durably, or a power cut could get their addresses refused."""
        self._run("PRAGMA synchronous = FULL")
        with explained(self._path), self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            self._sql.executemany("INSERT OR IGNORE INTO seed_hosts VALUES (?)", zip(hosts))
        self._run("PRAGMA synchronous = NORMAL")

    def is_seed_host(self, host: str) -> bool:
        # This runs before each request to a private address. Only a yes is cached, since a seed may
        # be added later.
        if host not in self._seed_hosts:
            if self._run("SELECT 1 FROM seed_hosts WHERE host = ?", host) is None:
                return False
            if len(self._seed_hosts) < _KEPT_SEED_HOSTS:
                self._seed_hosts.add(host)
        return True

    def _write(self, statement: str, *values: object) -> None:
        with explained(self._path):
            self._sql.execute(statement, values)
            self._clock.note(self._sql)
        self._writes += 1
        if not self._writes % PRUNE_EVERY_WRITES:
            self._prune(PRUNED_AT_ONCE)

    def _prune(self, count: int) -> None:
        """Delete the expired among each table's next `count` rows; -1 is all the rest."""
        for table, (key, expiry, kept_s) in _EXPIRING.items():
            after = self._pruned_up_to[table]
            rows = f"SELECT {key} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT ?"
            last, found = self._run(f"SELECT max({key}), count(*) FROM ({rows})", after, count)
            delete = f"DELETE FROM {table} WHERE {key} > ? AND {key} <= ? AND {expiry} < ?"
            self._run(delete, after, last, clock.now() - kept_s)
            self._pruned_up_to[table] = last if found == count else _ALL_HOSTS

    def _run(self, statement: str, *values: object) -> Any:
        with explained(self._path):
            return self._sql.execute(statement, values).fetchone()


def latest_bans(path: Path, count: int) -> list[tuple[float, str, str]]:
    """The end, host and cause of the bans that end last."""
    with reading(path, FORMAT_VERSION) as sql:
        query = "SELECT until, key, cause FROM bans ORDER BY until DESC LIMIT ?"
        return sql.execute(query, [count]).fetchall() if sql else []


def refused_hosts(path: Path) -> list[tuple[str, str]]:
    """Each host whose address was refused, with the rules that refused it."""
    with reading(path, FORMAT_VERSION) as sql:
        if sql and sql.execute("SELECT 1 FROM sqlite_schema WHERE name = 'refusals'").fetchone():
            return sql.execute("SELECT host, rules FROM refusals").fetchall()
        return []
