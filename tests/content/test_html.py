import pytest

from crawlkit.content.directives import directives
from crawlkit.content.html import parse_html
from crawlkit.content.media import is_html

URL = "http://example.test/docs/page"


def parsed(html, content_type="text/html"):
    return parse_html(URL, html.encode() if isinstance(html, str) else html, content_type, "ourbot")


def test_text_keeps_words_whole_and_blocks_apart():
    page = parsed(
        "<title> A \n title </title><style>p{}</style><H1>Head</H1><p>un<b>believ</b>able &amp; "
        "more<br/>next</p>after<script>if (a<p) x()</script><ul><li>x<li>y</ul><table><td>1<td>2"
    )

    assert page.title == "A title"
    assert page.text == "Head unbelievable & more next after x y 1 2"


def test_links_are_resolved_against_the_base_and_merged():
    page = parsed(
        '<base href="/other/"><a href="one#a"><img></a><a href="./one#b">The <i>first</i></a>'
        '<a href="http://[oops/">x</a><a href="mailto:a@b">x</a><a name="x">x</a>'
        '<area href="//cdn.test/map"><a href="/docs/page#self">x</a><a href="?a=1&amp;b">q</a>'
    )

    assert page.links == {
        "http://example.test/other/one": "The first",
        "http://example.test/other/?a=1&b": "q",
        "http://cdn.test/map": "",
    }
    assert page.targets.unusable == ["http://[oops/", "mailto:a@b"]


def test_a_link_is_nofollow_only_if_every_copy_is():
    page = parsed('<a href=a rel="ugc NoFollow">.</a><a href=b rel=nofollow>.</a><a href=./b>.</a>')

    assert page.nofollow == {"http://example.test/docs/a"}


def test_only_robots_tags_that_address_us_count():
    page = parsed(
        "<meta name=ROBOTS content=noindex><meta name=otherbot content=none>"
        "<meta name=OurBot content=nofollow><meta name=robots>"
    )

    assert page.robots == ["noindex", "nofollow"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("NONE", {"noindex", "nofollow"}),
        ("max-image-preview:none, noindex", {"noindex"}),
        ("otherbot: noindex, nofollow", set()),
        ("otherbot: noindex, ourbot: nofollow", {"nofollow"}),
        ("unavailable_after: Friday, 25 Jun 2010 15:00:00 PST, nofollow", {"nofollow"}),
    ],
)
def test_directives(value, expected):
    assert directives([value], "OurBot") == expected


@pytest.mark.parametrize(
    ("body", "content_type", "text"),
    [
        ("<p>Grüße".encode("utf-8-sig"), "text/html; charset=iso-8859-2", "Grüße"),
        ("<meta charset=utf-8><p>Grüße".encode("cp1252"), "text/html; charset=latin1", "Grüße"),
        ("<meta charset=koi8-r><p>Привет".encode("koi8-r"), "text/html", "Привет"),
        ("<p>a</p><p>Grüße".encode("utf-16"), "text/html", "a Grüße"),
        (
            ("<p>" + "日本語の文章です。" * 99).encode("sjis"),
            "text/html",
            "日本語の文章です。" * 99,
        ),
    ],
    ids=["mark", "header", "meta", "utf-16", "guess"],
)
def test_charsets_are_decided_as_a_browser_does(body, content_type, text):
    assert parsed(body, content_type).text == text


def test_deep_nesting_loses_nothing():
    page = parsed("<div>" * 100_000 + "<a href=/end>end</a>")

    assert page.links == {"http://example.test/end": "end"}


def test_only_untyped_bodies_are_sniffed():
    assert is_html("Text/HTML;charset=x", b"")
    assert is_html("", b"\n<!DOCTYPE html>")
    assert not is_html("", b"%PDF-1.7")
    assert not is_html("text/plain", b"<html>")


def test_hostile_pages_are_bounded():
    links = "".join(f"<a href={number}>" for number in range(5000))
    page = parsed(f"<base href=/{'a' * 100_000}/>{links}")

    assert len(page.links) + page.targets.surplus == 5000
    assert len(page.links) < 200


def test_markup_in_odd_places():
    page = parsed('<svg><title>Icon</title></svg>a<Div>b</Div><a href="/s?q=<p>"></a>')

    assert (page.title, page.text) == ("", "a b")
    assert list(page.links) == ["http://example.test/s?q=%3Cp%3E"]
