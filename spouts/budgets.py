"""Has the frontier stop serving a host once its share of the crawl is used up."""

from collections import Counter

from frontier_client import Frontier, FrontierUrl
from frontier_server import EmbeddedFrontier
from frontier_server.store import Policy
from topology.lru import LruCache

MAX_QUEUES = 100_000


class HostBudgets:
    """Enforces `crawl.max.pages.per.host` by setting a limit on each of the frontier's queues."""

    def __init__(self, frontier: Frontier, limit: int, *, all_crawls: bool) -> None:
        self._frontier = frontier
        self._limit = limit
        self._limited_queues: LruCache[tuple[str, str], bool] = LruCache(MAX_QUEUES)
        if all_crawls and isinstance(frontier, EmbeddedFrontier):
            # For all queues at once, so that a limit raised or lifted also frees exhausted ones.
            frontier.store.set_policies({"": Policy(limit=limit or None)})
            self._limit = 0

    async def split(self, urls: list[FrontierUrl]) -> tuple[list[FrontierUrl], list[FrontierUrl]]:
        """Split URLs into those within their host's budget and the surplus.

        There can be a surplus because a server learns a queue's limit only after its first
        hand-out.
        """
        if not self._limit:
            return urls, []
        new: Counter[tuple[str, str]] = Counter()
        within: list[FrontierUrl] = []
        surplus: list[FrontierUrl] = []
        for url in urls:
            if (queue := (url.key, url.crawl_id)) not in self._limited_queues:
                new[queue] += 1
            (surplus if new[queue] > self._limit else within).append(url)
        for key, crawl_id in new:
            await self._frontier.set_limit(key, crawl_id, self._limit)
            self._limited_queues.put((key, crawl_id), True)
        return within, surplus
