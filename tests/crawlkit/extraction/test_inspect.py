import json

import pytest

from fluxcrawl.cli import main
from tests.command import FAST, ROOT, fluxcrawl, settings
from tests.web import Reply, page, redirect, robots

PRODUCTS = ROOT / "configs/examples/products.yaml"


@pytest.fixture
def inspect(capsys, monkeypatch):
    monkeypatch.setattr("fluxcrawl.cli.logs.configure", lambda *_: None)

    def run(url, *args, expect=0):
        code = main(["inspect", url, *FAST, *map(str, args)])
        output = capsys.readouterr()
        assert code == expect, output.err
        return json.loads(output.out) if "--json" in args else output.out + output.err

    return run


def fates(report):
    return {link["url"]: link["dropped_by"] for link in report["links"]}


def test_redirects_are_followed_politely_and_nothing_is_left_behind(web, tmp_path):
    site = web.site(
        {
            "/robots.txt": robots("User-agent: *\nCrawl-delay: 0.3\nSitemap: /map"),
            "/": redirect("/new"),
            "/new": page("/more", title="Moved in", body="Some words"),
        }
    )
    shown = fluxcrawl("inspect", site.url(), cwd=tmp_path).stdout
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/", "/new"]
    assert min(site.gaps()) >= 0.3
    assert list(tmp_path.iterdir()) == []
    for part in ("Crawl-delay 0.3", "301 Moved", "200 OK", "Moved in", "Some words", "/more  to"):
        assert part in shown
    assert "(a sitemap, named in robots.txt)" in shown


def test_each_link_has_its_fate(web, inspect):
    outside = web.site().url()
    body = '<a rel=nofollow href="/login">in</a>'
    site = web.site(
        {
            "/robots.txt": robots("User-agent: *\nDisallow: /staff"),
            "/": page("/a", "/staff", "/a.zip", outside, body=body),
        }
    )
    only_pages = settings({"filters.links": {"not": {"pattern": "zip$"}}})
    assert fates(inspect(site.url(), "--json", *only_pages)) == {
        site.url("/a"): None,
        site.url("/staff"): "robots.txt",
        site.url("/a.zip"): "filters.links: not pattern",
        site.url("/login"): "nofollow",
        outside: "scope",
    }
    assert len(web.hits) == 2


def test_robots_txt_is_checked_at_every_hop(web, inspect):
    other = web.site({"/robots.txt": robots("User-agent: *\nDisallow: /")})
    site = web.site({"/": redirect(other.url())})
    anywhere = settings({"crawl.scope": "any", "http.filter.ipaddress.exclude": ""})
    report = inspect(site.url(), "--json", *anywhere)
    assert [hop["robots"]["verdict"] for hop in report["hops"]] == ["allowed", "denied"]
    assert (report["status"], report["page"], other.paths) == ("ERROR", None, [])


def test_a_redirect_that_a_crawl_would_not_follow(web, inspect):
    other = web.site()
    site = web.site({"/": redirect(other.url())})
    assert "Links dropped (scope): 1" in inspect(site.url())
    assert "could not be fetched" in inspect(site.url(), "-c", "crawl.scope=any", expect=1)
    assert other.hits == []  # Only the seed's host may be a private address.


def test_a_loop_ends(web, inspect):
    site = web.site({"/": redirect("/b"), "/b": redirect("/")})
    assert inspect(site.url(), "--json")["reason"] == "redirect loop"
    assert site.paths == ["/", "/b"]


def test_a_cookie_gate_is_passed_and_its_cookie_not_shown(web, inspect):
    def guarded(handler):
        return page(title="Inside") if handler.headers["Cookie"] else redirect("/gate", 302)

    gate = Reply(status=302, headers={"Location": "/", "Set-Cookie": "key=hush"})
    report = inspect(web.site({"/": guarded, "/gate": gate}).url(), "--json")
    assert [hop["http_status"] for hop in report["hops"]] == [302, 302, 200]
    assert (report["status"], report["page"]["title"]) == ("FETCHED", "Inside")
    assert "hush" not in json.dumps(report)


def test_a_delay_longer_than_the_fetcher_waits_is_kept(web, inspect):
    site = web.site({"/robots.txt": robots("User-agent: *\nCrawl-delay: 0.5"), "/": page()})
    assert inspect(site.url(), "--json", "-c", "fetcher.timeout.queue=0.2")["status"] == "FETCHED"
    assert min(site.gaps()) >= 0.5
    site.pages["/robots.txt"] = robots("User-agent: *\nCrawl-delay: 9000")
    assert "asks us to wait 9,000 s" in inspect(site.url(), expect=1)
    assert site.paths == ["/"]


