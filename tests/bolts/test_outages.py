"""A crawl whose frontier is late, dies or hangs. The crawl itself is never restarted."""

import threading

import psutil

from tests.bolts.crawling import at, crawl, urls_of
from tests.command import Running, fetched
from tests.frontier_server.servers import our_server
from tests.web import flat_site, maze


def gate(site, path):
    """Keeps a page's answer waiting, so that a fault meets it in flight."""
    opened, reply = threading.Event(), site.pages[path]
    site.pages[path] = lambda _handler: opened.wait(60) and reply
    return opened


def test_a_frontier_that_starts_late_is_waited_for(web, out, idle_server):
    site = web.site(flat_site(3))
    with Running(*crawl(out, [site], at(idle_server))) as running:
        running.wait_for_log(f"{idle_server.address} cannot be reached")
        idle_server.start()
        running.finish()
    assert fetched(out) == urls_of(site)
    assert site.repeats() == {}


def test_a_frontier_that_is_killed_and_restarted_loses_nothing(web, out, server):
    site = web.site(maze(60))
    opened = gate(site, "/p8")
    # Our server keeps a lease whose hand-out it died in the middle of.
    config = at(server) | {"topology.workers": 2, "urlfrontier.delay.requestable": 20}
    with Running(*crawl(out, [site], config)) as running:
        web.wait_until(lambda: "/p8" in site.paths)
        server.kill()
        opened.set()
        running.wait_for_log("cannot be reached")
        server.start()
        before = site.paths
        running.finish()
    assert fetched(out) == urls_of(site)
    assert site.repeats().keys() <= set(before) - {"/"}


def test_a_new_spout_does_not_wait_for_the_leases_of_the_one_it_replaces(web, out, tmp_path):
    site = web.site(flat_site(3))
    opened = gate(site, "/")
    with our_server(tmp_path / "server") as server:
        config = at(server) | {"urlfrontier.delay.requestable": 3600}
        with Running(*crawl(out, [site], config)) as running:
            web.wait_until(lambda: site.paths)
            for child in psutil.Process(running.process.pid).children():
                if "resource_tracker" not in " ".join(child.cmdline()):
                    child.kill()
            opened.set()
            running.finish()
    assert fetched(out) == urls_of(site)
    assert site.repeats().keys() == {"/", "/sitemap.xml"}  # The seed brings the guess along.


def test_an_outage_longer_than_the_time_out_counts_against_no_url(web, out, server):
    site = web.site(flat_site(3))
    opened = gate(site, "/")
    config = at(server) | {"topology.message.timeout.secs": 5, "max.fetch.errors": 1}
    with Running(*crawl(out, [site], config)) as running:
        web.wait_until(lambda: site.paths)
        server.kill()
        opened.set()
        running.wait_for_log("was not finished in time")
        server.start()
        running.finish()
    assert fetched(out) == urls_of(site)
    assert site.repeats().keys() <= {"/"}


def test_a_frontier_that_hangs_is_noticed_and_waited_for(web, out, server):
    site = web.site(flat_site(3))
    opened = gate(site, "/")
    config = at(server) | {"urlfrontier.cache.expireafter.sec": 3}
    with Running(*crawl(out, [site], config | {"urlfrontier.delay.requestable": 20})) as running:
        web.wait_until(lambda: site.paths)
        noticed = running.log.count("cannot be reached")
        server.freeze()
        opened.set()
        running.wait_for_log("cannot be reached", noticed + 1)
        server.thaw()
        running.finish()
    assert fetched(out) == urls_of(site)
