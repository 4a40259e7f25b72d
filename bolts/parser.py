"""Turns pages into documents, and reports their links."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future

from bolts.duplicate_marker import DuplicateMarker
from crawlkit.extraction.stage import UNCONVERTED
from crawlkit.links.scope import DROPPED
from crawlkit.metadata import REPARSED
from crawlkit.parsing.reader import FUNCTION_FAILED, PageParser, ParseResult
from crawlkit.parsing.sandbox import ParserSandbox
from crawlkit.parsing.sandbox_process import ParserArguments, StartError
from crawlkit.parsing.settings import ParserSettings
from crawlkit.parsing.truncation import CUT_PAGES, cut_parts
from crawlkit.records import Document, Outlinks, Page, StatusUpdate
from crawlkit.urls import address_of
from crawlstore.database import StoreError
from crawlstore.folder import FolderSettings
from frontier_client import FrontierError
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
# One mistake in a function may fail every page. The page store has them all.
LOGGED_FAILURES_A_LINE = 3


class ParserBoltSettings(Settings):
    parser: ParserSettings = group(ParserSettings)
    folder: FolderSettings = group(FolderSettings)


class ParserBolt(ManualBolt):
    """Parses pages. One that no parser can read passes through as a document without text.

    With `crawl.parse` it also calls the user's functions, since they select from its tree.
    """

    outputs = {"default": Document, "status": Outlinks | StatusUpdate}
    settings: ParserBoltSettings
    fatal_errors = (StartError, StoreError, FrontierError)

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        try:
            PageParser(self.settings.parser, topology.folders, topology.load_class)
        except SettingsError as error:
            yield from error.problems

    async def open(self) -> None:
        settings, context = self.settings.parser, self.context
        self._arguments = ParserArguments(settings, context.folders, context.load_class)
        self._reader = PageParser(*self._arguments)
        self._sandbox = ParserSandbox()
        self._tree_timeout_s = EngineSettings.read(context.config).timeout_s
        self._duplicates: DuplicateMarker | None = None
        if (mode := settings.content.duplicates) != "none":
            folder = self.settings.folder.folder
            self._duplicates = DuplicateMarker(folder, context.config, near=mode == "near")
        self._unmarked = Batcher(
            "duplicates", self._mark, context, size=MARK_PAGES, wait_s=MARK_WAIT_S
        )
        self._failures = Counter[str]()
        self._closed = False

    def accept(self, page: Page, ticket: Ticket) -> None:
        if screened := self._reader.screen(page):
            self._emit(screened, ticket)
        elif parsed := self._reader.parse_in_worker(page):
            self._finish(parsed, ticket)
        else:
            sandbox = self.settings.parser.sandbox
            limit_s = sandbox.limit_s(len(page.content), self._tree_timeout_s)
            job = self._sandbox.parse(self._arguments, page, limit_s, ticket.deadline, WAIT_S)
            if job.done():
                self._returned(job, ticket)
            else:
                later = asyncio.get_running_loop().call_soon_threadsafe
                job.add_done_callback(lambda _: later(self._returned, job, ticket))

    def flush(self) -> None:
        self._unmarked.flush()

    async def close(self) -> None:
        self._closed = True
        self._sandbox.close()
        await self._unmarked.close()
        if self._duplicates:
            await self._duplicates.close()

    def _returned(self, job: Future[ParseResult | None], ticket: Ticket) -> None:
        if self._closed:
            return
        try:
            if parsed := job.result():
                self._finish(parsed, ticket)
            else:
                ticket.fail("too many slow pages are waiting", own_fault=False)
        except self.fatal_errors as error:
            self.context.abort(error)
            ticket.fail(str(error), own_fault=False)
        except Exception as error:
            log.exception("a parsed page could not be sent on")
            ticket.fail(f"{type(error).__name__}: {error}"[:300])

    def _finish(self, parsed: ParseResult, ticket: Ticket) -> None:
        parsed = self._reader.complete(parsed)
        for part in cut_parts(parsed.document) if parsed.document else ():
            CUT_PAGES.inc(part)
        if parsed.update and parsed.update.reason == FUNCTION_FAILED:
            self._log_failure(parsed.update)
        document = parsed.document
        if document and document.extraction and document.extraction.unconverted:
            UNCONVERTED.inc(by=sum(count for _, _, count, _ in document.extraction.unconverted))
        # Whoever drops both noindex pages and duplicates would be left with no copy.
        if self._duplicates and document and "robots.noindex" not in document.metadata:
            self._unmarked.add((document, parsed, ticket))
        else:
            self._emit(parsed, ticket)

    def _log_failure(self, update: StatusUpdate) -> None:
        if REPARSED in update.metadata:  # New `data` may be on its way. `StaleCalls` reports it.
            return
        self._failures[line := update.detail.partition(": ")[0]] += 1
        if self._failures[line] <= LOGGED_FAILURES_A_LINE:
            log.error("%s: %s", address_of(update.url), update.detail)

    async def _mark(self, batch: list[tuple[Document, ParseResult, Ticket]]) -> None:
        assert self._duplicates
        repeats = await self._duplicates.mark([document for document, _, _ in batch])
        for (document, parsed, ticket), repeat in zip(batch, repeats, strict=True):
            parsed.document = document.replace(duplicate=repeat.kind, duplicate_of=repeat.url)
            self._emit(parsed, ticket)

    def _emit(self, parsed: ParseResult, ticket: Ticket) -> None:
        for rule in parsed.withheld.values():
            DROPPED.inc(rule)
        if parsed.surplus:
            DROPPED.inc("links per page", by=parsed.surplus)
        for record in (parsed.outlinks, parsed.update, parsed.document):
            if record is not None:
                ticket.emit(record)
        ticket.ack()
