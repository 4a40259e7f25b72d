"""The state store of a service on one machine: a SQLite table, which each process polls."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from crawlstore.database import StoreError, explained, open_for_writing
from fluxcrawl.service.state.store import FORMAT_VERSION, StateStore, StateUnavailableError

# A deletion stays for a while as a row without a body, so that the other copies hear of it.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (
    change INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, id TEXT NOT NULL,
    time REAL NOT NULL, body BLOB, UNIQUE (kind, id)
);
CREATE INDEX IF NOT EXISTS deletions ON entries (time) WHERE body IS NULL
"""
DELETIONS_KEPT_S = 86400


class SqliteStateStore(StateStore):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._seen = 0

    async def open(self) -> None:
        with explained(self._path):
            self._path.touch(0o600)  # A job's settings may hold a password.
        self._writer = open_for_writing(self._path, _SCHEMA, FORMAT_VERSION, sync=True)
        self._reader = open_for_writing(self._path, _SCHEMA, FORMAT_VERSION, sync=False)
        self._thread = ThreadPoolExecutor(1, "state")
        await super().open()

    async def close(self) -> None:
        await super().close()
        self._thread.shutdown()
        self._reader.close()
        self._writer.close()

    async def sync(self) -> None:
        query = "SELECT change, kind, id, body FROM entries WHERE change > ? ORDER BY change"
        with self._reachable():
            changes = self._reader.execute(query, [self._seen]).fetchall()
        for self._seen, kind, entry_id, body in changes:
            self._apply(kind, entry_id, body)

    async def _write(self, kind: str, entry_id: str, body: bytes | None) -> None:
        loop = asyncio.get_running_loop()
        await loop.run_in_executor(self._thread, self._commit, kind, entry_id, body)

    def _commit(self, kind: str, entry_id: str, body: bytes | None) -> None:
        sql, now = self._writer, time.time()
        with self._reachable():
            if body is None:
                forgotten = now - DELETIONS_KEPT_S
                sql.execute("DELETE FROM entries WHERE body IS NULL AND time < ?", [forgotten])
            sql.execute(
                "REPLACE INTO entries VALUES (NULL, ?, ?, ?, ?)", (kind, entry_id, now, body)
            )

    @contextlib.contextmanager
    def _reachable(self) -> Iterator[None]:
        try:
            with explained(self._path):
                yield
        except StoreError as error:
            raise StateUnavailableError(str(error)) from error
