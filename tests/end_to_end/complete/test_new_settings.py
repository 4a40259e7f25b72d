"""New settings apply to what a crawl has found and stored, without a second request."""

import contextlib
import re
import sqlite3
import time

import pytest

from crawlstore.folder import CrawlFolder
from fluxcrawl import results
from fluxcrawl.export.changes import changes
from tests.command import FAST, export, fetched, fluxcrawl, settings
from tests.fluxcrawl.test_saved_settings import TITLES, records
from tests.frontier_server.servers import our_server
from tests.web import Reply, flat_site, in_turn, page, redirect, robots

PRIVATE = settings({"http.filter.ipaddress.exclude": ""})


def crawl(out, *args):
    return fluxcrawl("crawl", "--out", out, *args).stderr


def chain(length):
    return {f"/{n}": page(f"/{n + 1}") for n in range(length)} | {f"/{length}": page()}


@pytest.fixture(params=["embedded", "server"])
def frontier(request, tmp_path):
    if request.param == "embedded":
        yield []
    else:
        with our_server(tmp_path / "server") as server:
            yield settings({"urlfrontier.address": server.address})


def test_a_larger_depth_takes_up_dropped_links_of_pages_sitemaps_and_redirects(web, out, frontier):
    site = web.site(chain(3) | {"/0": page("/1", "/old"), "/old": redirect("/new")})
    site.pages |= {"/new": page("/far"), "/far": page(), "/listed": page()}
    site.pages["/robots.txt"] = robots(f"Sitemap: {site.url('/sitemap.txt')}")
    site.pages["/sitemap.txt"] = robots(site.url("/listed"))
    crawl(out, site.url("/0"), "--depth", 0, *FAST, *frontier)

    crawl(out, "--depth", 2)
    assert site.url("/3") not in fetched(out)
    crawl(out, "--depth", 99)

    assert {hit.path for hit in site.hits} == site.pages.keys()
    assert not site.repeats()
    assert export(out)[site.url("/3")]["metadata"]["depth"] == ["3"]
    assert "depth" not in fluxcrawl("status", out).stdout


def test_a_wider_scope_and_a_filter_that_a_file_no_longer_has(web, out, tmp_path):
    other = web.site({"/": page("/more"), "/more": page()})
    site = web.site({"/": page(other.url(), "/a.zip"), "/a.zip": page()})
    conf = tmp_path / "conf.yaml"
    conf.write_text("filters.links: {not: {pattern: zip}}")
    crawl(out, site.url(), "--conf", conf, *FAST, *PRIVATE)

    crawl(out, "--scope", "any")
    assert (site.paths, other.paths) == (["/"], ["/", "/more"])

    conf.write_text("")
    assert "Changed: filters.links" in crawl(out, "--conf", conf)
    assert (site.paths, other.paths) == (["/", "/a.zip"], ["/", "/more"])


def test_a_raised_budget_takes_up_what_a_trap_guard_dropped(web, out):
    site = web.site(flat_site(6))
    crawl(out, site.url(), *FAST, *settings({"traps.max.files.per.directory": 2}))
    assert len(site.paths) < 4

    crawl(out, *settings({"traps.max.files.per.directory": 100}))

    assert sorted(site.paths) == sorted(site.pages)


@pytest.mark.parametrize(
    "narrower", [["-c", "filters.links={not: {pattern: '127.0.1.1:'}}"], ["--scope", "host"]]
)
def test_narrowing_stops_queued_urls_and_widening_brings_them_back(web, out, frontier, narrower):
    other = web.site(flat_site(30))
    site = web.site({"/": page(other.url())})
    crawl(out, site.url(), "--scope", "any", "--max-pages", 4, *FAST, *PRIVATE, *frontier)
    before = other.paths
    assert len(before) == 3

    crawl(out, *narrower, "--max-pages", 100)

    assert other.paths == before
    left_out = next(path for path in other.pages if path not in before)
    assert "Not followed, by the rule" in fluxcrawl("status", out, other.url(left_out)).stdout

    crawl(out, "--scope", "any", "-c", "filters.links=null")
    assert sorted(other.paths) == sorted(other.pages)


def test_a_smaller_depth_and_a_prefix_stop_queued_urls(web, out):
    pages = {"/a/": page("/a/1", "/b/1"), "/a/1": page("/a/2"), "/b/1": page(), "/a/2": page()}
    site = web.site(pages)
    crawl(out, site.url("/a/"), "--max-pages", 1, *FAST)

    crawl(out, "--scope", "prefix", "--depth", 1, "--max-pages", 100)

    assert site.paths == ["/a/", "/a/1"]
    assert export(out).keys() == {site.url("/a/"), site.url("/a/1")}


def test_new_extractors_and_content_settings_reach_the_stored_pages(web, out):
    site = web.site(flat_site(3))
    crawl(out, site.url(), *FAST)
    before = export(out)

    crawl(out, *TITLES, *settings({"content.markdown": True}))

    after = export(out)
    assert not site.repeats()
    assert [row["key"] for row in records(out).values()] == ["Front", "/p0", "/p1", "/p2"]
    assert all("to /" in row["markdown"] for row in after.values())
    for url, row in after.items():
        assert row | {"markdown": None} == before[url]
    assert fluxcrawl("status", out, site.url()).stdout.count("FETCHED") == 1

    crawl(out, *settings({"extractors": {"links": {"fields": {"to": "a"}}}}))
    assert len(records(out, "links")) == 4
    assert "titles" in fluxcrawl("export", out, "--records", "titles").stderr


