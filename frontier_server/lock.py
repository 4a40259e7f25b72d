"""Keeps a frontier directory to one server or crawl: a crawl frees all the leases it finds."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from frontier_client import FrontierError


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
    """SQLite's locks work on every platform, and end with the process that holds them."""
    with contextlib.ExitStack() as held:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            lock = sqlite3.connect(directory / "server.lock", timeout=0, isolation_level=None)
            held.callback(lock.close)
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise FrontierError(f"{directory} is in use by another server or crawl.") from None
            reason = getattr(error, "strerror", None) or error
            raise FrontierError(f"cannot use {directory}: {reason}.") from None
        yield
