"""`--mirror --offline`: Chromium opens the files, and asks no server for anything."""

import base64
import contextlib

import pytest

from fluxcrawl.export.rewriting import rewritten_html
from tests.chromium import chromium
from tests.command import FAST, fluxcrawl, settings
from tests.web import Reply, redirect

GIF = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
IMAGE = Reply(GIF, content_type="image/gif")


@contextlib.contextmanager
def offline_tab():
    with chromium() as browser:
        yield browser.new_page(offline=True)


def test_a_browser_needs_nothing_but_the_mirror(web, out, tmp_path):
    sheet = "@import '/more.css?v=1'; h1 { background: url(../pic%20%231.gif) }"
    cdn = web.site(
        {
            "/css/style.php?t=1": Reply(sheet, content_type="text/css"),
            "/more.css?v=1": Reply("h1 { color: rgb(1, 2, 3) }", content_type="text/css"),
            "/app": Reply(
                b"window.ran = 'd\xe9j\xe0'", content_type="text/javascript;charset=latin1"
            ),
            "/moved": redirect("/pic%20%231.gif"),
            "/pic%20%231.gif": IMAGE,
        }
    )
    front = f"""<!doctype html><meta charset=latin1><base href=/docs/>
        <meta http-equiv=Content-Security-Policy content="default-src https:">
        <link rel=stylesheet href="{cdn.url("/css/style.php?t=1")}" crossorigin integrity=sha256-x>
        <script src={cdn.url("/app").removeprefix("http:")}></script><h1>Café</h1>
        <img class=shown srcset="/gone.gif 1x,{cdn.url("/moved")} 0.5x"><img src=/gone.gif>
        <iframe src=frame></iframe><a id=on href="next?a=1&amp;b=2#end">On</a>
        <a id=off href=/gone>Off</a><iframe src=/source.html></iframe>"""
    site = web.site(
        {
            "/": Reply(front.encode("latin-1"), content_type="text/html"),
            "/docs/frame": Reply("<img src=../i.gif>"),
            "/docs/next?a=1&b=2": Reply("<title>Über</title><a href=/>Back</a>"),
            "/i.gif": IMAGE,
            "/source.html": Reply("<img src=/x.gif>", content_type="text/plain"),
        }
    )
    anywhere = settings({"http.filter.ipaddress.exclude": ""})
    fluxcrawl("crawl", site.url(), "--out", out, "--requisites", *FAST, *anywhere)

    said = fluxcrawl("export", out, "--mirror", tmp_path / "mirror", "--offline").stderr

    assert f"2 times for a file that was not fetched, such as {site.url('/gone.gif')}" in said
    moved = (tmp_path / "mirror").rename(tmp_path / "moved")
    asked, failed = [], []
    with offline_tab() as tab:
        tab.on("request", lambda request: asked.append(request.url))
        tab.on("requestfailed", lambda request: failed.append(request.url))
        tab.goto((moved / f"{site.host}_{site.port}/index.html").as_uri())
        assert tab.inner_text("h1") == "Café"
        assert (
            tab.evaluate("getComputedStyle(document.querySelector('h1')).color") == "rgb(1, 2, 3)"
        )
        assert tab.evaluate("[window.ran, document.querySelector('.shown').naturalWidth]") == [
            "déjà",
            2,
        ]
        assert tab.frames[1].evaluate("document.images[0].naturalWidth") == 1
        assert tab.frames[2].inner_text("body") == "<img src=/x.gif>"
        assert tab.get_attribute("#off", "href") == site.url("/gone")
        tab.click("#on")
        tab.wait_for_url("**#end")
        assert tab.title() == "Über"
    assert not failed
    assert all(url.startswith(moved.as_uri()) for url in asked)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<A HREF=a title='>'>", "<A HREF=\"LINK/a\" title='>'>"),
        ("<a href='?a&copy=1&amp;b'>", '<a href="LINK/?a&amp;copy=1&amp;b">'),
        (
            "<meta http-equiv=refresh content='0; URL=a'>",
            '<meta http-equiv=refresh content="0; URL=LINK/a">',
        ),
        (
            "<noscript><img data-src=a.png></noscript>",
            '<noscript><img data-src="FILE/a.png"></noscript>',
        ),
        ("<p style='background:url(a)'>", '<p style="background:url(&quot;FILE/a&quot;)">'),
        ("<style>@import url(a);</style>", '<style>@import url("FILE/a");</style>'),
        ('<script src="a"/><a href="b"/>', '<script src="FILE/a"/><a href="LINK/b"/>'),
        ("<link rel=preconnect href=//a>", "<link rel=preconnect >"),
        ("<script>'<img src=a>'</script><!-- <img src=a> --><a href=#a>", None),
    ],
)
def test_only_urls_change(source, expected):
    def relink(reference, is_loaded):
        return f"{'FILE' if is_loaded else 'LINK'}/{reference}"

    assert rewritten_html(source, relink) == (expected or source)
