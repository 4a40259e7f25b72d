"""The state store of a service on one machine: a SQLite table, which each process polls."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from crawlstore.database import StoreError, explained, open_for_writing
from fluxcrawl.service.state.encryption import KeySource
from fluxcrawl.service.state.store import FORMAT_VERSION, StateStore, StateUnavailableError

log = logging.getLogger(__name__)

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
    def __init__(self, path: Path, key_source: KeySource | None) -> None:
        super().__init__(key_source)
        self._path = path
        self._seen = 0

    async def close(self) -> None:
        self._follower.cancel()
        await asyncio.wait([self._follower])
        self._thread.shutdown()
        self._reader.close()
        self._writer.close()

    async def sync(self) -> None:
        query = "SELECT change, kind, id, body FROM entries WHERE change > ? ORDER BY change"
        with self._reachable():
            changes = self._reader.execute(query, [self._seen]).fetchall()
        for self._seen, kind, entry_id, body in changes:
            self._apply(kind, entry_id, body)

    async def _connect(self) -> None:
        with explained(self._path):
            self._path.touch(0o600)
        # Format 1 has the same table.
        self._writer = open_for_writing(
            self._path, _SCHEMA, FORMAT_VERSION, sync=True, upgrades={1: ""}
        )
        self._reader = open_for_writing(self._path, _SCHEMA, FORMAT_VERSION, sync=False)
        self._thread = ThreadPoolExecutor(1, "state")
        await self.sync()
        self._follower = asyncio.create_task(self._follow())

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(0.1)
            try:
                await self.sync()
            except StateUnavailableError:
                pass
            except Exception:  # A worker whose copy stood still would never hear of a pause.
                log.exception("A change of the service's state could not be followed.")

    async def _erase_old_versions(self) -> None:
        """Rewrites the file without its free space, and empties its log. No worker runs yet."""
        with self._reachable():
            self._writer.execute("VACUUM")
            is_busy = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        if is_busy:
            raise StateUnavailableError(f"another program is reading {self._path}. Close it.")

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
