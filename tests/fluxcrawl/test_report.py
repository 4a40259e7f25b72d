"""The link check and the report, on a site that has every fault."""

import json
import shutil

import pytest
import turbohtml

from tests.command import FAST, ROOT, fluxcrawl
from tests.web import Reply, Web, flat_site, page, redirect, robots, slowly

MARKUP = "</td><script>alert(1)</script><img src=x>"
ESCAPED = MARKUP.replace("<", "&lt;")
BREAKS_OFF = {"Content-Length": 99_999, "Connection": "close"}
WORKING = ["id", "name", "caf%C3%A9", "café", "a%20b", "", "top", "TOP", ":~:text=x", "id:~:text=x"]
WORKING += ["/route", "!route", "page=2", "drawn", "readme"]
PLACES = f"""<p id=id>{"Words. " * 30}<a name=name></a><i id=café></i><i id="a%20b"></i>
<input name=field><h2 id=user-content-readme></h2><script>box.id = "drawn"</script>
<a href="#id">Fine</a><a href="#own">Own</a><a href="#menu" onclick="show()">Menu</a>"""


def described(title, head="", body=""):
    return Reply(f"<title>{title}</title><meta name=description content='On {title}'>{head}{body}")


def faulty_site():
    canonical, noindex = "<link rel=canonical href={}>".format, "<meta name=robots content=noindex>"
    listed = "/", "/orphan", "/listed-gone", "/noindex", "/moved"
    pages = {
        "/places": described("Places", body=PLACES),
        "/app": described("App", body="<div id=app></div><script>draw()</script>"),
        "/cut": Reply(described("Cut", body="<p>Words. " * 900).body, headers=BREAKS_OFF),
        "/moved": redirect("/places"),
        "/merged": redirect("/places#id"),
        "/chain": redirect("/moved", 302),
        "/untitled": Reply("<p>Nothing in the head"),
        "/twin-1": described(ESCAPED),
        "/twin-2": described(ESCAPED),
        "/copy": described("Places", canonical("/places")),
        "/to-gone": described("A", canonical("/gone")),
        "/to-moved": described("B", canonical("/moved")),
        "/to-noindex": described("C", canonical("/noindex")),
        "/to-copy": described("D", canonical("/copy")),
        "/noindex": described("E", noindex),
        "/both": described("F", noindex + canonical("/places")),
        "/slow": slowly(described("Slow"), 1),
    }
    links = [*pages, "/private", "/app#view", "/cut#end", "/moved#id", "/moved#lost", "/merged#old"]
    links += [f"/places#{name}" for name in (*WORKING, "ID", "field")]
    body = page(*links).body + f"<a href=/gone>{ESCAPED}</a><img src=/gone.png>"
    entries = "".join(f"<url><loc>{path}</loc></url>" for path in listed)
    return pages | {
        "/": described("Home", "<link rel=stylesheet href=/style.css>", body),
        "/style.css": Reply("p { background: url(gone.gif) }", content_type="text/css"),
        "/robots.txt": robots("User-agent: *\nDisallow: /private"),
        "/sitemap.xml": Reply(f"<urlset>{entries}</urlset>"),
        "/orphan": described("Orphan"),
    }


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    web, out = Web(), tmp_path_factory.mktemp("faults")
    site = web.site(faulty_site())
    fluxcrawl("crawl", site.url(), "--out", out, "--requisites", *FAST)
    web.close()
    return out, site.url("")


def report(folder):
    return turbohtml.parse(fluxcrawl("report", folder, "-o", "-").stdout)


def first_cells(tree, section):
    return [cell.text for cell in tree.select(f"#{section} td:first-child")]


def test_broken_links_cover_requisites_fragments_and_sitemaps(crawled):
    out, origin = crawled
    lines = fluxcrawl("export", out, "--broken-links").stdout.replace(origin, "").splitlines()

    assert [(row["url"], row["source"], row["kind"]) for row in map(json.loads, lines)] == [
        ("/gone", "/", "link"),
        ("/gone", "/to-gone", "link"),
        ("/gone.gif", "/style.css", "image"),
        ("/gone.png", "/", "image"),
        ("/listed-gone", "/sitemap.xml", "sitemap"),
        ("/moved#lost", "/", "fragment"),
        ("/places#ID", "/", "fragment"),
        ("/places#field", "/", "fragment"),
        ("/places#own", "/places", "fragment"),
    ]


def test_the_report_finds_each_fault_and_keeps_crawled_text_as_text(crawled):
    tree = report(crawled[0])

    assert first_cells(tree, "broken-links") == ["/gone", "/gone.gif", "/gone.png", "/listed-gone"]
    assert len(first_cells(tree, "missing-fragments")) == 4
    assert first_cells(tree, "redirect-chains") == ["/chain 302 ↓/moved 301 ↓/places"]
    assert sorted(first_cells(tree, "canonical-and-noindex-conflicts")) == [
        *("/both", "/moved", "/noindex", "/to-copy", "/to-gone", "/to-moved", "/to-noindex")
    ]
    assert first_cells(tree, "missing-titles") == ["/untitled"]
    assert first_cells(tree, "missing-descriptions") == ["/untitled"]
    assert first_cells(tree, "repeated-titles") == [MARKUP]
    assert first_cells(tree, "repeated-descriptions") == [f"On {MARKUP}"]
    assert first_cells(tree, "orphan-pages") == ["/orphan"]
    times = {row[0].text: row[1].text for row in tree.select("#slowest-pages tbody tr")}
    assert int(times["/slow"].removesuffix(" ms").replace(",", "")) >= 1000
    assert first_cells(tree, "largest-pages")[0] == "/cut"
    assert {"Denied by robots.txt", "Fetched only in part"} <= set(first_cells(tree, "held-back"))
    assert "404 Not Found4" in [row.text for row in tree.select(".charts tr")]
    assert not tree.select("script, img, link, [src]")


def test_without_warc_files_the_report_says_what_it_cannot_know(crawled, tmp_path):
    out = shutil.copytree(
        crawled[0], tmp_path / "out", ignore=shutil.ignore_patterns("warc", "inv*")
    )

    tree = report(out)

    assert "? Missing descriptions" in [tile.text for tile in tree.select("nav a")]
    assert "were not checked" in tree.select_one("#missing-fragments").text
    assert first_cells(tree, "missing-titles") == ["/untitled"]


def test_a_folder_of_the_first_release_has_a_report(tmp_path):
    shutil.copytree(ROOT / "tests/releases/0.1.0/crawl", tmp_path / "crawl")

    tree = report(tmp_path / "crawl")

    assert "/dodo/" in first_cells(tree, "broken-links")
    assert first_cells(tree, "largest-pages")
    assert "is not known" in tree.select_one("#slowest-pages").text


def test_a_long_list_is_counted_whole_and_shown_in_part(web, out):
    site = web.site(flat_site(120))
    fluxcrawl("crawl", site.url(), "--out", out, *FAST)

    tree = report(out)

    assert len(first_cells(tree, "missing-descriptions")) == 100
    assert "the first 100 of 121" in tree.select_one("#missing-descriptions").text
