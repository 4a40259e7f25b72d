"""Keeps the search index up to date while the crawl runs."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from bolts.indexer_status import IndexerStatus
from crawlkit.extras import MissingExtraError, require
from crawlkit.records import CrawlUrl, Document, StatusUpdate
from crawlstore.database import StoreError
from crawlstore.folder import FolderSettings
from crawlstore.processing.plugins import PluginFailedError, configured
from crawlstore.processing.stored import crawl_of
from crawlstore.search.layout import IndexLayout, plan, publish, read_layout
from crawlstore.search.scorers import Scorer
from crawlstore.search.settings import SearchSettings
from topology import ManualBolt, Problem, Settings, Ticket
from topology.batching import Batcher
from topology.graph import Topology
from topology.metrics import Counter
from topology.settings import SettingsError, group

log = logging.getLogger(__name__)

T = TypeVar("T")

INDEXED = Counter(
    "fluxcrawl_search_pages_total",
    "Pages shown to the search index: written, unchanged, or why they are left out.",
    "outcome",
)


class SearchIndexBoltSettings(Settings):
    search: SearchSettings = group(SearchSettings)
    storage: FolderSettings = group(FolderSettings)


class SearchIndexBolt(ManualBolt):
    """Indexes documents, and removes the URLs of the updater's `deletion` stream."""

    outputs = {"status": StatusUpdate}
    settings: SearchIndexBoltSettings
    fatal_errors = (StoreError,)

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        if topology.tasks(topology.node(name)) > 1:
            message = f"an index has one writer. Give {name!r} parallelism 1 and GLOBAL groupings."
            yield Problem(message, component=name)
        try:
            require("tantivy", "search", f"the bolt {name!r}")
            self._layout(self._scorers(topology.config, topology.folders, topology.load_class))
        except SettingsError as error:
            yield from error.problems
        except (MissingExtraError, StoreError) as error:
            yield Problem(str(error), component=name)
        except Exception as error:
            yield Problem(str(error), key="search.scorers")

    async def open(self) -> None:
        # A commit waits for the disk, and nothing may be added meanwhile.
        self._thread = ThreadPoolExecutor(1, "indexer")
        self._opened = contextlib.ExitStack()
        await self._lock()
        await self._in_thread(self._open)
        self._batcher = Batcher("index", self._write, self.context, size=500)
        self._status = IndexerStatus(self.context)

    def accept(self, item: Document | CrawlUrl, ticket: Ticket) -> None:
        if isinstance(item, Document):
            self._status.report(item, ticket)
        self._batcher.add((item, ticket))

    def flush(self) -> None:
        self._batcher.flush()

    async def close(self) -> None:
        await self._batcher.close(patience_s=None)
        await self._in_thread(self._opened.close)
        self._thread.shutdown()

    async def _lock(self) -> None:
        """Lock the index. After a restart, wait for the task's earlier worker to release it."""
        from crawlstore.search.shards import IndexBusyError, locked

        warned = False
        while True:
            try:
                return self._opened.enter_context(locked(self.settings.storage.folder))
            except IndexBusyError:
                if not self.context.restarted:
                    raise
                if not warned:
                    warned = True
                    log.warning("Waiting for another writer to leave the index.")
            await asyncio.sleep(0.25)

    def _open(self) -> None:
        from crawlstore.search.building import build
        from crawlstore.search.indexer import Indexer

        context, folder = self.context, self.settings.storage.folder
        scorers = self._scorers(context.config, context.folders, context.load_class)
        layout = self._layout(scorers)
        if (before := read_layout(folder)) and before.format < layout.format:
            log.info("Building the search index anew, since it has an earlier format.")
            build(folder, layout, scorers)
        self._indexer = Indexer(folder, layout, scorers, whole=False)
        self._opened.callback(self._indexer.close)
        publish(folder, layout)

    async def _write(self, batch: list[tuple[Document | CrawlUrl, Ticket]]) -> None:
        outcomes = await self._in_thread(lambda: [self._apply(item) for item, _ in batch])
        await self._in_thread(self._indexer.shards.commit)
        for (_, ticket), outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, PluginFailedError):
                log.error("%s", outcome)
                ticket.fail(str(outcome))
            else:
                INDEXED.inc(outcome)
                ticket.ack()

    def _apply(self, item: Document | CrawlUrl) -> str | PluginFailedError:
        if not isinstance(item, Document):
            return self._indexer.remove(item.url, crawl_of(item.metadata)).value
        try:
            return self._indexer.add(item).value
        except PluginFailedError as error:
            return error

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _scorers(
        self, config: Mapping[str, Any], folders: Sequence[Path], load: Callable[[str], type]
    ) -> list[Scorer]:
        return configured(self.settings.search.scorer_classes(load), config, folders)

    def _layout(self, scorers: Sequence[Scorer]) -> IndexLayout:
        folder = self.settings.storage.folder
        before, layout = read_layout(folder), plan(folder, self.settings.search, scorers)
        if before and (before.shards, set(before.weights)) != (layout.shards, set(layout.weights)):
            raise StoreError(
                f"{folder.index} has other shards or fields than these settings ask for. "
                "Run `fluxcrawl index` with them first."
            )
        return layout
