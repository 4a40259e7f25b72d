"""Cookie bounces, conditional requests, robots.txt variants and middlewares."""

import re
import textwrap

import pytest

from crawlkit.robots.rules import Rules
from tests.command import FAST, ROOT, export, fetched, fluxcrawl, settings
from tests.end_to_end.complete.test_crawl import warc_responses
from tests.web import Reply, flat_site, page, redirect, robots


def test_a_page_behind_a_cookie_gate_is_fetched_and_a_true_loop_ends(web, out):
    def behind(gate):
        inside = page("/inner", title="Inside")
        return lambda request: (
            inside if f"{gate[1:]}=1" in request.headers.get("Cookie", "") else redirect(gate, 302)
        )

    def sets(name, target):
        return Reply(status=302, headers={"Location": target, "Set-Cookie": f"{name}=1"})

    def at_once(handler):
        return page() if "own=1" in handler.headers.get("Cookie", "") else sets("own", "/own")

    pages = {
        "/doc": behind("/gate"),
        "/own": at_once,
        "/ping": redirect("/pong"),
        "/never": sets("never", "/never"),
        "/0": redirect("/1"),
    }
    chain = {f"/{n}": redirect(f"/{n + 1}") for n in range(1, 30)}
    others = {"/gate": sets("gate", "/doc"), "/pong": redirect("/ping"), "/inner": page()}
    site = web.site({"/": page(*pages), **pages, **chain, **others})

    fluxcrawl("crawl", site.url(), "--out", out, "-c", "fetcher.server.delay=0.05")

    rows = {url.removeprefix(site.url("")): row for url, row in export(out).items()}
    assert {path for path in rows if rows[path]["status"] == "FETCHED"} == {
        "/",
        "/doc",
        "/own",
        "/inner",
    }
    assert (rows["/doc"]["title"], rows["/gate"]["status"]) == ("Inside", "REDIRECTION")
    assert rows["/pong"]["error"].startswith("redirect loop")
    assert rows["/never"]["error"].startswith("redirect loop")
    assert rows["/10"]["error"].startswith("too many redirects")
    assert site.repeats() == {"/doc": 2, "/own": 2, "/never": 2}
    assert min(site.gaps()) >= 0.05


def test_a_revisit_is_conditional_and_a_304_keeps_the_page(web, out):
    stamp = "Wed, 21 Oct 2015 07:28:00 GMT"

    def cached(handler):
        if handler.headers.get("If-None-Match") == '"v1"':
            return Reply(status=304)
        return Reply("<title>Kept</title>", headers={"ETag": '"v1"', "Last-Modified": stamp})

    site = web.site({"/": cached})

    for _ in range(3):
        fluxcrawl(
            "crawl",
            site.url(),
            "--out",
            out,
            *FAST,
            "--max-pages",
            1,
            "-c",
            "fetchInterval.default=0",
        )

    assert [hit.headers.get("If-Modified-Since") for hit in site.hits[:4]] == [
        None,
        None,
        stamp,
        stamp,
    ]
    row = export(out)[site.url()]
    assert (row["status"], row["title"]) == ("FETCHED", "Kept")


def test_robots_txt_is_followed_through_five_hops_and_to_another_host(web, out):
    other = web.site({"/4": redirect("/5"), "/5": robots("User-agent: *\nDisallow: /p1")})
    hops = {"/robots.txt": redirect("/1"), "/1": redirect("/2"), "/2": redirect("/3")}
    site = web.site(flat_site(2) | hops | {"/3": redirect(other.url("/4"))})

    fluxcrawl("crawl", site.url(), "--out", out, *FAST, "-c", 'http.filter.ipaddress.exclude=""')

    assert fetched(out) == {site.url("/"), site.url("/p0")}


def test_robots_txt_is_cut_at_a_whole_line_and_crawl_delay_can_be_switched_off_by_name(web, out):
    text = "User-agent: *\nCrawl-delay: 900\nDisallow: /p\nAllow: /p0\nAllow: /p1"
    site = web.site(flat_site(2) | {"/robots.txt": robots(text)})
    config = {"http.robots.content.limit": len(text) - 1, "fetcher.ignore.crawl.delay": True}

    fluxcrawl("crawl", site.url(), "--out", out, *FAST, *settings(config))

    assert site.paths == ["/", "/p0"]


@pytest.mark.parametrize(
    ("text", "other_names", "allowed"),
    [
        ("\ufeffUser-agent: *\nDisallow: /", [], False),
        ("User-agent: ourbot\nDisallow:\n\nUser-agent: *\nDisallow: /", [], True),
        ("User-agent: oldbot\nDisallow: /", [], True),
        ("User-agent: oldbot\nDisallow: /", ["OldBot"], False),
        ("User-agent: oldbot\nAllow: /\n\nUser-agent: OURBOT\nDisallow: /", ["oldbot"], False),
    ],
)
def test_agent_groups(text, other_names, allowed):
    assert Rules(text.encode(), "ourbot", other_names).allows("http://a/x") is allowed


def test_sitemap_lines_are_read():
    assert Rules(b"Sitemap: http://a/map.xml\nUser-agent: *", "x").sitemaps == ("http://a/map.xml",)


