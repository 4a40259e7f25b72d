"""Brings what a folder has stored in line with the settings of the run that is about to start."""

import contextlib
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from crawlkit.callbacks.settings import CallbackSettings
from crawlkit.extraction.stage import ExtractionSettings
from crawlstore.folder import FolderSettings
from crawlstore.link_log import LinkLog
from crawlstore.retention.record import Deleted
from flux.loading.building import build
from flux.loading.document import FluxDocument, entries_of, layered
from fluxcrawl import results
from fluxcrawl.crawling import reparsing
from fluxcrawl.crawling.rejudging import exclude_followed, rejudge
from fluxcrawl.crawling.settings_digests import link_digest, parser_digest
from frontier_server.access import FrontierSettings
from frontier_server.sqlite.store import SqliteFrontierStore

log = logging.getLogger(__name__)

Run = Callable[[FluxDocument], bool]
"""Runs a topology until it is idle. False if the user stopped it."""

_UNDER_WAY = "under way"
_INCOMPLETE = "incomplete "
"""Precedes the digest in a link log that began after the crawl's first pages."""
_EARLIER = "earlier "
"""Precedes the digest of pages that another release may have read, with other text as a result."""
# Rules that drop a link before it reaches the link log.
_UNLOGGED_RULES = ("unusable", "too old", "sitemap.strict")


