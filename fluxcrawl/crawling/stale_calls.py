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
from crawlkit.parsing.reader import FUNCTION_FAILED, PARSER_FAILED
from crawlstore import pages
from crawlstore.folder import CrawlFolder
from crawlstore.link_log import LinkLog
from crawlstore.reparse_plan import PlannedPage, ReparsePlan
from fluxcrawl import results
from fluxcrawl.crawling.reparsing import planned
from topology.graph import Topology

log = logging.getLogger(__name__)

MAX_ROUNDS = 25
"""A round passes changed `data` on by one link, and a time in it would change in each."""
_FAILED = FUNCTION_FAILED, PARSER_FAILED


class StaleCalls:
    """A call is stale if it failed, or if its code, its function or its `data` has changed."""

    def __init__(self, folder: CrawlFolder, topology: Topology) -> None:
        self._folder, self._round, self._missing = folder, 0, 0
        self._callbacks = Callbacks(CallbackSettings.read(topology.config), topology.folders)

    @classmethod
    @contextlib.contextmanager
    def claimed(cls, folder: CrawlFolder, topology: Topology) -> Iterator[Self | None]:
        """None if another Kafka worker with the same folder is seeing to them."""
        with (folder.path / "parse.lock").open("a+") as lock:
            yield cls(folder, topology) if try_lock(lock) else None

    def plan_round(self, plan: ReparsePlan) -> bool:
        """False if there is nothing more to do."""
        if not (self._round or self._may_have_any()):
            return False
        self._note_digest("")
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
        if self._missing:
            log.warning(
                "%s stored pages are in no WARC file here, so your function cannot see them again. "
                "`fluxcrawl frontier requeue` asks for them anew.",
                f"{self._missing:,}",
            )
        self._note_digest(self._callbacks.digest)

    def _may_have_any(self) -> bool:
        """This spares a crawl that only resumes the reading of each page's content."""
        if self._folder.read_manifest().called_with != self._callbacks.digest:
            return True
        visits = pages.latest(results.visits(self._folder, content=False))
        return any(visit.reason in _FAILED for visit in visits)

    def _stale(self) -> Iterator[PlannedPage]:
        with contextlib.closing(LinkLog(self._folder.link_log)) as links:
            for visit in pages.latest(results.visits(self._folder)):
                content = visit.content()
                is_unreached = links.is_excluded((visit.url, visit.crawl_id))
                wanted = NOT_CALLED if is_unreached else self._callbacks.version(content.metadata)
                has_changed = first(content.metadata, keys.CALLED, wanted) != wanted
                if has_changed or (visit.reason in _FAILED and not self._round):
                    page = planned(visit, content)
                    page.metadata.update({keys.UNREACHED: ["true"]} if is_unreached else {})
                    yield page

    def _note_digest(self, digest: str) -> None:
        manifest = self._folder.read_manifest()
        if manifest.called_with != digest:
            manifest.called_with = digest
            self._folder.write_manifest(manifest)
