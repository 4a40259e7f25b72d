import re

import pytest

from tests.command import FAST, ROOT, export, fetched, fluxcrawl, settings
from tests.web import page, redirect

ONE_WORKER = settings({"topology.workers": 1})
ODD = "/docs/deep/%3Cb%3E%20%C3%A9%23%3F%2541.txt"
PATHS = ["/", "/docs/", "/docs/a.html", "/docs/deep/", ODD, "/notes.txt"]


@pytest.mark.parametrize("secure", [False, True])
def test_an_ftp_tree_is_crawled_within_its_robots_txt(ftp, tree, out, certificate, secure):
    (tree / "robots.txt").write_text("User-agent: *\nDisallow: /private\n")
    (tree / "private.txt").write_text("keep out")
    server = ftp(certificate=certificate if secure else None)
    trust = settings({"ftps.ca.file": certificate})

    done = fluxcrawl("crawl", server.url("/"), "--out", out, *FAST, *ONE_WORKER, *trust)

    rows = export(out)
    assert rows.pop(server.url("/private.txt"))["error"] == "denied by robots.txt"
    expected = {server.url(path): "FETCHED" for path in [*PATHS, "/robots.txt"]}
    assert {url: row["status"] for url, row in rows.items()} == expected
    assert rows[server.url("/docs/a.html")]["title"] == "A"
    assert "Traceback" not in done.stderr


def test_a_file_tree_is_crawled_without_pauses_or_robots_txt(tree, out):
    (tree / "robots.txt").write_text("User-agent: *\nDisallow: /\n")
    (tree / "docs" / "up").symlink_to("..")
    options = settings({"file.protocol.root": str(tree), "fetcher.server.delay": 3600})

    fluxcrawl("crawl", tree.as_uri(), "--out", out, *options, *ONE_WORKER)

    assert fetched(out) == {tree.as_uri() + path for path in [*PATHS, "/robots.txt"]}


def test_a_web_site_leads_neither_to_ftp_nor_to_files(web, ftp, tree, out):
    server, notes = ftp(), (tree / "notes.txt").as_uri()
    pages = {"/": page(server.url(), notes, "/away"), "/away": redirect(notes)}
    site = web.site(pages, host="127.0.0.1")
    options = settings({"file.protocol.root": str(tree)})

    done = fluxcrawl("crawl", site.url(), "--scope=any", "--out", out, *options, *FAST, *ONE_WORKER)

    assert set(export(out)) == {site.url(), site.url("/away")}
    assert server.peers == []
    assert re.search(r"3 +scheme|scheme +3", done.stderr)


def test_a_file_seed_needs_a_root(tree, out):
    done = fluxcrawl("crawl", tree.as_uri(), "--out", out, expect=2)

    assert "set file.protocol.root" in done.stderr


def test_the_manual_s_own_protocol(tmp_path, out):
    manual = (ROOT / "docs" / "protocols.md").read_text().partition("## Your own protocol")[2]
    for language, name in (("python", "countdown.py"), ("yaml", "countdown.yaml")):
        (tmp_path / name).write_text(re.search(rf"```{language}\n(.*?)```", manual, re.S)[1])
    conf = tmp_path / "countdown.yaml"

    fluxcrawl("crawl", "count://down/2", "--conf", conf, "--out", out, *FAST, *ONE_WORKER)

    assert fetched(out) == {f"count://down/{number}" for number in range(3)}
