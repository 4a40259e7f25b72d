"""Crawl, rank and index: once, or in rounds whose ranks decide what the next round fetches."""

import itertools
import logging
from functools import partial
from pathlib import Path

import flux
from crawlkit.extras import require
from crawlstore.folder import FolderSettings
from crawlstore.graph.pagerank import Ranking, read_crawls
from crawlstore.graph.ranks import save_ranks
from crawlstore.processing.plugins import configured
from crawlstore.search.settings import SearchSettings
from fluxcrawl import logs, plugins, priorities, results
from fluxcrawl.deployment import deploy
from fluxcrawl.errors import UsageError
from fluxcrawl.seeding import SeedSource
from fluxcrawl.summary import whereabouts
from frontier_client import FrontierStats
from frontier_server.access import FrontierSettings
from spouts.frontier import FrontierSpoutSettings

log = logging.getLogger(__name__)


class Rounds:
    """Whatever is missing or mistyped is refused here, before the first request."""

    def __init__(self, document: flux.FluxDocument, pages_each: int | None) -> None:
        require("tantivy", "search", "indexing")
        self._document, self._pages_each = document, pages_each
        config, folders = document.config, [*document.folders, Path()]
        self._folder = FolderSettings.read(config).folder
        self._frontier = FrontierSettings.read(config)
        if pages_each and not self._frontier.directory:
            raise UsageError("--index-every needs the embedded frontier. Use --index.")
        with plugins.explained():
            self._search = SearchSettings.read(config)
            classes = self._search.scorer_classes(partial(flux.load_class, folders=folders))
            self._scorers = configured(classes, config, folders)

    def run(self, seeds: SeedSource) -> None:
        config, size = self._document.config, self._pages_each
        most, done = FrontierSpoutSettings.read(config).max_pages, self._stats().completed
        for number in itertools.count(1):
            document = self._document
            if size:
                log.info("Round %d", number)
                size = size if most is None else max(min(size, most - done), 0)
                limit = self._stats().completed + size if size else most
                document = document.with_config({"crawl.max.pages": limit})
            finished = deploy(document, seeds, until_idle=True, is_round=True)
            if finished is None:
                log.info("The pages of this round are not ranked or indexed yet.")
                break
            done += finished
            goes_on = bool(size and finished >= size and done != most and self._stats().scheduled)
            if goes_on:  # Or the next round would take this for a new try, and hurry the retries.
                manifest = self._folder.read_manifest()
                manifest.finished = False
                self._folder.write_manifest(manifest)
            self._rank()
            self._index()
            if not goes_on:
                break
            seeds = SeedSource([], [], config)
        logs.say("\n".join(whereabouts(self._folder)))

    def _stats(self) -> FrontierStats:
        with results.frontier_of(self._folder) as store:
            return store.stats(self._frontier.crawl_id) if store else FrontierStats()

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
