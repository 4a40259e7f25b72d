"""Chooses where the service's state is kept, and shares one copy of it within a process."""

import asyncio
import contextlib
import logging
import math
from collections.abc import AsyncIterator, Mapping
from typing import Any

from fluxcrawl.service.state.encryption import KeySource
from fluxcrawl.service.state.folder import ServiceFolder
from fluxcrawl.service.state.sqlite import SqliteStateStore
from fluxcrawl.service.state.store import StateStore, StateUnavailableError
from topology.graph import Topology

log = logging.getLogger(__name__)


def make_state_store(
    name: str, config: Mapping[str, Any], *, patient: bool = False, with_key: bool = True
) -> StateStore:
    """Makes the store for the topology `name`. A `patient` one waits for the brokers for ever."""
    topology = Topology(name, [], [], config)
    kafka = topology.settings.kafka
    key_source = KeySource(config, is_shared=bool(kafka.brokers)) if with_key else None
    if not kafka.brokers:
        return SqliteStateStore(ServiceFolder.of(config).state_file, key_source)
    from fluxcrawl.service.state.kafka import KafkaStateStore  # Loads aiokafka.

    return KafkaStateStore(topology, math.inf if patient else kafka.connect_s, key_source)


class SharedStateStore:
    """One store for all tasks of a worker process. It is open while any of them uses it."""

    def __init__(self, name: str, config: Mapping[str, Any]) -> None:
        self._name, self._config = name, config
        self._users = 0
        self._lock = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def use(self) -> AsyncIterator[StateStore]:
        async with self._lock:
            if not self._users:
                self._store = await self._opened()
            self._users += 1
        try:
            yield self._store
        finally:
            async with self._lock:
                self._users -= 1
                if not self._users:
                    await self._store.close()

    async def _opened(self) -> StateStore:
        """Keeps trying, since an outage must not end a worker that is just opening its tasks."""
        while True:
            store = make_state_store(self._name, self._config, patient=True)
            try:
                await store.open()
            except StateUnavailableError as error:
                log.warning("Waiting for the service's state: %s", error)
                await asyncio.sleep(5)
            else:
                return store
