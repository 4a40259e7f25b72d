import json

import pytest
import turbohtml

from crawlkit.parsing.settings import ContentSettings
from crawlkit.parsing.structured_data.document_fields import with_structured_data
from crawlkit.parsing.truncation import cut_parts
from crawlkit.records import Document

URL = "http://example.test/shop/"
ON = ContentSettings(structured_data=True)


def described(html, settings=ON, url=URL):
    tree = turbohtml.parse(html, scripting=True)
    before = tree.html
    document = with_structured_data(Document(url, html.encode()), tree, url, settings)
    assert tree.html == before
    return document


def script(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return f'<script type="application/ld+json">{text}</script>'


@pytest.mark.parametrize(
    "wrapping",
    [
        "<!-- % -->",
        "<!--\n%\n//-->",
        "<![CDATA[%]]>",
        "//<![CDATA[%//]]>",
        "// <![CDATA[\n%\n// ]]>",
        "// <![CDATA[ % // ]]>",
        "/*<![CDATA[*/%/*]]>*/",
        "/* <![CDATA[ */\n%;\n/* ]]> */",
        "<!--//--><![CDATA[//><!--\n%\n//--><!]]>",
        "<!--/*--><![CDATA[/*><!--*/\n%\n/*]]>*/-->",
        "\ufeff%;",
        "// Made by {a plugin}\n%",
        "%}",
    ],
)
def test_json_ld_is_read_in_any_wrapping(wrapping):
    thing = {"name": "a // b /* c */ ]]> d,]"}

    assert described(script(wrapping.replace("%", json.dumps(thing)))).json_ld == [thing]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"a": [1, 2,], // two\n /* more */ "b": 3,}', [{"a": [1, 2], "b": 3}]),
        ('{"a": 1} {"a": 2},{"a": 3}', [{"a": 1}, {"a": 2}, {"a": 3}]),
        (r"""{"a": "it\'s C:\dir \u00e9\n"}""", [{"a": "it's C:\\dir é\n"}]),
        (r'{"a": "\ud83d", "b": NaN}', [{"a": "?", "b": None}]),
        ('{"a": "unfinished', []),
        ('{"a": {"b": 1} "c": 2}', []),
        ("", []),
    ],
)
def test_common_slips_in_json_ld_are_mended(text, expected):
    assert described(script(text)).json_ld == expected


def test_microdata_has_the_shape_of_json_ld():
    html = """<div itemscope itemtype=https://schema.org/Product itemid=k1
        itemref=maker><h1 itemprop="name alternateName">Steel <b>kettle</b></h1>
      <img itemprop=image src=a.jpg><link itemprop=image href=/b.jpg>
      <div itemprop=description><p>Quick</p><p>Quiet</p><script>x()</script></div>
      <p itemprop=offers itemscope><span itemprop=price content=19.90>€ 19,90</span>
        <time itemprop=validFrom datetime=2024-03-05>today</time></div>
      <p id=maker><a itemprop=brand itemscope><meta itemprop=name content=Acme></a>
      <p itemscope itemprop=mainEntity><data itemprop=size value=2>two</data>"""
    site = "http://example.test"

    assert described(html).microdata == [
        {
            "@type": "https://schema.org/Product",
            "@id": f"{site}/shop/k1",
            "name": "Steel kettle",
            "alternateName": "Steel kettle",
            "image": [f"{site}/shop/a.jpg", f"{site}/b.jpg"],
            "description": "Quick Quiet",
            "offers": {"price": "19.90", "validFrom": "2024-03-05"},
            "brand": {"name": "Acme"},
        },
        {"size": "2"},
    ]


def test_items_that_refer_to_each_other_end():
    html = """<p itemscope itemref=a><p id=a itemprop=a itemscope itemref=b><i itemprop=n>1</i>
        <p id=b itemprop=b itemscope itemref=a><i itemprop=n>2</i>"""

    assert described(html).microdata == [{"a": {"n": "1", "b": {"n": "2"}}}]


