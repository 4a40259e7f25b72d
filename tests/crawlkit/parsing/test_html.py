import pytest

from crawlkit.parsing.directives import directives
from crawlkit.parsing.html import parse_html
from crawlkit.parsing.media import is_html
from crawlkit.parsing.parse_cost import may_be_slow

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
        (f"<!--{' ' * 5000}--><meta charset=koi8-r>Да".encode("koi8-r"), "text/html", "Да"),
        ("<?xml version='1.0' encoding='koi8-r'?><p>Да".encode("koi8-r"), "text/html", "Да"),
        ("<p>Grüße ü".encode()[:-1], "text/html; charset=nonsense", "Grüße \ufffd"),
    ],
    ids=["mark", "header", "meta", "utf-16", "guess", "late meta", "xml", "cut utf-8"],
)
def test_charsets_are_decided_as_a_browser_does(body, content_type, text):
    assert parsed(body, content_type).text == text


@pytest.mark.parametrize("opening", ["<div>", "<FONT size=2>", "<table><tr><td>"])
def test_deep_nesting_loses_nothing(opening):
    end = "<h1>A</h1><p>b<i>c</i></p>d<script>no</script><br><a href=/end>end</a>"
    page = parsed(opening * 100_000 + end)

    assert page.links == {"http://example.test/end": "end"}
    assert (page.text, page.headings) == ("A bc d end", [(1, "A")])


def test_only_untyped_bodies_are_sniffed():
    assert is_html("Text/HTML;charset=x", b"")
    assert is_html("", b"\n<!DOCTYPE html>")
    assert not is_html("", b"%PDF-1.7")
    assert not is_html("text/plain", b"<html>")


def test_hostile_pages_are_bounded():
    links = "".join(f"<a href={number}>" for number in range(5000))
    page = parsed(f"<base href=/{'a' * 100_000}/>{links}")

    assert len(page.links) + page.targets.surplus == 5000
    assert len(page.links) < 700


def test_markup_in_odd_places():
    page = parsed('<svg><title>Icon</title></svg>a<Div>b</Div><a href="/s?q=<p>"></a>')

    assert (page.title, page.text) == ("", "a b")
    assert list(page.links) == ["http://example.test/s?q=%3Cp%3E"]


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("un<!-- -->believ<x-y>ab</x-y><a href=x>le</a>.", "unbelievable."),
        ("<span><div>a</div></span>b<select><option>c<option>d</select>", "a b c d"),
        ("<head><NoScript>no</NoScript></head>a<template><p>no</template>b", "ab"),
        ("<textarea><b>a</b></textarea><svg><style>no</style><title>no</title></svg>", "<b>a</b>"),
        ("a<meta", "a"),
    ],
)
def test_text_is_what_a_reader_sees(html, text):
    assert parsed(html).text == text


def test_links_that_no_reader_sees_count_too():
    page = parsed(
        "<noscript><meta name=robots content=noindex><a href=/plain>Plain</a><h1>No</h1></noscript>"
        "<template><a href=/later>Later</a></template>"
    )

    assert list(page.links.values()) == ["Later", "Plain"]
    assert (page.robots, page.headings, page.text) == (["noindex"], [], "")


@pytest.mark.parametrize(
    "html",
    [
        "<frameset><frame src=/f><noframes><body><p>Use <a href=/a>this</a></noframes></frameset>",
        "<iframe src=/f><p>Use <a href=/a>this</a></iframe>",
        '<iframe src="/f"/><p>Use <a href=/a>this</a>',
        '<noscript><iframe src="/f"/></noscript><noscript><a href=/a>this</a></noscript>',
        "<iframe src=/f></iframe><noembed><noscript><a href=/a>this</a></noscript></noembed>",
    ],
)
def test_what_stands_in_for_a_frame_gives_links_and_no_markup(html):
    page = parsed(html)

    assert page.links == {"http://example.test/f": "", "http://example.test/a": "this"}
    assert page.text == ""


def test_escaped_tags_are_never_parsed():
    """The count of tags that keeps a costly page out of the worker would not have seen them."""
    assert parsed("<svg><noscript>&lt;a href=/x>").links == {}


@pytest.mark.parametrize(
    ("inside", "anchor"),
    [
        ("/x", "/x"),
        ("<div>a</div><div><b>b</b>c</div><script>no</script>", "a bc"),
        ("<svg><title>Icon</title></svg>", "Icon"),
    ],
)
def test_anchor_texts(inside, anchor):
    assert list(parsed(f"<a href=/x>{inside}</a><a href=/x>again</a>").links.values()) == [anchor]


def test_xhtml_may_close_any_tag_at_once():
    html = '<title/><script src="a"/><template/><noframes/><p><a href="b">c</a></p>'
    page = parsed(html, "application/xhtml+xml")

    assert (page.links, page.text) == ({"http://example.test/docs/b": "c"}, "c")


def test_a_long_link_that_every_block_repeats_is_not_copied_for_ever():
    page = parsed(f"<p><a href={'a' * 1_000_000}>" + "<p>x" * 1000)

    assert len(page.links) == 1
    assert page.targets.surplus > 900


def test_a_page_of_very_many_tags_is_read_to_its_end(monkeypatch):
    monkeypatch.setattr("crawlkit.parsing.tree.TAGS_AT_ONCE", 10)
    page = parsed("<title>T</title>" + "<p>x" * 50 + "<a href=/end>end</a>" + " " * 500)

    assert (page.title, page.text.count("x")) == ("T", 50)
    assert page.links == {"http://example.test/end": "end"}


def test_only_a_page_of_very_many_tags_or_misplaced_ones_may_be_slow():
    assert not may_be_slow(b"<p>x</p>" * 50_000)
    assert may_be_slow(b"<p>x</p>" * 70_000)
    assert may_be_slow(b"<div>" * 50_000 + b"</p>" * 50_000)
    assert may_be_slow(b"<div>" * 600 + b"x<br>" * 100_000)
    assert may_be_slow(b"<noscript><!--</noscript>" + b"<div>" * 600 + b"x<br>" * 100_000)


def test_a_large_page_that_copies_its_options_may_be_slow():
    option = b"<option>" + b"word " * 300_000

    assert not may_be_slow(b"<select>" + option)
    assert may_be_slow(b"<select>" + b"<SelectedContent></SelectedContent>" * 99 + option)
