"""Takes one URL through a crawl's steps: fetch, follow redirects, read, and judge the links."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, TypeVar

from bolts.fetcher import FetcherBolt
from bolts.listing import ListingBolt
from crawlkit import metadata as keys
from crawlkit.extraction.stage import Extraction, ExtractionSettings
from crawlkit.links.policy import LinkPolicy, LinkSettings
from crawlkit.links.scope import DROPPED
from crawlkit.metadata import FrontierLocation, without_location
from crawlkit.parsing.reader import Reading
from crawlkit.records import CrawlUrl, Document, Outlinks, Page, Postponed, StatusUpdate
from crawlkit.seeds.lines import Seed
from crawlkit.urls import host_of
from crawlstore.folder import FolderSettings
from crawlstore.hosts import HostLog
from fluxcrawl.inspect.bench import Bench
from fluxcrawl.inspect.fetching import Fetching
from fluxcrawl.inspect.reading import read
from fluxcrawl.inspect.report import Link, Report
from frontier_client.interface import DEFAULT_CRAWL
from topology.graph import Topology
from topology.metrics import REGISTRY

T = TypeVar("T")
_PAGE_FIELDS = (
    *("title", "language", "canonical", "digest", "headings", "json_ld"),
    *("text", "main_text", "markdown"),
    *("author", "date", "description", "open_graph", "microdata"),
)


async def inspect(topology: Topology, seed: Seed) -> Report:
    """The topology's `crawl.dir` must be a scratch folder."""
    async with Bench(topology) as bench:
        hosts = HostLog(FolderSettings.read(topology.config).folder.hosts)
        bench.callback(hosts.close)
        hosts.add_seed_hosts([host_of(seed.url)])
        fetching = Fetching(bench, await bench.start(FetcherBolt), hosts)
        return await _Inspector(topology, bench, fetching).inspect(seed)


class _Inspector:
    def __init__(self, topology: Topology, bench: Bench, fetching: Fetching) -> None:
        self._topology, self._bench, self._fetching = topology, bench, fetching
        settings = LinkSettings.read(topology.config)
        self._policy = LinkPolicy(settings, topology.folders, topology.load_class)

    async def inspect(self, seed: Seed) -> Report:
        item: CrawlUrl | None = CrawlUrl(seed.url, {keys.DEPTH: ["0"]} | seed.metadata)
        while item:  # The fetcher and the reader end a chain that loops or is too long.
            report = Report(item.url, self._fetching.hops)
            item = self._next(await self._visit(item, report))
        report.url = report.hops[-1].url
        return report

    def _next(self, outputs: list[Any]) -> CrawlUrl | None:
        if again := _last(Postponed, outputs):  # A sitemap that was cut at a page's size limit.
            return CrawlUrl(again.url, again.metadata)
        moves = [it for it in outputs if isinstance(it, Outlinks) and it.redirect]
        targets = [it for move in moves for it in self._policy.decide(move) if it.url]
        return CrawlUrl(targets[0].url, targets[0].metadata) if targets else None

    async def _visit(self, item: CrawlUrl, report: Report) -> list[Any]:
        """Fills in the report, and returns what the bolts emitted."""
        home = FrontierLocation(host_of(item.url), DEFAULT_CRAWL)
        fetched = await self._fetching.fetch(item.replace(metadata=home.stamp(item.metadata)))
        outputs = await self._listed(fetched, report)
        page = _last(Page, outputs)
        reading = await read(self._topology, page) if page else Reading()
        outputs = [reading.outlinks, *outputs, reading.update]

        for found in (it for it in outputs if isinstance(it, Outlinks)):
            announced = not found.redirect and found in fetched
            report.links += self._judged(found, announced)
        report.links += [Link(url, dropped_by=rule) for url, rule in reading.withheld.items()]
        if reading.surplus:
            report.unlisted_links["links per page"] = reading.surplus
        if reading.document:
            self._describe(reading.document, report)
        elif end := _last(StatusUpdate, outputs):
            report.status, report.reason, report.detail = end.status, end.reason, end.detail
        return outputs

    async def _listed(self, outputs: list[Any], report: Report) -> list[Any]:
        """If the page is a sitemap or a feed, its links and status take its place."""
        before = Counter(DROPPED.values_in(REGISTRY))
        for node in self._bench.nodes(ListingBolt):
            if page := _last(Page, outputs):
                listed = await self._bench.run(await self._bench.start(ListingBolt, node), page)
                outputs = listed + [it for it in outputs if it is not page]
        dropped = Counter(DROPPED.values_in(REGISTRY)) - before
        report.unlisted_links = {rule: int(count) for (rule,), count in dropped.items()}
        return outputs

    def _describe(self, document: Document, report: Report) -> None:
        report.page = {name: getattr(document, name) for name in _PAGE_FIELDS}
        report.page["metadata"] = _shown(document.metadata)
        for link in report.links:
            link.anchor = document.links.get(link.url, link.anchor)
        topology = self._topology
        extraction = Extraction(ExtractionSettings.read(topology.config), topology.folders)
        report.records = dict.fromkeys(extraction.names)
        report.records |= {name: [] for name in extraction.matching(document)} | document.records

    def _judged(self, found: Outlinks, announced: bool) -> Iterator[Link]:
        for verdict in self._policy.decide(found):
            forbidden = verdict.url and self._fetching.forbids(verdict.url)
            dropped_by = "robots.txt" if forbidden else verdict.dropped_by or None
            followed_as = None if dropped_by else verdict.url
            anchor, own = found.anchors.get(verdict.link, ""), found.details.get(verdict.link, {})
            yield Link(verdict.link, anchor, followed_as, dropped_by, own, announced)


def _last(kind: type[T], outputs: list[Any]) -> T | None:
    return next((it for it in reversed(outputs) if isinstance(it, kind)), None)


def _shown(metadata: keys.Metadata) -> keys.Metadata:
    """Without the crawler's own bookkeeping, or a cookie."""
    public = without_location(keys.without_signals(metadata))
    return {key: public[key] for key in sorted(public) if "cookie" not in key}
