import contextlib
import os
import signal
import threading
from pathlib import Path

import psutil

from tests.command import Running, export, fluxcrawl, has_ended, settings
from tests.crawlkit.protocols.browser.conftest import app, script
from tests.web import Reply, page

PATIENT = {"render.timeout.secs": 100, "fetcher.thread.timeout": 100}


def descendants(pid):
    found = []
    with contextlib.suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def watch(pids):
    handles = []
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            handles.append(psutil.Process(pid))
    return handles


def assert_all_end(handles):
    assert len(handles) > 2
    for handle in handles:
        assert has_ended(handle), "a process lives on"


def test_links_that_only_javascript_writes_are_crawled(chromium, web, out):
    source = """fetch("/menu.json").then(it => it.json()).then(paths => {
        for (const path of paths) document.body.innerHTML += `<a href="${path}">Built</a>`})"""
    site = web.site(
        {
            "/": Reply("<!doctype html><body><script src=/app.js></script>"),
            "/app.js": script(source),
            "/menu.json": Reply('["/hidden"]', content_type="application/json"),
            "/hidden": page(title="Found"),
        }
    )
    config = PATIENT | {"render.mode": "shell", "fetcher.server.delay": 0.5}
    done = fluxcrawl("crawl", site.url(), "--out", out, *settings(config))
    rows = export(out)
    assert rows[site.url()]["text"] == "Built"
    assert rows[site.url("/hidden")]["title"] == "Found"
    paths = [hit.path for hit in site.hits]
    assert paths == ["/robots.txt", "/", "/app.js", "/menu.json", "/hidden"]
    assert min(site.gaps()) >= 0.5
    assert "Traceback" not in done.stderr


def test_a_spinning_browser_does_not_outlive_a_killed_worker(chromium, web, out):
    spin = "fetch('/ready').then(() => { fetch('/spinning'); for (;;); })"
    site = web.site({"/": app(spin)})
    config = PATIENT | {"render.mode": "all", "fetcher.server.delay": 0}
    with Running("crawl", site.url(), "--out", out, *settings(config)) as crawl:
        web.wait_until(lambda: "/ready" in site.paths)
        handles = watch(descendants(crawl.process.pid))
        for pid in (crawl.process.pid, *crawl.workers()):
            os.kill(pid, signal.SIGKILL)
        assert_all_end(handles)


def test_ctrl_c_lets_the_page_in_the_browser_finish(chromium, web, out):
    interrupted = threading.Event()

    def data(_handler):
        interrupted.wait(60)
        return Reply("Late")

    source = "fetch('/data').then(it => it.text()).then(it => document.body.append(it))"
    site = web.site({"/": app(source), "/data": data})
    config = PATIENT | {"render.mode": "all", "fetcher.server.delay": 0}
    with Running("crawl", site.url(), "--out", out, *settings(config)) as crawl:
        web.wait_until(lambda: "/data" in site.paths)
        crawl.signal_group(signal.SIGINT)
        crawl.wait_for_log("Stopping")
        interrupted.set()
        crawl.process.wait(100)
    assert "Traceback" not in crawl.log
    assert export(out)[site.url()]["text"] == "Late"


async def test_a_dead_browser_is_replaced_and_the_last_one_closed(crawler, web):
    before = set(descendants(os.getpid()))

    def kill_the_browser(_handler):
        _driver, browser, *_ = (pid for pid in descendants(os.getpid()) if pid not in before)
        os.kill(browser, signal.SIGKILL)
        web.closed.wait()

    site = web.site({"/": app("fetch('/kill')"), "/kill": kill_the_browser, "/next": page()})
    fetcher = crawler(PATIENT)
    assert "render.error" in (await fetcher.get(site.url())).metadata
    assert "render.done" in (await fetcher.get(site.url("/next"))).metadata
    handles = watch(set(descendants(os.getpid())) - before)
    await fetcher.stack.close()
    assert_all_end(handles)
