"""Whole crawls that find their pages through sitemaps and feeds, or follow a subject."""

import gzip
import signal

from frontier_server.sqlite.store import SqliteFrontierStore
from tests.command import FAST, ROOT, Running, export, fluxcrawl, peak_mb, settings
from tests.crawlkit.discovery.lists import index, urlset, xml
from tests.web import Reply, page, redirect, robots, slowly

ONE_WORKER = settings({"topology.workers": 1})


def crawl(url, out, *more):
    return fluxcrawl("crawl", url, *more, "--out", out, *FAST, *ONE_WORKER)


def test_sitemaps_in_every_wrapping_and_feeds_lead_to_unlinked_pages(web, tmp_path):
    site, other = web.site(), web.site()
    site.default = page()
    coded = {"Content-Encoding": "gzip"}
    maps = {
        "/file/map.xml.gz": Reply(gzip.compress(urlset("1", "2")), content_type="application/gzip"),
        "/coded/map.xml.gz": xml(gzip.compress(urlset("1", "2")), **coded),
        "/both/map.xml.gz": xml(gzip.compress(gzip.compress(urlset("1", "2"))), **coded),
        "/text/map": Reply(f"{site.url('/text/1')}\n{site.url('/text/2')}\n{other.url()}"),
    }
    site.pages = maps | {
        "/robots.txt": robots(f"Sitemap: {site.url('/moved')}\nSitemap: /missing"),
        "/moved": redirect("/index"),
        "/index": xml(index("/index", *maps)),
        "/missing": Reply(status=404),
        "/": page("/news"),
        "/news": Reply("<rss><item><link>/story</link></item></rss>"),
    }
    crawl(site.url(), tmp_path)
    listed = {f"/{kind}/{n}" for kind in ("file", "coded", "both", "text") for n in "12"}
    assert set(site.paths) == {*site.pages, *listed, "/story"} - {"/robots.txt"}
    assert not site.repeats()
    assert not other.hits
    rows = export(tmp_path)
    notes = [rows[site.url(path)]["note"] for path in ("/index", "/news")]
    assert notes == ["sitemap: 5 links", "feed: 1 link"]
    assert {rows[site.url(path)]["status"] for path in (*maps, *listed)} == {"FETCHED"}


def test_depth_0_fetches_no_sitemap(web, tmp_path):
    site = web.site({"/robots.txt": robots("Sitemap: /map"), "/": page()})
    crawl(site.url(), tmp_path, "--depth", 0)
    assert site.paths == ["/"]


def test_a_sitemap_at_the_root_serves_the_seeds_prefix(web, tmp_path):
    site = web.site({"/robots.txt": robots("Sitemap: /index"), "/index": xml(index("/map"))})
    site.pages |= {"/docs/": page(), "/map": xml(urlset("/docs/a", "/shop/b"))}
    crawl(site.url("/docs/"), tmp_path, "--scope", "prefix")
    assert site.paths == ["/docs/", "/index", "/map", "/docs/a"]


def test_one_sitemap_serves_the_prefixes_of_all_seeds(web, tmp_path):
    def late(_handler):
        web.wait_until(lambda: "/a/2" in site.paths)
        return redirect("/b/")

    listed = xml(urlset("/a/1", "/b/c/1", "/d/1"))
    site = web.site({"/robots.txt": robots("Sitemap: /map"), "/map": listed, "/x/b": late})
    site.pages |= {"/a/1": page("/a/2", "/b/no"), "/b/c/1": page("/b/2", "/a/no")}
    site.default = page()
    crawl(site.url("/a/"), tmp_path, site.url("/x/b"), "--scope", "prefix")
    assert sorted(site.paths) == ["/a/", "/a/1", "/a/2", "/b/", "/b/2", "/b/c/1", "/map", "/x/b"]


def test_a_focus_sifts_sitemaps_and_raises_a_link_that_it_meets_again(web, tmp_path):
    rest = [f"/p{n}" for n in range(40)]
    site = web.site({"/robots.txt": robots("Sitemap: /index"), "/index": xml(index("/map"))})
    site.pages |= {"/map": xml(urlset("/soup", "/galaxy/listed")), "/": page("/galaxy", *rest)}
    site.pages["/galaxy"] = page(rest[-1], body="galaxy " * 9)
    site.default = page()
    config = settings({"fetcher.server.delay": 0.05, "focus.keywords": "galaxy"})
    fluxcrawl("crawl", site.url(), "--out", tmp_path, *config, *ONE_WORKER)
    assert set(site.paths) == {"/", "/index", "/map", "/galaxy", "/galaxy/listed", *rest}
    assert site.paths.index(rest[-1]) < site.paths.index(rest[-2])


def test_a_kill_after_robots_txt_loses_no_sitemap(web, tmp_path):
    site = web.site({"/robots.txt": robots("Sitemap: /map"), "/map": xml(urlset("/a"))})
    site.pages["/"] = slowly(page(), 60)
    with Running("crawl", site.url(), "--out", tmp_path, *FAST, *ONE_WORKER) as first:
        web.wait_until(lambda: site.paths)
        first.signal_group(signal.SIGKILL)
    site.pages["/"] = page()
    crawl(site.url(), tmp_path)
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/", "/", "/map", "/a"]


def test_the_largest_sitemap_is_read_whole_in_under_300_mb(web, tmp_path):
    alternates = '<xhtml:link rel="alternate" hreflang="de" href="/de/%s"/>' % ("x" * 380) * 2
    entries = (
        f"<url><loc>/item-{n}-{'y' * 60}</loc><lastmod>2024-01-01</lastmod>{alternates}</url>"
        for n in range(50_000)
    )
    body = f"<urlset>{''.join(entries)}</urlset>"
    assert 45 << 20 < len(body) < 50 << 20
    site = web.site({"/robots.txt": robots("Sitemap: /map"), "/": page(), "/map": xml(body)})
    config = [*FAST, *ONE_WORKER, *settings({"parser.emitOutlinks.max.per.page": 10})]
    peak = peak_mb("crawl", site.url(), "--out", tmp_path, "--max-pages", 2, *config)
    with SqliteFrontierStore(tmp_path / "frontier", read_only=True) as frontier:
        stats = frontier.stats()
    assert stats.scheduled + stats.completed == 50_002
    assert 50 < peak < 300


def test_the_focused_example_takes_the_subject_first_and_leaves_the_rest(web, tmp_path):
    sky, soup = "A galaxy, seen through a telescope. " * 20, "Stir the soup. " * 40
    kitchen, stars = [f"/k{n}" for n in range(8)], [f"/galaxy/{n}" for n in range(4)]
    site = web.site({"/": page(*kitchen, *stars, body=sky)})
    site.pages |= {path: page(f"{path}/on", body=soup) for path in kitchen}
    site.pages |= {f"{path}/on": page(f"{path}/too-far", body=soup) for path in kitchen}
    site.pages |= {star: page(body=sky) for star in stars}
    example = ROOT / "configs/examples/focused.yaml"
    one_by_one = settings({"fetcher.server.delay": 0})
    fluxcrawl("crawl", site.url(), "--out", tmp_path, "--conf", example, *one_by_one, *ONE_WORKER)
    assert site.paths[:13] == ["/", *stars, *kitchen]
    assert sorted(site.paths[13:]) == [f"{path}/on" for path in kitchen]
