"""Takes one URL through a crawl's steps: fetch, follow redirects, read, and judge the links."""

import asyncio
import contextlib
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, TypeVar

from bolts.fetcher import FetcherBolt
from bolts.listing import ListingBolt
from crawlkit import metadata as keys
from crawlkit.extraction.record_values import exportable
from crawlkit.extraction.stage import Extraction, ExtractionSettings
from crawlkit.links.policy import LinkPolicy, LinkSettings
from crawlkit.links.scope import DROPPED
from crawlkit.metadata import FrontierLocation, without_location
from crawlkit.parsing.reader import PageParser, ParseResult
from crawlkit.parsing.sandbox import ParserSandbox
from crawlkit.parsing.sandbox_process import ParserArguments, StartError
from crawlkit.parsing.settings import ParserSettings
from crawlkit.protocols.schemes import SchemeSettings
from crawlkit.records import CrawlUrl, Document, Outlinks, Page, Postponed, StatusUpdate
from crawlkit.seeds.lines import Seed, parse_seed
from crawlkit.urls import host_of
from crawlstore.folder import FolderSettings
from crawlstore.hosts import HostLog
from flux.loading.building import build
from flux.loading.document import FluxDocument
from fluxcrawl.errors import CommandError, UsageError
from fluxcrawl.inspect.fetching import PageFetcher
from fluxcrawl.inspect.report import LinkReport, PageReport, UnconvertedReport
from fluxcrawl.inspect.standalone_bolts import StandaloneBolts
from frontier_client.interface import DEFAULT_CRAWL
from topology.graph import Topology
from topology.metrics import REGISTRY
from topology.settings import ConfigError

T = TypeVar("T")
_PAGE_FIELDS = (
    *("title", "language", "canonical", "digest", "headings", "json_ld"),
    *("text", "main_text", "markdown"),
    *("author", "date", "description", "open_graph", "microdata"),
)


def inspect(document: FluxDocument, url: str, scratch: str) -> tuple[PageReport, Page | None]:
    """Fetches and parses one URL as a seed. Returns the report, and the last response."""
    # Someone is waiting for the answer, so a failure is reported and not tried again.
    at_once = {"fetcher.retry.delays": [], "http.session.check": False}
    topology = build(document.with_config({"crawl.dir": scratch} | at_once))
    try:
        seed = parse_seed(url, SchemeSettings.read(topology.config).schemes)
        return asyncio.run(_inspect(topology, seed))
    except ConfigError as error:
        raise UsageError(f"{str(error).rstrip('.')}.") from None


async def _inspect(topology: Topology, seed: Seed) -> tuple[PageReport, Page | None]:
    async with StandaloneBolts(topology) as bolts:
        hosts = HostLog(FolderSettings.read(topology.config).folder.hosts)
        bolts.callback(hosts.close)
        hosts.add_seed_hosts([host_of(seed.url)])
        fetching = PageFetcher(bolts, await bolts.start(FetcherBolt), hosts)
        return await _Inspector(topology, bolts, fetching).inspect(seed), fetching.response