def test_the_documented_middleware_runs_and_a_faulty_one_costs_one_url(web, out, tmp_path):
    manual = (ROOT / "docs/fetching.md").read_text()
    (tmp_path / "mine.py").write_text(
        manual.partition("```python\n")[2].partition("```")[0]
        + textwrap.dedent("""
            class Faulty(Middleware):
                async def request(self, request):
                    if request.url.endswith("/p1"):
                        return request.replace(url="http://127.0.0.1:9/")
                    return request
        """)
    )
    (tmp_path / "mine.flux").write_text(
        "includes: [{resource: true, file: /crawler.flux}]\n"
        "config: {fetcher.middlewares: [mine.SoftErrors, mine.Faulty], fetcher.retry.delays: []}"
    )
    site = web.site(flat_site(2) | {"/p0": page(body="Sorry, this page does not exist")})
    crawl = ["crawl", site.url(), "--out", out, "--flux", tmp_path / "mine.flux", *FAST]

    fluxcrawl(*crawl)

    rows = export(out)
    assert {hit.headers["X-Crawl"] for hit in site.hits} == {"nightly"}
    assert rows[site.url("/p0")]["error"] == "HTTP 404"
    assert "Faulty may change only the query" in rows[site.url("/p1")]["error"]
    refusal = fluxcrawl(*crawl, "-c", "fetcher.middlewares=mine.SoftError", expect=2).stderr
    assert "SoftErrors" in refusal


@pytest.mark.parametrize(
    ("body", "denied", "allowed"),
    [
        ("User-agent: *\nDisallow: /новости".encode("cp1251"), "/%ED%EE%E2%EE%F1%F2%E8", "/a"),
        ("User-agent: *\nDisallow: /café".encode(), "/caf%C3%A9", "/cafe"),
        ("User-agent: *\nDisallow: /a".encode("utf-16"), "/a", "/b"),
        (b"User-agent: OurBot/1.0\nDisallow: /a\nUser-agent: our\nDisallow: /b", "/a", "/b"),
        (b"User-agent: x\n" * 12_000 + b"User-agent: *\n" + b"Disallow: /a\n" * 12_000, "/a", "/b"),
    ],
    ids=["legacy", "utf-8", "utf-16", "token", "quadratic"],
)
def test_robots_txt_as_it_is_really_written(body, denied, allowed):
    rules = Rules(body, "ourbot")

    assert (rules.allows(f"http://a{denied}"), rules.allows(f"http://a{allowed}")) == (False, True)


def test_pages_that_always_refuse_and_dead_ports_do_not_stall_their_site(web, out):
    dead = web.site(host="127.0.1.9")
    dead.close()
    chain = {f"/{n}": page(f"/{n + 1}", f"/busy{n % 2}", dead.url()) for n in range(12)}
    site = web.site(chain | dict.fromkeys(["/busy0", "/busy1"], Reply(status=503)), host=dead.host)

    log = fluxcrawl("crawl", site.url("/0"), "--out", out, *FAST).stderr

    assert fetched(out) == set(map(site.url, chain))
    assert "trying again" not in log
    assert max(map(int, re.findall(r"waiting (\d+) s", log))) <= 2


@pytest.mark.parametrize("delay", [0.2, 2.5])
def test_all_pages_behind_one_gate_are_fetched_even_if_the_delay_outlasts_a_tuple(web, out, delay):
    def doc(handler):
        return page() if "in=1" in handler.headers.get("Cookie", "") else redirect("/gate", 302)

    gate = Reply(status=302, headers={"Location": "/d1", "Set-Cookie": "in=1"})
    site = web.site({"/d1": doc, "/d2": doc, "/gate": gate})
    config = {"fetcher.server.delay": delay, "topology.message.timeout.secs": 3}

    fluxcrawl("crawl", site.url("/d1"), site.url("/d2"), "--out", out, *settings(config))

    assert fetched(out) == {site.url("/d1"), site.url("/d2")}
    assert site.paths.count("/gate") == 1


def test_a_host_that_robots_txt_redirects_to_keeps_its_own_delay(web, out):
    hub = web.site({"/robots.txt": robots("")})
    sites = [
        web.site({"/": page(), "/robots.txt": redirect(hub.url("/robots.txt"))}) for _ in range(4)
    ]
    config = {
        "fetcher.server.delay": 0.3,
        "http.filter.ipaddress.exclude": "",
        "topology.workers": 1,
    }

    fluxcrawl("crawl", *(site.url() for site in sites), "--out", out, *settings(config))

    assert len(fetched(out)) == 4
    assert min(hub.gaps()) >= 0.3


def test_a_warc_file_that_lost_its_tail_is_mended_on_resume(web, out):
    site = web.site(flat_site(5))
    fluxcrawl("crawl", site.url(), "--out", out, "--max-pages", 3, *FAST)
    (path,) = out.glob("warc/*")
    path.write_bytes(path.read_bytes()[:-20])

    fluxcrawl("crawl", "--out", out, "--max-pages", 9)

    assert len(list(warc_responses(out))) == 6
