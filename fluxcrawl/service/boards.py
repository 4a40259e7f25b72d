"""Chooses where the service's state is kept, and shares one copy of it within a process."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

from fluxcrawl.service.board import Board
from fluxcrawl.service.folder import ServiceFolder
from fluxcrawl.service.sqlite_board import SqliteBoard


def make_board(name: str, config: Mapping[str, Any]) -> Board:
    """`name` is the topology's."""
    return SqliteBoard(ServiceFolder.of(config).board)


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
                self._board = make_board(self._name, self._config)
                await self._board.open()
            self._users += 1
        try:
            yield self._board
        finally:
            async with self._lock:
                self._users -= 1
                if not self._users:
                    await self._board.close()
