"""The frontier's SQLite file: its transactions, its upgrades, and readable errors."""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from crawlkit import disk
from crawlkit.sqlite import stored_clock
from crawlkit.sqlite.sqlite_file import SqliteFile
from crawlkit.sqlite.write_ahead_log import WriteAheadLog
from frontier_client import FrontierError
from frontier_server.sqlite.schema import FORMAT_VERSION, UPGRADES

FILE_NAME = "frontier.sqlite"
BUSY_TIMEOUT_S = 120.0
LOG_LIMIT_BYTES = 32 * 2**20
"""A checkpoint waits for the disk, so they are kept rare."""

_FAILURES = (sqlite3.Error, OSError, UnicodeEncodeError)


class Database:
    """A commit survives any crash of a process. With `sync` it also survives a power cut."""

    _log: WriteAheadLog | None = None

    def __init__(self, directory: Path, *, sync: bool = False) -> None:
        self.path = directory / FILE_NAME
        self._file = SqliteFile(self.path, FORMAT_VERSION, FrontierError, BUSY_TIMEOUT_S)
        self._log_path = Path(f"{self.path.resolve()}-wal")
        self._sync = sync
        self._syncing = False
        self._clock = stored_clock.StoredClock()
        with self._explained():
            self._sql = self._open()

    @contextlib.contextmanager
    def writing(self, *, may_be_lost: bool = False) -> Iterator[sqlite3.Connection]:
        """A transaction that holds the write lock from its start. Inner ones join the outer."""
        if is_outermost := not self.in_transaction:
            self._set_syncing(self._sync and not may_be_lost)
        yield from self._transaction("BEGIN IMMEDIATE")
        if is_outermost and self._log:
            self._log.keep_short(self._sql.total_changes)

    @contextlib.contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view, which no writer waits for."""
        yield from self._transaction("BEGIN")

    def stream(self, query: str, *values: object) -> Iterator[sqlite3.Row]:
        """The rows of a query that sorts, and so has read everything before it yields one."""
        with self.reading() as sql:
            rows = sql.execute(query, values)
        with self._explained():
            for row in rows:  # noqa: UP028 - `yield from` would close a cursor of a closed file.
                yield row

    def flush(self) -> None:
        """Put all commits so far on disk, those of other processes too."""
        with self._explained(), self._log_path.open("rb+", buffering=0) as log:
            disk.sync_file(log)

    def close(self) -> None:
        with contextlib.suppress(sqlite3.Error):
            self._clock.note_last(self._sql)
        self._sql.close()

    @property
    def in_transaction(self) -> bool:
        try:
            return self._sql.in_transaction
        except sqlite3.ProgrammingError:  # It is closed, which the next statement reports.
            return False

    def _set_syncing(self, syncing: bool) -> None:
        if syncing != self._syncing:
            with self._explained():
                self._sql.execute(f"PRAGMA synchronous = {'FULL' if syncing else 'NORMAL'}")
            self._syncing = syncing

    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        sql = self._sql
        try:  # As `_explained`, without its cost for each transaction.
            if sql.in_transaction:
                yield sql
                return
            sql.execute(begin)
            with sql:
                yield sql
                if begin != "BEGIN":
                    self._clock.note(sql)
        except _FAILURES as error:
            raise self._failure(error) from error

    def _open(self) -> sqlite3.Connection:
        # Syncing is switched on for each transaction that needs it.
        sql, self._log = self._file.open_for_writing(
            _upgrade, sqlite3.Connection, log_limit_bytes=LOG_LIMIT_BYTES, sync=False
        )
        sql.execute("PRAGMA cache_size = -32768")  # KiB
        return sql

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> FrontierError:
        return FrontierError(f"the frontier at {self.path} failed: {_cause(error)}")


class ReadOnlyDatabase(Database):
    """Creates no file and needs no free space.

    SQLite creates a log and its index even for a reader. Without a log nobody is writing, so the
    file is then read as immutable, and we look out for a writer ourselves.
    """

    _opened_as: tuple[int, int] | None = None

    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self._explained():
            if self._opened_as and (self._file.has_log() or self._changed()):
                self._sql = self._open()  # A stream may still be using the old connection.
            yield from super()._transaction(begin)
            if self._opened_as and self._changed():
                raise FrontierError(f"a crawl started while {self.path} was read. Try again.")

    def _open(self) -> sqlite3.Connection:
        if self.path.is_file():
            has_log = self._file.has_log()
            self._opened_as = None if has_log else self._fingerprint()
            if sql := self._file.open_for_reading(has_log=has_log, may_create_log=False):
                return sql
        raise FrontierError(f"there is no frontier in {self.path.parent}.")

    def _changed(self) -> bool:
        return self._fingerprint() != self._opened_as

    def _fingerprint(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size


def _upgrade(sql: sqlite3.Connection, found: int) -> None:
    for statement in itertools.chain(*UPGRADES[found:]):
        sql.execute(statement)
    if not found:
        stored_clock.take_over(sql)


def _cause(error: Exception) -> str:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_FULL:
            return "the disk is full. Free some space and run the command again."
        case sqlite3.SQLITE_IOERR:
            return "disk I/O error. The disk may be full, or the file at its size limit."
        case sqlite3.SQLITE_BUSY:
            return f"another process has kept it locked for {BUSY_TIMEOUT_S:g} s."
    return f"{getattr(error, 'strerror', None) or error}."
