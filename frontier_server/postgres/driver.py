"""Connections with deadlines, and errors that never show the password."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg.adapt import Dumper
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format

from frontier_client import FrontierError
from frontier_server.deadlines import LateWriteError
from frontier_server.postgres.arrays import PackedArray
from frontier_server.store import StoreOutageError

STATEMENT_TIMEOUT_S = 20
ANSWER_TIMEOUT_S = 25.0
"""This ends the wait for a database that hangs while its machine still answers."""
START_UP_S = 10.0

# The URL may override these. They find the primary, and give up a dead machine within seconds.
_DEFAULTS = {
    "target_session_attrs": "read-write",
    "connect_timeout": "2",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
    "keepalives_count": "3",
    "tcp_user_timeout": "5000",
    "fallback_application_name": "fluxcrawl",
}

_SESSION = {
    "default_transaction_isolation": "read committed",
    "statement_timeout": f"{STATEMENT_TIMEOUT_S}s",
    # Each query has one right plan, an index scan, whatever the statistics of the moment say.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_sort": "off",
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
    # Locks are given up if this server's machine dies in the middle of an answer.
    "tcp_user_timeout": "5000",
    "tcp_keepalives_idle": "60",
}

_REFUSALS = {
    "password": "refuses the password, or wants one",
    "pg_hba.conf": "does not admit this user from this machine",
    "does not exist": "has no such user or database",
    "too many": "has too many connections",
    "connection slots": "has too many connections",
    "read-only": "is a standby, and no primary answers",
    "SSL": "and this server do not agree on TLS",
    "certificate": "has a certificate that cannot be verified",
    "invalid": "cannot be reached, as a parameter in the URL is invalid",
}


class ClockJumpError(StoreOutageError):
    """The database's clock is not where this server expects it. The call has done nothing."""


class Connection(psycopg.Connection[tuple[Any, ...]]):
    """A connection that does not wait for an answer for ever."""

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        return super().wait(gen, interval, timeout or ANSWER_TIMEOUT_S)


class _ArrayDumper(Dumper):
    format = Format.BINARY

    def dump(self, obj: PackedArray) -> bytes:
        return obj


def connect(url: str, schema: str) -> Connection:
    """Connect to the first of the URL's hosts that takes writes."""
    try:
        options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):  # These quote the URL, and so perhaps the password.
        raise FrontierError(
            "frontier.postgres.url is malformed. Percent-encode its password."
        ) from None
    connection = _open(options)
    connection.adapters.register_dumper(PackedArray, _ArrayDumper)
    session = _SESSION | {"search_path": f'"{schema}"'}
    with explained(connection):
        connection.execute(
            "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) "
            "AS each (name, value)",
            (list(session), list(session.values())),
        )
        # An ack promises that the write is on disk. A stricter setting stays.
        connection.execute(
            "SELECT set_config('synchronous_commit', 'on', false) "
            "WHERE current_setting('synchronous_commit') = 'off'"
        )
    return connection


def _open(options: dict[str, Any]) -> Connection:
    deadline = time.monotonic() + START_UP_S
    while True:
        try:
            return Connection.connect(autocommit=True, **options)
        except (psycopg.Error, UnicodeError) as error:
            said = str(error)
        is_starting = "is starting up" in said or "not yet accepting" in said
        if not is_starting or time.monotonic() > deadline:
            # Not the driver's words: with a stray `/` or `@`, the "host" is part of the password.
            reasons = (reason for words, reason in _REFUSALS.items() if words in said)
            reason = next(reasons, "does not answer, or is still starting")
            raise StoreOutageError(f"the PostgreSQL at frontier.postgres.url {reason}.")
        time.sleep(0.1)


@contextlib.contextmanager
def explained(connection: Connection) -> Iterator[None]:
    """Turn the driver's errors into ours. After most, the next call needs a new connection."""
    try:
        yield
    except psycopg.Error as error:
        if error.sqlstate == "FC001":
            raise ClockJumpError("the clock of PostgreSQL keeps jumping.") from None
        if error.sqlstate == "FC002":
            raise LateWriteError from None
        connection.close()
        if said := error.diag.message_primary:
            raise StoreOutageError(f"PostgreSQL answered: {said.rstrip('.')}.") from None
        raise StoreOutageError("the PostgreSQL at frontier.postgres.url does not answer.") from None
