"""Takes one URL through a crawl's steps: fetch, follow redirects, read, and judge the links."""

from collections import Counter
from typing import Any, TypeVar

from bolts.fetcher import FetcherBolt
from bolts.listing import ListingBolt
from crawlkit import metadata as keys
from crawlkit.content.reader import Reader
from crawlkit.content.settings import ParserSettings
from crawlkit.extraction.stage import Extraction
from crawlkit.identity import Home, unstamped
from crawlkit.links.policy import LinkPolicy, LinkSettings
from crawlkit.records import CrawlUrl, Document, Outlinks, Page, Postponed, StatusUpdate
from crawlkit.scope import DROPPED
from crawlkit.seeds import Seed
from crawlkit.urls import host_of
from crawlstore.folder import FolderSettings
from crawlstore.hosts import HostLog
from fluxcrawl.inspection.bench import Bench
from fluxcrawl.inspection.fetching import Fetching
from fluxcrawl.inspection.report import Link, Report
from frontier_client.interface import DEFAULT_CRAWL
from topology.graph import Topology
from topology.metrics import REGISTRY

T = TypeVar("T")
_PAGE_FIELDS = (
    *("title", "language", "canonical", "digest", "headings", "json_ld"),
    *("text", "main_text", "markdown"),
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
        self._report = Report("", fetching.hops)
        self._announced: list[Outlinks] = []

    async def inspect(self, seed: Seed) -> Report:
        outputs = await self._arrive(seed.url, {keys.DEPTH: ["0"]} | seed.metadata)
        if page := _last(Page, outputs):
            outputs += await self._read(page)
        report = self._report
        report.url = report.hops[-1].url
        if not report.page and (end := _last(StatusUpdate, outputs)):
            report.status, report.reason, report.detail = end.status, end.reason, end.detail
        judged = [link for it in outputs if isinstance(it, Outlinks) for link in self._judged(it)]
        report.links = judged + report.links
        anchors = document.links if (document := _last(Document, outputs)) else {}
        for link in report.links:
            link.anchor = anchors.get(link.url, link.anchor)
        return report

    async def _arrive(self, url: str, metadata: keys.Metadata) -> list[Any]:
        """What comes out of the bolts before the parser, for the last URL of any redirects."""
        outputs = await self._listed(await self._follow_redirects(url, metadata))
        if again := _last(Postponed, outputs):  # A sitemap that was cut at a page's size limit.
            outputs = await self._listed(await self._follow_redirects(again.url, again.metadata))
        return outputs

    async def _follow_redirects(self, url: str, metadata: keys.Metadata) -> list[Any]:
        """As far as a crawl would. The fetcher ends a chain that loops or is too long."""
        while True:
            stamped = Home(host_of(url), DEFAULT_CRAWL).stamp(metadata)
            outputs = await self._fetching.fetch(CrawlUrl(url, stamped))
            found = [it for it in outputs if isinstance(it, Outlinks)]
            self._announced = [it for it in found if not it.redirect]
            moves = [it for it in found if it.redirect]
            verdicts = self._policy.verdicts(moves[0]) if moves else []
            if not verdicts or verdicts[0].dropped_by:
                return outputs
            url, metadata = verdicts[0].url, verdicts[0].metadata

    async def _listed(self, outputs: list[Any]) -> list[Any]:
        """If the page is a sitemap or a feed, its links and status take its place."""
        before = Counter(DROPPED.values_in(REGISTRY))
        for node in self._bench.nodes(ListingBolt):
            if page := _last(Page, outputs):
                bolt = await self._bench.start(ListingBolt, node)
                outputs = [it for it in outputs if it is not page]
                outputs += await self._bench.run(bolt, page)
        dropped = Counter(DROPPED.values_in(REGISTRY)) - before
        self._report.unlisted_links |= {rule: int(count) for (rule,), count in dropped.items()}
        return outputs

    async def _read(self, page: Page) -> list[Any]:
        topology, report = self._topology, self._report
        settings = ParserSettings.read(topology.config)
        reading = Reader(settings, topology.folders, topology.load_class).read(page)
        report.links += [Link(url, dropped_by=rule) for url, rule in reading.withheld.items()]
        if reading.surplus:
            report.unlisted_links["links per page"] = reading.surplus
        if document := reading.document:
            report.page = {name: getattr(document, name) for name in _PAGE_FIELDS}
            report.page["metadata"] = _shown(document.metadata)
            extraction = Extraction(settings.extraction, topology.folders)
            report.records = dict.fromkeys(extraction.names)
            report.records |= {it: [] for it in extraction.matching(document)} | document.records
        return list(filter(None, (reading.outlinks, reading.update, reading.document)))

    def _judged(self, found: Outlinks) -> list[Link]:
        links = []
        for verdict in self._policy.verdicts(found):
            forbidden = verdict.url and self._fetching.forbids(verdict.url)
            dropped_by = "robots.txt" if forbidden else verdict.dropped_by or None
            followed_as = None if dropped_by else verdict.url
            anchor, own = found.anchors.get(verdict.link, ""), found.details.get(verdict.link, {})
            announced = any(found is it for it in self._announced)
            links.append(Link(verdict.link, anchor, followed_as, dropped_by, own, announced))
        return links


def _last(kind: type[T], outputs: list[Any]) -> T | None:
    return next((it for it in reversed(outputs) if isinstance(it, kind)), None)


def _shown(metadata: keys.Metadata) -> keys.Metadata:
    """Without the crawler's own bookkeeping, or a cookie."""
    public = unstamped(keys.without_signals(metadata))
    return {key: public[key] for key in sorted(public) if "cookie" not in key}