@pytest.mark.parametrize(
    "html",
    [
        "<div itemscope>" + "<div itemprop=a itemscope><i itemprop=b>c</i>" * 30,
        "<div itemscope>" + "<div itemprop=a>" * 30 + "word " * 50_000,
        "<p itemscope itemref='a0 b0'>"
        + "".join(
            f"<p id={side}{n} itemprop=a itemscope itemref='a{n + 1} b{n + 1}' itemtype=T>"
            for n in range(22)
            for side in "ab"
        ),
    ],
    ids=["deep", "repeated text", "doubling references"],
)
def test_microdata_beyond_a_limit_is_marked_as_cut(html):
    document = described(html)

    assert cut_parts(document) == ["microdata"]
    assert 0 < len(json.dumps(document.microdata)) < 4_000_000


def test_open_graph_keeps_every_value():
    html = """<meta property=og:image content=/a.png><meta name=OG:Image content=//cdn.test/b.png>
        <meta property=og:description name=description content=" Two\n words">
        <meta property=article:tag content=tea><meta property=og:title><meta name=a content=b>"""
    document = described(html)

    assert document.open_graph == {
        "og:image": ["http://example.test/a.png", "http://cdn.test/b.png"],
        "og:description": ["Two words"],
        "article:tag": ["tea"],
    }
    assert document.description == "Two words"


GRAPH = [
    {"@type": "WebSite", "author": "The Site", "datePublished": "2001-01-01"},
    {"@type": "WebPage", "author": "The Page", "datePublished": "2002-02-02"},
    {"@type": "BlogPosting", "author": {"@id": "#a"}, "datePublished": "2024-03-05T23:30-08:00"},
    {"@type": "Person", "@id": "#a", "name": "News &amp; Views"},
]
TWO_LINKS = "<a rel=author href=a>Desk A</a> and <a rel=author href=b>Desk B</a>"


@pytest.mark.parametrize(
    ("html", "author"),
    [
        (script({"@graph": GRAPH}) + "<meta name=author content=Other>", "News & Views"),
        (script({"author": [{"name": "Desk A"}, "Desk B", "Desk A"]}), "Desk A, Desk B"),
        ("<p itemscope><span itemprop=author>By News Desk</span>", "News Desk"),
        ("<meta name=dc.creator content='A, B'><meta name=dc.creator content=C>", "A, B; C"),
        ("<meta property=article:author content=https://a.test/me>", ""),
        ("<h1>Tea</h1><p>By <a href=x>News Desk</a>", "News Desk"),
        ("<h1>Tea</h1><p>Written by News Desk on 5 March 2024", "News Desk"),
        ("<h1>Tea</h1><p>By continuing, you agree", ""),
        ("<p class=post-author><i>ND</i><b>News Desk</b><i>Reporter</i>", "News Desk"),
        ("<a rel=author href=x>tea_fan</a>", "tea_fan"),
        ("<p class=authorized>Official Dealer", ""),
        ("<div class=comments><p class=author>Reader</div>", ""),
        (script({"@type": "Review", "author": "Reader"}), ""),
        (script({"author": {"givenName": "Anna", "familyName": "Meier"}}), "Anna Meier"),
        ("<h1>Tea</h1><p>By Friday the bridge was closed.", ""),
        ("<h1>Tea</h1><p>By <b>March</b> the bridge was closed.", ""),
        ("<h1>Tea</h1><p>By Anna van der Berg and Jean Roy", "Anna van der Berg and Jean Roy"),
        ("<h1>Tee</h1><p>Von Anna Meier", "Anna Meier"),
        ("<h1>Tee</h1><p>Von Berlin nach Hamburg", ""),
        ("<html lang=en><h1>Chips</h1><h2>Von Neumann Machines</h2>", ""),
        ("<meta name=author content='Von Meier'>", "Von Meier"),
        ("<p class=author>Par Jean Roy", "Jean Roy"),
        ("<p class=author>作者\uff1a王小明", "王小明"),
        ("<p class=author>王明", "王明"),
        ("<h1>Чай</h1><p>Автор: Иван Петров", "Иван Петров"),
        (f"<p>{TWO_LINKS}", "Desk A, Desk B"),
        (f"<h1>Tea</h1><p>By {TWO_LINKS}", "Desk A, Desk B"),
        (f"<p>{TWO_LINKS.replace('and', 'reviewed by')}", "Desk A"),
        ("<h1>Tea</h1><li id=comment-1><span class=author>Reader</span>", ""),
        ("<p class=author hidden>Nobody<p class=author>News Desk", "News Desk"),
        ("<h1>Tea</h1><div style='display: none'><p class=author>By Nobody</div>", ""),
        ("<div hidden id=S:0><h1>Tea</h1><p>By News Desk</div>", "News Desk"),
    ],
)
def test_author(html, author):
    assert described(html).author == author


