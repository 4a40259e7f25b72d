"""Runs processors on pages as they are fetched."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from crawlkit.records import Document, StatusUpdate
from crawlstore.database import StoreError
from crawlstore.folder import FolderSettings
from crawlstore.processing.blacklist import Blacklist, BlacklistSettings
from crawlstore.processing.plugins import configured
from crawlstore.processing.processor import Processor
from crawlstore.processing.runs import ProcessorChain
from crawlstore.processing.stock import processor_classes
from crawlstore.processing.stored import crawl_of, is_no_page
from topology import ManualBolt, Problem, Settings, Ticket, setting
from topology.batching import Batcher
from topology.graph import Topology
from topology.settings import SettingsError, group


class ProcessorSettings(Settings):
    chain: tuple[str, ...] = setting(
        "processor.chain",
        ("links", "blacklist", "language", "duplicates"),
        "The processors that each page passes, in order. Name your own as `module.Class`.",
    )
    storage: FolderSettings = group(FolderSettings)
    blacklist: BlacklistSettings = group(BlacklistSettings)


class ProcessorBolt(ManualBolt):
    """Passes each document through the processors, and emits the result.

    The status updater's `outcome` stream tells it which URLs are no longer pages.
    """

    outputs = {"default": Document}
    settings: ProcessorSettings
    fatal_errors = (StoreError,)

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        try:
            processors = self._processors(topology.config, topology.folders, topology.load_class)
        except SettingsError as error:
            yield from error.problems
        except Exception as error:
            yield Problem(f"processor.chain: {error}", key="processor.chain")
        else:
            in_chain = any(isinstance(processor, Blacklist) for processor in processors)
            if not in_chain and self.settings.blacklist != BlacklistSettings():
                message = "there is a blacklist, but processor.chain lacks `blacklist`. Add it."
                yield Problem(message, key="processor.chain")

    async def open(self) -> None:
        context = self.context
        processors = self._processors(context.config, context.folders, context.load_class)
        self._chain = ProcessorChain(processors, self.settings.storage.folder)
        self._batcher = Batcher("processors", self._commit, context, size=200)

    def accept(self, item: Document | StatusUpdate, ticket: Ticket) -> None:
        if not isinstance(item, StatusUpdate):
            ticket.emit(self._chain.process(item))
        elif is_no_page(item):
            self._chain.remove(item.url, crawl_of(item.metadata), item.status, item.detail)
        else:
            ticket.ack()
            return
        self._batcher.add(item.url, ticket.ack)

    def flush(self) -> None:
        self._batcher.flush()

    async def close(self) -> None:
        await self._batcher.close(patience_s=None)
        self._chain.close()

    async def _commit(self, _urls: list[str]) -> None:
        self._chain.commit()

    def _processors(
        self, config: Mapping[str, Any], folders: Sequence[Path], load: Callable[[str], type]
    ) -> list[Processor]:
        return configured(processor_classes(self.settings.chain, load), config, folders)
