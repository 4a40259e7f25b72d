"""Crawl-delay and Retry-After through the frontier, judged by what the web server saw."""

import email.utils
import math
import time

import pytest

from frontier_client.grpc.remote import RemoteFrontier
from frontier_server import EmbeddedFrontier
from frontier_server.sqlite.store import SqliteFrontierStore
from tests.bolts.crawling import at, crawl, urls_of
from tests.command import ROOT, Running, export, fetched, fluxcrawl
from tests.frontier_server.servers import our_server
from tests.web import Reply, flat_site, in_turn, page, robots, slowly

PACED = ["--flux", ROOT / "configs" / "paced.flux", "-c", "fetcher.max.crawl.delay=1"]


def asking_for(seconds, pages):
    return flat_site(pages) | {"/robots.txt": robots(f"User-agent: *\nCrawl-delay: {seconds}\n")}


def busy(retry_after, status=429):
    return Reply(status=status, headers={"Retry-After": retry_after})


def test_a_paced_crawl_delay_holds_from_the_first_page(web, out):
    site = web.site(asking_for(3, pages=2))
    fluxcrawl(*crawl(out, [site], {}, *PACED))
    assert sorted(site.paths) == ["/", "/p0", "/p1"]
    assert min(site.gaps()) >= 3


def test_a_paced_crawl_delay_holds_across_a_restart_of_the_frontier(web, out, server):
    site = web.site(asking_for(3, pages=3))
    config = at(server) | {"topology.workers": 2, "urlfrontier.delay.requestable": 30}
    with Running(*crawl(out, [site], config, *PACED)) as running:
        web.wait_until(lambda: len(site.paths) == 2)
        server.restart()
        running.finish()
    assert fetched(out) == urls_of(site)
    assert min(site.gaps()) >= 3


def test_a_paced_crawl_delay_binds_other_crawlers(web, out):
    site = web.site(asking_for(2, pages=2))
    fluxcrawl(*crawl(out, [site], {}, *PACED, "--max-pages", 1))
    with SqliteFrontierStore(out / "frontier", clock=lambda: time.time() + 100) as store:
        takes = [store.take(max_queues=1, max_per_queue=n, lease_s=60) for n in (1, 2)]
    assert list(map(len, takes)) == [1, 0]


def test_retry_after_is_kept_as_seconds_or_a_date(web, out, any_frontier):
    """Each host has a second URL in the fetcher already, which has to wait too."""
    pauses = {}

    def refusing(form):
        def refuse(handler):
            until = math.ceil(time.time()) + 4
            pauses[handler.server.site] = time.time(), until
            return busy(form(until), 503 if len(pauses) % 2 else 429)

        first_answer = in_turn(refuse, page())
        return web.site(flat_site(2) | {"/p0": first_answer, "/p1": first_answer})

    sites = [
        refusing(lambda until: math.ceil(until - time.time())),
        refusing(lambda until: email.utils.formatdate(until, usegmt=True)),
        refusing(lambda until: time.asctime(time.gmtime(until))),
    ]
    fluxcrawl(*crawl(out, sites, any_frontier | {"fetcher.threads.per.queue": 1}))
    assert fetched(out) == set().union(*map(urls_of, sites))
    for site in sites:
        refused, until = pauses[site]
        assert [hit.path for hit in site.hits if refused < hit.time < until] == []
        assert len(site.paths) == 4


async def test_a_long_retry_after_blocks_the_queue_while_other_hosts_finish(web, out, any_frontier):
    def after_the_refusal(_handler):
        web.wait_until(lambda: len(limited.paths) > 1)
        return page("/leaf")

    limited = web.site(flat_site(5) | {f"/p{n}": busy(3600) for n in range(5)})
    calm = web.site({"/": after_the_refusal, "/leaf": page()})
    fluxcrawl(*crawl(out, [limited, calm], any_frontier | {"fetcher.threads.per.queue": 1}))
    assert (len(limited.paths), calm.paths) == (2, ["/", "/leaf"])

    address = any_frontier.get("urlfrontier.address")
    other = RemoteFrontier(address) if address else EmbeddedFrontier(out / "frontier")
    served = await other.take(max_queues=1, max_per_queue=9, lease_s=1)
    stats = await other.stats()
    await other.close()
    assert (served, stats.scheduled) == ([], 5)


def test_a_long_crawl_delay_slows_no_other_host(web, out):
    slow, quick = web.site(asking_for(300, pages=3)), web.site(flat_site(3))
    with Running("crawl", slow.url(), quick.url(), "--out", out) as running:
        web.wait_until(lambda: len(quick.paths) == 4)
        running.wait_for_log("asks for 300 s")
        assert [hit.path for hit in slow.hits] == ["/robots.txt"]
        assert running.process.poll() is None


def test_urls_that_outwait_their_lease_are_fetched_once_and_in_time(web, out, tmp_path):
    site = web.site(asking_for(1, pages=7))
    config = {"urlfrontier.max.urls.per.bucket": 10, "urlfrontier.delay.requestable": 5}
    with our_server(tmp_path / "server") as server:
        fluxcrawl(*crawl(out, [site], at(server) | config))
    assert fetched(out) == urls_of(site)
    assert site.repeats() == {}
    assert min(site.gaps()) >= 1


def test_a_crawl_delay_that_the_settings_cut_is_not_cut_silently(web, out):
    site = web.site(asking_for(60, pages=0))
    config = {"fetcher.max.crawl.delay": 0.1, "fetcher.max.crawl.delay.force": True}
    assert "the settings cut that to 0.1 s" in fluxcrawl(*crawl(out, [site], config)).stderr


@pytest.mark.parametrize(
    "trouble", [Reply(status=500), busy(1), slowly(robots(""), 30)], ids=["500", "429", "silence"]
)
def test_trouble_with_robots_txt_neither_allows_nor_retires_a_url(web, out, trouble):
    rules = robots("User-agent: *\nDisallow: /p0\n")
    site = web.site(flat_site(2) | {"/robots.txt": in_turn(trouble, rules)})
    fluxcrawl(*crawl(out, [site], {"fetcher.thread.timeout": 2}))
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/robots.txt", "/", "/p1"]
    assert export(out)[site.url()]["status"] == "FETCHED"