class Reconfiguration:
    """Parses pages and judges links again if the settings for them have changed.

    Each step is marked as under way until it is over, so the next run repeats one that was
    interrupted.
    """

    def __init__(
        self, document: FluxDocument, before: Mapping[str, Any] | None, *, alone: bool
    ) -> None:
        """`before` is the last run's settings. Call this before the saved ones are replaced."""
        self._document, self._alone = document, alone
        self._folder = folder = FolderSettings.read(document.config).folder
        self._has_functions = bool(CallbackSettings.read(document.config).entry)
        self._link_digest = link_digest(document)
        self._parser_digest = parser_digest(document)
        has_pages = before is not None and bool(folder.page_files() or folder.warc.is_dir())
        # What stored pages were read with, as far as a folder without digests can tell.
        earlier = layered(document.own_entries, entries_of(before or {}, None))
        old = replace(document, entries=earlier) if has_pages else document
        with contextlib.closing(LinkLog(folder.link_log, sync=True)) as links:
            self._judged_with = links.judged_with()
        if not self._judged_with:
            self._mark_links(_INCOMPLETE * has_pages + link_digest(old))
        manifest = folder.read_manifest()
        extractors = ExtractionSettings.read(document.config).extractors
        named = sorted({*manifest.extractors, *map(str, extractors)})
        if not manifest.parsed_with:
            manifest.has_unknown_settings = has_pages or not alone
            manifest.parsed_with = _EARLIER * has_pages + parser_digest(old)
        elif named == manifest.extractors:
            return
        manifest.extractors = named
        folder.write_manifest(manifest)

    @property
    def lacks_links(self) -> bool:
        """Whether some stored pages are not in the link log."""
        return self._judged_with.startswith(_INCOMPLETE)

    def apply(self, run: Run) -> bool:
        """Do what the changed settings require. Returns False if the user stopped it."""
        manifest, lacks_links = self._folder.read_manifest(), self.lacks_links
        links_differ = self._judged_with.removeprefix(_INCOMPLETE) != self._link_digest
        links_differ |= manifest.must_rejudge
        # A revisit would take another reading of the same page for a change.
        parsed_with = manifest.parsed_with.removeprefix("" if manifest.schedule else _EARLIER)
        parser_differs = parsed_with != self._parser_digest
        if self._alone and (parser_differs or (links_differ and lacks_links)):
            # Filters that the folder never knew hold until the user changes a link setting.
            links_differ |= not (lacks_links and manifest.has_unknown_settings)
            if links_differ:
                self._mark_links(_INCOMPLETE * lacks_links + _UNDER_WAY)
            if self._has_functions:
                exclude_followed(build(self._document))
            if (missing := self._reparse(run, with_redirects=lacks_links)) is None:
                return False
            lacks_links = lacks_links and missing > 0
        if links_differ:
            self._mark_links(_INCOMPLETE * lacks_links + _UNDER_WAY)
            self._rejudge()
            self._mark_links(_INCOMPLETE * lacks_links + self._link_digest)
        return not self._has_functions or self._call_again(run)

    def pass_on_revisits(self, run: Run) -> None:
        """Call the functions of the pages to which a revisited page now gives other `data`."""
        if self._has_functions and self._alone and self._folder.read_manifest().schedule:
            judged_with = self._judged_with
            self.note_link_paths()
            self._mark_links(judged_with)
            self._call_again(run, has_new_data=True)

    def note_link_paths(self) -> None:
        """Note in the link log the path to each URL that has offered no links of its own."""
        self._mark_links(_INCOMPLETE * self.lacks_links + _UNDER_WAY)
        rejudge(build(self._document), has_all_pages=self._alone)

    def _call_again(self, run: Run, *, has_new_data: bool = False) -> bool:
        """Call the user's functions for the stored pages whose last call no longer holds.

        Those calls may give other pages another function or other `data`, so it takes rounds.
        """
        from fluxcrawl.crawling.stale_calls import StaleCalls  # Loads the selectors.

        folder, topology, judged_with = self._folder, build(self._document), self._judged_with
        with StaleCalls.claimed(folder, topology) as stale:
            if not (stale and (has_new_data or stale.may_exist())):
                return True
            if stale.were_interrupted:
                self._renew_tracks()
            while True:
                with reparsing.new_plan() as plan:
                    if not stale.plan_round(plan) or not (
                        flux := reparsing.reparsing_flux(self._document, plan)
                    ):
                        stale.finish()
                        return True
                    self._mark_links(_INCOMPLETE * self.lacks_links + _UNDER_WAY)
                    if self._alone:
                        exclude_followed(topology)
                    if not run(flux):
                        return False
                    reparsing.drop_replaced(folder, plan)
                self._renew_tracks()
                self._rejudge()
                self._mark_links(judged_with)

    def _rejudge(self) -> None:
        log.info("Judging the links that were found by the present settings.")
        new_links, dropped = rejudge(build(self._document), has_all_pages=self._alone)
        if new_links:
            log.info("Links that are now queued: %s.", f"{new_links:,}")
        if self._alone:
            manifest = self._folder.read_manifest()
            unlogged = {k: n for k, n in manifest.dropped_links.items() if k in _UNLOGGED_RULES}
            manifest.dropped_links, manifest.must_rejudge = unlogged | dropped, False
            self._folder.write_manifest(manifest)

    def _reparse(self, run: Run, *, with_redirects: bool) -> int | None:
        """Parse the stored pages again. Returns how many are in no archive, or None if stopped."""
        folder = self._folder
        self._mark_pages(_UNDER_WAY)
        with reparsing.new_plan() as plan:
            plan.add(reparsing.stored_pages(folder, redirects=with_redirects))
            plan.locate(results.warc_files(folder))
            flux, count = reparsing.reparsing_flux(self._document, plan), plan.count(archived=True)
            if flux and (count or with_redirects):
                log.info("Stored pages to read again, with the new settings: %s.", f"{count:,}")
                if not run(flux):
                    return None
                reparsing.drop_replaced(folder, plan)
            if missing := plan.count(archived=False):
                if note := Deleted.read_or_empty(folder).archives_note:
                    log.warning("%s", note)
                log.warning(
                    "%s stored pages are in no WARC file, so the new settings reach them only when "
                    "they are fetched again. `fluxcrawl frontier requeue` asks for that.",
                    f"{missing:,}",
                )
        self._renew_tracks()
        self._mark_pages(self._parser_digest)
        return missing

    def _renew_tracks(self) -> None:
        if directory := FrontierSettings.read(self._document.config).directory:
            with SqliteFrontierStore(directory) as store:
                if self._folder.read_manifest().schedule:
                    reparsing.renew_tracks(self._folder, store)

    def _mark_links(self, digest: str) -> None:
        self._judged_with = digest
        with contextlib.closing(LinkLog(self._folder.link_log, sync=True)) as links:  # noqa: SIM117
            with links.transaction():
                links.set_judged_with(digest)

    def _mark_pages(self, digest: str) -> None:
        manifest = self._folder.read_manifest()
        manifest.parsed_with = digest
        self._folder.write_manifest(manifest)
