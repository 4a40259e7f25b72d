"""Asks the topology's own fetcher for a URL, so that robots.txt and every delay hold."""

import asyncio
import logging
from typing import Any

from bolts.fetcher import FetcherBolt
from crawlkit.metadata import FOR_ROBOTS
from crawlkit.records import CrawlUrl, Page, Postponed
from crawlkit.robots.rules import Rules
from crawlkit.urls import origin_of
from crawlstore.hosts import HostLog
from fluxcrawl.errors import CommandError
from fluxcrawl.inspect.report import Hop, RobotsReport
from fluxcrawl.inspect.standalone_bolts import StandaloneBolts
from topology import To, clock

log = logging.getLogger(__name__)

LONGEST_WAIT_S = 300
MAX_POSTPONEMENTS = 5


class PageFetcher:
    """Fetches URLs with a `FetcherBolt`, waits if they are postponed, and records each request."""

    def __init__(self, bolts: StandaloneBolts, fetcher: FetcherBolt, hosts: HostLog) -> None:
        self._bolts, self._fetcher, self._hosts = bolts, fetcher, hosts
        self._rules: dict[str, Rules] = {}
        self.hops: list[Hop] = []
        self.response: Page | None = None
        """The answer to the last request, whatever its status."""

    async def fetch(self, item: CrawlUrl) -> list[Any]:
        """Returns the page or its status, and any links. The requests are added to `hops`."""
        for _ in range(MAX_POSTPONEMENTS):
            outputs = await self._bolts.run(self._fetcher, item)
            responses: list[Any] = [output.record for output in outputs if isinstance(output, To)]
            responses = [page for page in responses if FOR_ROBOTS not in page.metadata]
            self.hops += map(self._hop, responses)
            self.response = responses[-1] if responses else None
            outputs = [output for output in outputs if not isinstance(output, To)]
            if not outputs or not isinstance(later := outputs[-1], Postponed):
                self.hops += [] if responses else [Hop(item.url, self._robots(item.url, False))]
                return outputs
            if (wait_s := later.until - clock.now()) > LONGEST_WAIT_S:
                raise CommandError(
                    f"{origin_of(later.url)} asks us to wait {wait_s:,.0f} s, and inspect waits "
                    f"for at most {LONGEST_WAIT_S} s."
                )
            log.info("Waiting %.0f s for the host's turn.", wait_s)
            await asyncio.sleep(wait_s)
            item = CrawlUrl(later.url, later.metadata)
        raise CommandError(f"the turn of {item.url} never came.")

    def forbids(self, url: str) -> bool:
        """Whether robots.txt forbids the URL, as far as the files fetched so far can tell."""
        rules = self._rules.get(origin_of(url))
        return rules is not None and not rules.allows(url)

    def _hop(self, page: Page) -> Hop:
        headers = [
            (name, "(hidden)" if "cookie" in name.lower() else value)
            for name, value in page.headers
        ]
        robots = self._robots(page.url, True)
        return Hop(page.url, robots, page.http_status, headers, len(page.content), page.truncated)

    def _robots(self, url: str, answered: bool) -> RobotsReport:
        settings, origin = self._fetcher.settings, origin_of(url)
        robots, delay_for = settings.plan.robots, settings.plan.politeness.delay_for
        stored = self._hosts.load_robots(origin)
        if stored is None:
            failed = not (answered or robots.skip) and url.startswith("http")
            return RobotsReport("unavailable" if failed else "not consulted", delay_for(None))
        rules = self._rules[origin] = Rules(stored[0], settings.http.agent.name, robots.other_names)
        verdict: Any = "allowed" if rules.allows(url) else "denied"
        asked_s = rules.crawl_delay_s
        return RobotsReport(verdict, delay_for(asked_s), asked_s, list(rules.sitemaps))
