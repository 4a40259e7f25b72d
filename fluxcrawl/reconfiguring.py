"""Brings what a folder has stored in line with the settings of the run that is about to start."""

import contextlib
import hashlib
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from crawlkit.content.settings import ParserSettings
from crawlkit.discovery.settings import FeedSettings, SitemapSettings
from crawlkit.http.credentials import CredentialSettings
from crawlkit.http.settings import AgentSettings
from crawlkit.links.policy import LinkSettings
from crawlstore.folder import FolderSettings
from crawlstore.link_log import LinkLog
from flux.building import build
from flux.document import FluxDocument, entries_of
from flux.named_files import filter_files
from fluxcrawl import reparsing
from fluxcrawl.rejudging import rejudge
from frontier_server.access import FrontierSettings
from frontier_server.store import FrontierStore
from topology.settings import Declaration, Settings, SettingsError

log = logging.getLogger(__name__)

Run = Callable[[FluxDocument], bool]
"""Runs a topology until it is idle. False if the user stopped it."""

_UNDER_WAY = "under way"
_INCOMPLETE = "incomplete "
"""Precedes the digest in a link log that began after the crawl's first pages."""
# Rules that drop a link before it reaches the link log.
_UNLOGGED_RULES = ("unusable", "too old", "sitemap.strict")


class Reconfiguration:
    """Each step is marked as under way until it is over, so the next run repeats a broken one."""

    def __init__(
        self, document: FluxDocument, before: Mapping[str, Any] | None, *, alone: bool
    ) -> None:
        """`before` are the last run's settings. Call it before they are replaced."""
        self._document, self._alone = document, alone
        self._folder = folder = FolderSettings.read(document.config).folder
        self._link_digest = _digest(document, _link_keys())
        self._parser_digest = _digest(document, _parser_keys())
        has_pages = bool(folder.page_files()) and before is not None
        old = replace(document, entries=entries_of(before, None)) if before is not None else None
        with contextlib.closing(LinkLog(folder.link_log, sync=True)) as links:
            self._judged_with = links.judged_with()
        if not self._judged_with:
            incomplete = old and has_pages and _INCOMPLETE + _digest(old, _link_keys())
            self._mark_links(incomplete or self._link_digest)
        manifest = folder.read_manifest()
        if not manifest.parsed_with:
            manifest.has_unknown_settings = has_pages or not alone
            manifest.parsed_with = _digest(old if old and has_pages else document, _parser_keys())
            folder.write_manifest(manifest)

    def apply(self, run: Run) -> bool:
        """False if the user stopped it."""
        links_differ = self._judged_with.removeprefix(_INCOMPLETE) != self._link_digest
        links_differ |= self._folder.read_manifest().must_rejudge
        lacks_links = self._judged_with.startswith(_INCOMPLETE)
        parser_differs = self._folder.read_manifest().parsed_with != self._parser_digest
        if self._alone and (parser_differs or (links_differ and lacks_links)):
            self._mark_links(_INCOMPLETE * lacks_links + _UNDER_WAY)
            if not self._reparse(run, with_redirects=lacks_links):
                return False
            links_differ = True
        if links_differ:
            self._mark_links(_UNDER_WAY)
            self._rejudge()
            self._mark_links(self._link_digest)
        return True

    def note_routes(self) -> None:
        """Note in the link log the way to each URL that has offered no links of its own."""
        judged_with = self._judged_with
        self._mark_links(_INCOMPLETE * judged_with.startswith(_INCOMPLETE) + _UNDER_WAY)
        rejudge(build(self._document), has_all_pages=self._alone)

    def _rejudge(self) -> None:
        new_links, dropped = rejudge(build(self._document), has_all_pages=self._alone)
        if new_links:
            log.info("%s of the links that were found are now queued.", f"{new_links:,}")
        if self._alone:
            manifest = self._folder.read_manifest()
            unlogged = {k: n for k, n in manifest.dropped_links.items() if k in _UNLOGGED_RULES}
            manifest.dropped_links, manifest.must_rejudge = unlogged | dropped, False
            self._folder.write_manifest(manifest)

    def _reparse(self, run: Run, *, with_redirects: bool) -> bool:
        folder = self._folder
        self._mark_pages(_UNDER_WAY)
        with reparsing.new_plan() as plan:
            plan.add(reparsing.stored_pages(folder, redirects=with_redirects))
            plan.locate(reparsing.archives(folder))
            flux, count = reparsing.reparsing_flux(self._document, plan), plan.count(archived=True)
            if flux and (count or with_redirects):
                log.info("Reading %s stored pages again, with the new settings.", f"{count:,}")
                if not run(flux):
                    return False
                reparsing.drop_replaced(folder, plan)
            if missing := plan.count(archived=False):
                log.warning(
                    "%s stored pages are in no WARC file, so the new settings reach them only when "
                    "they are fetched again. `fluxcrawl frontier requeue` asks for that.",
                    f"{missing:,}",
                )
        if directory := FrontierSettings.read(self._document.config).directory:
            with FrontierStore(directory) as store:
                if folder.read_manifest().schedule:
                    reparsing.renew_tracks(folder, store)
        self._mark_pages(self._parser_digest)
        return True

    def _mark_links(self, digest: str) -> None:
        self._judged_with = digest
        with contextlib.closing(LinkLog(self._folder.link_log, sync=True)) as links:  # noqa: SIM117
            with links.transaction():
                links.set_judged_with(digest)

    def _mark_pages(self, digest: str) -> None:
        manifest = self._folder.read_manifest()
        manifest.parsed_with = digest
        self._folder.write_manifest(manifest)


def _link_keys() -> list[Declaration]:
    return _declared([LinkSettings])


def _parser_keys() -> list[Declaration]:
    # Discovery takes robots.txt, which is not archived.
    of_requests = _declared([AgentSettings, CredentialSettings])
    unrelated = {"sitemap.discovery", *(it.key for it in of_requests)}
    declared = _declared([ParserSettings, SitemapSettings, FeedSettings])
    return [it for it in declared if it.key not in unrelated]


def _declared(groups: Iterable[type[Settings]]) -> list[Declaration]:
    by_key = {it.key: it for group in groups for it in group.declarations() if not it.secret}
    return [by_key[key] for key in sorted(by_key)]


def _digest(document: FluxDocument, keys: list[Declaration]) -> str:
    """Of those settings that are not at their defaults, and of the files that they name."""
    digest, config = hashlib.sha256(), document.config
    given = [key for key in keys if any(map(key.matches, config))]
    for key in given:
        with contextlib.suppress(SettingsError):  # Only an earlier release's value can be bad.
            if (value := key.value_in(config)) != key.default:
                digest.update(ascii((key.key, value)).encode())
    entries = [entry for entry in document.entries if any(it.matches(entry.key) for it in given)]
    for _, file in sorted(filter_files(replace(document, entries=entries, members={})).items()):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:20]
