"""Pages that only a header, a `<link>`, a PDF or a sitemap leads to."""

import gzip

import pytest

from tests.command import FAST, export, fetched, fluxcrawl, settings
from tests.web import Reply, in_turn, page, redirect, robots


def sitemap(*urls, root="urlset", entry="url"):
    entries = "".join(f"<{entry}><loc>{url}</loc></{entry}>" for url in urls)
    return Reply(f"<{root}>{entries}</{root}>", content_type="application/xml")


PDF = """%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Annots[
<</Subtype/Link/Rect[0 0 9 9]/A<</S/URI/URI(from-pdf)>>>>
<</Subtype/Link/Rect[0 0 9 9]/Dest[3 0 R/Fit]>>]>> endobj
trailer <</Root 1 0 R>>"""
HEAD = """<base href=/b/><link rel=NEXT href=/next><link rel=alternate hreflang=de href=/de>
<link rel=alternate type=application/rss+xml href=/feed><link rel="next nofollow" href=/no>
<link rel="alternate stylesheet" hreflang=de href=/no><link rel=alternate type=a/json href=/no>
<template><link rel=next href=/no></template><a href=/cdn-cgi/l/email-protection#1f>mail</a>"""
LINK = '</no>; rel=preload; title="a, </no>; rel=next", <by-header,1>; REL="up next", '
LINK += '</no>; rel=next; anchor="/other", </preferred>; rel=canonical'


def test_every_way_onward_is_followed(web, out):
    ends = ["/new", "/later", "/next", "/de", "/post", "/by-header,1", "/preferred"]
    ends += ["/from-pdf", "/one", "/two", "/more"]
    starts = {
        "/refresh": Reply("<p>Moved", headers={"Refresh": "0; URL='/new'"}),
        "/slow": Reply("<p>Read this", headers={"Refresh": "60;url=/later"}),
        "/head": Reply(HEAD, headers={"Link": LINK}),
        "/file.pdf": Reply(PDF, content_type="application/pdf"),
        "/choose": Reply("<a href=/one>One</a>", 300, {"Link": "</two>; rel=alternate"}),
        "/api": Reply("[]", 200, {"Link": "</more>; rel=next"}, "application/json"),
    }
    feed = Reply("<rss><channel><item><link>/post</link></item></channel></rss>")
    site = web.site({"/": page(*starts), "/feed": feed, **starts, **dict.fromkeys(ends, page())})

    fluxcrawl("crawl", site.url(), "--out", out, *FAST)

    assert sorted(site.paths) == sorted(site.pages)
    rows = export(out)
    assert rows[site.url("/refresh")]["status"] == "REDIRECTION"
    assert rows[site.url("/slow")]["text"] == "Read this"
    assert rows[site.url("/head")]["canonical"] == site.url("/preferred")


def test_the_usual_sitemap_is_tried_once_and_leaves_no_trace_if_it_is_absent(web, out):
    base = {"/": page(), "/b": page(), "/orphan": page()}
    has = web.site(base | {"/sitemap.xml": sitemap("/orphan")})
    moved = web.site(base | {"/sitemap.xml": redirect("/sitemap_index.xml")})
    moved.pages["/sitemap_index.xml"] = sitemap("/orphan")
    answers = Reply(status=404), Reply(status=500), page("/orphan"), redirect("/orphan")
    lacking = [web.site(base | {"/sitemap.xml": answer}) for answer in answers]
    denied = web.site(has.pages | {"/robots.txt": robots("User-agent: *\nDisallow: /site")})
    sites = [has, moved, *lacking, denied]
    seeds = {site.url(path) for site in sites for path in ("/", "/b")}

    log = fluxcrawl("crawl", *seeds, "--out", out, *FAST).stderr

    found = {has.url("/sitemap.xml"), moved.url("/sitemap_index.xml")}
    assert set(export(out)) == seeds | found | {has.url("/orphan"), moved.url("/orphan")}
    assert " 0 failed" in log
    assert [site.paths.count("/sitemap.xml") for site in sites] == [1] * 6 + [0]
    assert not any(site.repeats() for site in sites)


def test_a_busy_host_is_asked_for_the_usual_sitemap_again_after_its_pause(web, out):
    busy, base = Reply(status=429, headers={"Retry-After": 1}), {"/": page(), "/orphan": page()}
    once = web.site(base | {"/sitemap.xml": in_turn(busy, sitemap("/orphan"))})
    always = web.site(base | {"/sitemap.xml": busy})

    log = fluxcrawl("crawl", once.url(), always.url(), "--out", out, *FAST).stderr

    assert once.paths == ["/sitemap.xml", "/sitemap.xml", "/", "/orphan"]
    assert always.paths == ["/sitemap.xml", "/sitemap.xml", "/"]
    assert min(always.gaps()[-2:]) >= 1
    assert f"{always.url('/sitemap.xml')}: HTTP 429, twice" in log


def test_a_large_usual_sitemap_is_requested_once_and_stored_without_secrets(web, out):
    secret = "secret0123456789abcdef"
    listing = sitemap(f"/orphan?key={secret}")
    listing.body += " " * 2_000_000
    site = web.site({"/": page(), "/orphan": page(), "/sitemap.xml": listing})
    login = {"http.custom.headers": f"X-Key={secret}", "http.credentials.allow.insecure": True}

    fluxcrawl("crawl", site.url(), "--out", out, *FAST, *settings(login))

    assert site.paths == ["/sitemap.xml", "/", "/orphan"]
    stored = b"".join(gzip.decompress(file.read_bytes()) for file in out.rglob("*.warc.gz"))
    assert b"<urlset>" in stored and secret.encode() not in stored


@pytest.mark.parametrize("limit", ["crawl.max.pages=2", "crawl.max.pages.per.host=2"])
def test_an_absent_sitemap_uses_up_no_limit_and_keeps_the_delay(web, out, limit):
    site = web.site({"/": page("/a"), "/a": page("/b")})

    fluxcrawl("crawl", site.url(), "--out", out, "-c", limit, "-c", "fetcher.server.delay=0.2")

    assert (len(site.guesses), site.paths) == (1, ["/", "/a"])
    assert min(site.gaps()) >= 0.2


def test_a_sitemap_on_another_domain_is_read_for_the_site_that_names_it(web, out):
    site, other, third = web.site({"/": page(), "/orphan": page()}), web.site(), web.site()
    site.pages["/robots.txt"] = robots(f"Sitemap: {other.url('/index')}")
    other.pages["/index"] = sitemap("/part", third.url(), root="sitemapindex", entry="sitemap")
    other.pages["/part"] = sitemap(site.url("/orphan"), other.url("/theirs"))

    loopback = "http.filter.ipaddress.include=127.0.1.0/24", "http.filter.ipaddress.exclude=[]"
    fluxcrawl("crawl", site.url(), "--out", out, *FAST, "-c", loopback[0], "-c", loopback[1])

    assert site.url("/orphan") in fetched(out)
    assert (other.paths, other.guesses, site.guesses, third.hits) == (
        ["/index", "/part"],
        [],
        [],
        [],
    )
