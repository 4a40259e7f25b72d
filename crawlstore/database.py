"""Opens the SQLite files of a crawl folder, and explains what goes wrong with any of its files."""

import contextlib
import errno
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from crawlkit.write_ahead_log import WriteAheadLog

LOG_LIMIT_BYTES = 4 * 2**20
"""About the size at which SQLite would checkpoint by itself."""


class StoreError(Exception):
    """The crawl folder cannot be read or written. The message says why, and what to do."""


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        cause = getattr(error, "strerror", None) or str(error)
        if code == sqlite3.SQLITE_FULL or getattr(error, "errno", 0) in (
            errno.ENOSPC,
            errno.EDQUOT,
        ):
            cause = "the disk is full. Free some space, and the same command resumes"
        elif code == sqlite3.SQLITE_IOERR:
            cause += ". The disk may be full, or the file at its size limit"
        raise StoreError(f"cannot use {path}: {cause}.") from error


def require_version(path: Path, found: int, known: int) -> None:
    if found > known:
        raise StoreError(
            f"{path} has format {found}, and this fluxcrawl reads up to {known}. Upgrade fluxcrawl."
        )


class _Writer(sqlite3.Connection):
    """A connection that checkpoints its log after commits, whichever way they are made."""

    log: WriteAheadLog | None = None

    def execute(self, statement: str, values: Any = (), /) -> sqlite3.Cursor:
        cursor = super().execute(statement, values)
        self._after_statement()
        return cursor

    def executemany(self, statement: str, rows: Any, /) -> sqlite3.Cursor:
        cursor = super().executemany(statement, rows)
        self._after_statement()
        return cursor

    def commit(self) -> None:
        super().commit()
        self._after_statement()

    def __exit__(self, *exception: Any) -> Literal[False]:
        super().__exit__(*exception)
        self._after_statement()
        return False

    def _after_statement(self) -> None:
        if self.log and not self.in_transaction:
            self.log.keep_short(self.total_changes)


def open_for_writing(path: Path, schema: str, version: int, *, sync: bool) -> sqlite3.Connection:
    """With `sync`, a commit also survives a power cut. Transactions are the caller's to begin."""
    with explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        sql = sqlite3.connect(
            path, timeout=60, isolation_level=None, check_same_thread=False, factory=_Writer
        )
        sql.log = WriteAheadLog(sql, path, LOG_LIMIT_BYTES)
        found = sql.execute("PRAGMA user_version").fetchone()[0]
        require_version(path, found, version)
        if not found:
            # Of two processes that race to switch, one is refused at once; the other's holds.
            with contextlib.suppress(sqlite3.OperationalError):
                sql.execute("PRAGMA journal_mode = WAL")
            sql.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {version}; COMMIT")
        sql.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
        return sql


@contextlib.contextmanager
def reading(path: Path, version: int) -> Iterator[sqlite3.Connection | None]:
    """None if its writer has not got as far as making tables."""
    # The second way needs neither free space nor the right to write beside the file.
    fallback = "mode=ro&readonly_shm=1" if Path(f"{path}-wal").exists() else "immutable=1"
    with explained(path):
        try:
            sql, found = _connect(path, "mode=ro")
        except sqlite3.OperationalError:
            sql, found = _connect(path, fallback)
        with contextlib.closing(sql):
            require_version(path, found, version)
            yield sql if found else None


def _connect(path: Path, options: str) -> tuple[sqlite3.Connection, int]:
    sql = sqlite3.connect(f"{path.absolute().as_uri()}?{options}", uri=True, timeout=60)
    try:
        return sql, sql.execute("PRAGMA user_version").fetchone()[0]
    except sqlite3.Error:
        sql.close()
        raise
