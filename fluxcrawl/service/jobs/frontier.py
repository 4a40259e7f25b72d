"""The frontier as a coordinator uses it, without ever holding up its event loop."""

import asyncio
import functools
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, TypeVar

from frontier_client import FrontierStats, FrontierUrl, KnownUrl
from frontier_client.interface import OperatorBlock, StoredUrl
from frontier_server.access import FrontierSettings
from frontier_server.sqlite.store import SqliteFrontierStore
from frontier_server.store import QueueInfo

T = TypeVar("T")


class JobFrontier(Protocol):
    async def discover(self, urls: Sequence[FrontierUrl]) -> list[bool]: ...

    async def update(self, urls: Sequence[KnownUrl]) -> None: ...

    async def stats(self, crawl_id: str) -> FrontierStats: ...

    async def lookup(self, url: str, key: str, crawl_id: str) -> StoredUrl | None: ...

    async def queues(self, crawl_id: str, start: int, limit: int) -> list[QueueInfo]: ...

    async def next_due(self, crawl_id: str) -> float | None: ...

    async def set_limits(self, keys: Sequence[str], crawl_id: str, limit: int) -> None: ...

    async def operator_blocks(self) -> list[OperatorBlock]: ...

    async def set_operator_block(self, block: OperatorBlock) -> bool:
        """Returns False if the frontier keeps no such blocks, as a Java server does not."""

    async def delete_crawl(self, crawl_id: str) -> int: ...

    async def close(self) -> None: ...


def connect(settings: FrontierSettings) -> JobFrontier:
    if directory := settings.directory:
        return ThreadedFrontier(directory)
    from fluxcrawl.service.jobs.served_frontier import ServedFrontier  # Loads grpc.

    return ServedFrontier(settings.connection)


class ThreadedFrontier:
    """The embedded frontier, used from threads.

    A write may wait for the workers' lock, so reads have a thread of their own.
    """

    def __init__(self, directory: Path) -> None:
        self._writes, self._reads = _StoreThread(directory), _StoreThread(directory)

    async def discover(self, urls: Sequence[FrontierUrl]) -> list[bool]:
        return await self._writes.run(lambda store: store.discover(urls))

    async def update(self, urls: Sequence[KnownUrl]) -> None:
        await self._writes.run(lambda store: store.update(urls))

    async def stats(self, crawl_id: str) -> FrontierStats:
        return await self._reads.run(lambda store: store.stats(crawl_id))

    async def lookup(self, url: str, key: str, crawl_id: str) -> StoredUrl | None:
        return await self._reads.run(lambda store: store.lookup(url, key, crawl_id))

    async def queues(self, crawl_id: str, start: int, limit: int) -> list[QueueInfo]:
        def some(store: SqliteFrontierStore) -> list[QueueInfo]:
            every = itertools.chain.from_iterable(store.queue_pages(crawl_id))
            return list(itertools.islice(every, start, start + limit))

        return await self._reads.run(some)

    async def next_due(self, crawl_id: str) -> float | None:
        return await self._reads.run(lambda store: store.next_due(crawl_id))

    async def set_limits(self, keys: Sequence[str], crawl_id: str, limit: int) -> None:
        def set_all(store: SqliteFrontierStore) -> None:
            for key in keys:
                store.set_limit(key, crawl_id, limit)

        await self._writes.run(set_all)

    async def operator_blocks(self) -> list[OperatorBlock]:
        return await self._reads.run(SqliteFrontierStore.operator_blocks)

    async def set_operator_block(self, block: OperatorBlock) -> bool:
        await self._writes.run(lambda store: store.set_operator_block(block))
        return True

    async def delete_crawl(self, crawl_id: str) -> int:
        def first_keys(store: SqliteFrontierStore) -> list[str]:
            return [queue.key for queue in next(store.queue_pages(crawl_id))]

        deleted = 0
        while keys := await self._reads.run(first_keys):
            delete = functools.partial(
                SqliteFrontierStore.delete_queues, keys=keys, crawl_id=crawl_id
            )
            deleted += await self._writes.run(delete)
        return deleted

    async def close(self) -> None:
        await self._writes.close()
        await self._reads.close()


class _StoreThread:
    """One connection to the embedded frontier, and the one thread that uses it."""

    def __init__(self, directory: Path) -> None:
        self._thread = ThreadPoolExecutor(1, "frontier")
        self._store = self._thread.submit(SqliteFrontierStore, directory, sync=True).result()

    async def run(self, call: Callable[[SqliteFrontierStore], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, call, self._store)

    async def close(self) -> None:
        await self.run(SqliteFrontierStore.close)
        self._thread.shutdown()
