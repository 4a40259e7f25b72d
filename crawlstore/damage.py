"""What happens when a part of a crawl folder is missing or damaged.

That is an error, unless the caller has said that it can use the rest.
"""

import contextlib
import sqlite3
from collections.abc import Iterator
from contextvars import ContextVar

from crawlstore.database import StoreError

FIX = "To restore what is missing, run `fluxcrawl crawl --out` on the folder."

_found: ContextVar[list[str] | None] = ContextVar("damage", default=None)


def report(finding: str) -> None:
    """Raises `StoreError`, except inside `tolerated`."""
    if (found := _found.get()) is None:
        raise StoreError(f"{finding}. {FIX}")
    if finding not in found:
        found.append(finding)


@contextlib.contextmanager
def tolerated() -> Iterator[list[str]]:
    """Inside this block, readers skip damage and add a description of it to the list."""
    found: list[str] = []
    token = _found.set(found)
    try:
        yield found
    finally:
        _found.reset(token)


def is_found() -> bool:
    """Whether anything has been reported inside `tolerated`."""
    return bool(_found.get())


def is_corruption(error: BaseException) -> bool:
    """Whether an SQLite file is damaged, as opposed to full, locked, forbidden or too new."""
    cause = error if isinstance(error, sqlite3.Error) else error.__cause__
    if not isinstance(cause, sqlite3.Error):
        return False
    code = getattr(cause, "sqlite_errorcode", None)  # Text that is not UTF-8 has none.
    return code is None or code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
