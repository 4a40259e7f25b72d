"""Searches a job's pages, and brings its index up to date meanwhile."""

import asyncio
import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from crawlkit.extras import require
from crawlstore.database import StoreError
from crawlstore.folder import CrawlFolder
from crawlstore.processing.plugins import PluginFailedError, configured
from crawlstore.search.settings import SearchSettings
from flux import FluxError
from flux.loading.classes import load_class
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.field_errors import FieldProblem, InvalidError, sentence
from fluxcrawl.service.jobs.job import Job, config_of
from fluxcrawl.service.jobs.job_state import State
from fluxcrawl.service.jobs.process_pool import BusyError
from topology.lru import LruCache
from topology.settings import ConfigError

MAX_REMEMBERED = 1000
# While a job runs its index is always stale, so updates get only this share of the time.
INDEXING_SHARE = 0.2
PATIENCE_S = 10.0  # Well within what proxies and HTTP clients wait.


@dataclass
class _Index:
    """How far one job's search index is up to date."""

    visits: int = -1
    """How many visits the job had when its index was last updated."""
    next_update_at: float = 0.0
    update: asyncio.Task[bool] | None = None
    """The running update. It is kept until a search has seen how it ended."""


class SearchPage(NamedTuple):
    """One page of hits. `indexing` says that some pages are not yet in the index."""

    total: int
    hits: list[dict[str, Any]]
    indexing: bool


class Searcher:
    """Answers searches, and first updates the job's index if it is behind."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._indexes = LruCache[str, _Index](MAX_REMEMBERED)

    async def search(self, job: Job, query: str, limit: int, offset: int, fold: bool) -> SearchPage:
        require("tantivy", "search", "searching")
        folder = await self._coordinator.results(job)
        try:
            async with asyncio.timeout(PATIENCE_S):
                await self._catch_up(job)
        except (TimeoutError, BusyError):
            indexing = True
        else:
            indexing = False
        found = await self._coordinator.quick_pool.run(_search, folder, query, limit, offset, fold)
        return SearchPage(*found, indexing)

    async def _catch_up(self, job: Job) -> None:
        """Waits for the index to be up to date. If this is cancelled, the update goes on."""
        index = self._indexes.use(job.id) or self._indexes.put(job.id, _Index())
        progress = await self._coordinator.progress.of(job, exact=True)
        visits = progress.totals.visits
        while index.visits < visits:  # An update that is under way may have begun too early.
            if progress.state is State.RUNNING and time.monotonic() < index.next_update_at:
                return
            update = index.update or self._coordinator.spawn(self._update(index, job, visits))
            index.update = update
            await asyncio.wait([update])
            if index.update is update:
                index.update = None
            if not update.result():
                return

    async def _update(self, index: _Index, job: Job, visits: int) -> bool:
        start, coordinator = time.monotonic(), self._coordinator
        folder, config = coordinator.folder.job(job.id), config_of(job, coordinator.config)
        folders = coordinator.document.folders
        if done := await coordinator.indexing_pool.run(_update_index, folder, config, folders):
            index.visits = visits
            index.next_update_at = start + (time.monotonic() - start) / INDEXING_SHARE
        return done


def _update_index(folder: CrawlFolder, config: dict[str, Any], folders: Sequence[Path]) -> bool:
    """Returns False if something else is writing the index, such as an index bolt."""
    from crawlstore.search.building import update_index
    from crawlstore.search.shards import locked

    try:
        with locked(folder):
            pass
    except StoreError as error:
        if error.__cause__:
            raise
        return False
    try:
        settings = SearchSettings.read(config)
        classes = settings.scorer_classes(functools.partial(load_class, folders=folders))
        update_index(folder, settings, configured(classes, config, folders))
    except (FluxError, ConfigError, PluginFailedError) as error:
        raise StoreError(f"cannot index {folder.path}: {error}") from None
    return True


def _search(
    folder: CrawlFolder, query: str, limit: int, offset: int, fold: bool
) -> tuple[int, list[dict[str, Any]]]:
    from crawlstore.search.searching import MAX_RESULTS, NoIndexError, search
    from crawlstore.search.syntax import QueryError

    try:
        limit = min(limit, MAX_RESULTS - offset)
        total, hits = search(folder, query, limit=limit, offset=offset, fold=fold)
    except NoIndexError:
        return 0, []
    except QueryError as error:
        raise InvalidError(FieldProblem("q", sentence(str(error)))) from None
    return total, [msgspec.structs.asdict(hit) for hit in hits]
