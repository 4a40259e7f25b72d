"""Makes trap budgets, duplicates and hosts' limits hold across workers that share no folder.

What they must agree on is kept in the frontier, as small values that change by compare-and-swap.
A Java frontier has no such values, and then each folder goes by itself.
"""

import hashlib
import math
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from crawlstore.folder import CrawlFolder
from crawlstore.traps import TrapBudgetStore
from frontier_client.interface import Swap
from frontier_server.access import FrontierClients, FrontierSettings
from topology.config import EngineSettings
from topology.lru import LruCache

REPORTED_SHARE = 1 / 20
"""A worker adds to a budget's total in steps of this size, so most budgets cost no call."""
_REMEMBERED = 100_000


class SharedValues:
    """The values on the frontier's first shard."""

    def __init__(self, settings: FrontierSettings) -> None:
        self._frontiers = FrontierClients(settings)

    @classmethod
    def in_cluster(cls, config: Mapping[str, Any]) -> Self | None:
        """None without Kafka, where all workers share one folder."""
        settings = FrontierSettings.read(config)
        is_cluster = EngineSettings.read(config).kafka.brokers and not settings.directory
        return cls(settings) if is_cluster else None

    async def close(self) -> None:
        await self._frontiers.close()

    async def add(self, crawl_id: str, name: str, amount: int) -> int:
        """Add to a counter, and return its total."""
        key, old = _key("counter", name), ""
        author = secrets.token_hex(4)  # It tells our swap from another's with the same total.
        while True:
            total = int(old.partition(" ")[0] or 0) + amount
            new = f"{total} {author}"
            (old,) = await self._swap(crawl_id, [Swap(key, old, new)]) or [new]
            if old == new:
                return total

    async def numbers(self, crawl_id: str, names: Sequence[str]) -> list[float]:
        """The numbers of these names, with 0 for each that has none."""
        held = await self._swap(crawl_id, [Swap(_key("number", name), "", "") for name in names])
        return [float(value or 0) for value in held or [""] * len(names)]

    async def set_numbers(self, crawl_id: str, numbers: Mapping[str, float]) -> None:
        swaps = [Swap(_key("number", name), None, str(new)) for name, new in numbers.items()]
        await self._swap(crawl_id, swaps)

    async def raise_numbers(self, crawl_id: str, numbers: Mapping[str, float]) -> None:
        """Like `set_numbers`, but a greater number stays."""
        swaps = [Swap(_key("number", name), "", str(new)) for name, new in numbers.items()]
        while held := await self._swap(crawl_id, swaps):
            swaps = [
                Swap(swap.key, value, swap.new)
                for swap, value in zip(swaps, held, strict=True)
                if float(value or 0) < float(swap.new)
            ]

    async def originals(self, crawl_id: str, pages: Sequence[tuple[str, str]]) -> list[str]:
        """Note each page's URL and digest. Returns the URL that had each digest first.

        The result is empty if the frontier keeps no values.
        """
        notes = [Swap(_key("page", url), None, digest) for url, digest in pages]
        claims = [Swap(_key("digest", digest), "", url) for url, digest in pages]
        firsts = (await self._swap(crawl_id, notes + claims))[len(notes) :]
        repeats = [n for n, first in enumerate(firsts) if first != pages[n][0]]
        # An original that has changed or gone since then gives way to the page that repeats it.
        reads = [Swap(_key("page", firsts[n]), "", "") for n in repeats]
        present = await self._swap(crawl_id, reads)
        stale = [n for n, digest in zip(repeats, present, strict=True) if digest != pages[n][1]]
        takeovers = [Swap(claims[n].key, firsts[n], claims[n].new) for n in stale]
        for n, url in zip(stale, await self._swap(crawl_id, takeovers), strict=True):
            firsts[n] = url
        return firsts

    async def forget_pages(self, crawl_id: str, urls: Iterable[str]) -> None:
        """Note that these pages are gone, so that a page that moved from there is no duplicate."""
        await self._swap(crawl_id, [Swap(_key("page", url), None, "") for url in urls])

    async def _swap(self, crawl_id: str, swaps: Sequence[Swap]) -> list[str]:
        return (await self._frontiers[0].swap_values(crawl_id, swaps) or []) if swaps else []


class SharedTrapBudgets(TrapBudgetStore):
    """A folder's trap budgets, which also run out when the whole cluster has spent them.

    Only links that are new to the frontier count towards a total. So a link that several workers
    meet counts once, and a cluster never refuses a link sooner than one machine would.
    """

    def __init__(self, folder: CrawlFolder, values: SharedValues) -> None:
        super().__init__(folder)
        self._values = values
        # For each link on its way to the frontier, the budgets that admitted it and their limits.
        self._charges = LruCache[str, dict[str, int]](_REMEMBERED)
        self._unreported = LruCache[str, int](_REMEMBERED)

    def admit(self, budget: str, members: list[str], limit: int, *, whole: bool) -> set[str]:
        admitted = super().admit(budget, members, limit, whole=whole)
        if limit > 1:  # The smaller ones are flags, which must stay open to each folder.
            for link in admitted:
                self._charges.put(link, self._charges.get(link, {}) | {budget: limit})
        return admitted

    async def report(self, crawl_id: str, link: str, *, is_new: bool) -> None:
        """Take the frontier's answer about a link."""
        for budget, limit in self._charges.pop(link, {}).items():
            if is_new and budget.startswith(f"{crawl_id} "):
                spent = self._unreported.pop(budget, 0) + 1
                if spent < math.floor(limit * REPORTED_SHARE):
                    self._unreported.put(budget, spent)
                elif (total := await self._values.add(crawl_id, budget, spent)) >= limit:
                    self.raise_spent(budget, total)


def _key(kind: str, name: str) -> str:
    text = f"{kind} {name}".encode(errors="replace")
    return hashlib.blake2b(text, digest_size=12).hexdigest()
