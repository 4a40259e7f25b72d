"""What a crawl fetches and keeps."""

import gzip
import subprocess
import zlib

import brotli
import pytest
from warcio.archiveiterator import ArchiveIterator

from crawlkit.protocols.http.codings import zstd
from tests.command import FAST, export, fetched, fluxcrawl, settings
from tests.web import Reply, flat_site, in_turn, maze, page, redirect, robots, slowly

QUICK = [*FAST, *settings({"fetcher.retry.delays": [0.1, 0.1]})]


def warc_responses(out):
    files = sorted(out.glob("warc/*"))
    assert files
    assert all(path.name.endswith(".warc.gz") for path in files)
    subprocess.run(["gzip", "-t", *files], check=True)
    for path in files:
        with path.open("rb") as file:
            for record in ArchiveIterator(file, check_digests="raise"):
                body = record.content_stream().read()
                if record.rec_type == "response" and not record.rec_headers["Fluxcrawl-Robots"]:
                    yield record.rec_headers, body


@pytest.mark.parametrize("workers", [1, 3])
def test_every_page_is_fetched_once_and_kept(web, out, workers):
    sites = [web.site(maze(150, seed)) for seed in range(3)]
    seeds = [site.url() for site in sites]

    done = fluxcrawl("crawl", *seeds, "--out", out, *FAST, "-c", f"topology.workers={workers}")

    assert done.stdout == ""
    assert "450 fetched" in done.stderr
    rows = export(out)
    archived = {head["WARC-Target-URI"]: body for head, body in warc_responses(out)}
    assert len(rows) == len(archived) == 450
    for site in sites:
        assert not site.repeats()
        assert {hit.headers["User-Agent"] for hit in site.hits} == {"fluxcrawl"}
        for path, reply in site.pages.items():
            row = rows[site.url(path)]
            assert (row["status"], row["http_status"], row["error"]) == ("FETCHED", 200, None)
            assert row["title"] == f"Title {path}"
            assert row["text"].startswith(f"Words of {path}. ")
            assert archived[site.url(path)] == reply.body.encode()


def test_a_finished_crawl_asks_for_nothing_when_run_again(web, out):
    site = web.site({**flat_site(3), "/p2": Reply(status=404)})
    fluxcrawl("crawl", site.url(), "--out", out, *FAST)
    before = export(out)

    fluxcrawl("crawl", site.url(), "--out", out, *FAST)
    fluxcrawl("crawl", "--out", out, *FAST)

    assert not site.repeats()
    assert export(out) == before


