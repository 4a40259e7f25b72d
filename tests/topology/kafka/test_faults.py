"""Workers and brokers that come and go in mid-crawl, judged by the web server's log."""

import signal
import threading
from collections import Counter

import pytest

from tests.command import export, fetched, fluxcrawl
from tests.gate import GrowingSite
from tests.topology.conftest import eventually
from tests.web import Reply, flat_site, page, robots

DELAY_S, CRAWL_DELAY_S = 0.25, 1.5
HOSTS, PAGES_DUE = 9, 12
# The spout takes two URLs of a host, and more only while they finish without waiting.
IN_FLIGHT = 8


class Crawl:
    def __init__(self, web, cluster):
        self.web, self.cluster = web, cluster
        self.sites = [web.site() for _ in range(HOSTS)]
        self.growing = [GrowingSite(site, PAGES_DUE) for site in self.sites]
        slow = {"/robots.txt": robots(f"User-agent: *\nCrawl-delay: {CRAWL_DELAY_S}")}
        self.slow_sites = [web.site(flat_site(4) | slow) for _ in range(3)]
        cluster.folders = []
        cluster.config["fetcher.server.delay"] = DELAY_S
        cluster.config["urlfrontier.max.urls.per.fast.bucket"] = IN_FLIGHT

    def begin(self, workers=3):
        seeds = [site.url() for site in self.sites + self.slow_sites]
        started = self.cluster.start_together(seeds, workers)
        self.advance(60)
        return started

    def advance(self, requests):
        moment = len(self.web.hits) + requests
        self.web.wait_until(lambda: len(self.web.hits) >= moment)

    def verify(self, workers, *, repeats):
        for site in self.growing:
            site.stop()
        for worker in workers:
            assert "Traceback" not in worker.finish()
        everything = self.sites + self.slow_sites
        pages = {
            site.url(path) for site in everything for path in site.pages if path != "/robots.txt"
        }
        assert fetched(*self.cluster.folders) == pages
        for site in everything:
            assert len(site.paths) - len(set(site.paths)) <= repeats, Counter(site.paths)
            delay_s = CRAWL_DELAY_S if site in self.slow_sites else DELAY_S
            assert all(gap >= delay_s for gap in site.gaps())


@pytest.fixture
def crawl(web, cluster):
    return Crawl(web, cluster)


@pytest.mark.parametrize("victim", [2, 0], ids=["plain", "with the spout"])
def test_a_worker_is_killed(crawl, victim):
    crawl.cluster.config["urlfrontier.delay.requestable"] = 3600  # No lease is waited out.
    workers = crawl.begin()

    workers.pop(victim).signal_group(signal.SIGKILL)

    crawl.verify(workers, repeats=IN_FLIGHT)
    assert any("Worker 1 of 2 runs spout" in worker.log for worker in workers)


def test_a_worker_that_joins_and_two_that_leave_cleanly_repeat_nothing(crawl):
    workers = crawl.begin(workers=2)

    late = crawl.cluster.start()
    late.wait_for_log("Worker 3 of 3 runs")
    for leaver in workers:
        crawl.advance(20)
        leaver.process.terminate()
        assert "Stopped" in leaver.finish()

    crawl.verify([late], repeats=0)
    assert ": 0 fetched" not in late.log


def test_a_frozen_worker_stops_by_itself_when_it_wakes(crawl):
    crawl.cluster.config["urlfrontier.delay.requestable"] = 3600  # It believes that they hold.
    workers = crawl.begin()
    frozen = workers[0]  # It has the spout, and hosts like any other.

    frozen.signal_group(signal.SIGSTOP)
    workers[2].wait_for_log(" of 2 runs")
    taken_over = len(crawl.web.hits)
    crawl.advance(80)
    woken = len(crawl.web.hits)
    frozen.signal_group(signal.SIGCONT)
    frozen.wait_for_log("starts afresh")

    crawl.verify(workers, repeats=IN_FLIGHT)
    # Its successor began with what it had in flight, which it must not give back on waking.
    asked = [(hit.host, hit.path) for hit in crawl.web.hits]
    redone = {
        request for request in asked[taken_over : taken_over + 30] if request[1] != "/robots.txt"
    }
    assert not redone.intersection(asked[woken:])


