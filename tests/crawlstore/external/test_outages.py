"""What the bolts share, shown on the store that starts fastest."""

import asyncio
import os
import signal

from bolts import store_writer
from tests.command import FAST, Running, export, fluxcrawl, settings
from tests.crawlstore.external.driving import document, driving, flux_for
from tests.crawlstore.external.servers import Mongo, Redis, on, service
from tests.web import Reply, flat_site, maze, redirect


@on(Redis)
def test_an_outage_with_time_outs_and_a_lost_worker_blames_no_url(place, web, out, tmp_path):
    site = web.site(maze(1))
    front = site.pages["/"]

    def kill_store(_handler):
        place.server.kill()
        site.pages["/"] = front
        return front

    site.pages["/"] = kill_store
    short = {"topology.message.timeout.secs": 2, "stores.connect.secs": 0, "topology.workers": 1}
    flags = ["--flux", flux_for(tmp_path, place), *settings(short)]
    with Running("crawl", site.url(), "--out", out, *FAST, *flags) as crawl:
        # The spout sets a URL aside when it has timed out three times.
        web.wait_until(lambda: max(site.repeats().values(), default=0) >= 4)
        waits = crawl.log.count("Waiting for redis")
        os.kill(*crawl.workers(), signal.SIGKILL)
        crawl.wait_for_log("Waiting for redis", waits + 1)
        place.server.start()
        log = crawl.finish()
    assert "redis is back" in log
    assert "not finished in time" not in log
    assert {row["status"] for row in export(out).values()} == {"FETCHED"}
    assert place.titles() == sorted((site.url(path), f"Title {path}") for path in site.pages)


@on(Redis)
async def test_no_more_than_the_limit_is_held_in_an_outage(place, monkeypatch):
    monkeypatch.setattr(store_writer, "STALLED_S", 0.05)
    monkeypatch.setattr(store_writer, "STALLED_BYTES", 11_500 * 3)
    pages = [document(number, os.urandom(5000).hex()) for number in range(10)]
    async with driving(place) as driver:
        place.server.kill()
        tickets = driver.offer(pages[0])
        await asyncio.sleep(0.2)
        tickets += driver.offer(*pages[1:])
        assert [ticket.failure and ticket.failure.own_fault for ticket in tickets] == [None] * 3 + [
            False
        ] * 7
        place.server.start()
        await driver.acked(tickets[:3])
        await driver.write(*pages[3:])  # A store that keeps up is given all.
    assert len(place.pages()) == 10


@on(Mongo)
def test_two_stores_at_once_lose_the_pages_that_are_gone(place, web, tmp_path):
    site = web.site(flat_site(3))
    with service("redis", tmp_path / "redis") as server:
        other = Redis(server)
        crawl = ["crawl", site.url(), "--flux", flux_for(tmp_path, place, other), *FAST]
        fluxcrawl(*crawl, "--out", tmp_path / "first")
        assert len(place.pages()) == len(other.pages()) == 4
        site.pages |= {"/p0": Reply("gone", 410), "/p1": redirect("/p2")}
        fluxcrawl(*crawl, "--out", tmp_path / "second")
        assert place.titles() == other.titles() == [(site.url(), "Front"), (site.url("/p2"), "/p2")]
