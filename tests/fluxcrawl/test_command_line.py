"""Seeds, mistakes, logs, progress and metrics."""

import gzip
import json
import os
import pty
import subprocess
import urllib.request

import pytest

from flux.loading.classes import load_class
from flux.stormcrawler import COUNTERPARTS
from fluxcrawl.reference import settings_page
from tests.command import FAST, FLUXCRAWL, ROOT, Running, export, fetched, fluxcrawl, free_port
from tests.web import flat_site, page, slowly


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: gzip.compress(text.encode("utf-16")),
    ],
    ids=["bom-crlf", "gzip-utf16"],
)
def test_a_seed_file_gives_its_good_lines_and_lists_the_bad(web, out, tmp_path, save):
    site = web.site({"/a": page(), "/b": page()})
    seeds = tmp_path / "seeds"
    lines = [
        site.url("/a\tLang=en"),
        "",
        "# note",
        "example.test",
        "http://",
        site.url("/b").upper(),
    ]
    site.pages["/B"] = page()
    seeds.write_bytes(save("\n".join(lines)))

    done = fluxcrawl("crawl", "--seeds", seeds, "--out", out, *FAST)

    assert site.paths == ["/a", "/B"] or site.paths == ["/B", "/a"]
    assert export(out)[site.url("/a")]["metadata"]["lang"] == ["en"]
    assert f"{seeds}:4: " in done.stderr
    assert f"{seeds}:5: " in done.stderr
    assert done.stderr.count("skipped") == 2


def test_seeds_on_a_pipe_are_crawled_as_they_come(web, out):
    site = web.site({"/a": page(), "/b": page()})

    with Running("crawl", "--out", out, *FAST, stdin=subprocess.PIPE) as crawl:
        for path in ("/a", "/b"):
            print(site.url(path), file=crawl.process.stdin, flush=True)
            web.wait_until(lambda path=path: path in site.paths)
        crawl.process.stdin.close()
        crawl.finish()

    assert fetched(out) == {site.url("/a"), site.url("/b")}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["crawl"], "no seed"),
        (["crawl", "example.test"], "write https://example.test"),
        (["crawl", "--out", "d", "localhost:9"], "write http://localhost:9"),
        (["crawl", "http://me:pw@127.0.0.1:9/"], "http.basicauth.user"),
        (["crawl", "http://127.0.0.1:9/", "--out", ""], "Name a folder"),
        (["crawl", "--seeds", "missing.txt"], "missing.txt"),
        (["crawl", "--seeds", os.devnull], "no seed"),
        (["crawl", "http://127.0.0.1:9/", "--depth", "-1"], "whole number"),
        (["crawl", "http://127.0.0.1:9/", "-c", "fetcher.server.dely=0"], "fetcher.server.delay"),
        (["crawl", "http://127.0.0.1:9/", "-c", "fetcher.server.delay=soon"], "must be a number"),
        (["crawl", "http://127.0.0.1:9/", "-c", "http.agent.name=my/bot"], "only letters"),
        (["run", "missing.flux"], "missing.flux"),
        (["export", "."], "not a crawl folder"),
        (["status", "nowhere"], "not a crawl folder"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(tmp_path, args, message):
    done = fluxcrawl(*args, cwd=tmp_path, expect=2)

    assert message in done.stderr
    assert done.stdout == ""
    assert not list(tmp_path.iterdir())


def test_a_folder_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "crawl.json").write_text('{"format": 99}')

    for command in (["export"], ["crawl", "--out"]):
        assert "Upgrade fluxcrawl" in fluxcrawl(*command, tmp_path, expect=1).stderr


def test_run_deploys_the_shipped_flux_and_the_folder_can_be_moved(web, out, tmp_path):
    site = web.site(flat_site(3))
    where = ["-c", f"crawl.dir={out}", "-c", f"urlfrontier.embedded.path={out}/queue"]
    flags = ["--until-idle", "--seeds", "-", "--log-format", "json", "-c", "crawl.max.pages=3"]

    done = fluxcrawl("run", ROOT / "configs/crawler.flux", *flags, *where, *FAST, input=site.url())

    assert "3 fetched" in [json.loads(line) for line in done.stderr.splitlines()][-1]["message"]
    moved = out.rename(tmp_path / "moved")
    fluxcrawl("export", moved, "-o", tmp_path / "pages.jsonl")
    rows = map(json.loads, (tmp_path / "pages.jsonl").read_text().splitlines())
    assert sorted(row["status"] for row in rows) == ["DISCOVERED", *["FETCHED"] * 3]


def test_a_terminal_gets_a_live_line_and_no_crawled_control_characters(web, out):
    site = web.site({"/": slowly(page(title="a\x9b2Jb"), 0.6)})
    ours, theirs = pty.openpty()

    command = [*FLUXCRAWL, "crawl", site.url(), "--out", out, *FAST]
    subprocess.run(command, stderr=theirs, env={**os.environ, "TERM": "xterm"}, check=True)

    screen = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert "pages/s, 0 fetched, 1 queued, 0 errors" in screen
    assert "\r\x1b[K" in screen
    assert '"a\\x9b2Jb"' in fluxcrawl("status", out, site.url()).stdout


def test_metrics_are_summed_over_the_workers(web, out):
    sites = [web.site(flat_site(4)) for _ in range(8)]
    waiting = web.site({"/": slowly(page(), 60)})
    address = f"127.0.0.1:{free_port()}"
    seeds = [site.url() for site in (*sites, waiting)]
    flags = [*FAST, "-c", "topology.workers=2", "-c", f"metrics.address={address}"]
    totals = [
        'fluxcrawl_urls_finished_total{reason="",status="FETCHED"} 40.0',
        'fluxcrawl_responses_total{code="200"} 40.0',
    ]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    with Running("crawl", *seeds, "--out", out, *flags):
        web.wait_until(lambda: len(web.hits) == 8 * 6 + 2)
        for _ in range(300):
            text = direct.open(f"http://{address}/metrics").read().decode()
            if all(line in text for line in totals):  # Each worker reports in its own time.
                break
            web.closed.wait(0.1)

    assert all(line in text for line in totals), text
    assert "127.0.1." not in text


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("configs/*.flux")))
def test_shipped_flux_files_pass_their_check(name):
    done = fluxcrawl("check", ROOT / "configs" / name)

    assert done.stderr == ""
    assert "bolts.FetcherBolt" in done.stdout


def test_every_stormcrawler_name_leads_to_a_class():
    assert all(isinstance(load_class(name), type) for name in COUNTERPARTS.values())


def test_the_settings_reference_is_current():
    assert (ROOT / "docs/settings.md").read_text() == settings_page(), "run: make docs"
