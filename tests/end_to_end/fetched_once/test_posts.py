"""Requests with a method and a body: each is sent once, and stays apart from the others."""

import gzip
import io
import json
import shutil
import signal
import zipfile
from collections import Counter

import pytest
from warcio import ArchiveIterator

from tests.bolts.crawling import QUICK
from tests.command import Running, fluxcrawl, settings
from tests.members_site import rows, stored_text
from tests.web import Reply, in_turn, page, redirect, robots, slowly

FAST = settings(QUICK)
KEEP = """
def keep(page):
    yield {"said": page.source}
"""


def echo(handler):
    return Reply(f"{handler.command} {handler.body.decode()}", content_type="text/plain")


@pytest.fixture
def command(tmp_path, out):
    def arguments(site, *lines, rest=KEEP, config=None):
        code = "\n    ".join(["def start(page):", *lines]) + rest
        (tmp_path / "spider.py").write_text(code)
        parse = f"{tmp_path / 'spider.py'}:start"
        return "crawl", site.url(), "--out", out, *FAST, "--parse", parse, *settings(config or {})

    return arguments


def posts(site):
    return Counter(hit.path for hit in site.hits if hit.method == "POST")


def test_two_bodies_stay_apart_in_every_store(web, out, tmp_path, command):
    site = web.site({"/": page(), "/api": echo})
    arguments = command(
        site,
        'yield page.follow("/api", then=keep)',
        "for n in 1, 2, 2:",
        '    yield page.follow("/api", json={"n": n}, headers={"X-Kind": "a"}, then=keep)',
    )
    fluxcrawl(*arguments)
    said = ["GET ", 'POST {"n": 1}', 'POST {"n": 2}']
    assert [hit.headers["X-Kind"] for hit in site.hits if hit.body] == ["a", "a"]

    def check():
        found = [row for row in rows(out) if row["url"] == site.url("/api")]
        assert sorted(row["text"].strip() for row in found) == [text.strip() for text in said]
        assert len({row["request_id"] for row in found}) == 3
        return found

    for row in check():
        assert (
            row["text"].strip() == f"{row['method'] or 'GET'} {row['request_body'] or ''}".strip()
        )
    assert {row["url"] for row in rows(out, "--records")} == {site.url("/api")}
    shown = fluxcrawl("status", out, site.url("/api")).stdout
    assert all(text in shown for text in said[1:])
    fluxcrawl("export", out, "--mirror", tmp_path / "tree")
    assert sorted(file.read_text() for file in (tmp_path / "tree").glob("*/api*")) == said

    archive = io.BytesIO(b"".join(file.read_bytes() for file in (out / "warc").glob("*.gz")))
    requests = [
        (
            record.rec_headers["WARC-Target-URI"],
            record.http_headers.protocol,
            record.raw_stream.read(),
        )
        for record in ArchiveIterator(archive)
        if record.rec_type == "request"
    ]
    assert sorted(requests) == [(site.url("/api"), "POST", b'{"n": %d}' % n) for n in (1, 2)]
    fluxcrawl("export", out, "--wacz", tmp_path / "all.wacz")
    index = gzip.decompress(zipfile.ZipFile(tmp_path / "all.wacz").read("indexes/index.cdx.gz"))
    keys = [line.split()[0].partition(")")[2] for line in index.decode().splitlines()]
    assert [key for key in keys if "api" in key] == [
        "/api",
        "/api?__wb_method=post&n=1",
        "/api?__wb_method=post&n=2",
    ]

    # A changed function, and then lost pages, are made up for from the archive.
    before = len(site.hits)
    spider = tmp_path / "spider.py"
    spider.write_text(spider.read_text().replace('"said"', '"again"'))
    fluxcrawl(*arguments)
    assert sorted(row["again"] for row in rows(out, "--records")) == said
    shutil.rmtree(out / "pages")
    fluxcrawl(*arguments)
    check()
    assert len(site.hits) == before


def test_a_post_is_repeated_only_if_it_was_turned_down_or_that_was_asked_for(web, out, command):
    failures = {
        "/500": Reply(status=500),
        "/503": Reply(status=503),
        "/hang-up": None,
        "/429": Reply(status=429, headers={"Retry-After": 0}),
        "/asked": Reply(status=500),
    }
    site = web.site({"/": page()} | {path: in_turn(bad, echo) for path, bad in failures.items()})
    config = {"fetcher.retry.delays": [0]}
    loop = f"for path in {list(failures)}:"
    line = '    yield page.follow(path, body="x", retry=path == "/asked", then=keep)'
    fluxcrawl(*command(site, loop, line, config=config))
    assert posts(site) == {"/500": 1, "/503": 1, "/hang-up": 1, "/429": 2, "/asked": 2}
    errors = {row["url"]: row["error"] for row in rows(out) if row["status"] == "ERROR"}
    assert errors.keys() == set(map(site.url, ["/500", "/503", "/hang-up"]))
    assert all("not sent again" in error for error in errors.values())
    shown = fluxcrawl("status", out, site.url("/500")).stdout
    assert "not sent again" in shown and "Not followed" not in shown


