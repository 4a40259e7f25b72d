"""Where a server keeps its frontier: in a directory of its own, or in a database that it shares."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from crawlkit.extras import require
from frontier_server.lock import locked
from frontier_server.redis.store import RedisFrontierStore
from frontier_server.settings import PostgresFrontierSettings, RedisFrontierSettings
from frontier_server.sqlite.store import SqliteFrontierStore
from frontier_server.store import FrontierStore, UnfinishedCopyError

if TYPE_CHECKING:
    from frontier_server.postgres.store import PostgresFrontierStore

StoreLocation: TypeAlias = Path | RedisFrontierSettings | PostgresFrontierSettings

log = logging.getLogger("frontier_server")


@contextlib.contextmanager
def open_store(location: StoreLocation, *, for_copy: bool = False) -> Iterator[FrontierStore]:
    """Open a frontier for writing, and create it if there is none."""
    if isinstance(location, Path):
        with locked(location), SqliteFrontierStore(location, sync=True, for_copy=for_copy) as store:
            yield store
        return
    with _connect(location) as shared:
        if isinstance(shared, RedisFrontierStore):
            shared.script.require_safe_settings()
        shared.claim()
        if shared.copy_unfinished() and not for_copy:
            raise UnfinishedCopyError(describe(location))
        for risk in shared.risks():
            log.warning(risk)
        yield shared


@contextlib.contextmanager
def read_store(location: StoreLocation) -> Iterator[FrontierStore]:
    """Open a frontier for reading, on a connection of its own. It may be in use."""
    if isinstance(location, Path):
        with SqliteFrontierStore(location, read_only=True) as store:
            store.adopt_stored_clock()
            yield store
        return
    with _connect(location) as shared:
        shared.join()
        yield shared


def describe(location: StoreLocation) -> str:
    """A name for messages. A URL may hold a password, so it is never shown."""
    if isinstance(location, Path):
        return str(location)
    return "Redis" if isinstance(location, RedisFrontierSettings) else "PostgreSQL"


def _connect(
    settings: RedisFrontierSettings | PostgresFrontierSettings,
) -> "RedisFrontierStore | PostgresFrontierStore":
    if isinstance(settings, RedisFrontierSettings):
        return RedisFrontierStore(settings)
    require("psycopg", "postgres", "a frontier in PostgreSQL")
    from frontier_server.postgres.store import PostgresFrontierStore

    return PostgresFrontierStore(settings)
