"""Finds the stored pages for which a user's function must be called again."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Self

from crawlkit import metadata as keys
from crawlkit.callbacks.settings import CallbackSettings
from crawlkit.callbacks.stage import NOT_CALLED, Callbacks
from crawlkit.file_lock import try_lock
from crawlkit.metadata import first
from crawlkit.parsing.reader import FUNCTION_FAILED, PARSER_CRASHED, PARSER_FAILED, PARSER_TIMED_OUT
from crawlkit.urls import address_of
from crawlstore import pages
from crawlstore.folder import CrawlFolder
from crawlstore.link_log import LinkLog
from crawlstore.pages import Content, Visit
from crawlstore.reparse_plan import PlannedPage, ReparsePlan
from fluxcrawl import results
from fluxcrawl.crawling.reparsing import planned
from topology.graph import Topology

log = logging.getLogger(__name__)

MAX_ROUNDS = 25
"""A round passes changed `data` on by one link, and a time in it would change in each."""
_FAILED = FUNCTION_FAILED, PARSER_FAILED, PARSER_TIMED_OUT, PARSER_CRASHED
_UNDER_WAY = "under way"
_FAILURES_SHOWN = 5


class StaleCalls:
    """A call is stale if it failed, or if its code, its function or its `data` has changed."""

    def __init__(self, folder: CrawlFolder, topology: Topology) -> None:
        self._folder, self._round, self._missing = folder, 0, 0
        self._callbacks = Callbacks(CallbackSettings.read(topology.config), topology.folders)
        self.were_interrupted = folder.read_manifest().called_with == _UNDER_WAY
        self._failures, self._examples = 0, dict[str, str]()

    @classmethod
    @contextlib.contextmanager
    def claimed(cls, folder: CrawlFolder, topology: Topology) -> Iterator[Self | None]:
        """None if another Kafka worker with the same folder is seeing to them."""
        with (folder.path / "parse.lock").open("a+") as lock:
            yield cls(folder, topology) if try_lock(lock) else None

    def plan_round(self, plan: ReparsePlan) -> bool:
        """False if there is nothing more to do."""
        self._note_digest(_UNDER_WAY)
        plan.add(self._stale())
        if plan.count(archived=False):
            plan.locate(results.warc_files(self._folder))
        count, self._missing = plan.count(archived=True), plan.count(archived=False)
        self._round += 1
        if count and self._round > MAX_ROUNDS:
            log.warning("The `data` of %s pages keeps changing, and stays as it is.", f"{count:,}")
            return False
        if count:
            log.info("Stored responses to give to your function again: %s.", f"{count:,}")
        return bool(count)

    def finish(self) -> None:
        for example in self._examples.values():
            log.error("%s", example)
        if self._failures:
            log.error("Stored responses on which your function fails: %s.", f"{self._failures:,}")
        if self._missing:
            log.warning(
                "%s stored pages are in no WARC file here, so your function cannot see them again. "
                "`fluxcrawl frontier requeue` asks for them anew.",
                f"{self._missing:,}",
            )
        self._note_digest(self._callbacks.digest)

    def may_exist(self) -> bool:
        """This spares a crawl that only resumes the reading of each page's content."""
        if self._folder.read_manifest().called_with != self._callbacks.digest:
            return True
        visits = pages.latest(results.visits(self._folder, content=False))
        return any(visit.reason in _FAILED for visit in visits)

    def _stale(self) -> Iterator[PlannedPage]:
        self._failures, self._examples = 0, {}
        with contextlib.closing(LinkLog(self._folder.link_log)) as links:
            for visit in pages.latest(results.visits(self._folder)):
                content = visit.content()
                is_unreached = links.is_excluded((visit.url, visit.crawl_id))
                if self._has_changed(content, is_unreached) or (
                    not self._round and self._is_unfinished(visit, content, links)
                ):
                    page = planned(visit, content)
                    page.metadata.update({keys.UNREACHED: ["true"]} if is_unreached else {})
                    yield page
                elif visit.reason == FUNCTION_FAILED:
                    self._note_failure(visit)

    def _has_changed(self, content: Content, is_unreached: bool) -> bool:
        wanted = NOT_CALLED if is_unreached else self._callbacks.version(content.metadata)
        made = first(content.metadata, keys.CALLED, wanted)
        if self._round:  # The code is current, though a constant such as the time may vary.
            return made.rpartition(".")[2] != wanted.rpartition(".")[2]
        return made != wanted

    def _is_unfinished(self, visit: Visit, content: Content, links: LinkLog) -> bool:
        """Whether the call failed, or a kill came between the storing of its page and its links."""
        if visit.reason in _FAILED:
            return True
        made = first(content.metadata, keys.CALLED, NOT_CALLED)
        if not self.were_interrupted or made == NOT_CALLED:
            return False
        entries = links.entries((visit.url, visit.crawl_id))
        logged = {first(entry.page.metadata, keys.CALLED) for entry in entries}
        return logged != {made} if logged else bool(content.links)

    def _note_failure(self, visit: Visit) -> None:
        self._failures += 1
        if len(self._examples) < _FAILURES_SHOWN:
            line = visit.detail.partition(": ")[0]
            self._examples.setdefault(line, f"{address_of(visit.url)}: {visit.detail}")

    def _note_digest(self, digest: str) -> None:
        manifest = self._folder.read_manifest()
        if manifest.called_with != digest:
            manifest.called_with = digest
            self._folder.write_manifest(manifest)