def test_every_url_ends_with_a_status_and_a_reason(web, out):
    elsewhere = web.site({"/": page()})

    def cut_short(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\nonly this")

    def not_http(handler):
        handler.wfile.write(b"SSH-2.0\r\n\r\n")

    pages = {
        "/moved": redirect("/target"),
        "/away": redirect(elsewhere.url()),
        "/self": redirect("/self"),
        "/to-private": redirect("/private/b"),
        "/to-mail": redirect("mailto:a@example.test"),
        "/private/a": page(),
        "/gone": Reply(status=410),
        "/broken": Reply(status=500),
        "/flaky": in_turn(Reply(status=502), lambda _: None, page(title="At last")),
        "/hangs": slowly(page(), 60),
        "/cut": cut_short,
        "/noise": not_http,
        "/bad-gzip": Reply(b"\x1f\x8bnonsense", headers={"Content-Encoding": "gzip"}),
    }
    site = web.site(
        {
            **pages,
            "/": page(*pages),
            "/target": page(),
            "/robots.txt": robots("User-agent: *\nDisallow: /private"),
        }
    )

    done = fluxcrawl("crawl", site.url(), "--out", out, *QUICK, "-c", "fetcher.thread.timeout=2")

    rows = {url.removeprefix(site.url("")): row for url, row in export(out).items()}
    outcomes = {
        path: (row["status"], row["http_status"], (row["error"] or "").split(":")[0])
        for path, row in rows.items()
    }
    assert outcomes == {
        "/": ("FETCHED", 200, ""),
        "/target": ("FETCHED", 200, ""),
        "/flaky": ("FETCHED", 200, ""),
        "/moved": ("REDIRECTION", 301, "redirect"),
        "/away": ("REDIRECTION", 301, "redirect"),
        "/to-private": ("REDIRECTION", 301, "redirect"),
        "/self": ("ERROR", 301, "redirect loop"),
        "/to-mail": ("ERROR", 301, "bad redirect"),
        "/private/a": ("ERROR", None, "denied by robots.txt"),
        "/private/b": ("ERROR", None, "denied by robots.txt"),
        "/gone": ("ERROR", 410, "HTTP 410"),
        "/broken": ("FETCH_ERROR", 500, "HTTP 500"),
        "/hangs": ("FETCH_ERROR", None, "timed out"),
        "/cut": ("FETCHED", 200, ""),
        "/noise": ("FETCH_ERROR", None, "bad response"),
        "/bad-gzip": ("FETCH_ERROR", None, "bad content encoding"),
    }
    retried = ["/broken", "/flaky", "/hangs", "/noise", "/bad-gzip"]
    assert site.repeats() == dict.fromkeys(retried, 3) | {"/cut": 2}
    assert not any(path.startswith("/private") for path in site.paths)
    assert not elsewhere.hits
    for report in (done.stderr, fluxcrawl("status", out).stdout):
        assert " ".join(report.split()).count("denied by robots.txt 2") == 1
        assert "scope 1" in " ".join(report.split())
    story = fluxcrawl("status", out, site.url("/flaky#top")).stdout
    assert story.index("HTTP 502") < story.index("connection lost") < story.index('"At last"')


def test_bodies_are_decoded_and_cut_at_the_limit(web, out):
    html = "<title>Grüße</title>".encode()
    raw = zlib.compressobj(wbits=-15)
    coded = {
        "/gzip": ("gzip", gzip.compress(html)),
        "/deflate": ("deflate", zlib.compress(html)),
        "/raw": ("deflate", raw.compress(html) + raw.flush()),
        "/br": ("br", brotli.compress(html)),
        "/zstd": ("zstd", zstd.compress(html)),
        "/bomb": ("gzip", gzip.compress(html + b" " * 50_000_000)),
    }
    pages = {
        path: Reply(body, headers={"Content-Encoding": c}) for path, (c, body) in coded.items()
    }
    pages["/fits"] = Reply(html.ljust(4096))
    pages["/over"] = Reply(html.ljust(4097))
    site = web.site({**pages, "/": page(*pages)})

    fluxcrawl("crawl", site.url(), "--out", out, *FAST, "-c", "http.content.limit=4096")

    rows = export(out)
    assert {rows[site.url(path)]["title"] for path in pages} == {"Grüße"}
    cut = {site.url("/bomb"), site.url("/over")}
    assert {url for url, row in rows.items() if row["truncated"] == "length"} == cut
    archived = list(warc_responses(out))
    assert {h["WARC-Target-URI"] for h, _ in archived if h["WARC-Truncated"] == "length"} == cut
    assert {len(body) for h, body in archived if h["WARC-Target-URI"] in cut} == {4096}


def test_nofollow_is_obeyed_and_other_types_are_kept_unparsed(web, out):
    pages = {
        "/meta": Reply('<meta name="robots" content="NOFOLLOW"><a href="/no1">x</a>'),
        "/header": Reply('<a href="/no2">x</a>', headers={"X-Robots-Tag": "none"}),
        "/rel": Reply('<a rel="nofollow" href="/no3">x</a><map><area href="/yes"></map>'),
        "/file": Reply('<a href="/no4">x</a>', content_type="application/zip"),
    }
    site = web.site({**pages, "/": page(*pages), "/yes": page()})

    fluxcrawl("crawl", site.url(), "--out", out, *FAST)

    assert set(site.paths) == {"/", "/yes", *pages}
    row = export(out)[site.url("/file")]
    assert (row["status"], row["text"], row["content_type"]) == ("FETCHED", "", "application/zip")


def test_depth_and_prefix_limit_a_crawl(web, tmp_path):
    site = web.site(
        {
            "/docs": redirect("/docs/"),
            "/docs/": page("a", "/blog/"),
            "/docs/a": page("deep/b"),
            "/docs/deep/b": page("../c"),
            "/docs/c": page(),
            "/blog/": page(),
        }
    )
    for flags, expected in [
        (["--depth", 0], ["/docs/"]),
        (["--depth", 1], ["/docs/", "/docs/a", "/blog/"]),
        (["--scope", "prefix"], ["/docs/", "/docs/a", "/docs/deep/b", "/docs/c"]),
    ]:
        out = tmp_path / str(flags[1])
        fluxcrawl("crawl", site.url("/docs"), "--out", out, *flags, *FAST)
        assert fetched(out) == set(map(site.url, expected))


def test_max_pages_is_exact_and_can_be_raised(web, out):
    site = web.site(flat_site(60))

    fluxcrawl("crawl", site.url(), "--out", out, "--max-pages", 25, *FAST)
    statuses = [row["status"] for row in export(out).values()]
    assert (statuses.count("FETCHED"), statuses.count("DISCOVERED")) == (25, 36)
    fluxcrawl("crawl", site.url(), "--out", out, "--max-pages", 25, *FAST)
    assert len(site.paths) == 25

    fluxcrawl("crawl", site.url(), "--out", out, "--max-pages", 30, *FAST)
    assert len(site.paths) == len(fetched(out)) == 30


def test_private_addresses_are_fetched_only_for_seed_hosts(web, tmp_path):
    by_address = web.site({"/": page()})
    by_name = web.site({"/": page()}, host="127.0.0.1")
    named = f"http://localhost:{by_name.port}/"
    site = web.site({"/": page(by_address.url(), named)})
    crawl = ["crawl", site.url(), "--scope", "any", *FAST, "--out"]

    fluxcrawl(*crawl, tmp_path / "closed")

    rows = export(tmp_path / "closed")
    assert not by_address.hits
    assert not by_name.hits
    assert rows[by_address.url()]["error"].startswith("address not allowed")
    assert rows[named]["error"].startswith("address not allowed")

    fluxcrawl(*crawl, tmp_path / "open", "-c", 'http.filter.ipaddress.exclude=""')
    assert fetched(tmp_path / "open") == {site.url(), by_address.url(), named}


def test_an_unreachable_seed_fails_the_job_and_is_tried_again_by_the_next_run(web, out):
    site = web.site()
    site.close()

    done = fluxcrawl("crawl", site.url(), "--out", out, *QUICK, expect=1)

    assert "no seed could be fetched: connection refused" in done.stderr
    assert export(out)[site.url()]["status"] == "FETCH_ERROR"
    web.site(flat_site(2), host=site.host, port=site.port)
    fluxcrawl("crawl", site.url(), "--out", out, *QUICK)
    assert len(fetched(out)) == 3
