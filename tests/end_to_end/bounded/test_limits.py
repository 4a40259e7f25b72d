"""Rates, budgets and limits on a run, measured at the web server."""

import random
from collections import Counter

import pytest

from crawlkit.fetching.rate_limits import RateLimit
from tests.command import FAST, fetched, fluxcrawl, settings
from tests.frontier_server.servers import our_server
from tests.web import Reply, flat_site, page, slowly


@pytest.mark.parametrize(("pages", "size"), [(40, 0), (0, 300_000), (5, 10**9), (900, 20_000)])
def test_a_rate_holds_whatever_the_sizes_and_however_late_the_answers(pages, size):
    chance, limit = random.Random(5), RateLimit(pages, size)
    flying, started, received = [], 0, 0
    for tick in range(3000):
        now = tick / 10
        for _ in range(limit.allowance(now)):
            limit.start(now)
            flying.append((now + chance.uniform(0, 2), int(chance.expovariate(1 / 9000))))
            started, received = started + 1, received + flying[-1][1]
        for end, length in [request for request in flying if request[0] <= now]:
            flying.remove((end, length))
            limit.finish(length)

    used = max(pages and started / 300 / pages, size and received / 300 / size)
    assert used == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("key", "limit", "pages_a_second"),
    [
        ("crawl.max.pages.per.sec", 20, 20),
        ("crawl.max.bytes.per.sec", 400_000, 20),
        ("fetcher.max.pages.per.sec", 20, 20),
        ("fetcher.max.bytes.per.sec", 400_000, 20),
    ],
)
def test_the_server_never_sees_more_than_the_limit(web, out, key, limit, pages_a_second):
    site = web.site(flat_site(80) | {f"/p{n}": Reply("x" * 20_000) for n in range(80)})

    fluxcrawl("crawl", site.url(), "--out", out, *FAST, *settings({key: limit}))

    assert len(fetched(out)) == 81
    assert not site.repeats()
    # An allowance may be saved up for a second.
    assert site.hits[-1].time - site.hits[0].time > 0.9 * 80 / pages_a_second - 1


def test_a_host_budget_is_exact_and_can_be_raised(web, out):
    sites = [web.site(flat_site(size)) for size in (90, 90, 3)]
    crawl = ["crawl", *(site.url() for site in sites), "--out", out, *FAST]

    for budget in (40, 45):
        fluxcrawl(*crawl, "-c", f"crawl.max.pages.per.host={budget}")
        assert [len(site.paths) for site in sites] == [budget, budget, 4]
    fluxcrawl(*crawl, "-c", "crawl.max.pages.per.host=0")

    assert len(fetched(out)) == 186


@pytest.mark.parametrize("budget", [1, 25])
def test_a_host_budget_holds_with_a_frontier_server(web, out, tmp_path, budget):
    sites = [web.site(flat_site(60)) for _ in range(2)]
    seeds = [site.url(path) for site in sites for path in ("/", "/p0", "/p1")]

    with our_server(tmp_path / "frontier") as server:
        config = {"urlfrontier.address": server.address, "crawl.max.pages.per.host": budget}
        fluxcrawl("crawl", *seeds, "--out", out, *FAST, *settings(config))

    assert Counter(hit.host for hit in web.hits) == {site.host: budget + 1 for site in sites}


def test_the_run_time_limit_says_so_and_the_crawl_resumes(web, out):
    site = web.site(flat_site(60))
    crawl = ["crawl", site.url(), "--out", out]

    log = fluxcrawl(*crawl, "-c", "crawl.max.run.secs=3").stderr

    assert "it has run for 3 s (crawl.max.run.secs)" in log
    assert "The same command resumes" in log
    fluxcrawl(*crawl, *FAST)
    assert len(fetched(out)) == 61
    assert not site.repeats()


def test_the_inactivity_limit_ends_a_crawl_that_gets_nowhere(web, out):
    site = web.site({"/": page("/stuck"), "/stuck": slowly(page(), 60)})
    config = {"crawl.max.inactive.secs": 4, "topology.drain.secs": 0}

    log = fluxcrawl("crawl", site.url(), "--out", out, *FAST, *settings(config)).stderr

    assert "no URL has been finished for 4 s (crawl.max.inactive.secs)" in log
    site.pages["/stuck"] = page()
    fluxcrawl("crawl", site.url(), "--out", out, *FAST)
    assert len(fetched(out)) == 2


@pytest.mark.parametrize("frees", [True, False])
def test_a_worker_above_its_memory_cap_stops_taking_work_and_then_restarts(
    web, out, tmp_path, frees
):
    site = web.site({path: slowly(reply, 0.05) for path, reply in flat_site(150).items()})
    (tmp_path / "greedy.py").write_text(f"""
import asyncio
from topology import Bolt

hoard = []

class Greedy(Bolt):
    def process(self, page):
        if page.url.endswith("/p9"):
            hoard.append(b"x" * 300_000_000)
            if {frees}:
                asyncio.get_running_loop().call_later(2, hoard.clear)
""")
    (tmp_path / "greedy.flux").write_text("""
includes: [{resource: true, file: /crawler.flux}]
config: {topology.worker.max.memory.mb: 250, urlfrontier.max.urls.per.fast.bucket: 4}
bolts: [{id: greedy, className: greedy.Greedy}]
streams: [{from: parser, to: greedy, grouping: {type: GLOBAL}}]
""")

    done = fluxcrawl("crawl", site.url(), "--out", out, "--flux", tmp_path / "greedy.flux", *FAST)

    assert "above topology.worker.max.memory.mb. Taking no new work" in done.stderr
    assert ("Restarting the workers" in done.stderr) is not frees
    assert "151 fetched" in done.stderr
    assert not site.repeats()
