"""A frontier server as a coordinator uses it."""

import asyncio
from collections.abc import Awaitable, Sequence
from typing import TypeVar

from frontier_client import FrontierError, FrontierStats, FrontierUrl, KnownUrl
from frontier_client.grpc.remote import RemoteFrontier
from frontier_client.interface import OperatorBlock, StoredUrl
from frontier_client.settings import ConnectionSettings
from frontier_server.store import QueueInfo

T = TypeVar("T")

PATIENCE_S = 20


class ServedFrontier:
    """A frontier server with a time limit on calls.

    A worker waits out an outage, but a client of the API should hear of it.
    """

    def __init__(self, settings: ConnectionSettings) -> None:
        self._server = RemoteFrontier.connect(settings)

    async def discover(self, urls: Sequence[FrontierUrl]) -> list[bool]:
        return await _in_time(self._server.discover(urls))

    async def update(self, urls: Sequence[KnownUrl]) -> None:
        await _in_time(self._server.update(urls))

    async def stats(self, crawl_id: str) -> FrontierStats:
        return await _in_time(self._server.stats(crawl_id))

    async def lookup(self, url: str, key: str, crawl_id: str) -> StoredUrl | None:
        return await _in_time(self._server.lookup(url, key, crawl_id))

    async def queues(self, crawl_id: str, start: int, limit: int) -> list[QueueInfo]:
        """The protocol cannot ask for a queue's delay or block."""
        server = self._server
        keys = await _in_time(
            server.queues(crawl_id, include_inactive=True, start=start, limit=limit)
        )
        stats = await _in_time(asyncio.gather(*(server.queue_stats(key, crawl_id) for key in keys)))
        return [
            QueueInfo(key, crawl_id, counts.scheduled, counts.completed, 0, 0)
            for key, counts in zip(keys, stats, strict=True)
        ]

    async def next_due(self, crawl_id: str) -> float | None:
        return await _in_time(self._server.next_due(crawl_id))

    async def set_limits(self, keys: Sequence[str], crawl_id: str, limit: int) -> None:
        calls = (self._server.set_limit(key, crawl_id, limit) for key in keys)
        await _in_time(asyncio.gather(*calls))

    async def operator_blocks(self) -> list[OperatorBlock]:
        return await _in_time(self._server.operator_blocks())

    async def set_operator_block(self, block: OperatorBlock) -> bool:
        if is_able := await _in_time(self._server.has_operator_blocks()):
            await _in_time(self._server.set_operator_block(block))
        return is_able

    async def delete_crawl(self, crawl_id: str) -> int:
        return await self._server.delete_crawl(crawl_id)

    async def close(self) -> None:
        await self._server.close()


async def _in_time(call: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(call, PATIENCE_S)
    except TimeoutError:
        raise FrontierError(f"the frontier has not answered for {PATIENCE_S} s.") from None