def test_the_broker_restarts(crawl, broker):
    workers = crawl.begin()

    broker.kill()
    workers[0].wait_for_log("so it pauses")
    broker.start()

    crawl.verify(workers, repeats=IN_FLIGHT)


def test_a_pause_asked_for_while_the_spouts_worker_is_dead_survives_the_move(web, cluster):
    cluster.folders = []
    cluster.config |= {"fetcher.server.delay": 2, "urlfrontier.idle.horizon.secs": 5}
    sites = [GrowingSite(web.site(), 9).site for _ in range(12)]
    workers = cluster.start_together([site.url() for site in sites])
    web.wait_until(lambda: all(len(site.paths) >= 2 for site in sites))

    workers[0].signal_group(signal.SIGKILL)
    workers[0].finish(expect=-signal.SIGKILL)
    served = [len(site.hits) for site in sites]
    for site in sites:
        site.default, site.pages = Reply(status=429, headers={"Retry-After": 600}), {}
    for worker in workers[1:]:
        worker.finish()

    assert [len(site.hits) for site in sites] == [count + 1 for count in served]


def test_a_pause_and_a_crawl_delay_outlive_the_regulator_and_then_the_fetcher(web, cluster):
    cluster.folders = []
    cluster.config |= {"http.timeout": 100_000, "topology.message.timeout.secs": 120}
    cluster.config |= {"topology.kafka.session.secs": 3, "urlfrontier.idle.horizon.secs": 5}
    refuse, refusal = threading.Event(), Reply(status=429, headers={"Retry-After": 600})
    angry = web.site({"/": page("/a", "/b"), "/a": lambda _: refuse.wait(120) and refusal})
    angry.pages["/b"] = angry.pages["/a"]
    cluster.config["fetcher.threads.per.queue"] = 1
    paced = web.site(flat_site(1) | {"/robots.txt": robots("User-agent: *\nCrawl-delay: 900")})
    cluster.inject(angry.url(), paced.url())
    rest = "spout,partitioner,sitemap,feed,parser,store,status"
    roles = rest, "fetcher,warc", "regulator"
    staying, fetcher, regulator = (cluster.start("--components", role) for role in roles)
    web.wait_until(lambda: len(angry.paths) == 2)
    fetcher.wait_for_log("asks for 900 s between requests")

    missed = staying.log.count("Waiting for a worker")
    regulator.signal_group(signal.SIGKILL)
    regulator.finish(expect=-signal.SIGKILL)
    refuse.set()
    fetcher.wait_for_log("asks for a pause")
    eventually(lambda: staying.log.count("Waiting for a worker") > missed)
    fetcher.signal_group(signal.SIGKILL)
    # Now the frontier blocks neither queue, and no worker alive has fetched from either host.
    fluxcrawl("frontier", "block", paced.host, 0, "--address", cluster.frontier.address)
    cluster.inject(paced.url("/new"))
    for worker in (cluster.start("--components", "fetcher,warc,regulator"), staying):
        worker.finish()

    assert len(angry.paths) == 2
    assert [hit.path for hit in paced.hits] == ["/robots.txt"]


def test_a_page_that_crashes_workers_is_given_up_on(web, cluster, tmp_path):
    site = web.site(flat_site(3))
    (tmp_path / "fussy.py").write_text(
        "import os, topology\n"
        "class Fussy(topology.Bolt):\n"
        "    def process(self, page):\n"
        "        if page.url.endswith('/p1'): os._exit(3)\n"
    )
    with cluster.flux.open("a") as flux:
        flux.write("bolts: [{id: fussy, className: fussy.Fussy}]\n")
        flux.write("streams: [{from: parser, to: fussy, grouping: {type: GLOBAL}}]\n")
    cluster.config["topology.kafka.session.secs"] = 3
    cluster.inject(site.url())
    others = "spout,partitioner,fetcher,warc,sitemap,feed,parser,store,status,regulator"

    for worker in [cluster.start("--components", name) for name in (others, "fussy")]:
        worker.finish()

    assert site.paths.count("/p1") == 3
    assert "took a worker down" in export(cluster.out)[site.url("/p1")]["error"]
    assert len(fetched(cluster.out)) == 3
