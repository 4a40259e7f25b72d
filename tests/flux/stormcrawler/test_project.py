"""A project in the form of StormCrawler's starter, with its Java class names."""

from pathlib import Path

import flux
from tests.command import fluxcrawl
from tests.web import Reply, page, redirect, robots

FLUX = Path(__file__).parent / "project/crawler.flux"
STORY = """<title>Tab</title><meta name="keywords" content="tea, cake">
<link rel="canonical" href="/stories/1"><h1>A <b>story</b></h1><nav>Menu</nav>
<article>Once upon a time</article><div data-more="/sequel"></div>"""


def library(web, elsewhere):
    site = web.site()
    links = ["/story?campaign=x", "/print/about", "/staff/list", "/logo.PNG", "/notes.txt"]
    site.pages |= {
        "/robots.txt": robots(f"User-agent: *\nDisallow: /shut\nSitemap: {site.url('/map.xml')}"),
        "/map.xml": Reply(
            '<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">'
            f"<url><loc>{site.url('/mapped')}</loc></url></urlset>",
            content_type="application/xml",
        ),
        "/news.rss": Reply(
            '<rss version="2.0"><channel><title>News</title>'
            f"<item><link>{site.url('/announced')}</link></item></channel></rss>",
            content_type="application/rss+xml",
        ),
        "/": page(
            *links, "/news.rss", "/shut", "/moved", "/quiet", "/blob", "/letter", elsewhere.url()
        ),
        "/story": Reply(STORY),
        "/stories/1": Reply(STORY),
        "/moved": redirect("/arrived"),
        "/quiet": Reply('<meta name="robots" content="noindex"><title>Quiet</title>'),
        "/notes.txt": Reply("Plain notes", content_type="text/plain"),
        # No parser reads this one, so it is indexed only by way of the stream `tika`.
        "/letter": Reply(b"\0\1\2", content_type="application/msword"),
        "/blob": Reply(b"\0\1\2", content_type="application/x-blob"),
        **{path: page() for path in ("/about", "/mapped", "/announced", "/sequel", "/arrived")},
    }
    return site


def test_it_crawls_a_site_unchanged(web, tmp_path):
    elsewhere = web.site({"/": page()})
    site = library(web, elsewhere)

    done = fluxcrawl("crawl", site.url(), "--flux", FLUX, cwd=tmp_path)

    assert sorted(hit.path for hit in site.hits) == sorted(site.pages)
    assert not elsewhere.hits
    assert all(hit.headers["User-Agent"].startswith("librarian/1.0") for hit in site.hits)
    lines = done.stdout.splitlines()
    indexed = {line.removeprefix(f"url\t{site.url('')}") for line in lines if line[:4] == "url\t"}
    pages = {"/", "/about", "/mapped", "/announced", "/sequel", "/arrived", "/notes.txt"}
    assert indexed == {*pages, "/stories/1", "/letter"}
    story = ["title\tA story", "keywords\ttea", "keywords\tcake", "content\tOnce upon a time"]
    assert {*story, "content\tPlain notes", f"site\t{site.host}", "format\thtml"} <= set(lines)


def test_its_only_warning_is_about_the_jvm():
    (warning,) = flux.validate(flux.read_flux(FLUX))
    assert "settings for the JVM have no effect" in warning
