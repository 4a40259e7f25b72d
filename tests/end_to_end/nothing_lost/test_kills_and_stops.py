"""Kills, stops, full disks and poisonous pages."""

import os
import random
import shlex
import signal
import subprocess
import time

import pytest

from tests.command import FAST, FLUXCRAWL, Running, export, fetched, fluxcrawl
from tests.conftest import unavailable
from tests.end_to_end.complete.test_crawl import warc_responses
from tests.gate import Gate
from tests.web import Reply, flat_site, maze, page, redirect, slowly


def timeless(rows):
    return {url: {**row, "visited_at": None} for url, row in rows.items()}


def test_a_crawl_killed_again_and_again_ends_as_if_it_never_was(web, tmp_path):
    chance = random.Random(2)
    sites = [web.site(maze(700, seed)) for seed in range(2)]
    for site in sites:
        site.pages |= {"/p600": Reply(status=404), "/p601": redirect("/new"), "/new": page()}
    command = ["crawl", *(site.url() for site in sites), *FAST, "--out"]
    fluxcrawl(*command, tmp_path / "calm")
    out = tmp_path / "killed"
    gate = Gate(*sites)

    for _ in range(14):
        workers = f"topology.workers={chance.randint(1, 3)}"
        with Running(*command, out, "-c", workers) as crawl:
            if chance.random() < 0.25:
                gate.allow(40)
                time.sleep(chance.uniform(0.1, 0.8))  # The moment is the input: during start-up.
            else:
                gate.advance(chance.randint(1, 80))
            if chance.random() < 0.5:
                crawl.process.kill()
                crawl.finish(expect=-signal.SIGKILL)  # Also waits for its orphans to go.
    assert len(fetched(out)) < 1400
    gate.open()
    fluxcrawl(*command, out)

    assert timeless(export(out)) == timeless(export(tmp_path / "calm"))
    assert {head["WARC-Target-URI"] for head, _ in warc_responses(out)} == set(export(out))


def test_killed_workers_are_replaced_and_nothing_is_lost(web, out):
    site = web.site(maze(1200))
    gate = Gate(site)

    with Running("crawl", site.url(), "--out", out, *FAST, "-c", "topology.workers=2") as crawl:
        for victim in (0, -1, 0):
            gate.advance(150)
            lost = crawl.log.count("was lost")
            os.kill(crawl.workers()[victim], signal.SIGKILL)
            crawl.wait_for_log("was lost", lost + 1)
        gate.open()
        crawl.finish()

    assert fetched(out) == set(map(site.url, site.pages))
    assert len({head["WARC-Target-URI"] for head, _ in warc_responses(out)}) == 1200


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_clean_stop_repeats_nothing(web, out, number):
    site = web.site(flat_site(400))
    gate = Gate(site)
    command = ["crawl", site.url(), "--out", out, *FAST]

    with Running(*command) as crawl:
        gate.advance(60)
        crawl.signal_group(number)
        crawl.wait_for_log("Stopping")
        gate.open()
        log = crawl.finish()

    assert "The same command resumes" in log
    assert "Traceback" not in log
    assert fetched(out) == set(map(site.url, site.paths))
    assert len(site.paths) < 401
    fluxcrawl(*command)
    assert len(fetched(out)) == 401
    assert not site.repeats()


def test_a_folder_in_use_is_refused_but_can_be_read(web, out):
    site = web.site({"/": page("/a"), "/a": slowly(page(), 60)})

    with Running("crawl", site.url(), "--out", out, *FAST):
        web.wait_until(lambda: "/a" in site.paths)
        second = fluxcrawl("crawl", site.url(), "--out", out, expect=1)
        rows = export(out)

    assert "in use by another crawl" in second.stderr
    assert [row["status"] for row in rows.values()] == ["FETCHED", "DISCOVERED"]
    assert not site.repeats()


@pytest.mark.parametrize("kilobytes", [60, 700, 2500])
def test_a_full_disk_stops_the_crawl_and_it_resumes(web, tmp_path, kilobytes):
    chance = random.Random(1)
    pages = flat_site(150)
    site = web.site(
        pages | {f"/p{n}": page(body=chance.randbytes(15000).hex()) for n in range(150)}
    )
    disk = tmp_path / "disk"
    disk.mkdir()
    private = ["unshare", "--mount", "--map-root-user", "sh", "-ec"]
    mount = f"mount -t tmpfs -o size={kilobytes}k tmpfs disk"
    if subprocess.run([*private, mount], cwd=tmp_path, check=False).returncode:
        unavailable("a small disk needs unshare and the right to mount a tmpfs")
    crawl = shlex.join([*FLUXCRAWL, "crawl", site.url(), "--out", "disk/out", *FAST])
    script = f"""
        {mount}
        {crawl} 2> full.log || echo $? > code
        mount -o remount,size=100m disk
        {crawl}
        cp -r disk/out out
    """

    subprocess.run([*private, script], cwd=tmp_path, stdin=subprocess.DEVNULL, check=True)

    log = (tmp_path / "full.log").read_text()
    assert (tmp_path / "code").read_text() == "1\n"
    assert "disk is full" in log or "disk may be full" in log
    assert "Traceback" not in log
    assert fetched(tmp_path / "out") == set(map(site.url, pages))
    assert len({head["WARC-Target-URI"] for head, _ in warc_responses(tmp_path / "out")}) == 151


@pytest.mark.parametrize(
    ("poison", "reason"),
    [("raise ValueError('no good')", "ValueError: no good"), ("os.abort()", "took a worker down")],
)
def test_a_page_that_keeps_breaking_a_bolt_costs_only_itself(web, out, tmp_path, poison, reason):
    site = web.site(flat_site(20))
    (tmp_path / "fussy.py").write_text(f"""
import os, resource
from topology import Bolt

class Fussy(Bolt):
    def process(self, page):
        if page.url.endswith("/p7"):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            {poison}
""")
    (tmp_path / "fussy.flux").write_text("""
includes: [{resource: true, file: /crawler.flux}]
bolts: [{id: fussy, className: fussy.Fussy}]
streams: [{from: parser, to: fussy, grouping: {type: SHUFFLE}}]
""")

    fluxcrawl("crawl", site.url(), "--out", out, "--flux", tmp_path / "fussy.flux", *FAST)

    rows = export(out)
    bad = rows.pop(site.url("/p7"))
    assert bad["status"] == "ERROR"
    assert reason in bad["error"]
    assert [row["status"] for row in rows.values()] == ["FETCHED"] * 20