def test_redirects_are_a_browsers_and_each_form_gets_its_own_answer(web, out, command):
    codes = 301, 302, 303, 307, 308
    pages = {f"/{code}": redirect("/", code) for code in codes} | {
        "/": lambda handler: echo(handler) if handler.body else page(),
        "/robots.txt": robots("User-agent: *\nDisallow: /private"),
    }
    site = web.site(pages)
    other = web.site({"/to": echo}, host=site.host)  # Another port is another origin.
    site.pages["/away"] = redirect(other.url("/to"), 307)
    fluxcrawl(
        *command(
            site,
            f"for code in {codes}:",
            '    yield page.follow(f"/{code}", body=str(code), then=keep)',
            'yield page.follow("/away", form={"password": "pa55word"}, then=keep)',
            'yield page.follow("/away", body="open", headers={"X-Api-Key": "k3y-k3y"}, then=keep)',
            'yield page.follow("/private", body="x")',
        )
    )
    home = Counter((hit.method, hit.body) for hit in site.hits if hit.path == "/")
    assert home == {("GET", b""): 4, ("POST", b"307"): 1, ("POST", b"308"): 1}
    (arrived,) = (hit for hit in other.hits if hit.path == "/to")
    assert (arrived.body, "X-Api-Key" in arrived.headers) == (b"open", False)
    assert "/private" not in site.paths
    assert len(rows(out, "--records")) == 6


def test_a_long_run_with_a_secret_goes_on_after_a_kill_from_its_first_page(web, out, command):
    def more(handler):
        sent = json.loads(handler.body)
        assert sent["api_key"] == "0pen-s3same"
        if sent["token"] == "at-20" and not killed:
            return slowly(page(), 60)
        following = int(sent["token"][3:]) + 1
        answer = {"token": f"at-{following}" if following < 40 else None, "you": sent}
        return Reply(json.dumps(answer), content_type="application/json")

    site, killed = web.site({"/": page(body="at-0"), "/more": more}), False
    rest = """
def ask(page, token):
    return page.follow("/more", json={"token": token, "api_key": "0pen-s3same"}, then=more)
def more(page):
    yield {"token": page.json()["you"]["token"]}
    if token := page.json()["token"]:
        yield ask(page, token)
"""
    arguments = command(site, 'yield ask(page, "at-0")', rest=rest)
    with Running(*arguments) as running:
        web.wait_until(lambda: posts(site)["/more"] > 20)
        running.signal_group(signal.SIGKILL)
    killed = True
    fluxcrawl(*arguments)
    assert sorted(row["token"] for row in rows(out, "--records")) == sorted(
        f"at-{n}" for n in range(40)
    )
    assert site.paths.count("/") <= 3
    assert "s3same" not in stored_text(out)


def test_a_secret_in_a_query_is_put_back_after_a_redirect(web, out, command):
    query = "?api_key=0pen-s3same"
    site = web.site(
        {"/": page(), f"/a{query}": redirect(f"/b{query}", 307), f"/b{query}": echo},
    )
    fluxcrawl(*command(site, f'yield page.follow("/a{query}", body="x", then=keep)'))
    assert [row["said"] for row in rows(out, "--records")] == ["POST x"]
    assert "s3same" not in stored_text(out)


def test_a_form_that_has_waited_long_is_sent_with_a_new_token(web, out, command):
    old, new = (
        Reply(f"<form method=post action=/order><input type=hidden name=csrf value={token}></form>")
        for token in ("old", "new")
    )
    site = web.site({"/": in_turn(slowly(old, 2.1), new), "/order": echo})
    shorter = "\nimport bolts.logins\nbolts.logins.TOKEN_LASTS_S = 2"
    fluxcrawl(*command(site, "yield page.submit(then=keep)", rest=KEEP + shorter))
    assert [hit.body for hit in site.hits if hit.body] == [b"csrf=new"]


def test_a_seeds_method_holds_over_a_retry_and_a_redirect(web, out):
    busy, failed = Reply(status=429, headers={"Retry-After": 0}), Reply(status=500)
    site = web.site(
        {"/busy": in_turn(busy, echo), "/failed": in_turn(failed, echo), "/to": Reply("")}
        | {"/moved": redirect("/to", 303)}
    )
    lines = [f"{site.url(path)}\thttp.method=delete" for path in ("/busy", "/failed")]
    lines.append(f"{site.url('/moved')}\thttp.method.head=true")
    fluxcrawl("crawl", "--seeds", "-", "--out", out, *FAST, input="\n".join(lines))
    sent = Counter(f"{hit.method} {hit.path}" for hit in site.hits if hit.method != "GET")
    assert sent == {"DELETE /busy": 2, "DELETE /failed": 1, "HEAD /moved": 1, "HEAD /to": 1}


def test_stormcrawlers_metadata_chooses_the_method_of_a_seed(web, out):
    site = web.site({"/api": echo})
    lines = [f'{site.url("/api")}\thttp.post.json={{"n":{n}}}' for n in (1, 2)]
    lines.append(f"{site.url('/api')}\thttp.method=PUT")
    fluxcrawl("crawl", "--seeds", "-", "--out", out, *FAST, input="\n".join(lines))
    assert sorted(row["text"].strip() for row in rows(out)) == [
        'POST {"n":1}',
        'POST {"n":2}',
        "PUT",
    ]
