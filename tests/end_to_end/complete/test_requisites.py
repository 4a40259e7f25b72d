"""`--requisites` gets all that a page needs, and follows nothing further."""

import json
import signal

import pytest

from tests.command import FAST, Running, export, fluxcrawl, settings
from tests.web import Reply, page, redirect, robots

ANY_ADDRESS = settings({"http.filter.ipaddress.exclude": ""})
IMAGE = Reply(b"GIF89a\0", content_type="image/gif")


def css(text):
    return Reply(text, content_type="text/css")


def crawl(site, out, *options):
    return fluxcrawl("crawl", site.url(), "--out", out, "--requisites", *FAST, *options)


def test_requisites_come_from_any_host_politely_and_without_credentials(web, out):
    cdn = web.site(
        {
            "/robots.txt": robots("User-agent: *\nDisallow: /private\nSitemap: /sitemap.xml"),
            "/a.css": css("@import 'b.css'; p { background: url(moved.gif) }"),
            "/b.css": css("@import 'a.css'; @font-face { src: url(f.woff?v=1#x) }"),
            "/moved.gif": redirect("/here.gif"),
            "/frame": page("/further", body="<img src=framed.gif>"),
            "/soft/404.gif": page("/further", body="<img src=soft/404.gif>"),
        }
    )
    cdn.default = IMAGE
    needs = f"<base href={cdn.url()}><link rel=stylesheet href=a.css><iframe src=frame></iframe>"
    needs += "<img src=private.gif><img src=soft/404.gif><img src=ad.gif><img src=file:///x.gif>"
    site = web.site({"/": page("/page", body=needs)})
    login = {"http.basicauth.user": "ann", "http.credentials.allow.insecure": True}
    narrow = {
        "filters.links": {"prefix": "/docs/"},
        "filters.content": {"type": "text/html"},
        "filters.requisites": {"not": {"pattern": "/ad"}},
        "canonical.keep.parameters": ["page"],
    }

    crawl(site, out, "--depth", 0, *ANY_ADDRESS, *settings(login | narrow))

    assert sorted(cdn.paths) == [
        *("/a.css", "/b.css", "/f.woff?v=1", "/frame", "/framed.gif", "/here.gif", "/moved.gif"),
        "/soft/404.gif",
    ]
    assert "Authorization" in site.hits[-1].headers
    assert not any("Authorization" in hit.headers for hit in cdn.hits)
    assert export(out)[cdn.url("/f.woff?v=1")]["metadata"]["requisite"] == ["font"]
    rows = map(json.loads, fluxcrawl("export", out, "--requisites").stdout.splitlines())
    needed = {(row["source"], row["target"], row["kind"]) for row in rows}
    assert {
        (site.url(), cdn.url("/a.css"), "style"),
        (cdn.url("/a.css"), cdn.url("/moved.gif"), "image"),
    } < needed


def test_nothing_is_guessed_from_a_script(web, out):
    script = Reply("other = 'minus.png'", content_type="text/javascript")
    site = web.site({"/": page(body="<script src=/a.js></script>"), "/a.js": script})

    crawl(site, out)

    assert site.paths == ["/", "/a.js"]


def test_style_sheets_that_always_import_new_ones_end(web, out):
    site = web.site({"/": page(body="<link rel=stylesheet href=s.css>")})
    site.default = css("@import 'a/s.css'; @import 'b/s.css'")

    said = crawl(site, out, "-c", "traps.max.variations=5").stderr

    assert len(site.paths) == 1 + (1 + 2 + 4) + 5
    assert "nested requisites" in said


def test_a_requisite_cannot_reach_a_private_address(web, out):
    inside = web.site({"/x.gif": IMAGE})
    site = web.site({"/": page(body=f"<img src={inside.url('/x.gif')}>")})

    crawl(site, out)

    assert not inside.hits
    assert "address not allowed" in export(out)[inside.url("/x.gif")]["error"]


@pytest.mark.parametrize("first", ["link", "requisite"])
def test_a_url_that_is_both_gets_the_rights_of_both_in_either_order(web, out, first):
    cdn = web.site({"/x.gif": IMAGE})
    links, needs = page("/both", "/away"), page(body="<img src=/both><img src=/away>")
    early, late = (links, needs) if first == "link" else (needs, links)

    def slow(_handler):
        web.wait_until(lambda: {"/both", "/away"} <= set(site.paths))
        while not all(export(out)[site.url(path)]["http_status"] for path in ("/both", "/away")):
            pass
        return late

    site = web.site({"/": page("/early", "/late"), "/early": early, "/late": slow})
    site.pages |= {"/both": page("/child", body="<img src=/i.gif>"), "/child": page()}
    site.pages |= {"/away": redirect(cdn.url("/x.gif")), "/i.gif": IMAGE}

    crawl(site, out, *ANY_ADDRESS, "-c", "http.timeout=50000")

    assert {"/child", "/i.gif"} < set(site.paths)
    assert cdn.paths == ["/x.gif"]
    assert not site.repeats()
    metadata = export(out)[site.url("/both")]["metadata"]
    assert (metadata["depth"], metadata.get("requisite")) == (["2"], None)


def gallery(web, count):
    """Each page links to all others, and to an image that only one of the others shows."""
    paths = ["/", *(f"/p{number}" for number in range(1, count))]
    site = web.site({"/s.css": css("p { background: url(s.gif) }")})
    site.default = IMAGE
    for number, path in enumerate(paths):
        needs = f"<link rel=stylesheet href=/s.css><img src=/{number}.gif>"
        site.pages[path] = page(*paths, "/1.gif", body=needs)
    return site, paths


@pytest.mark.parametrize("limit", ["crawl.max.pages", "crawl.max.pages.per.host"])
def test_a_page_limit_counts_only_pages_and_can_be_raised(web, out, limit):
    site, paths = gallery(web, 40)
    for most in (3, 6):
        crawl(site, out, "-c", f"{limit}={most}")

        numbers = [number for number, path in enumerate(paths) if path in site.paths]
        assert len(numbers) == most
        files = {"/s.css", "/s.gif", *(f"/{number}.gif" for number in numbers)}
        assert set(site.paths) - set(paths) == files
        waiting = [row for row in export(out).values() if row["status"] == "DISCOVERED"]
        assert len(waiting) == len(paths) - most
    assert not site.repeats()


def test_a_raised_limit_goes_on_with_the_nearest_pages(web, out):
    site = web.site({"/": page("/m", "/z"), "/m": page("/a"), "/a": page(), "/z": page()})
    for most in (2, 3):
        crawl(site, out, "--max-pages", most)

    assert site.paths == ["/", "/m", "/z"]


def test_a_kill_loses_no_requisite(web, out):
    site, paths = gallery(web, 60)
    with Running("crawl", site.url(), "--out", out, "--requisites", *FAST) as run:
        web.wait_until(lambda: len(site.paths) > 40)
        run.signal_group(signal.SIGKILL)

    fluxcrawl("crawl", "--out", out)

    assert [row["status"] for row in export(out).values()] == ["FETCHED"] * (2 * len(paths) + 2)


def test_requisites_can_be_added_to_a_finished_crawl(web, out):
    site, _ = gallery(web, 3)
    fluxcrawl("crawl", site.url(), "--out", out, *FAST)

    fluxcrawl("crawl", "--out", out, "--requisites")

    assert {"/0.gif", "/2.gif", "/s.css", "/s.gif"} < set(site.paths)
    assert not site.repeats()
