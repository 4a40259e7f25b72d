"""The frontier as a coordinator uses it, on one server or spread over several."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

import msgspec

from frontier_client import FrontierError, FrontierStats, FrontierUrl, KnownUrl, StoredUrl
from frontier_client.remote import RemoteFrontier
from frontier_server.access import Frontiers, FrontierSettings
from frontier_server.reads import QueueInfo

PATIENCE_S = 20


class ServedFrontier:
    """A worker waits out an outage, but a client of the API should hear of it."""

    def __init__(self, settings: FrontierSettings) -> None:
        self._node_for = Frontiers(settings).node_for
        places = range(len(settings.nodes))
        self._nodes = [RemoteFrontier.connect(settings.connection, it) for it in places]

    async def discover(self, urls: Sequence[FrontierUrl]) -> list[bool]:
        by_node = defaultdict(list)
        for place, url in enumerate(urls):
            by_node[self._node(url.key)].append(place)
        new: dict[int, bool] = {}
        async with _in_time():
            for node, places in by_node.items():
                new |= zip(places, await node.discover([urls[it] for it in places]), strict=True)
        return [new[place] for place in range(len(urls))]

    async def update(self, urls: Sequence[KnownUrl]) -> None:
        async with _in_time():
            for node in self._nodes:
                await node.update([it for it in urls if self._node(it.info.key) is node])

    async def stats(self, crawl_id: str) -> FrontierStats:
        async with _in_time():
            each = [msgspec.structs.astuple(await node.stats(crawl_id)) for node in self._nodes]
        return FrontierStats(*map(sum, zip(*each, strict=True)))

    async def lookup(self, url: str, key: str, crawl_id: str) -> StoredUrl | None:
        async with _in_time():
            return await self._node(key).lookup(url, key=key, crawl_id=crawl_id)

    async def queues(self, crawl_id: str, start: int, limit: int) -> list[QueueInfo]:
        """The protocol cannot ask for a queue's delay or block."""
        async with _in_time():
            keys: list[str] = []
            for node in self._nodes:
                keys += await node.queues(crawl_id, include_inactive=True, limit=start + limit)
            keys = list(dict.fromkeys(keys))[start : start + limit]
            stats = await asyncio.gather(*(self._node(it).queue_stats(it, crawl_id) for it in keys))
        return [
            QueueInfo(key, crawl_id, it.scheduled, it.completed, 0, 0)
            for key, it in zip(keys, stats, strict=True)
        ]

    async def delete_crawl(self, crawl_id: str) -> int:
        return sum([await node.delete_crawl(crawl_id) for node in self._nodes])

    async def close(self) -> None:
        for node in self._nodes:
            await node.close()

    def _node(self, key: str) -> RemoteFrontier:
        return self._nodes[self._node_for(key)]


@contextlib.asynccontextmanager
async def _in_time() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(PATIENCE_S):
            yield
    except TimeoutError:
        raise FrontierError(f"the frontier has not answered for {PATIENCE_S} s.") from None
