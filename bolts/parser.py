"""Turns pages into documents, and reports their links."""

import asyncio
import logging
from collections.abc import Iterator
from concurrent.futures import Future

from crawlkit.links.scope import DROPPED
from crawlkit.metadata import FrontierLocation
from crawlkit.parsing.fingerprints import fingerprint
from crawlkit.parsing.reader import Reader, Reading
from crawlkit.parsing.sandbox import Quarantine
from crawlkit.parsing.sandbox_process import Recipe, StartError
from crawlkit.parsing.settings import ParserSettings
from crawlkit.parsing.truncation import CUT_PAGES, cut_parts
from crawlkit.records import Document, Outlinks, Page, StatusUpdate
from crawlstore.database import StoreError
from crawlstore.duplicates import FILE_NAME, DuplicateIndex
from crawlstore.folder import FolderSettings
from topology import Batcher, ManualBolt, Ticket
from topology.config import EngineSettings
from topology.graph import Topology
from topology.settings import Problem, Settings, SettingsError, group

log = logging.getLogger(__name__)

# Waiting this long for a child is like parsing here: the fetcher cannot run far ahead, and the
# runtime sees the cost and spills pages to idle workers.
WAIT_S = 0.1
# Pages are checked for duplicates in batches, as a transaction for each costs three times more.
MARK_PAGES, MARK_WAIT_S = 32, 0.1


class ParserBoltSettings(Settings):
    parser: ParserSettings = group(ParserSettings)
    folder: FolderSettings = group(FolderSettings)


class ParserBolt(ManualBolt):
    """Parses pages. One that no parser can read passes through as a document without text."""

    outputs = {"default": Document, "status": Outlinks | StatusUpdate}
    settings: ParserBoltSettings
    fatal_errors = (StartError, StoreError)

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        try:
            Reader(self.settings.parser, topology.folders, topology.load_class)
        except SettingsError as error:
            yield from error.problems

    async def open(self) -> None:
        settings, context = self.settings.parser, self.context
        self._recipe = Recipe(settings, context.folders, context.load_class)
        self._reader = Reader(*self._recipe)
        self._quarantine = Quarantine()
        self._tree_timeout_s = EngineSettings.read(context.config).timeout_s
        self._duplicates: DuplicateIndex | None = None
        if settings.content.duplicates != "none":
            self._duplicates = DuplicateIndex(self.settings.folder.folder.path / FILE_NAME)
        self._unmarked = Batcher(
            "duplicates", self._mark, context, size=MARK_PAGES, wait_s=MARK_WAIT_S
        )
        self._closed = False

    def accept(self, page: Page, ticket: Ticket) -> None:
        if screened := self._reader.screen(page):
            self._emit(screened, ticket)
        elif reading := self._reader.parse_in_worker(page):
            self._finish(reading, ticket)
        else:
            quarantine = self.settings.parser.quarantine
            limit_s = quarantine.limit_s(len(page.content), self._tree_timeout_s)
            job = self._quarantine.parse(self._recipe, page, limit_s, ticket.deadline, WAIT_S)
            if job.done():
                self._returned(job, ticket)
            else:
                later = asyncio.get_running_loop().call_soon_threadsafe
                job.add_done_callback(lambda _: later(self._returned, job, ticket))

    def flush(self) -> None:
        self._unmarked.flush()

    async def close(self) -> None:
        self._closed = True
        self._quarantine.close()
        await self._unmarked.close()
        if self._duplicates:
            self._duplicates.close()

    def _returned(self, job: Future[Reading | None], ticket: Ticket) -> None:
        if self._closed:
            return
        try:
            if reading := job.result():
                self._finish(reading, ticket)
            else:
                ticket.fail("too many slow pages are waiting", own_fault=False)
        except self.fatal_errors as error:
            self.context.abort(error)
            ticket.fail(str(error), own_fault=False)
        except Exception as error:
            log.exception("a parsed page could not be sent on")
            ticket.fail(f"{type(error).__name__}: {error}"[:300])

    def _finish(self, reading: Reading, ticket: Ticket) -> None:
        reading = self._reader.complete(reading)
        for part in cut_parts(reading.document) if reading.document else ():
            CUT_PAGES.inc(part)
        document = reading.document
        # Whoever drops both noindex pages and duplicates would be left with no copy.
        if self._duplicates and document and "robots.noindex" not in document.metadata:
            self._unmarked.add((document, reading, ticket))
        else:
            self._emit(reading, ticket)

    async def _mark(self, batch: list[tuple[Document, Reading, Ticket]]) -> None:
        assert self._duplicates
        near = self.settings.parser.content.duplicates == "near"
        # All before the transaction, which other workers wait for.
        signatures = [fingerprint(document.main_text) if near else b"" for document, _, _ in batch]
        with self._duplicates.transaction():
            for (document, reading, _), signature in zip(batch, signatures, strict=True):
                home = FrontierLocation.of(document.metadata)
                crawl_id = home.crawl_id if home else ""
                repeat = self._duplicates.mark(document.url, document.digest, signature, crawl_id)
                reading.document = document.replace(duplicate=repeat.kind, duplicate_of=repeat.url)
        for _, reading, ticket in batch:
            self._emit(reading, ticket)

    def _emit(self, reading: Reading, ticket: Ticket) -> None:
        for rule in reading.withheld.values():
            DROPPED.inc(rule)
        if reading.surplus:
            DROPPED.inc("links per page", by=reading.surplus)
        for record in (reading.outlinks, reading.update, reading.document):
            if record is not None:
                ticket.emit(record)
        ticket.ack()
