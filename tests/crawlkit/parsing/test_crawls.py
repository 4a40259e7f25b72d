import os
import shutil
import signal
from pathlib import Path

import psutil

from tests.command import FAST, Running, export, fluxcrawl, has_ended, settings
from tests.crawlkit.parsing.conftest import pdf
from tests.web import Reply, page

JAPANESE = "吾輩は猫である。名前はまだ無い。どこで生れたかとんと見当がつかぬ。" * 32


def order(text):
    return Reply(text, content_type="text/x-order")


def own_parser(folder):
    """The arguments for a flux file with a parser beside it."""
    shutil.copy(Path(__file__).with_name("parsers.py"), folder / "mine.py")
    (folder / "mine.flux").write_text(
        "name: mine\nincludes: [{file: /crawler.flux, resource: true}]\n"
        "config:\n  content.parsers:\n    text/x-order: mine.Obedient\n"
    )
    return "--flux", folder / "mine.flux"


def test_a_default_crawl(web, tmp_path):
    pages = {
        "/mark": Reply("Grüße".encode("utf-8-sig"), content_type="text/html; charset=iso-8859-2"),
        "/bare": Reply(f"<p>{JAPANESE}".encode("sjis"), content_type="text/html"),
        "/frames": Reply("<frameset><frame src=/framed></frameset>"),
        "/old": Reply("<meta http-equiv=refresh content='0;url=/new'>"),
        "/copy": Reply("<link rel=canonical href=/original>"),
        "/report": Reply(pdf("Annual figures", "Report"), content_type="application/pdf"),
    }
    found = dict.fromkeys(["/framed", "/new", "/original"], page())
    site = web.site({"/": page(*pages), **pages, **found})

    fluxcrawl("crawl", site.url(), "--out", tmp_path / "out", *FAST)

    rows = {url.removeprefix(site.url("")): row for url, row in export(tmp_path / "out").items()}
    assert rows["/mark"]["text"] == "Grüße"
    assert "parse.content-encoding.guessed" not in rows["/mark"]["metadata"]
    assert rows["/bare"]["text"] == JAPANESE
    assert rows["/bare"]["metadata"]["parse.content-encoding"] == ["Shift_JIS"]
    assert rows["/bare"]["metadata"]["parse.content-encoding.guessed"] == ["true"]
    assert rows["/report"]["text"] == "Annual figures"
    assert rows["/old"]["status"] == "REDIRECTION"
    assert {rows[path]["status"] for path in found} == {"FETCHED"}


def test_markdown_and_duplicates_across_workers(web, tmp_path):
    story = "<h1>Story</h1><p>" + " ".join(f"word{number}" for number in range(300))
    pages = {f"/{letter}": Reply(f"<nav>Home</nav>{story} {letter}") for letter in "abc"}
    site = web.site({"/": page(*pages, "/twin"), **pages, "/twin": pages["/a"]})
    config = {"content.markdown": True, "content.duplicates": "near", "topology.workers": 2}

    fluxcrawl("crawl", site.url(), "--out", tmp_path / "out", *FAST, *settings(config))

    rows = export(tmp_path / "out")
    assert rows[site.url("/b")]["markdown"].startswith("# Story\n\nword0 word1")
    marked = {url: row for url, row in rows.items() if row.get("duplicate")}
    assert sorted(row["duplicate"] for row in marked.values()) == ["exact", "near", "near"]
    assert all(row["duplicate_of"] in rows.keys() - {url} for url, row in marked.items())


def test_pages_that_hang_or_crash_a_parser_cost_no_other(web, tmp_path):
    bad = {"/crash": order("crash"), "/hang": order("hang")}
    good = {f"/{number}": order(f"go /{number + 1}") for number in range(10)}
    site = web.site({"/": page(*bad, "/0"), **bad, **good, "/10": page()})
    options = [*own_parser(tmp_path), *FAST, *settings({"parser.timeout.secs": 1.5})]

    done = fluxcrawl("crawl", site.url(), "--out", tmp_path / "out", *options)

    rows = export(tmp_path / "out")
    assert {url: row["error"].split(":")[0] for url, row in rows.items() if row["error"]} == {
        site.url("/crash"): "parser crashed",
        site.url("/hang"): "parser timed out",
    }
    assert rows[site.url("/10")]["status"] == "FETCHED"
    assert not site.repeats()
    assert "chatter" not in done.stdout


def test_a_hung_parser_dies_with_the_crawl(web, tmp_path):
    os.mkfifo(pipe := tmp_path / "pid")
    site = web.site({"/": order(f"hang {pipe}")})

    with Running("crawl", site.url(), "--out", tmp_path / "out", *own_parser(tmp_path)) as crawl:
        pipe.read_text()  # Its short turn.
        parser = psutil.Process(int(pipe.read_text()))
        crawl.process.send_signal(signal.SIGKILL)

        assert has_ended(parser)
