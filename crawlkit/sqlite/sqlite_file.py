"""Opens a versioned SQLite file that other processes may be using at the same time.

The frontier and all stores open their files here. A file has its format's version in SQLite's
`user_version`, which is 0 until its tables exist. Connections begin no transaction by themselves,
and may be passed between threads. Callers put SQLite's errors into their own words.
"""

import contextlib
import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from crawlkit import disk
from crawlkit.sqlite.write_ahead_log import WriteAheadLog

C = TypeVar("C", bound=sqlite3.Connection)


def require_version(path: Path, found: int, known: int, error_class: type[Exception]) -> None:
    """Refuse a file that a later release has written."""
    if found > known:
        raise error_class(
            f"{path} has format {found}, and this fluxcrawl reads up to {known}. Upgrade fluxcrawl."
        )


@dataclass(frozen=True)
class SqliteFile:
    path: Path
    version: int
    """The format that this release writes."""
    error_class: type[Exception]
    """What to raise for a file of a later format."""
    busy_timeout_s: float

    def open_for_writing(
        self,
        upgrade: Callable[[sqlite3.Connection, int], None],
        factory: type[C],
        *,
        log_limit_bytes: int,
        sync: bool,
    ) -> tuple[C, WriteAheadLog]:
        """Open the file, and create it if need be. Call the log's `keep_short` after each commit.

        If the file is new or of an older format, `upgrade` is called in a transaction with the
        version that was found. With `sync`, a commit also survives a power cut.
        """
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as on_failure:
            sql = on_failure.enter_context(contextlib.closing(self._connect("mode=rwc", factory)))
            sql.execute(disk.SQLITE_FULL_SYNC)
            log = WriteAheadLog(sql, self.path, log_limit_bytes)
            if self._stored_version(sql) < self.version:
                self._switch_to_wal(sql)
                sql.execute("BEGIN IMMEDIATE")
                with sql:
                    # Another process may have been quicker.
                    if (found := self._stored_version(sql)) < self.version:
                        upgrade(sql, found)
                        sql.execute(f"PRAGMA user_version = {self.version}")
            sql.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            on_failure.pop_all()
        return sql, log

    def has_log(self) -> bool:
        """Whether there is a write-ahead log. Without one, no process has the file open."""
        return Path(f"{self.path}-wal").exists()

    def open_for_reading(
        self, *, has_log: bool, may_create_log: bool = True
    ) -> sqlite3.Connection | None:
        """Open the file read-only. Returns None if its writer has not created the tables yet.

        SQLite creates a log and its index even for a reader. If it cannot, for lack of space or
        rights, it keeps the index in memory, or treats a file without a log as immutable. Unless
        `may_create_log`, it does the latter from the start, and the caller must watch for writers.
        """
        if has_log or may_create_log:
            with contextlib.suppress(sqlite3.OperationalError):
                return self._open_reader("mode=ro")
        return self._open_reader("mode=ro&readonly_shm=1" if has_log else "immutable=1")

    def _open_reader(self, options: str) -> sqlite3.Connection | None:
        with contextlib.ExitStack() as on_failure:
            sql = self._connect(options, sqlite3.Connection)
            on_failure.callback(sql.close)
            if not self._stored_version(sql):
                return None
            on_failure.pop_all()
        return sql

    def _connect(self, options: str, factory: type[C]) -> C:
        return sqlite3.connect(
            f"{self.path.absolute().as_uri()}?{options}",
            uri=True,
            timeout=self.busy_timeout_s,
            isolation_level=None,
            check_same_thread=False,
            factory=factory,
        )

    def _stored_version(self, sql: sqlite3.Connection) -> int:
        found: int = sql.execute("PRAGMA user_version").fetchone()[0]
        require_version(self.path, found, self.version, self.error_class)
        return found

    def _switch_to_wal(self, sql: sqlite3.Connection) -> None:
        """When two processes race to do this, SQLite refuses one without using the busy timeout."""
        deadline = time.monotonic() + self.busy_timeout_s
        while True:
            try:
                sql.execute("PRAGMA journal_mode = WAL")
            except sqlite3.OperationalError as error:
                is_busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not is_busy or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)
            else:
                return