def test_since_calls_a_page_changed_only_if_it_changed(web, out):
    def tagged(handler):
        unchanged = handler.headers.get("If-None-Match")
        return (
            Reply(status=304) if unchanged else Reply("<title>Tag</title>", headers={"ETag": "1"})
        )

    site = web.site({"/": page("/news", "/tagged"), "/tagged": tagged})
    site.pages["/news"] = in_turn(page(body="old"), page(body="new"))
    crawl(out, site.url(), *FAST, *settings({"fetchInterval.default": 60}))
    history = FolderHistory(out)

    crawl(out, *TITLES)
    assert history.changes() == {}

    said = crawl(out, *settings({"fetchInterval.default": 0.001}), "--max-pages", 3)
    assert "Revisits: 1 changed, 1 unchanged, 1 not modified." in said
    assert history.changes() == {site.url("/news"): "changed"}
    assert records(out)[site.url("/tagged")]["key"] == "Tag"


class FolderHistory:
    """What `export --since` gives for the moment at which this was made."""

    def __init__(self, out):
        self._folder, self._since = CrawlFolder(out), time.time()

    def changes(self):
        rows = changes(results.visits(self._folder), self._since).rows
        return {row["url"]: row["change"] for row in rows}


def test_links_that_a_new_parser_setting_uncovers_are_followed(web, out):
    site = web.site({"/": Reply('<a href="/a" rel=nofollow>a</a>'), "/a": page()})
    crawl(out, site.url(), *FAST)

    crawl(out, *settings({"robots.noFollow.strict": False}))

    assert site.paths == ["/", "/a"]


def test_status_names_the_rule_and_a_page_that_links_there(web, out):
    links = '<a href="/shy" rel=nofollow></a><a href="/a.zip"></a><a href="/x/y/z"></a>'
    site = web.site({"/a": page("/deep"), "/": Reply(f'{links}<a href=/a></a><a href="//b.test">')})
    config = {"filters.links": {"not": {"pattern": "zip"}}, "traps.max.directory.depth": 1}
    crawl(out, site.url(), "--depth", 1, *settings(config), *FAST)

    for url, rule, source in [
        ("http://b.test", "scope", "/"),
        (site.url("/deep#top"), "depth", "/a"),
        (site.url("/a.zip"), "filters.links: not pattern", "/"),
        (site.url("/shy"), "nofollow", "/"),
        (site.url("/x/y/z"), "directory depth", "/"),
    ]:
        said = fluxcrawl("status", out, url).stdout
        assert f"by the rule '{rule}'. It is linked from {site.url(source)}\n" in said
    assert "no page of it links" in fluxcrawl("status", out, site.url("/no"), expect=1).stderr


def test_what_is_cut_is_counted_in_the_summary_and_in_status(web, out):
    site = web.site({"/": page("/big"), "/big": page(body="word " * 2000)})

    said = crawl(out, site.url(), *FAST, "-c", "http.content.limit=1000")

    for text in said, fluxcrawl("status", out).stdout:
        assert re.search(r"Pages cut short at a limit, by part\n  body +1\n", text)
    assert export(out)[site.url("/big")]["note"] == "cut short: body"


def test_widening_follows_only_the_links_that_a_page_has_now(web, out):
    site = web.site({"/": in_turn(page("/old"), page("/new")), "/new": page()})
    crawl(out, site.url(), "--depth", 0, *FAST)
    fluxcrawl("frontier", "requeue", out, "--pattern", ".")
    crawl(out)

    crawl(out, "--depth", 1)

    assert site.paths == ["/", "/", "/new"]


def test_a_merged_fetch_lists_dropped_links_are_taken_up(web, out, tmp_path):
    site, listed = web.site(chain(2)), tmp_path / "list"
    crawl(out, site.url("/0"), "--depth", 1, "--max-pages", 1, *FAST)
    fluxcrawl("frontier", "generate", out, listed)
    crawl(listed)
    fluxcrawl("frontier", "merge", out, listed)
    assert site.paths == ["/0", "/1"]

    crawl(out, "--depth", 2, "--max-pages", 9)

    assert site.paths == ["/0", "/1", "/2"]


def test_a_refetched_page_counts_although_the_clock_was_set_back(web, out):
    site = web.site({"/": in_turn(page(title="Old"), page(title="New"))})
    crawl(out, site.url(), *FAST)
    for file in out.glob("pages/*.sqlite"):
        with contextlib.closing(sqlite3.connect(file)) as sql, sql:
            sql.execute("UPDATE visits SET time = time + 3600")
    fluxcrawl("frontier", "requeue", out, "--pattern", ".")

    crawl(out)

    assert export(out)[site.url()]["title"] == "New"


def test_the_summary_and_status_name_a_block(web, out):
    site = web.site(flat_site(2))
    crawl(out, site.url(), "--max-pages", 1, *FAST)
    fluxcrawl("frontier", "block", site.url(), 86400, "--dir", out)

    for said in crawl(out, "--max-pages", 9), fluxcrawl("status", out).stdout:
        assert f"frontier block`\n  {site.host} until " in said
    assert site.paths == ["/"]