def test_an_unavailable_robots_txt_fails_the_command(web, inspect):
    site = web.site({"/robots.txt": Reply(status=500), "/": page()})
    assert "robots.txt  unavailable" in inspect(site.url(), expect=1)
    assert len(site.hits) == 1


def test_extractors_say_why_they_gave_nothing(web, inspect):
    extractors = {
        "titles": {"fields": {"title": "title", "price": ".price"}},
        "tables": {"fields": {"cell": "td"}},
        "news": {"filter": {"prefix": "/news/"}, "fields": {"title": "title"}},
    }
    url, chosen = web.site({"/": page(title="Hello")}).url(), settings({"extractors": extractors})
    assert inspect(url, "--json", *chosen)["records"] == {
        "titles": [{"title": "Hello", "price": None}],
        "tables": [],
        "news": None,
    }
    shown = inspect(url, *chosen)
    assert "Extractor titles: 1 record\n  title  Hello\n  price  (nothing found)\n" in shown
    assert "Extractor tables: found nothing" in shown
    assert "Extractor news: its filter does not accept this page" in shown


def test_a_page_sends_no_control_code(web, inspect):
    codes = "a\x1b[2J\x07\x9b\u202eb"
    body = (
        f'<title>{codes}</title><h1>{codes}</h1><a href="/{codes}">{codes}</a><a href="x:{codes}">'
    )
    url = web.site({"/": Reply(body, headers={"Note": "a\x9b2J"})}).url()
    shown = inspect(url, *settings({"extractors": {"it": {"fields": {"a": "h1"}}}}))
    assert shown.replace("\n", "").isprintable()
    assert shown.count(r"\x9b\u202eb") >= 4


def test_mistakes_are_refused_before_any_request(web, inspect, tmp_path):
    conf = tmp_path / "bad.yaml"
    conf.write_text(PRODUCTS.read_text().replace("name: h2", "name: h2["))
    refusal = inspect(web.site().url(), "--conf", conf, expect=2)
    assert "bad.yaml:" in refusal and "extractor 'products': field 'name'" in refusal
    assert "write https://shop.test" in inspect("shop.test", expect=2)
    assert web.hits == []


def test_a_sitemap_shows_its_entries_even_if_it_is_longer_than_a_page_may_be(web, inspect):
    entries = "".join(f"<url><loc>/p{number}</loc></url>" for number in range(600))
    old = "<url><loc>/old</loc><lastmod>2001-01-01</lastmod></url>"
    site = web.site({"/map": Reply(f"<urlset>{entries}{old}</urlset>", content_type="text/xml")})
    chosen = settings({"http.content.limit": 5000, "sitemap.filter.hours.since.modified": 24})
    report = inspect(site.url("/map"), "--json", *chosen)
    assert fates(report) == {site.url(f"/p{number}"): None for number in range(600)}
    assert (report["reason"], report["unlisted_links"]) == ("sitemap", {"too old": 1})
    assert "... and 101 more, which --json shows" in inspect(site.url("/map"))


def test_a_feed_shows_its_entries(web, inspect):
    feed = "<rss><channel><item><title>News</title><link>/news</link></item></channel></rss>"
    site = web.site({"/feed": Reply(feed, content_type="application/rss+xml")})
    assert fates(inspect(site.url("/feed"), "--json")) == {site.url("/news"): None}


def test_a_meta_refresh_is_a_hop(web, inspect):
    site = web.site(
        {
            "/": Reply('<meta http-equiv=refresh content="0; url=/b">'),
            "/b": Reply("<title>There</title><h1>Top</h1><h2>Below</h2>"),
        }
    )
    shown = inspect(site.url())
    assert site.paths == ["/", "/b"]
    assert "title  There" in shown and "Headings\n  h1  Top\n  h2    Below\n" in shown


def test_a_selector_that_takes_too_long_is_stopped(web, inspect):
    site = web.site({"/": Reply("<p>a" * 5000)})
    slow = {"it": {"fields": {"a": "//p[count(../p[count(../p[count(../p) > 1]) > 1]) > 1]"}}}
    chosen = settings({"extractors": slow, "parser.timeout.secs": 0.2})
    assert inspect(site.url(), "--json", *chosen)["reason"] == "parser timed out"


def test_no_frontier_is_opened(web, inspect, tmp_path, monkeypatch):
    monkeypatch.setattr("bolts.operator_blocks.POLL_S", 0)
    frontier = tmp_path / "frontier"

    inspect(web.site({"/": page()}).url(), *settings({"urlfrontier.embedded.path": str(frontier)}))

    assert not frontier.exists()
