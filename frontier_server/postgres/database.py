"""The frontier's schema in PostgreSQL: its creation, its clock, and what a reconnect may mean."""

import contextlib
import math
import secrets
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

from frontier_client import FrontierError
from frontier_server.deadlines import DEADLINE, LateWriteError
from frontier_server.encoding import to_ms, url_hash
from frontier_server.postgres import driver
from frontier_server.settings import PostgresFrontierSettings
from frontier_server.store import StoreOutageError
from topology.clock import now

FORMAT_VERSION = 1
CLOCK_JUMP_MS = 2000
READ_CLOCK_EVERY_S = 10.0
_FUNCTIONS = ("queues.sql", "urls.sql", "handout.sql", "shared_values.sql")
_WITH_DEADLINE = ("take", "update_urls", "release_leases", "configure", "set_operator_block")
_OLDEST_SERVER = 13_00_00

Row = tuple[Any, ...]


@dataclass
class _Session:
    """A connection, which the next call replaces when it has failed."""

    connection: driver.Connection | None = None
    rollbacks: int = 0
    """The database's count when it was opened. If that has risen, it may lead to an old primary."""
    lock: threading.RLock = field(default_factory=threading.RLock)

    def close(self) -> None:
        if self.connection:
            self.connection.close()


class PostgresDatabase:
    """Calls share one connection. A second is opened for a thread that would have to wait for it.

    All servers go by one clock, or one could end the leases and delays of another early. It is the
    database's, less any jumps. Tests may give a `clock` of their own.
    """

    def __init__(
        self, settings: PostgresFrontierSettings, clock: Callable[[], float] | None = None
    ) -> None:
        self.rollbacks = self.identity = 0
        self._url, self._schema = settings.url or "", settings.schema
        self._own_clock = clock
        self._ahead_s = self._system_ahead_s = 0.0
        self._skew: int | None = None
        self._read_clock_at = -math.inf
        self._is_writer = self._in_snapshot = False
        self._started: object = None
        self._main, self._spare = _Session(driver.connect(self._url, self._schema)), _Session()
        self._reserved, self._noting = threading.local(), threading.Lock()

    @property
    def _session(self) -> _Session:
        return getattr(self._reserved, "session", self._main)

    @property
    def _connection(self) -> driver.Connection:
        assert self._session.connection
        return self._session.connection

    def clock(self) -> float:
        return self._own_clock() if self._own_clock else now() + self._ahead_s

    def close(self) -> None:
        self._main.close()
        self._spare.close()

    @contextlib.contextmanager
    def reserved(self) -> Iterator[None]:
        """Give this thread a connection to itself. Inside, `rollbacks` is right for it."""
        session = self._main
        if not session.lock.acquire(blocking=False):
            session = self._spare
            session.lock.acquire()
        self._reserved.session = session
        try:
            self._stay_connected()
            yield
        finally:
            del self._reserved.session
            session.lock.release()

    def claim(self) -> None:
        """Create the frontier, or join the one that is there, and install its functions."""
        connection = self._connection
        if connection.info.server_version < _OLDEST_SERVER:
            raise FrontierError("a frontier needs PostgreSQL 13 or later.")
        with driver.explained(connection):
            # Servers that start together take turns. The lock comes before the transaction, which
            # would otherwise go by what this connection has cached of the catalog.
            lock = (url_hash(self._schema),)
            connection.execute("SELECT pg_advisory_lock(%s)", lock)
            with connection.transaction():
                self._install()
            connection.execute("SELECT pg_advisory_unlock(%s)", lock)
        self._is_writer = True
        self.join()

    def join(self) -> None:
        """Check the frontier that is there, and adopt its clock."""
        if not self._exists():
            raise StoreOutageError(f"PostgreSQL has no frontier in the schema {self._schema}.")
        self.identity, self._started = self._check()
        self._read_clock()

    def risks(self) -> Iterator[str]:
        """The settings of this PostgreSQL that endanger a frontier."""
        ((fsync, autovacuum),) = self.rows(
            "SELECT current_setting('fsync'), current_setting('autovacuum')"
        )
        if fsync == "off":
            yield "PostgreSQL has fsync off, so a power cut can destroy the frontier."
        if autovacuum == "off":
            yield "PostgreSQL has autovacuum off, so the frontier will grow and slow down."

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[None]:
        """Let all reads inside see one moment. The connection is of no use afterwards."""
        self.rows("SET idle_in_transaction_session_timeout = 0")
        self.rows("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        self._in_snapshot = True
        try:
            yield
        finally:
            self.close()

    def rows(self, query: str, *values: object) -> list[Row]:
        """Run one statement, as a transaction of its own."""
        with self._session.lock:
            if not hasattr(self._reserved, "session"):
                self._stay_connected()
            return self._execute(query, *values)

    def call(self, function: str, *values: object) -> list[Row]:
        return self._call(function, values, with_time=False)

    def call_with_time(self, function: str, *values: object) -> list[Row]:
        """Call a function whose first argument is the present time."""
        if self._own_clock:
            return self.call(function, to_ms(self._own_clock()), *values)
        try:
            return self._call(function, values, with_time=True)
        except driver.ClockJumpError:
            return self._call(function, values, with_time=True)

    def _call(self, function: str, values: Row, *, with_time: bool) -> list[Row]:
        if now() >= self._read_clock_at:
            with self._session.lock:
                self._read_clock()
        arguments = ["%s"] * len(values)
        if with_time:
            arguments.insert(0, f"checked_time(%s, {CLOCK_JUMP_MS})")
            values = (to_ms(self.clock()), *values)
        query = f"SELECT * FROM {function}({', '.join(arguments)})"
        if function in _WITH_DEADLINE:
            # This is checked when the function is done, and its locks keep later writes behind it.
            query += " WHERE is_in_time(%s)"
            values = (*values, to_ms(DEADLINE.get() + self._system_ahead_s))
        try:
            return self.rows(query, *values)
        except (driver.ClockJumpError, LateWriteError):
            self._read_clock_at = -math.inf
            raise

    def _execute(self, query: str, *values: object) -> list[Row]:
        with driver.explained(self._connection):
            cursor = self._connection.execute(query, values or None, binary=bool(values))
            return cursor.fetchall() if cursor.rownumber is not None else []

    def _install(self) -> None:
        if exists := self._exists():
            self._check()
        elif not self._execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", self._schema):
            self._execute(f'CREATE SCHEMA "{self._schema}"')
        files = resources.files(__package__)
        for name in _FUNCTIONS if exists else ("tables.sql", *_FUNCTIONS):
            self._execute(files.joinpath(name).read_text("utf-8"))
        if not exists:
            self._execute(
                """CREATE TRIGGER inherit
                   BEFORE INSERT OR UPDATE OF own_delay, own_limit, own_block ON queues
                   FOR EACH ROW EXECUTE FUNCTION inherit()"""
            )
            self._execute("INSERT INTO state VALUES (%s, %s)", FORMAT_VERSION, secrets.randbits(62))

    def _exists(self) -> bool:
        return bool(self._execute("SELECT to_regclass('state') IS NOT NULL")[0][0])

    def _check(self) -> tuple[int, object]:
        """Returns the frontier's identity, and a mark of this start and load of the database.

        The connection remembers which load it has seen, for `checked_time`.
        """
        ((found, identity, started),) = self._execute(
            """SELECT format, identity, concat(pg_postmaster_start_time(),
                   set_config('fluxcrawl.state_table', tableoid::text, false)) FROM state"""
        )
        if found != FORMAT_VERSION:
            raise FrontierError(
                f"the frontier in PostgreSQL has format {found}, and this fluxcrawl reads "
                f"{FORMAT_VERSION}. Upgrade fluxcrawl, or choose another frontier.postgres.schema."
            )
        return identity, started

    def _stay_connected(self) -> None:
        """Connect if need be.

        Confirmed writes can be missing only from a database that was started or loaded anew. The
        call that finds one fails, since it may build on them: a page must not be marked as done
        when its links are gone.
        """
        session = self._session
        if session.rollbacks != self.rollbacks:
            session.close()
        if session.connection and not session.connection.closed:
            return
        if self._in_snapshot:
            raise StoreOutageError("the connection to PostgreSQL was lost.")
        session.connection = driver.connect(self._url, self._schema)
        try:
            if not self._exists():
                raise StoreOutageError(
                    "PostgreSQL no longer has the frontier. Restore its data, or restart the "
                    "frontier server to begin an empty one."
                )
            found = self._check()
        except FrontierError:
            session.close()
            raise
        with self._noting:
            if is_another := found != (self.identity, self._started):
                self.identity, self._started = found
                self.rollbacks += 1
            session.rollbacks = self.rollbacks
        if is_another:
            raise StoreOutageError(
                "PostgreSQL was restarted or replaced, and may lack its latest writes."
            )

    def _read_clock(self) -> None:
        """Follow the database's clock. If that has been set, store by how much, for all servers."""
        if self._own_clock:
            return
        before = to_ms(self.clock())
        ((system, skew, latest),) = self.rows(
            """SELECT (date_part('epoch', clock_timestamp()) * 1000)::bigint, skew, latest
               FROM state"""
        )
        read_at, after = now(), to_ms(self.clock())
        self._system_ahead_s = system / 1000 - read_at
        present, slack = system - skew, CLOCK_JUMP_MS // 2
        if after - before > slack:  # The answer took too long to tell the time.
            if self._skew is None:
                self._ahead_s = present / 1000 - read_at
            return
        if skew == self._skew and not before - slack < present < after + slack:
            present = after  # No other server has noticed this jump yet.
        if present < latest - slack:
            present = latest
        if self._is_writer:
            self.rows(
                "UPDATE state SET skew = %s, latest = greatest(latest, %s) WHERE skew = %s",
                *(system - present, present, skew),
            )
        self._skew, self._ahead_s = system - present, present / 1000 - read_at
        self._read_clock_at = read_at + READ_CLOCK_EVERY_S
