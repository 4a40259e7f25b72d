"""Applies StormCrawler's URL filters to what passes through, such as seeds."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from crawlkit.links.policy import UrlFilterSettings
from crawlkit.links.scope import DROPPED
from crawlkit.metadata import FrontierLocation
from crawlkit.records import CrawlUrl, Outlinks, Postponed, Status, StatusUpdate
from crawlkit.stormcrawler.url_filters import FilterChain
from crawlkit.urls import normalize
from topology import Bolt, Problem
from topology.graph import Topology
from topology.settings import ConfigError

_Report = StatusUpdate | Outlinks | Postponed


class UrlFilterBolt(Bolt):
    """Filters URLs and links.

    A report of how a URL ended always passes, or the frontier would hand the URL out for ever.
    """

    outputs = {"default": CrawlUrl, "status": _Report}
    settings: UrlFilterSettings

    def __init__(self, discovered_only: bool = False, file: str | None = None) -> None:
        self._discovered_only = discovered_only
        self._file = file

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        try:
            chain = self._load(topology.folders)
        except ConfigError as error:
            yield Problem(f"bolt {name!r}: {error}", component=name)
        else:
            for notice in chain.notices if self._file else ():
                yield Problem(notice, component=name, warning=True)

    async def open(self) -> None:
        self._chain = self._load(self.context.folders)

    def process(self, item: CrawlUrl | _Report) -> CrawlUrl | _Report | None:
        if isinstance(item, Outlinks):
            return self._with_links_filtered(item)
        if isinstance(item, CrawlUrl):
            applies = not self._discovered_only
        else:
            applies = isinstance(item, StatusUpdate) and item.status == Status.DISCOVERED
        if not applies:
            return item
        url, refusal = self._filtered(Outlinks("", item.metadata, []), item.url)
        if isinstance(item, CrawlUrl) and FrontierLocation.of(item.metadata):
            # The frontier knows it by this name, and waits to hear how it ends.
            ended = StatusUpdate(item.url, item.metadata, Status.ERROR, "filtered", refusal)
            return ended if refusal else item
        return None if refusal else item.replace(url=url)

    def _load(self, folders: Sequence[Path]) -> FilterChain:
        if not (file := self._file or self.settings.file):
            raise ConfigError("set urlfilters.config.file, or name a file in constructorArgs.")
        return FilterChain(file, folders)

    def _with_links_filtered(self, page: Outlinks) -> Outlinks:
        source = page.replace(url=normalize(page.url) or "")
        results = {link: self._filtered(source, link) for link in page.links}
        # A redirect's target is kept as the server wrote it, and is not normalised.
        kept = {
            link: link if page.redirect else url
            for link, (url, refusal) in results.items()
            if not refusal
        }
        return page.replace(
            links=list(dict.fromkeys(kept.values())),
            details={kept[link]: details for link, details in page.details.items() if link in kept},
            anchors={kept[link]: anchor for link, anchor in page.anchors.items() if link in kept},
        )

    def _filtered(self, source: Outlinks, link: str) -> tuple[str, str]:
        normal = normalize(link)
        url, refusal = self._chain.apply(source, normal) if normal else (link, "unusable")
        if refusal:
            DROPPED.inc(refusal)
        return url, refusal
