"""Lists of seeds and sitemaps, given by their URL."""

import gzip

from crawlkit.discovery import seed_lists
from crawlkit.discovery.unpacking import UnpackedText
from crawlkit.records import Page
from fluxcrawl.service.jobs.submitted_seeds import seed_list, sitemap
from tests.service.worker.driving import crawl
from tests.web import Reply, page, redirect, robots


def test_a_list_gives_seeds_on_any_host_and_nothing_but_their_urls(service, site):
    one, two = (site({"/": page("/next"), "/next": page("/deep")}) for _ in range(2))
    lines = f'# Mine\r\n\r\n  {one.url()}\tmax.depth=9\r\nnot a URL\r\n"{two.url()}"'
    moved = site({"/list": Reply(gzip.compress(lines.encode("utf-16")))})
    holder = site({"/robots.txt": robots("Sitemap: /map.xml"), "/": redirect(moved.url("/list"))})
    moved.pages["/robots.txt"] = holder.pages["/robots.txt"]
    rows = service.api.export(
        crawl(service, seed_list(holder.url()), config={"crawl.max.depth": 1})
    )
    assert one.paths == two.paths == ["/", "/next"]
    assert (holder.paths, moved.paths) == (["/"], ["/list"])
    assert rows[moved.url("/list")]["note"] == "seed list: 2 seeds"
    assert rows[one.url()]["metadata"]["depth"] == ["0"]


def test_a_page_that_lists_no_seed_is_an_error(service, site):
    holder = site({"/": page("/other")})
    rows = service.api.export(crawl(service, seed_list(holder.url())))
    assert [row["error"] for row in rows.values()] == ["seed list: 0 seeds"]


def test_the_address_filter_covers_what_a_list_names(service, site):
    closed = site({"/": page()})
    holder = site({"/": Reply(closed.url())})
    config = {"http.filter.ipaddress.exclude": closed.host}
    rows = service.api.export(crawl(service, seed_list(holder.url()), config=config))
    assert "address not allowed" in rows[closed.url()]["error"]
    assert not closed.hits


def test_a_list_is_cut_at_its_limit(monkeypatch):
    monkeypatch.setattr(seed_lists, "MAX_SEEDS", 3)
    listed = Page("http://h/", b"".join(b"http://h/%d\n" % n for n in range(9)))
    text = UnpackedText(listed.content, 1000)
    assert len(list(filter(None, seed_lists.seeds_in(listed, text)))) == 3
    assert text.cut


def test_the_entries_of_a_sitemap_and_its_children_are_seeds(service, site):
    index = "<sitemapindex><sitemap><loc>/child.xml</loc></sitemap></sitemapindex>"
    child = "<urlset><url><loc>/entry</loc></url></urlset>"
    mapped = site({"/map.xml": Reply(index), "/child.xml": Reply(child), "/entry": page("/deep")})
    crawl(service, sitemap(mapped.url("/map.xml")), config={"crawl.max.depth": 0})
    assert mapped.paths == ["/map.xml", "/child.xml", "/entry"]
