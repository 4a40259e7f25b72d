"""Searches a job's pages, after bringing its index up to date."""

import asyncio
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

import msgspec

from crawlkit.extras import require
from crawlstore.database import StoreError
from crawlstore.folder import CrawlFolder
from fluxcrawl.service.coordinator import Coordinator
from fluxcrawl.service.faults import Fault, InvalidError, sentence
from fluxcrawl.service.jobs import Job, State

MAX_REMEMBERED = 1000
# While a job runs its index is always stale, so updates get only this share of the time.
INDEXING_SHARE = 0.2


@dataclass
class _Index:
    visits: int = -1
    """How many the job had when it was updated."""
    spared_until: float = 0.0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Searcher:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._indexes: OrderedDict[str, _Index] = OrderedDict()

    async def search(
        self, job: Job, query: str, limit: int, offset: int
    ) -> tuple[int, list[dict[str, Any]]]:
        """How many pages match, and some of them."""
        require("tantivy", "search", "searching")
        folder = await self._coordinator.results(job)
        await self._update(job, folder)
        return await self._coordinator.short_errands.run(_search, folder, query, limit, offset)

    async def _update(self, job: Job, folder: CrawlFolder) -> None:
        index = self._indexes[job.id] = self._indexes.pop(job.id, _Index())
        if len(self._indexes) > MAX_REMEMBERED:
            self._indexes.popitem(last=False)
        async with index.lock:
            standing = await self._coordinator.standings.of(job, exact=True)
            start = time.monotonic()
            spared = standing.state is State.RUNNING and start < index.spared_until
            if spared or standing.totals.visits == index.visits:
                return
            if await self._coordinator.long_errands.run(_update_index, folder):
                index.visits = standing.totals.visits
                index.spared_until = start + (time.monotonic() - start) / INDEXING_SHARE


def _update_index(folder: CrawlFolder) -> bool:
    """False if someone else is writing it, such as an index bolt."""
    from crawlstore.search.building import update_index
    from crawlstore.search.shards import locked

    try:
        with locked(folder):
            pass
    except StoreError as error:
        if error.__cause__:
            raise
        return False
    update_index(folder)
    return True


def _search(
    folder: CrawlFolder, query: str, limit: int, offset: int
) -> tuple[int, list[dict[str, Any]]]:
    from crawlstore.search.searching import MAX_RESULTS, NoIndexError, search
    from crawlstore.search.syntax import QueryError

    try:
        total, hits = search(folder, query, limit=min(limit, MAX_RESULTS - offset), offset=offset)
    except NoIndexError:
        return 0, []
    except QueryError as error:
        raise InvalidError(Fault("q", sentence(str(error)))) from None
    return total, [msgspec.structs.asdict(hit) for hit in hits]
