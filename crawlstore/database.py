"""Opens the SQLite files of a crawl folder, and explains what goes wrong with any of its files."""

import contextlib
import errno
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from crawlkit.sqlite import sqlite_file
from crawlkit.sqlite.write_ahead_log import WriteAheadLog

BUSY_TIMEOUT_S = 60.0
LOG_LIMIT_BYTES = 4 * 2**20
"""About the size at which SQLite would checkpoint by itself."""


class StoreError(Exception):
    """The crawl folder cannot be read or written. The message says why, and what to do."""


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn an error of the disk or of SQLite into a `StoreError` that names `path`."""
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
    sqlite_file.require_version(path, found, known, StoreError)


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


def open_for_writing(
    path: Path, schema: str, version: int, *, sync: bool, upgrades: Mapping[int, str] = {}
) -> sqlite3.Connection:
    """Open a store's file, and run `schema` if it is new. The caller begins its own transactions.

    With `sync`, a commit also survives a power cut. `upgrades` has the script that brings a file
    of each earlier format to this one.
    """

    def create_tables(sql: sqlite3.Connection, found: int) -> None:
        if found and found not in upgrades:
            raise StoreError(f"{path} has format {found}, and no upgrade leads to {version}.")
        # `executescript` would end the transaction.
        for statement in _statements(upgrades[found] if found else schema):
            sql.execute(statement)

    file = sqlite_file.SqliteFile(path, version, StoreError, BUSY_TIMEOUT_S)
    with explained(path):
        sql, log = file.open_for_writing(
            create_tables, _Writer, log_limit_bytes=LOG_LIMIT_BYTES, sync=sync
        )
    sql.log = log
    return sql


@contextlib.contextmanager
def reading(path: Path, version: int) -> Iterator[sqlite3.Connection | None]:
    """A read-only connection, or None if the file's writer has not created the tables yet."""
    file = sqlite_file.SqliteFile(path, version, StoreError, BUSY_TIMEOUT_S)
    with explained(path):
        sql = file.open_for_reading(has_log=file.has_log())
        with contextlib.closing(sql) if sql else contextlib.nullcontext():
            yield sql


def _statements(script: str) -> Iterator[str]:
    """Split at each semicolon that is not inside a comment, a string or a trigger."""
    statement = ""
    for piece in script.split(";"):
        statement += f"{piece};"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement  # Empty, unless the script ends in a comment or is malformed.
