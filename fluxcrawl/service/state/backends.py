"""Chooses where the service's state is kept, and shares one copy of it within a process."""

import asyncio
import contextlib
import logging
import math
from collections.abc import AsyncIterator, Mapping
from typing import Any

from fluxcrawl.service.folder import ServiceFolder
from fluxcrawl.service.state.sqlite import SqliteBoard
from fluxcrawl.service.state.store import Board, BoardUnavailableError
from topology.graph import Topology

log = logging.getLogger(__name__)


def make_board(name: str, config: Mapping[str, Any], *, patient: bool = False) -> Board:
    """`name` is the topology's. A `patient` one waits for the brokers however long it takes."""
    topology = Topology(name, [], [], config)
    if not (kafka := topology.settings.kafka).brokers:
        return SqliteBoard(ServiceFolder.of(config).board)
    from fluxcrawl.service.state.kafka import KafkaBoard  # Loads aiokafka.

    return KafkaBoard(topology, math.inf if patient else kafka.connect_s)


class SharedBoard:
    """Open while anyone uses it."""

    def __init__(self, name: str, config: Mapping[str, Any]) -> None:
        self._name, self._config = name, config
        self._users = 0
        self._lock = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def use(self) -> AsyncIterator[Board]:
        async with self._lock:
            if not self._users:
                self._board = await self._opened()
            self._users += 1
        try:
            yield self._board
        finally:
            async with self._lock:
                self._users -= 1
                if not self._users:
                    await self._board.close()

    async def _opened(self) -> Board:
        """An outage must not end a worker that is just opening its tasks."""
        while True:
            board = make_board(self._name, self._config, patient=True)
            try:
                await board.open()
            except BoardUnavailableError as error:
                log.warning("Waiting for the service's state: %s", error)
                await asyncio.sleep(5)
            else:
                return board
