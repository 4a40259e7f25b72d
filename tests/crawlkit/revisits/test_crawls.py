"""Runs of one crawl folder, as cron would make them."""

import itertools
import json
import sqlite3
import time

from crawlstore.folder import CrawlFolder
from frontier_server.sqlite.store import SqliteFrontierStore
from tests.command import FAST, ROOT, export, fluxcrawl
from tests.web import Reply, page, redirect

ONE_WORKER = [*FAST, "-c", "topology.workers=1"]


def let_pass(out, days):
    """Moves all that is stored into the past, and what was due by now to now."""
    folder = CrawlFolder(out)
    for file in folder.page_files():
        with sqlite3.connect(file) as sql:
            sql.execute("UPDATE visits SET time = time - ?", (days * 86400,))
        sql.close()
    with SqliteFrontierStore(folder.frontier()) as store:
        store.make_all_due()


def changing_site(web):
    nonces = itertools.count()

    def cached(handler):
        if handler.headers.get("If-None-Match") == '"v1"':
            return Reply(status=304)
        return Reply("<title>Cached</title>Kept", headers={"ETag": '"v1"'})

    return web.site(
        {
            "/": page("/news", "/nonce", "/cached", "/doomed", "/moved"),
            "/news": page(body="Monday"),
            "/nonce": lambda _: Reply(f"<script nonce={next(nonces)}></script>The same"),
            "/cached": cached,
            "/doomed": page(),
            "/moved": redirect("/news"),
        }
    )


def test_a_crawl_without_revisits_becomes_a_change_monitor(web, out):
    site = changing_site(web)
    crawl = ["crawl", site.url(), "--out", out, *ONE_WORKER]
    monitor = [*crawl, "--conf", ROOT / "configs/examples/monitor.yaml"]
    fluxcrawl(*crawl)
    first = sorted(site.paths)
    let_pass(out, days=2)
    site.pages |= {"/news": page("/story", body="Tuesday"), "/story": page()}
    del site.pages["/doomed"]

    said = fluxcrawl(*monitor).stderr

    assert sorted(site.paths) == sorted([*first, *first, "/story"])
    assert "Revisits: 1 changed, 2 unchanged, 1 not modified." in said
    assert "fresh about 85% of the time" in said
    rows = map(json.loads, fluxcrawl("export", out, "--since", "1 day").stdout.splitlines())
    assert {row["url"]: row["change"] for row in rows} == {
        site.url("/news"): "changed",
        site.url("/story"): "new",
        site.url("/doomed"): "gone",
    }
    assert export(out)[site.url("/cached")]["text"] == "Kept"
    for path, result in ("/news", "200, changed"), ("/cached", "304, not modified"):
        assert f"HTTP {result}" in fluxcrawl("status", out, site.url(path)).stdout

    web.hits.clear()
    fluxcrawl(*monitor)
    assert "no longer revisited" in fluxcrawl(*crawl, "--reset-settings").stderr
    assert site.paths == []


def test_the_adaptive_scheduler_needs_only_its_name(web, out):
    site = changing_site(web)
    crawl = ["crawl", site.url(), "--out", out, *ONE_WORKER]
    crawl += ["-c", "scheduler.class=AdaptiveScheduler"]
    fluxcrawl(*crawl)
    let_pass(out, days=1)
    site.pages["/news"] = page(body="Tuesday")

    started = time.time()
    fluxcrawl(*crawl)

    with SqliteFrontierStore(CrawlFolder(out).frontier()) as store:
        known = {known.info.url.removeprefix(site.url("")): known for known in store.scheduled()}
    for path, minutes in {"/news": 750, "/nonce": 2160, "/cached": 2160, "/moved": 1440}.items():
        assert started <= known[path].due - minutes * 60 <= time.time()
    story = fluxcrawl("status", out, site.url("/nonce")).stdout
    assert "HTTP 200, unchanged\n  Revisits: 1 unchanged." in story

    fluxcrawl(*crawl, "-c", "fetchInterval.default=-1")
    with SqliteFrontierStore(CrawlFolder(out).frontier()) as store:
        assert not list(store.scheduled())


def test_a_run_with_a_short_interval_ends(web, out):
    site = web.site({"/": page()})

    fluxcrawl("crawl", site.url(), "--out", out, *ONE_WORKER, "-c", "fetchInterval.default=5")

    assert site.paths == ["/"]
