"""All the servers in `urlfrontier.address`, as one frontier for the tools that manage it."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncGenerator, Hashable, Sequence
from typing import Self

from frontier_client.grpc.remote import RemoteFrontier
from frontier_client.interface import FrontierError, FrontierStats, FrontierUrl, KnownUrl, StoredUrl
from frontier_client.settings import ConnectionSettings, node_for


class FrontierNodes:
    """Sends each management call to every node, and combines the answers.

    A call fails at once if a node is down, since a person is waiting for it.
    """

    def __init__(self, settings: ConnectionSettings) -> None:
        self._nodes = [
            RemoteFrontier.connect(settings, index, fail_fast=True)
            for index in range(len(settings.addresses))
        ]
        self.reachable: list[RemoteFrontier] = []
        self.distinct: list[RemoteFrontier] = []
        """One of each group of reachable nodes that answer for the same URLs."""
        self._errors: list[FrontierError] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await asyncio.gather(*(node.close() for node in self._nodes))

    async def connect(self, *, need_all: bool = True) -> None:
        """Connect to all nodes.

        Without `need_all`, one reachable node is enough. Call `require_all` after acting on those
        that are reachable, to report the others.
        """
        by_identity: dict[Hashable, RemoteFrontier] = {}
        for node in self._nodes:
            try:
                by_identity.setdefault(await node.identity(), node)
            except FrontierError as error:
                self._errors.append(error)
            else:
                self.reachable.append(node)
        self.distinct = list(by_identity.values())
        if need_all or not self.reachable:
            self.require_all()

    def require_all(self) -> None:
        if self._errors:
            raise FrontierError(" ".join(map(str, self._errors)))

    async def crawls(self) -> list[str]:
        return sorted({crawl for node in self.distinct for crawl in await node.crawls()})

    async def stats(self, crawl_id: str | None) -> FrontierStats:
        return FrontierStats.total([await node.stats(crawl_id) for node in self.distinct])

    async def queue_stats(self, key: str, crawl_id: str) -> FrontierStats:
        each = [await node.queue_stats(key, crawl_id) for node in self.distinct]
        return FrontierStats.total(each)

    async def urls(
        self,
        crawl_id: str,
        key: str = "",
        *,
        containing: str = "",
        ignore_case: bool = False,
        limit: int = 0,
    ) -> AsyncGenerator[StoredUrl]:
        count = 0
        for node in self.distinct:
            left = limit and limit - count
            listing = node.urls(
                crawl_id, key, containing=containing, ignore_case=ignore_case, limit=left
            )
            async with contextlib.aclosing(listing):
                async for stored in listing:
                    count += 1
                    yield stored
            if 0 < limit <= count:
                return

    async def lookup(self, url: str, key: str, crawl_id: str) -> StoredUrl | None:
        for node in self.distinct:
            if stored := await node.lookup(url, key, crawl_id):
                return stored
        return None

    async def discover(self, urls: Sequence[FrontierUrl], batch_size: int) -> int:
        """Send each URL to the node that a crawl would send it to. Returns how many were new."""
        shares = defaultdict(list)
        for url in urls:
            shares[self._node_for(url)].append(url)
        step = batch_size if batch_size > 0 else len(urls)
        answers = await asyncio.gather(
            *(
                node.discover(share[start : start + step], batched=batch_size > 0)
                for node, share in shares.items()
                for start in range(0, len(share), step)
            )
        )
        return sum(map(sum, answers))

    async def update(self, urls: Sequence[KnownUrl]) -> None:
        """Update each URL on the node that has it, which may not be the one its key hashes to."""
        shares = defaultdict(list)
        nodes_of: dict[tuple[str, str], list[RemoteFrontier]] = {}
        for known in urls:
            url, holder = known.info, self._node_for(known.info)
            if (queue := (url.key, url.crawl_id)) not in nodes_of:
                others = [node for node in self.distinct if node is not holder]
                nodes_of[queue] = [
                    node for node in others if (await node.queue_stats(*queue)).queues
                ]
            for node in nodes_of[queue]:
                if await node.lookup(url.url, *queue):
                    holder = node
            shares[holder].append(known)
        for node, share in shares.items():
            await node.update(share)

    def _node_for(self, url: FrontierUrl) -> RemoteFrontier:
        if len(self.distinct) == 1:
            return self.distinct[0]
        return self._nodes[node_for(url.key, len(self._nodes))]