@pytest.mark.parametrize(
    "html",
    [
        script({"@graph": GRAPH}),
        script({"datePublished": "0000-00-00"}) + "<meta name=date content=20240305>",
        "<meta property=article:published_time content='Tue, 05 Mar 2024 10:00:00 GMT'>",
        "<aside><time datetime=2020-01-01></time></aside><time datetime=2024-03-05>Today</time>",
        "<h1>Tea</h1><p>March 5th, 2024",
        "<h1>Tee</h1><p>5. März 2024",
        "<h1>Té</h1><p>5 de marzo de 2024",
        "<p class=date>2024年3月5日",
        "<p class=date>05.03.2024",
        "<html lang=en-US><p class=date>03/05/2024",
        "<html lang=en-GB><p class=date>05/03/2024",
        "<html lang=en-US><p class=date>03-05-2024",
        "<html lang=en_US><p class=date>03/05/2024",
        "<h1>Tea</h1><p>Tuesday, Mar. 5, 2024 at 10:00",
        "<h1>Tea</h1><p>News Desk | 5 March 2024",
        "<h1>Tea</h1><p>This entry was posted on <time>March 5, 2024</time> by the desk.",
        "<h1>Tea</h1><p>Updated: 1 May 2024<p>Published: 5 March 2024",
        "<time class=updated datetime=2024-05-01></time><time datetime=2024-03-05></time>",
        "<time datetime=2024-05-01></time><time class=published datetime=2024-03-05></time>",
        "<time class='published updated' datetime=2024-03-05></time>",
        "<header><time>2025-01-01</time></header><h1>Tea</h1><time>2024-03-05</time>",
        "<header><h1>Site</h1><time>2025-01-01</time></header><main><time>2024-03-05</time>",
        "<article><header><time>2024-03-05</time></header></article>",
    ],
)
def test_date(html):
    assert described(html).date == "2024-03-05"


@pytest.mark.parametrize(
    "line",
    [
        "Top 10 markets 2024",
        "5 decisions 2023",
        "<span class=date>5 decisions 2023</span>",
        "Version 2024.1.15",
        "Deadline: 5 March 2024",
        "Apollo 11 landed on July 20, 1969.",
        "On July 20, 1969, Apollo 11 landed.",
        "Apollo 11 landed on <time>July 20, 1969</time>.",
        "Last updated on <time>5 March 2024</time>",
        "<time hidden>5 March 2024</time>",
    ],
)
def test_what_is_no_date_of_publication(line):
    assert described(f"<h1>Tea</h1><p>{line}").date == ""


def test_a_date_may_come_from_the_url_but_not_from_running_text():
    html = "<p>The shop opened on 5 March 1990."

    assert described(html, url="http://a.test/2024/03/05/tea").date == "2024-03-05"
    assert described(html).date == ""


CLAIMS = (
    script({"@type": "Article", "description": "About"})
    + "<meta property=og:title content=Tea><p itemscope><i itemprop=a>b</i></p>"
    + "<h1>Tea</h1><p class=byline>By News Desk, <time>2024-03-05</time></p>"
)


def fields(document):
    names = "json_ld", "microdata", "open_graph", "author", "date", "description"
    return [name for name in names if getattr(document, name)]


def test_each_setting_fills_its_own_fields():
    assert fields(described(CLAIMS, ContentSettings())) == []
    assert fields(described(CLAIMS, ContentSettings(json_ld=True))) == ["json_ld"]
    assert len(fields(described(CLAIMS))) == 6


def test_a_noscript_counts_only_if_it_holds_the_content():
    post = (
        "<noscript><div itemscope><h1 itemprop=headline>Tea</h1><b itemprop=author>ann</b>"
        "<time itemprop=datePublished datetime=2024-03-05></time><p>Which is best?</div></noscript>"
    )
    document = described(f"<div id=app></div>{post}")

    assert (document.author, document.date) == ("ann", "2024-03-05")
    assert document.microdata[0]["headline"] == "Tea"
    assert fields(described(f"<p>{'Other words. ' * 50}</p>{post}")) == []


def test_nothing_in_a_template_counts():
    assert fields(described(f"<template>{CLAIMS}</template>")) == []
