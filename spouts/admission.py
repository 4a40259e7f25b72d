"""Checks each URL that the frontier hands out against what has changed since it was queued."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crawlkit import metadata as keys
from crawlkit.links.filters.conditions import URL_TESTS, FilterClauses, LinkCandidate, Located, Test
from crawlkit.links.policy import LinkSettings
from crawlkit.links.scope import DROPPED
from crawlkit.links.shortest_paths import LinkPath, is_seed
from crawlkit.metadata import number
from crawlkit.urls import normalize
from crawlstore.folder import CrawlFolder
from crawlstore.link_log import EXCLUDED, LinkLog, withdrawn_by
from frontier_client import Frontier, FrontierUrl, KnownUrl
from frontier_server import EmbeddedFrontier
from spouts.page_limits import OVER_LIMIT, PageLimits
from topology import clock


class Admission:
    """Updates a URL's metadata if a shorter path to it was found, and withdraws excluded URLs.

    The link log keeps a withdrawn URL, which is queued again when the settings allow it.
    """

    def __init__(
        self,
        frontier: Frontier,
        links: LinkSettings,
        folder: CrawlFolder,
        folders: Sequence[Path],
        limits: PageLimits | None = None,
    ) -> None:
        self._frontier, self._path = frontier, folder.link_log
        self._max_depth = links.scope.max_depth
        self._tracks_depth = links.metadata.track_depth
        self._filter = _filter_for_queued_urls(links.filters, folders)
        self._log: LinkLog | None = None
        self._has_exclusions = False
        self._links, self._limits = links, limits
        if limits:
            limits.open(self._opened(), folder)

    async def restore_surplus(self) -> None:
        """Queue again the pages that were withdrawn at a page limit."""
        if not (self._log or os.path.isfile(self._path)):  # noqa: PTH113
            return
        log = self._opened()
        surplus = withdrawn_by(self._path, OVER_LIMIT) if log.has("withdrawn") else iter(())
        while urls := list(itertools.islice(surplus, 1000)):
            if isinstance(self._frontier, EmbeddedFrontier):
                await self._frontier.discover(urls)
            else:
                await self._frontier.update([KnownUrl(url, clock.now()) for url in urls])
            with log.transaction():
                log.restored((url.url, url.crawl_id) for url in urls)

    def close(self) -> None:
        if self._log:
            self._log.close()

    def counted_as_done(self) -> int:
        """How many of the frontier's completed URLs were only withdrawn."""
        if isinstance(self._frontier, EmbeddedFrontier) or not os.path.isfile(self._path):  # noqa: PTH113
            return 0
        return self._opened().count("withdrawn")

    async def admit(self, urls: list[FrontierUrl]) -> list[FrontierUrl]:
        if not urls:
            return urls
        urls = self._rerouted(urls)
        if not (self._has_exclusions or self._filter or self._max_depth >= 0 or self._limits):
            return urls
        rules = self._refusals(urls)
        if refused := [(url, rule) for url, rule in zip(urls, rules, strict=True) if rule]:
            await self._withdraw(refused)
        return [url for url, rule in zip(urls, rules, strict=True) if not rule]

    def _opened(self) -> LinkLog:
        if self._log is None:
            self._log = LinkLog(self._path, sync=True)
            self._has_exclusions = self._log.has("excluded")
        return self._log

    def _rerouted(self, urls: list[FrontierUrl]) -> list[FrontierUrl]:
        if not (self._log or os.path.isfile(self._path)):  # noqa: PTH113 - It never raises.
            return urls
        if not (link_paths := self._opened().link_paths_to([url.url for url in urls])):
            return urls
        return [
            FrontierUrl(url.url, url.key, url.crawl_id, link_path.applied_to(url.metadata))
            if (link_path := link_paths.get((url.url, url.crawl_id)))
            else url
            for url in urls
        ]

    def _refusals(self, urls: list[FrontierUrl]) -> list[str | None]:
        rules = [self._refusal(url) for url in urls]
        if self._limits:
            allowed = (url for url, rule in zip(urls, rules, strict=True) if not rule)
            pages = [url for url in allowed if not self._is_requisite(url)]
            surplus = {id(url) for url in self._limits.surplus(self._opened(), pages)}
            return [
                OVER_LIMIT if id(url) in surplus else rule
                for url, rule in zip(urls, rules, strict=True)
            ]
        return rules

    def _is_requisite(self, url: FrontierUrl) -> bool:
        return self._links.requisites.enabled and (
            keys.REQUISITE in url.metadata
            or bool(self._opened().requisite_kind((url.url, url.crawl_id)))
        )

    def _refusal(self, url: FrontierUrl) -> str | None:
        metadata = url.metadata
        # Where depth is not tracked, only seeds have one.
        if is_seed(metadata) and (self._tracks_depth or keys.DEPTH in metadata):
            return None
        if self._has_exclusions and self._opened().is_excluded((url.url, url.crawl_id)):
            return EXCLUDED
        if self._is_requisite(url):
            return None
        if keys.MAX_DEPTH not in metadata and 0 <= self._max_depth < number(metadata, keys.DEPTH):
            return "depth"
        if self._filter and not keys.is_sitemap(metadata):
            link = LinkCandidate(normalize(url.url) or url.url, metadata)
            if clause := self._filter.refusal(link):
                return f"filters.links: {clause}"
        return None

    async def _withdraw(self, refused: list[tuple[FrontierUrl, str]]) -> None:
        log, urls = self._opened(), [url for url, _ in refused]
        with log.transaction():  # First, so that a kill cannot lose them.
            for url, rule in refused:
                log.withdraw(url, rule)
                if rule == OVER_LIMIT:
                    self._keep_path(url)
                elif rule != EXCLUDED:  # That was counted when the links were judged again.
                    DROPPED.inc(rule)
        if isinstance(self._frontier, EmbeddedFrontier):
            self._frontier.store.forget(urls)
        else:
            await self._frontier.update([KnownUrl(url, None) for url in urls])
        # Meanwhile a new link may have brought one of them back into scope.
        urls = self._rerouted(urls)
        if allowed := [
            url for url, rule in zip(urls, self._refusals(urls), strict=True) if not rule
        ]:
            await self._frontier.update([KnownUrl(url, clock.now()) for url in allowed])
            with log.transaction():
                log.restored((url.url, url.crawl_id) for url in allowed)

    def _keep_path(self, url: FrontierUrl) -> None:
        """The URL may come back by a longer path or as a requisite, and must stay this page."""
        log, name = self._opened(), (url.url, url.crawl_id)
        link_path = LinkPath(url.metadata, self._links.metadata.transfer, self._max_depth)
        if not (noted := log.link_path(name)) or link_path.distance < noted.distance:
            log.set_link_path(name, link_path, pending=False)


def _filter_for_queued_urls(spec: Any, folders: Sequence[Path]) -> FilterClauses[Located] | None:
    """The link filter, or None if it tests the linking page's metadata, which queued URLs lack."""
    tests_metadata = False

    def metadata_test(argument: Any, folders: Sequence[Path]) -> Test[Located]:
        nonlocal tests_metadata
        tests_metadata = True
        return URL_TESTS["metadata"](argument, folders)

    built = FilterClauses(spec, URL_TESTS | {"metadata": metadata_test}, folders)
    return None if tests_metadata else built
