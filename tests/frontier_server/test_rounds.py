"""`crawl --index` and `--index-every`."""

import json
import signal
import threading

from crawlstore.folder import CrawlFolder, CrawlManifest
from fluxcrawl.cli import main
from fluxcrawl.crawling.summary import summary
from frontier_client import FrontierUrl
from frontier_server.sqlite.store import SqliteFrontierStore
from tests.command import FAST, Running, fluxcrawl, settings
from tests.web import flat_site, page

QUICK = [*FAST, *settings({"topology.workers": 1})]


def found(out, words):
    lines = fluxcrawl("search", out, words, "--json").stdout.splitlines()
    return [json.loads(line)["url"] for line in lines]


def test_a_round_fetches_the_best_linked_urls_first(web, out):
    site = web.site(
        {
            "/": page("/a", "/b"),
            "/a": page("/a1", "/a2", "/popular"),
            "/b": page("/b1", "/b2", "/popular"),
            "/popular": page(body="zebra"),
        }
    )
    rounds = ["--index-every", 3, "--max-pages", 4]
    said = fluxcrawl("crawl", site.url(), "--out", out, *QUICK, *rounds).stderr
    assert site.paths[3:] == ["/popular"]
    assert said.count("Pages in the index") == 2
    assert found(out, "zebra") == [site.url("/popular")]


def test_ctrl_c_ends_the_chain_and_the_same_command_completes_it(web, out):
    go_on = threading.Event()
    site = web.site(flat_site(2) | {"/": lambda _: go_on.wait(60) and page("/p0", "/p1")})
    site.pages["/p1"] = page(body="zebra")
    command = ["crawl", site.url(), "--out", out, *QUICK, "--index"]
    with Running(*command) as running:
        web.wait_until(lambda: site.paths)
        running.signal_group(signal.SIGINT)
        running.wait_for_log("Stopping")
        go_on.set()
        assert "not ranked or indexed yet" in running.finish()
    assert not (out / "index").exists()
    fluxcrawl(*command)
    assert found(out, "zebra") == [site.url("/p1")]


def test_a_missing_extra_or_scorer_is_reported_before_the_crawl(web, out, monkeypatch, capsys):
    site = web.site(flat_site(0))
    command = ["crawl", site.url(), "--out", str(out), "--index"]
    assert "nope" in fluxcrawl(*command, "-c", "search.scorers=[nope]", expect=2).stderr
    monkeypatch.setattr("crawlkit.extras.find_spec", lambda _: None)
    monkeypatch.setattr("fluxcrawl.cli.logs.configure", lambda *_: None)
    monkeypatch.setattr("fluxcrawl.cli.logs.error", print)
    assert main(command) == 2
    assert "pip install 'tantivy" in capsys.readouterr().out
    assert not site.hits


def test_the_summary_names_no_size_or_limit_that_there_was_not(out):
    with SqliteFrontierStore(out / "frontier") as store:
        store.discover([FrontierUrl("http://a/", "a")])
    folder = CrawlFolder(out)
    folder.write_manifest(CrawlManifest(frontier="frontier"))
    said = list(summary(folder, {}, 1, idle=True, limited=False))
    assert "0 fetched, 0 redirected" in said[0]
    assert said[1] == "1 URL is still queued."
