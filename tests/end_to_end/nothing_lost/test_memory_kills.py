"""A page that gets its worker killed for memory ends as an error. Random kills blame no page."""

import os
import signal

import pytest

from tests.command import FAST, Running, export, fluxcrawl
from tests.web import flat_site, page
from topology.local.memory_kills import KillHistory

# It stands in for the kernel: past a size, the process gets SIGKILL.
BOLTS = """
import asyncio, os, signal, time
from crawlkit import Page
from topology import Bolt

def exhaust_memory():
    held = [b"x" * 30_000_000 for _ in range(7) if not time.sleep(0.12)]
    os.kill(os.getpid(), signal.SIGKILL)

class Inline(Bolt):
    def process(self, page: Page):
        if page.url.endswith("/hog"):
            os.kill(os.getpid(), signal.SIGKILL)

class InThread(Bolt):
    concurrency = 8

    async def process(self, page: Page):
        if page.url.endswith("/hog"):
            await asyncio.to_thread(exhaust_memory)
"""
FLUX = """
includes: [{{resource: true, file: /crawler.flux}}]
bolts: [{{id: hungry, className: hungry.{}}}]
streams: [{{from: fetcher, to: hungry, grouping: {{type: SHUFFLE}}}}]
"""


@pytest.mark.parametrize(("bolt", "workers"), [("Inline", 2), ("InThread", 1)])
def test_the_guilty_page_ends_as_an_error_and_the_rest_is_fetched(web, tmp_path, bolt, workers):
    site = web.site(flat_site(10) | {"/hog": page()})
    site.pages["/"] = page("/hog", *(f"/p{n}" for n in range(10)))
    (tmp_path / "hungry.py").write_text(BOLTS)
    (tmp_path / "job.flux").write_text(FLUX.format(bolt))
    options = "--flux", tmp_path / "job.flux", "-c", f"topology.workers={workers}", *FAST

    fluxcrawl("crawl", site.url(), "--out", tmp_path / "out", *options)

    rows = export(tmp_path / "out")
    assert "killed again and again" in rows[site.url("/hog")]["error"]
    assert [url for url, row in rows.items() if row["status"] != "FETCHED"] == [site.url("/hog")]
    assert len(rows) == 12
    assert site.paths.count("/hog") < 12


def test_a_slow_page_that_is_in_flight_at_every_kill_is_not_blamed(web, out):
    kills = 6

    def slow(_handler):
        web.wait_until(lambda: len(site.paths) > kills)
        return page()

    site = web.site({"/": slow})
    with Running("crawl", site.url(), "--out", out, *FAST, "-c", "topology.workers=1") as run:
        for count in range(1, kills + 1):
            web.wait_until(lambda count=count: len(site.paths) == count)
            os.kill(*run.workers(), signal.SIGKILL)
        run.finish()

    assert export(out)[site.url()]["status"] == "FETCHED"


def test_kills_during_different_tuples_blame_none():
    history = KillHistory(30)
    assert not any(history.note(n, n, for_memory=False, now=n) for n in range(1, 200))
    assert not history.isolates(200)
