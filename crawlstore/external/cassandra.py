"""Cassandra: one row a page, with its body."""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from crawlstore.database import StoreError
from crawlstore.external.interface import (
    READ_AHEAD,
    REQUEST_S,
    ExternalStore,
    OutageError,
    RefusalError,
    StoreSettings,
    must_be,
)
from crawlstore.external.items import StoreItem, visit_of
from crawlstore.pages import Visit
from topology.settings import Problem, setting, split_words

_COLUMNS = "crawl_id text, url text, page text, body blob, PRIMARY KEY ((crawl_id, url))"
_WRITES_AT_ONCE = 32


class CassandraSettings(StoreSettings):
    host_list: tuple[str, ...] = setting("cassandra.hosts", (), "One or more nodes.")
    port: int = setting("cassandra.port", 9042, "Their port.", minimum=1, maximum=65535)
    keyspace: str = setting("cassandra.keyspace", "fluxcrawl", "A keyspace that exists.")
    table: str = setting("cassandra.table", "pages", "The table for pages.")
    user: str | None = setting("cassandra.user", None, "The role to log in as.")
    password: str | None = setting("cassandra.password", None, "Its password.", secret=True)

    @property
    def hosts(self) -> list[str]:
        return split_words(self.host_list)

    def problems(self) -> Iterator[Problem]:
        if not self.hosts or any("/" in host or host.count(":") == 1 for host in self.hosts):
            yield must_be(
                "cassandra.hosts", "one or more host names. A port goes in cassandra.port"
            )
        for key, name in (("keyspace", self.keyspace), ("table", self.table)):
            if not re.fullmatch(r"\w{1,48}", name, re.ASCII):
                yield must_be(f"cassandra.{key}", "up to 48 letters, digits and underscores")


class CassandraStore(ExternalStore[CassandraSettings]):
    """Stores pages in a table. The driver blocks, so each call to it is made in a thread."""

    name = driver = "cassandra"
    settings_class = CassandraSettings
    keeps_bodies = True
    largest_item = 16_000_000  # Beyond its own limit, a server hangs up as if it were down.

    async def connect(self) -> None:
        from cassandra import ConsistencyLevel
        from cassandra.auth import PlainTextAuthProvider
        from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile

        library = logging.getLogger("cassandra")  # It logs every retry, with a traceback.
        library.setLevel(library.level or logging.CRITICAL + 1)
        settings = self.settings
        profile = ExecutionProfile(
            consistency_level=ConsistencyLevel.LOCAL_QUORUM, request_timeout=REQUEST_S
        )
        login = settings.user and PlainTextAuthProvider(settings.user, settings.password or "")
        cluster = await asyncio.to_thread(
            Cluster,
            settings.hosts,
            settings.port,
            auth_provider=login or None,
            execution_profiles={EXEC_PROFILE_DEFAULT: profile},
            monitor_reporting_enabled=False,
        )
        self._connections.push_async_callback(asyncio.to_thread, cluster.shutdown)
        self._session = await asyncio.to_thread(cluster.connect)
        if settings.keyspace not in cluster.metadata.keyspaces:
            raise StoreError(
                f"there is no keyspace {settings.keyspace}. Create it with the replication you want"
            )
        self._existing = cluster.metadata.keyspaces[settings.keyspace].tables.get(settings.table)
        self._table = f'"{settings.keyspace}"."{settings.table}"'

    async def prepare(self) -> None:
        if not self._existing:
            create = f"CREATE TABLE IF NOT EXISTS {self._table} ({_COLUMNS})"
            await asyncio.to_thread(self._session.execute, create)
        elif self._existing.options.get("default_time_to_live"):
            raise StoreError(
                f"{self._table} would drop old pages. Set its default_time_to_live to 0"
            )
        # Of two writes, the one with the later timestamp wins, in whatever order they come.
        row = "WHERE crawl_id = ? AND url = ?"
        self._update, self._delete = [
            await asyncio.to_thread(self._session.prepare, statement)
            for statement in (
                f"UPDATE {self._table} USING TIMESTAMP ? SET page = ?, body = ? {row}",
                f"DELETE FROM {self._table} USING TIMESTAMP ? {row}",
            )
        ]

    async def write(self, items: list[StoreItem]) -> dict[str, str]:
        from cassandra import InvalidRequest
        from cassandra.concurrent import execute_concurrent

        refused = {
            item.key: "its URL is too long for a key" for item in items if _is_too_long(item)
        }
        requests = [self._request(item) for item in items if item.key not in refused]
        try:
            await asyncio.to_thread(execute_concurrent, self._session, requests, _WRITES_AT_ONCE)
        except InvalidRequest as error:
            # The same error tells of a dropped table, and then nothing must be acked.
            await asyncio.to_thread(self._session.execute, f"SELECT url FROM {self._table} LIMIT 1")
            raise RefusalError(str(error)) from None
        return refused

    async def read(self) -> AsyncGenerator[Visit, None]:
        self._session.default_fetch_size = READ_AHEAD
        rows = await asyncio.to_thread(self._session.execute, f"SELECT page FROM {self._table}")
        while True:
            for row in rows.current_rows:
                yield visit_of(row.page)
            if not rows.has_more_pages:
                return
            await asyncio.to_thread(rows.fetch_next_page)

    def classify(self, error: Exception) -> type[StoreError] | None:
        from cassandra import AuthenticationFailed, RequestValidationException
        from cassandra.cluster import NoHostAvailable

        causes = error.errors.values() if isinstance(error, NoHostAvailable) else [error]
        if any(
            isinstance(cause, AuthenticationFailed | RequestValidationException) for cause in causes
        ):
            return StoreError
        # Its errors have no base class in common.
        return OutageError if type(error).__module__.startswith("cassandra") else None

    def describe(self, error: Exception) -> str:
        by_host = getattr(error, "errors", None)
        if by_host and isinstance(by_host, dict):
            return "; ".join(f"{host}: {cause}" for host, cause in by_host.items())
        return str(error)

    def _request(self, item: StoreItem) -> tuple[Any, tuple[Any, ...]]:
        row = item.crawl_id, item.url
        if item.value is None:
            return self._delete, (item.microseconds, *row)
        return self._update, (item.microseconds, item.value.decode(), item.body, *row)


def _is_too_long(item: StoreItem) -> bool:
    return len(item.key.encode()) > 65_000
