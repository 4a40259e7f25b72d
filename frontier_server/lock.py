"""Keeps a frontier directory to one server or crawl: a crawl frees all the leases it finds."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from frontier_client import FrontierError
from frontier_server.sqlite.store import SqliteFrontierStore


class InUseError(FrontierError):
    pass


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
    """While it is held, the frontier's times go by this process's clock.

    SQLite's locks work on every platform, and end with the process that holds them.
    """
    with contextlib.ExitStack() as held:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            lock = sqlite3.connect(directory / "server.lock", timeout=0, isolation_level=None)
            held.callback(lock.close)
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise InUseError(f"{directory} is in use by another server or crawl.") from None
            reason = getattr(error, "strerror", None) or error
            raise FrontierError(f"cannot use {directory}: {reason}.") from None
        _take_over_clock(directory)
        yield


def _take_over_clock(directory: Path) -> None:
    """A frontier that is missing or damaged is left as it is, for the lock's holder to report."""
    with contextlib.suppress(FrontierError):
        SqliteFrontierStore(directory, read_only=True).close()
        with SqliteFrontierStore(directory) as store:
            store.take_over_clock()
