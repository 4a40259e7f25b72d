"""Checkpoints an SQLite file's write-ahead log in a way that is safe beside other writers.

SQLite 3.7.0 to 3.51.2 can corrupt a database if one connection commits while another begins a
checkpoint (https://sqlite.org/wal.html#walresetbug). Its automatic checkpoints take no write lock,
so we switch them off and run our own under that lock. The checkpoint that the last connection
makes as it closes is safe, because it locks the whole file.
"""

import contextlib
import os
import sqlite3
from pathlib import Path

from crawlkit import disk

LARGE_ROW_BYTES = 128 * 1024
"""Asking for the log's size is a system call, so we wait until such rows could have filled it."""


class WriteAheadLog:
    """The log of one connection's database. Call `keep_short` after each commit."""

    def __init__(self, sql: sqlite3.Connection, path: Path, limit_bytes: int) -> None:
        self._uri = f"{path.absolute().as_uri()}?mode=rw"
        self._file = f"{path.resolve()}-wal"
        self._limit_bytes = self._checkpoint_above = limit_bytes
        self._look_at_change = 1
        sql.execute("PRAGMA wal_autocheckpoint = 0")
        # SQLite cuts a log back to this size when it starts over. So a larger file is a full log.
        sql.execute(f"PRAGMA journal_size_limit = {limit_bytes}")

    def keep_short(self, total_changes: int) -> None:
        """Waits for no lock. A checkpoint that fails loses nothing, and a later call repeats it."""
        if total_changes < self._look_at_change:
            return
        self._look_at_change = total_changes + self._limit_bytes // LARGE_ROW_BYTES
        try:
            size = os.stat(self._file).st_size  # noqa: PTH116 - It is quicker than Path.stat.
            if size <= self._limit_bytes:
                self._checkpoint_above = self._limit_bytes
            elif size > self._checkpoint_above and not self._checkpoint():
                # A reader still needs the log. Trying after every commit would only cost time.
                self._checkpoint_above = size + self._limit_bytes // 4
        except (OSError, sqlite3.Error):
            pass

    def _checkpoint(self) -> bool:
        """Returns whether the whole log was copied.

        A FULL checkpoint would take the write lock itself. But it waits for readers, and it goes
        on without the lock if that is busy.
        """
        with self._connect() as lock_holder, self._connect() as checkpointer:
            checkpointer.execute(disk.SQLITE_FULL_SYNC)
            lock_holder.execute("BEGIN IMMEDIATE")
            busy, logged, copied = checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        return not busy and copied == logged

    def _connect(self) -> contextlib.closing[sqlite3.Connection]:
        sql = sqlite3.connect(self._uri, uri=True, timeout=0, isolation_level=None)
        return contextlib.closing(sql)
