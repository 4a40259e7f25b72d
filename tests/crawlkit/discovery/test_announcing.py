"""When the fetcher emits the sitemaps that robots.txt names."""

import pytest

from crawlkit.fetching.fetch_context import FetchSchedulerSettings
from crawlkit.fetching.fetch_request import FetchItem
from crawlkit.fetching.scheduler import FetchScheduler
from crawlkit.metadata import FrontierLocation
from crawlkit.records import Outlinks, Page
from crawlstore.hosts import HostLog
from topology.testing import RecordingTicket

ROBOTS = b"User-agent: *\nDisallow: /private\nSitemap: /map.xml\nSitemap:\n"
MAP = ["http://h/map.xml"]


class Fetcher:
    def __init__(self, hosts, discovery=True):
        config = {"sitemap.discovery": discovery, "fetcher.server.delay": 0}
        self.plan = FetchScheduler(FetchSchedulerSettings.read(config), "bot", hosts, self.report)
        self.requests = []

    def report(self, _ticket, outputs):
        self.outputs = outputs

    def sitemaps_with(self, path, status=200, crawl="one", **metadata):
        url, now = f"http://h{path}", 10**6
        metadata = FrontierLocation("h", crawl).stamp(
            {key: [value] for key, value in metadata.items()}
        )
        self.plan.add("h", FetchItem(url, url, metadata, now + 9, now + 99, RecordingTicket()), now)
        while turn := self.plan.next_request(now):
            self.requests.append(turn.url)
            reply = Page(turn.url, b"", {}, status, [("Location", "/elsewhere")])
            self.plan.finish(turn, Page(turn.url, ROBOTS) if turn.for_robots else reply, now)
        found = [
            output
            for output in self.outputs
            if isinstance(output, Outlinks) and not output.redirect
        ]
        return [link for outlinks in found for link in outlinks.links]


@pytest.fixture
def hosts(tmp_path):
    log = HostLog(tmp_path / "hosts.sqlite")
    yield log
    log.close()


def test_the_first_page_carries_them_and_does_so_again_if_its_tree_fails(hosts):
    fetcher = Fetcher(hosts)
    assert fetcher.sitemaps_with("/") == MAP
    links, page = fetcher.outputs
    assert links.details == {MAP[0]: {"issitemap": ["true"], "scope.source": ["http://h/"]}}
    assert page.metadata["foundsitemap"] == ["true"]
    assert fetcher.sitemaps_with("/other") == []
    assert fetcher.sitemaps_with("/") == MAP


def test_a_restart_and_a_second_crawl_get_them_from_the_stored_robots_txt(hosts):
    assert Fetcher(hosts).sitemaps_with("/") == MAP
    restarted = Fetcher(hosts)
    assert restarted.sitemaps_with("/a") == MAP
    assert restarted.sitemaps_with("/b", crawl="two") == MAP
    assert restarted.requests == ["http://h/a", "http://h/b"]


def test_a_page_nearer_to_a_seed_repeats_them(hosts):
    fetcher = Fetcher(hosts)
    found = [fetcher.sitemaps_with(f"/{n}", depth=depth) for n, depth in enumerate("2231")]
    assert found == [MAP, [], [], MAP]


def test_a_redirect_does_not_carry_them_but_a_refused_page_does(hosts):
    fetcher = Fetcher(hosts)
    assert fetcher.sitemaps_with("/", status=301) == []
    assert fetcher.sitemaps_with("/private") == MAP


def test_discovery_is_a_setting_that_a_url_can_override(hosts):
    fetcher = Fetcher(hosts, discovery=False)
    assert fetcher.sitemaps_with("/") == []
    assert "foundsitemap" not in fetcher.outputs[0].metadata
    assert fetcher.sitemaps_with("/a", **{"sitemap.discovery": "true"}) == MAP
