import pkgutil

import pytest

from crawlkit.parsing.reader import PageParser
from crawlkit.parsing.settings import ParserSettings
from crawlkit.records import Page

SITE = "http://a.test/"


def found(source, content_type="text/html", path="page"):
    parser = PageParser(ParserSettings.read({"crawl.requisites": True}), [], pkgutil.resolve_name)
    page = Page(f"{SITE}{path}", source.encode(), headers=[("Content-Type", content_type)])
    needed = parser.read(page).document.requisites
    return " ".join(f"{url.removeprefix(SITE)}={kind}" for url, kind in needed.items())


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<IMG SRC=' a.png '>", "a.png=image"),
        (
            "<img srcset='a,1.png 1x,b.png 2x, c.png, d.png,'>",
            "a,1.png=image b.png=image c.png=image d.png=image",
        ),
        ("<img srcset='data:image/gif;base64,R0 1x, b.png 2x'>", "b.png=image"),
        ("<img src='data:,' data-src=a.png data-srcset='b.png 9w'>", "a.png=image b.png=image"),
        ("<div data-bg='url(a.png)'></div><p data-bg=red data-lazy=true>", "a.png=image"),
        ("<p>text<noscript><img src=a.png></noscript>", "a.png=image"),
        ("<video src=a.mp4 poster=b.png><track src=c.vtt>", "a.mp4=media b.png=image c.vtt=media"),
        ("<link rel='Shortcut Icon' href=a.ico><link rel=next href=b>", "a.ico=icon"),
        ("<link rel=preload as=font href=a.woff><link rel=preconnect href=//b>", "a.woff=font"),
        ("<base href=d/><script src=a.js></script>", "d/a.js=script"),
        ("<svg><use xlink:href='a.svg#x'/><use href='#y'/></svg>", "a.svg=image"),
        (
            "<table><td background=a.png style='background:url(&quot;b.png&quot;)'>",
            "a.png=image b.png=image",
        ),
        ("<style>@import 'a.css'</style><input type=image src=b.png>", "a.css=style b.png=image"),
        ("<object data=a.svg></object><iframe src=about:blank></iframe>", "a.svg=frame"),
        ("<img src=''><img src='{{ logo }}'><!-- <img src=a.png> -->", ""),
    ],
)
def test_html(html, expected):
    assert found(html) == expected


@pytest.mark.parametrize(
    ("css", "expected"),
    [
        ('@import url( a.css ) print; @IMPORT/**/"b.css";', "a.css=style b.css=style"),
        ("@font-face{src:url(a.eot?#x) format('eot')} p{cursor:URL('b')}", "a.eot=font b=image"),
        (r"p{background:url(a\ \(1\).png), url('\62 .png')}", "a%20(1).png=image b.png=image"),
        (
            "p{background:image-set('a' 1x, url(b) type('image/avif'), 'c');content:'d'}",
            "a=image b=image c=image",
        ),
        ("/* url(a) */ p{content:'url(b)';fill:url(#c)} @namespace url(http://d.test/);", ""),
        ("""p{background:url("data:image/svg+xml,<a b='url(c)'/>")}""", ""),
    ],
)
def test_css(css, expected):
    assert found(css, "text/css") == expected


def test_a_style_sheet_that_its_server_gives_no_proper_type():
    assert found("@import 'a';", "application/octet-stream", "b.css?v=1") == "a=style"
    assert found("@import 'a';", "text/plain", "b.txt") == ""
