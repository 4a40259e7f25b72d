"""Where a server keeps its frontier: in a directory of its own, or in a Redis that it shares."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from frontier_client import FrontierStats
from frontier_server.lock import locked
from frontier_server.redis.store import RedisFrontierStore
from frontier_server.settings import RedisFrontierSettings
from frontier_server.sqlite.store import SqliteFrontierStore
from frontier_server.store import FrontierStore

StoreLocation: TypeAlias = Path | RedisFrontierSettings

log = logging.getLogger("frontier_server")


@contextlib.contextmanager
def open_store(location: StoreLocation) -> Iterator[FrontierStore]:
    if isinstance(location, Path):
        with locked(location), SqliteFrontierStore(location, sync=True) as store:
            yield store
        return
    with RedisFrontierStore(location) as shared:
        shared.script.require_safe_settings()
        shared.claim()
        for risk in shared.script.risks():
            log.warning(risk)
        yield shared


def stats_of(location: StoreLocation) -> FrontierStats:
    """Count the frontier's URLs on a new connection, so that any thread may call this."""
    if isinstance(location, Path):
        with SqliteFrontierStore(location, read_only=True) as store:
            return store.stats()
    with RedisFrontierStore(location) as shared:
        return shared.stats()
