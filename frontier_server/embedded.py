"""The frontier inside the crawler's own process."""

from collections.abc import Callable, Sequence
from pathlib import Path

from frontier_client import Frontier, FrontierStats, FrontierUrl, KnownUrl
from frontier_client.interface import OperatorBlock, StoredUrl, Swap
from frontier_server.sqlite.store import SqliteFrontierStore
from topology.clock import now


class EmbeddedFrontier(Frontier):
    """A `Frontier` on `directory/frontier.sqlite`.

    No method yields to the event loop. Statements take microseconds, and a thread would spend
    longer than that fighting the loop for the GIL.
    """

    def __init__(
        self,
        directory: Path,
        clock: Callable[[], float] = now,
        *,
        read_only: bool = False,
        sync: bool = False,
    ) -> None:
        self.store = SqliteFrontierStore(directory, clock, read_only=read_only, sync=sync)

    @property
    def available(self) -> bool:
        return True

    def on_reconnect(self, callback: Callable[[], object]) -> None:
        """There is no connection to lose."""

    async def take(
        self,
        *,
        max_queues: int,
        max_per_queue: int,
        lease_s: float,
        crawl_id: str | None = None,
        key: str | None = None,
        holder: str = "",
    ) -> list[FrontierUrl]:
        return self.store.take(
            max_queues=max_queues,
            max_per_queue=max_per_queue,
            lease_s=lease_s,
            crawl_id=crawl_id,
            key=key,
            holder=holder,
        )

    async def discover(self, urls: Sequence[FrontierUrl], *, batched: bool = True) -> list[bool]:
        return self.store.discover(urls) if urls else []

    async def update(self, urls: Sequence[KnownUrl]) -> None:
        if urls:
            self.store.update(urls)

    async def block(self, key: str, crawl_id: str, until: float) -> None:
        self.store.block(key, crawl_id, until)

    async def set_delay(self, key: str, crawl_id: str, delay_s: float) -> None:
        self.store.set_delay(key, crawl_id, delay_s)

    async def set_limit(self, key: str, crawl_id: str, limit: int) -> None:
        self.store.set_limit(key, crawl_id, limit)

    async def stats(self, crawl_id: str | None = None) -> FrontierStats:
        return self.store.stats(crawl_id)

    async def next_due(self, crawl_id: str | None = None) -> float | None:
        return self.store.next_due(crawl_id)

    async def release_leases(self, crawl_id: str | None = None, holder: str = "") -> None:
        self.store.release_leases(crawl_id, holder)

    async def lookup(self, url: str, key: str, crawl_id: str) -> StoredUrl | None:
        return self.store.lookup(url, key, crawl_id)

    async def operator_blocks(self) -> list[OperatorBlock]:
        return self.store.operator_blocks()

    async def swap_values(self, crawl_id: str, swaps: Sequence[Swap]) -> list[str]:
        return self.store.swap_values(crawl_id, swaps)

    def flush(self) -> None:
        self.store.flush()

    async def close(self) -> None:
        self.store.close()
