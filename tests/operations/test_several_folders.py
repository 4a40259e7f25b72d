import asyncio
import os

import pytest

from crawlstore.folder import CrawlFolder, CrawlManifest
from crawlstore.pages import Content, PageWriter, Visit
from tests.command import FAST, export, fluxcrawl
from tests.web import flat_site

A, B, C = (f"https://a.test/{name}" for name in "abc")


def visit(url, time, title=None, text=""):
    if title is None:
        return Visit(url, "DEFAULT", time, "FETCH_ERROR", 503, "HTTP 503")
    return Visit(url, "DEFAULT", time, "FETCHED", 200, packed=Content(title, text).pack())


def folder_of(path, *files, dropped=0):
    folder = CrawlFolder(path)
    for number, visits in enumerate(files):
        writer = PageWriter(folder.page_file("store", number))
        asyncio.run(writer.write(visits))
        writer.close()
    folder.write_manifest(CrawlManifest(dropped_links={"scope": dropped}))
    return path


@pytest.fixture
def machines(tmp_path):
    return [
        folder_of(tmp_path / "one", [visit(A, 1), visit(B, 4, "new")], dropped=30),
        folder_of(tmp_path / "two", [visit(A, 2, "up"), visit(B, 3, "old")], dropped=12),
        folder_of(tmp_path / "three", [visit(C, 5)]),
    ]


def test_export_gives_each_url_once_in_its_latest_state(machines):
    rows = export(*machines)

    assert {url: row["title"] for url, row in rows.items()} == {A: "up", B: "new", C: None}
    assert export(*reversed(machines)) == rows


def test_status_adds_the_folders_up_and_counts_a_repeated_one_once(machines):
    words = " ".join(fluxcrawl("status", *machines, machines[0] / "../one").stdout.split())

    assert words.startswith("3 URLs on 1 host By status FETCHED 2 FETCH_ERROR 1")
    assert "scope 42" in words


def test_a_story_runs_across_folders_in_order_of_time(machines):
    url, *lines = fluxcrawl("status", *reversed(machines), A).stdout.splitlines()

    assert url == A
    assert [line.split()[1] for line in lines] == ["FETCH_ERROR", "FETCHED"]


def test_what_one_folder_has_queued_another_may_have_fetched(web, tmp_path):
    site = web.site(flat_site(3))
    for name, path in [("one", "/"), ("two", "/p1")]:
        fluxcrawl("crawl", site.url(path), "--out", tmp_path / name, "--max-pages", 1, *FAST)

    rows = export(tmp_path / "one", tmp_path / "two")

    states = [rows[site.url(path)]["status"] for path in ("/", "/p0", "/p1", "/p2")]
    assert states == ["FETCHED", "DISCOVERED", "FETCHED", "DISCOVERED"]
    story = fluxcrawl("status", tmp_path / "two", tmp_path / "one", site.url("/p2")).stdout
    assert "DISCOVERED: Due now" in story


@pytest.mark.parametrize("command", ["export", "status"])
def test_a_mistyped_folder_is_named(machines, command):
    done = fluxcrawl(command, *machines, "fuor", expect=2)

    assert "fuor is not a crawl folder" in done.stderr
    assert done.stdout == ""


def test_more_page_files_than_may_be_open(tmp_path):
    # Enough that each file is left half read, with the latest visit of a URL in its next piece.
    bulk = os.urandom(75_000).hex()
    files = [
        [
            *(visit(f"{A}{n}", time, "old", bulk) for time in (1, 2)),
            visit(f"{A}{n}", 3, "new"),
            visit(B, n, str(n)),
        ]
        for n in range(300)
    ]
    folders = folder_of(tmp_path / "one", *files[:200]), folder_of(tmp_path / "two", *files[200:])

    def command(*args):
        return fluxcrawl(*args, open_files=32).stdout

    exported = command("export", *folders)
    assert exported.count("\n") == 301
    assert exported.count('"title":"new"') == 300
    assert '"title":"299"' in exported
    assert command("status", *folders).startswith("301 URLs")
    assert command("status", *folders, B).count("FETCHED") == 300
