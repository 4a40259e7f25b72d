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
from frontier_server.sqlite.store import FrontierStore

Place: TypeAlias = Path | RedisFrontierSettings
Store: TypeAlias = FrontierStore | RedisFrontierStore

log = logging.getLogger("frontier_server")


@contextlib.contextmanager
def opened(place: Place) -> Iterator[Store]:
    if isinstance(place, Path):
        with locked(place), FrontierStore(place, sync=True) as store:
            yield store
        return
    with RedisFrontierStore(place) as shared:
        shared.script.require_safe_settings()
        shared.claim()
        for risk in shared.script.risks():
            log.warning(risk)
        yield shared


def stats_of(place: Place) -> FrontierStats:
    """On a connection of its own, so any thread may call it."""
    if isinstance(place, Path):
        with FrontierStore(place, read_only=True) as store:
            return store.stats()
    with RedisFrontierStore(place) as shared:
        return shared.stats()