class _Inspector:
    """Follows one URL through its redirects, and reports on the last page."""

    def __init__(self, topology: Topology, bolts: StandaloneBolts, fetching: PageFetcher) -> None:
        self._topology, self._bolts, self._fetching = topology, bolts, fetching
        settings = LinkSettings.read(topology.config)
        self._policy = LinkPolicy(settings, topology.folders, topology.load_class)

    async def inspect(self, seed: Seed) -> PageReport:
        item: CrawlUrl | None = CrawlUrl(seed.url, {keys.DEPTH: ["0"]} | seed.metadata)
        while item:  # The fetcher and the reader end a chain that loops or is too long.
            report = PageReport(item.url, self._fetching.hops)
            item = self._next(await self._visit(item, report))
        report.url = report.hops[-1].url
        return report

    def _next(self, outputs: list[Any]) -> CrawlUrl | None:
        if again := _last(Postponed, outputs):  # A sitemap that was cut at a page's size limit.
            return CrawlUrl(again.url, again.metadata)
        moves = [output for output in outputs if isinstance(output, Outlinks) and output.redirect]
        targets = [
            verdict for move in moves for verdict in self._policy.decide(move) if verdict.url
        ]
        return CrawlUrl(targets[0].url, targets[0].metadata) if targets else None

    async def _visit(self, item: CrawlUrl, report: PageReport) -> list[Any]:
        """Fills in the report, and returns what the bolts emitted."""
        home = FrontierLocation(host_of(item.url), DEFAULT_CRAWL)
        fetched = await self._fetching.fetch(item.replace(metadata=home.stamp(item.metadata)))
        outputs = await self._listed(fetched, report)
        page = _last(Page, outputs)
        parsed = await read(self._topology, page) if page else ParseResult()
        outputs = [parsed.outlinks, *outputs, parsed.update]

        for found in (output for output in outputs if isinstance(output, Outlinks)):
            announced = not found.redirect and found in fetched
            report.links += self._judged(found, announced)
        report.links += [LinkReport(url, dropped_by=rule) for url, rule in parsed.withheld.items()]
        if parsed.surplus:
            report.unlisted_links["links per page"] = parsed.surplus
        if parsed.document:
            self._describe(parsed.document, report)
        elif end := _last(StatusUpdate, outputs):
            report.status, report.reason, report.detail = end.status, end.reason, end.detail
        return outputs

    async def _listed(self, outputs: list[Any], report: PageReport) -> list[Any]:
        """If the page is a sitemap or a feed, its links and status take its place."""
        before = Counter(DROPPED.values_in(REGISTRY))
        for node in self._bolts.nodes(ListingBolt):
            if page := _last(Page, outputs):
                listed = await self._bolts.run(await self._bolts.start(ListingBolt, node), page)
                outputs = listed + [output for output in outputs if output is not page]
        dropped = Counter(DROPPED.values_in(REGISTRY)) - before
        report.unlisted_links = {rule: int(count) for (rule,), count in dropped.items()}
        return outputs

    def _describe(self, document: Document, report: PageReport) -> None:
        report.page = {name: getattr(document, name) for name in _PAGE_FIELDS}
        report.page["metadata"] = _shown(document.metadata)
        for link in report.links:
            link.anchor = document.links.get(link.url, link.anchor)
        topology = self._topology
        extraction = Extraction(ExtractionSettings.read(topology.config), topology.folders)
        report.records = dict.fromkeys(extraction.names)
        for name in dict.fromkeys([*extraction.matching(document), *document.records]):
            report.records[name] = list(map(exportable, document.records.get(name, ())))
        if notes := document.extraction:
            report.unconverted = [UnconvertedReport(*note) for note in notes.unconverted]
            followers = {url: name for name, _, url in notes.links}
            for link in report.links:
                link.extractor = followers.get(link.url)

    def _judged(self, found: Outlinks, announced: bool) -> Iterator[LinkReport]:
        for verdict in self._policy.decide(found):
            forbidden = verdict.url and self._fetching.forbids(verdict.url)
            dropped_by = "robots.txt" if forbidden else verdict.dropped_by or None
            followed_as = None if dropped_by else verdict.url
            anchor, own = found.anchors.get(verdict.link, ""), found.details.get(verdict.link, {})
            yield LinkReport(verdict.link, anchor, followed_as, dropped_by, own, announced)


def _last(kind: type[T], outputs: list[Any]) -> T | None:
    return next((output for output in reversed(outputs) if isinstance(output, kind)), None)


def _shown(metadata: keys.Metadata) -> keys.Metadata:
    """The metadata without the crawler's own bookkeeping, and without cookies."""
    public = without_location(keys.without_signals(metadata))
    return {key: public[key] for key in sorted(public) if "cookie" not in key}


async def read(topology: Topology, page: Page) -> ParseResult:
    settings = ParserSettings.read(topology.config)
    arguments = ParserArguments(settings, topology.folders, topology.load_class)
    reader = PageParser(*arguments)
    if screened := reader.screen(page):
        return screened
    if parsed := reader.parse_in_worker(page):
        return reader.complete(parsed)
    limit_s = settings.sandbox.limit_s(len(page.content), topology.settings.timeout_s)
    with contextlib.closing(ParserSandbox()) as sandbox:
        try:
            parsed = await asyncio.wrap_future(sandbox.parse(arguments, page, limit_s, math.inf, 0))
        except StartError as error:
            raise CommandError(str(error)) from None
    assert parsed is not None  # Only a deadline can leave a page unread.
    return reader.complete(parsed)
