"""Tells a fetcher which queues an operator has blocked, so that it stops the URLs that it holds."""

import asyncio
from collections.abc import Callable

from frontier_server.access import FrontierClients, FrontierSettings

POLL_S = 0.5

Queues = frozenset[tuple[str, str | None]]
"""A set of queues, each a key and a crawl id. A crawl id of None stands for all crawls."""


class OperatorBlockWatcher:
    """Polls each frontier node, and calls `on_change` with all blocked queues when they change."""

    def __init__(
        self,
        settings: FrontierSettings,
        on_change: Callable[[Queues], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self._frontiers = FrontierClients(settings)
        self._on_change = on_change
        self._on_error = on_error
        self._blocked: list[Queues] = [frozenset()] * len(settings.nodes)
        # A task for each node, since one that is down keeps its caller waiting.
        self._tasks = [asyncio.create_task(self._poll(node)) for node in range(len(settings.nodes))]

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._frontiers.close()

    async def _poll(self, node: int) -> None:
        try:
            while True:
                await asyncio.sleep(POLL_S)
                blocks = await self._frontiers[node].operator_blocks()
                blocked = frozenset((block.key, block.crawl_id) for block in blocks)
                if blocked != self._blocked[node]:
                    self._blocked[node] = blocked
                    self._on_change(frozenset().union(*self._blocked))
        except Exception as error:
            self._on_error(error)
