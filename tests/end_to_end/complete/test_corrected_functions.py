"""After a change to a user's function, a crawl equals a new one and has asked for nothing twice."""

import json
import shutil

import pytest

from crawlstore.folder import CrawlFolder
from tests.command import FAST, export, fluxcrawl
from tests.web import page

SPIDER = """
def start(page):
    for link in page.css("a"):
        yield page.follow(link, then=listing, data={"list": link.attrib["href"]})

def listing(page):
    yield from page.follow_all(page.css("a")[:2], then=detail, data=page.data)

def detail(page):
    yield {"list": page.data["list"], "price": int(page.css("p::text").get())}
"""


@pytest.fixture
def site(web):
    prices = {"/a1": "1", "/a2": "2.5", "/a3": "3", "/b1": "4"}
    return web.site(
        {"/": page("/a", "/b"), "/a": page("/a1", "/a2", "/a3"), "/b": page("/b1")}
        | {path: page(body=price) for path, price in prices.items()}
    )


@pytest.fixture
def crawl(site, tmp_path):
    def crawl(spider, *options):
        (tmp_path / "shop.py").write_text(spider)
        command = site.url(), "--out", "out", "--parse", "shop.py:start", "-c", "topology.workers=1"
        return fluxcrawl("crawl", *command, *FAST, *options, cwd=tmp_path).stderr

    return crawl


def records(folder):
    lines = fluxcrawl("export", folder, "--records", "detail").stdout.splitlines()
    return [(record["list"], record["price"]) for record in map(json.loads, lines)]


def test_an_exception_fails_its_page_alone_until_the_function_is_corrected(site, crawl, tmp_path):
    log = crawl(SPIDER)

    cause = "shop.py:10 in detail: ValueError: invalid literal for int() with base 10: '2.5'"
    assert f"{site.url('/a2')}: {cause}" in log
    assert export(tmp_path / "out")[site.url("/a2")]["error"] == f"function failed: {cause}"
    assert records(tmp_path / "out") == [("/a", 1), ("/b", 4)]
    log = crawl(SPIDER)
    assert "again: 1." in log and cause in log and "your function fails: 1." in log

    crawl(corrected := SPIDER.replace("int(", "float("))

    assert records(tmp_path / "out") == [("/a", 1), ("/a", 2.5), ("/b", 4)]
    assert "again" not in crawl(f"# No change.\n{corrected}").partition("Finished")[0]
    assert not site.repeats()


def test_new_links_new_data_and_links_that_are_gone_all_take_effect(site, crawl, tmp_path):
    crawl(before := SPIDER.replace("int(", "float("))
    changed = before.replace("[:2]", "[1:]").replace('["href"]', '["href"].upper()')

    crawl(changed)

    assert records(tmp_path / "out") == [("/A", 2.5), ("/A", 3)]
    crawl(before)
    assert records(tmp_path / "out") == [("/a", 1), ("/a", 2.5), ("/b", 4)]
    assert not site.repeats()


def test_a_failure_that_new_data_cures_is_not_reported(crawl, tmp_path):
    spider = SPIDER.replace("int(", "float(")
    assert "KeyError" in crawl(spider.replace(", data=page.data", ""))

    assert "KeyError" not in crawl(spider)

    assert len(records(tmp_path / "out")) == 3


def test_a_kill_between_the_storing_of_a_page_and_of_its_links_loses_none(site, crawl, tmp_path):
    crawl(before := SPIDER.replace("int(", "float("), "--max-pages", 6)
    shutil.copytree(tmp_path / "out", tmp_path / "before")
    crawl(changed := before.replace("[:2]", "[:3]"))
    folder, killed = CrawlFolder(tmp_path / "out"), CrawlFolder(tmp_path / "before")
    shutil.rmtree(killed.pages)
    shutil.copytree(folder.pages, killed.pages)
    manifest = folder.read_manifest()
    manifest.called_with = "under way"
    killed.write_manifest(manifest)
    shutil.rmtree(folder.path)
    killed.path.rename(folder.path)

    crawl(changed, "--max-pages", 7)

    assert ("/a", 3) in records(folder.path)
    assert not site.repeats()


def test_a_constant_that_differs_in_each_process_takes_one_round(crawl):
    # With a module that is not ours, each worker imports the file for itself.
    spider = "import os, pytest\nPID = os.getpid()\n" + SPIDER.replace("int(", "PID and float(")
    crawl(spider)

    assert crawl(spider).count("again:") == 1


@pytest.mark.parametrize("is_in_child", [False, True])
def test_a_function_that_hangs_fails_its_page_until_it_is_corrected(
    site, crawl, tmp_path, is_in_child
):
    site.pages["/a2"] = page(body="0" + "<br>" * 130_000 * is_in_child)
    hanging = SPIDER.replace("int(", "wait(") + (
        "def wait(text): return int(text) or __import__('time').sleep(600)"
    )
    crawl(hanging, "-c", "parser.timeout.secs=4")

    error = export(tmp_path / "out")[site.url("/a2")]["error"]
    assert ("timed out" if is_in_child else "shop.py:11 in wait: OverdueError") in error
    crawl(SPIDER, "-c", "parser.timeout.secs=4")
    assert records(tmp_path / "out") == [("/a", 1), ("/a", 0), ("/b", 4)]


def test_a_revisited_page_passes_new_data_on(site, crawl, tmp_path):
    spider = SPIDER.replace("int(", "float(").replace('link.attrib["href"]', "page.text[:3]")
    site.pages["/"] = page("/b", body="old")
    crawl(spider, "-c", "fetchInterval.default=1440")
    site.pages["/"] = page("/b", body="new")
    fluxcrawl("frontier", "requeue", tmp_path / "out", "--pattern", "/$")

    crawl(spider)

    assert records(tmp_path / "out") == [("new", 4)]


def test_a_flux_file_names_the_function_and_the_folder_remembers_it(site, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "shop.py").write_text(SPIDER.replace("int(", "float("))
    (project / "shop.flux").write_text(
        "includes: [{resource: true, file: /crawler.flux}]\nconfig: {crawl.parse: shop.py:start}"
    )
    first = "--flux", project / "shop.flux", "--max-pages", 1, *FAST
    fluxcrawl("crawl", site.url(), *first, cwd=tmp_path)

    fluxcrawl("crawl", "--max-pages", 100, cwd=tmp_path)

    assert len(records(tmp_path / "crawl")) == 3


def test_inspect_shows_what_a_function_yields(site, tmp_path):
    (tmp_path / "shop.py").write_text(
        SPIDER + "def both(page): return [{'n': 1}, page.follow('b')]"
    )

    shown = fluxcrawl(
        "inspect", site.url(), "--parse", "shop.py:both", "--json", *FAST, cwd=tmp_path
    )

    report = json.loads(shown.stdout)
    assert report["records"] == {"both": [{"n": 1}]}
    assert [link["url"] for link in report["links"]] == [site.url("/b")]
