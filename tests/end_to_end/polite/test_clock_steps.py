"""Crawls whose system clock is set while they run, or between two runs."""

import contextlib
import os
import signal
import threading

import pytest

from tests.command import FAST, Running, fetched, fluxcrawl, settings
from tests.frontier_server.servers import our_server
from tests.stepped_clock import SteppedClock
from tests.web import Reply, in_turn, maze, page, robots

HOUR = 3600
ONE_WORKER = settings({"topology.workers": 1})


@pytest.fixture
def system(tmp_path):
    return SteppedClock(tmp_path / "clock")


@pytest.mark.parametrize("frontier", ["embedded", "server"])
def test_steps_neither_cut_a_pause_short_nor_stall_the_crawl(web, tmp_path, system, frontier):
    def stepping(offset_s, reply):
        return lambda _handler: system.set(offset_s) or reply

    busy = Reply(status=429, headers={"Retry-After": 3})
    site = web.site(
        {"/": in_turn(busy, stepping(-HOUR, page("/a"))), "/a": page("/b"), "/b": page()}
    )
    command = ["crawl", site.url(), "--out", tmp_path / "out", *FAST, *ONE_WORKER]
    with contextlib.ExitStack() as stack:
        if frontier == "server":
            server = stack.enter_context(our_server(tmp_path / "frontier"))
            command += ["-c", f"urlfrontier.address={server.address}"]
        crawl = stack.enter_context(Running(*command, env=system.env))
        crawl.wait_for_log("asks for a pause")
        system.set(HOUR)
        crawl.finish()
    refused, repeated = (hit.time for hit in site.hits if hit.path == "/")
    assert repeated - refused >= 3
    assert site.paths == ["/", "/", "/a", "/b"]


def held_site(web, count):
    """A maze that answers nothing from its tenth page on, until the event is set."""
    release, pages = threading.Event(), maze(count)
    site = web.site()
    site.default = lambda handler: (
        (len(site.paths) < 10 or release.wait(60)) and pages.get(handler.path, Reply(status=404))
    )
    return site, release, pages


def test_a_worker_that_is_spawned_after_a_step_keeps_the_runs_time(web, tmp_path, system):
    site, release, pages = held_site(web, 30)
    command = ["crawl", site.url(), "--out", tmp_path / "out", *FAST, *ONE_WORKER]
    with Running(*command, env=system.env) as crawl:
        web.wait_until(lambda: len(site.paths) >= 10)
        system.set(-HOUR)
        os.kill(crawl.workers()[0], signal.SIGKILL)
        release.set()
        crawl.finish()
    assert fetched(tmp_path / "out") == set(map(site.url, pages))


def test_a_resume_after_the_clock_was_set_back_goes_on_at_once(web, tmp_path, system):
    site, release, pages = held_site(web, 16)
    site.pages["/robots.txt"] = robots("User-agent: *\nCrawl-delay: 0.05")
    command = ["crawl", site.url(), "--out", tmp_path / "out", *FAST, *ONE_WORKER]
    with Running(*command, env=system.env):
        web.wait_until(lambda: len(site.paths) >= 10)
    release.set()
    system.set(-HOUR)
    fluxcrawl(*command, env=system.env)
    assert fetched(tmp_path / "out") == set(map(site.url, pages))
