"""Crawl, rank and index: once, or in rounds whose ranks decide what the next round fetches."""

import contextlib
import itertools
import logging
import time
from functools import partial
from pathlib import Path

from crawlkit.extras import require
from crawlstore.folder import FolderSettings
from crawlstore.graph.pagerank import Ranking, read_crawls
from crawlstore.graph.ranks import save_ranks
from crawlstore.link_log import LinkLog
from crawlstore.processing.plugins import configured
from crawlstore.search.settings import SearchSettings
from flux.loading.classes import load_class
from flux.loading.document import FluxDocument
from fluxcrawl import results
from fluxcrawl.cli import logs, plugins
from fluxcrawl.crawling import priorities
from fluxcrawl.crawling.deployment import deploy
from fluxcrawl.crawling.saved_settings import SavedSettings
from fluxcrawl.crawling.seeding import SeedSource
from fluxcrawl.crawling.summary import result_locations
from fluxcrawl.errors import UsageError
from spouts.frontier import FrontierSpoutSettings
from spouts.page_limits import count_stored
from topology import clock

log = logging.getLogger(__name__)


class IndexingRounds:
    """Runs `crawl --index`. Bad settings are refused on creation, before the first request."""

    def __init__(self, document: FluxDocument, pages_each: int | None) -> None:
        require("tantivy", "search", "indexing")
        self._document, self._pages_each = document, pages_each
        config, folders = document.config, [*document.folders, Path()]
        self._folder = FolderSettings.read(config).folder
        self._spout = FrontierSpoutSettings.read(config)
        self._frontier = self._spout.frontier
        if pages_each and not self._frontier.directory:
            raise UsageError("--index-every needs the embedded frontier. Use --index.")
        with plugins.explained():
            self._search = SearchSettings.read(config)
            classes = self._search.scorer_classes(partial(load_class, folders=folders))
            self._scorers = configured(classes, config, folders)

    def run(self, seeds: SeedSource, to_save: SavedSettings) -> None:
        done, began = self._completed(), time.monotonic()
        for number in itertools.count(1):
            document = self._document
            if self._pages_each:
                log.info("Round %d", number)
                document = self._round(self._pages_each, done, time.monotonic() - began)
            finished = deploy(document, seeds, to_save, until_idle=True, is_round=True)
            if finished is None:
                log.info("The latest pages are not ranked or indexed yet.")
                break
            done = self._completed() if self._spout.links.requisites.enabled else done + finished
            goes_on = bool(self._pages_each and finished and self._has_more(done))
            if goes_on:  # Or the next round would take this for a new try, and hurry the retries.
                manifest = self._folder.read_manifest()
                manifest.finished = False
                self._folder.write_manifest(manifest)
            self._rank()
            self._index()
            if not goes_on:
                break
            seeds = SeedSource([], [], document.config)
        logs.say("\n".join(result_locations(self._folder)))

    def _round(self, size: int, done: int, elapsed_s: float) -> FluxDocument:
        """The flux for one round.

        The user's limits on pages and time are for all rounds together.
        """
        most, run_s = self._spout.max_pages, self._spout.run_limits.run_s
        size = size if most is None else min(size, most - done)
        limits = {
            "crawl.max.pages": max(self._completed() + size, 1),
            "crawl.max.run.secs": run_s and max(round(run_s - elapsed_s), 1),
        }
        return self._document.with_config(limits)

    def _has_more(self, done: int) -> bool:
        with results.frontier_of(self._folder) as store:
            due = store.next_due(self._frontier.crawl_id) if store else None
        if due is None or due > clock.now() + self._spout.horizon_s:
            return False
        return self._spout.max_pages is None or done < self._spout.max_pages

    def _completed(self) -> int:
        """What the spout will count towards `crawl.max.pages`."""
        if self._spout.links.requisites.enabled:
            if not self._folder.link_log.exists():
                return 0
            with contextlib.closing(LinkLog(self._folder.link_log)) as links:
                return count_stored(links, self._folder, self._spout.partition.mode)
        with results.frontier_of(self._folder) as store:
            return store.stats(self._frontier.crawl_id).completed if store else 0

    def _rank(self) -> None:
        rankings = {name: Ranking(crawl) for name, crawl in read_crawls(self._folder).items()}
        save_ranks(self._folder.ranks, rankings)
        if self._pages_each and self._frontier.directory:
            priorities.prioritize(self._frontier.directory, rankings)
        logs.say(f"Pages ranked: {sum(map(len, rankings.values())):,}.")

    def _index(self) -> None:
        from crawlstore.search.building import update_index  # Needs the extra.

        with plugins.explained():
            indexed, *_ = update_index(self._folder, self._search, self._scorers)
        logs.say(f"Pages in the index: {indexed:,}.")
