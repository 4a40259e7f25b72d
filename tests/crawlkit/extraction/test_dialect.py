"""A selector finds on the page's tree what parsel finds on lxml's."""

from urllib.parse import urljoin

import parsel
import pytest

from crawlkit.extraction.selectors import language_of
from crawlkit.extraction.stage import Extraction, ExtractionSettings
from crawlkit.parsing.tree import parse_tree
from crawlkit.records import Document

URL = "http://shop.test/a/"
PAGE = """<html><head><title>Shop</title><noscript><img id=pixel src=pixel.gif></noscript>
<meta id=meta name=Description content=About></head><body id=body>
<table id=layout class=list><tr id=r1 class=row><td id=c1>one<td id=c2>two
  <tr id=r2><td>three</table>
<table id=titled><caption id=cap>Cap</caption><col id=col>
  <tr id=r3><td>four<tr id=r4><td>five</table>
<table id=data><tbody id=rows><tr id=r5 class=row><td id=c3>six</tr></tbody></table>
<div id=card class="Card new"><h2 id=h>Tea <b id=b>pot</b> set</h2><p id=p1 lang=en-GB>first</p>
  <p id=p2 class=card>second</p><img id=lazy data-src=x.jpg>
  <noscript id=plain><a id=full href=full.html><img id=real src=x.gif>Open</a></noscript>
  <input id=box type=CheckBox checked><a id=next href=" 2.html" rel="next page">Next</a></div>
<dl id=dl><dt id=t1>Size<dd id=d1>2 l<dt id=t2>Colour<dd id=d2>red</dl>
<template id=pattern><p id=p3>later</p></template>
<svg id=svg viewBox="0 0 1 1"><linearGradient id=fade></linearGradient></svg></body></html>"""

ELEMENTS = [
    *("table > tr", "table > tbody > tr", "tbody tr", "tbody", "#layout > *", ".list > .row"),
    *("tr:nth-child(2n)", "tr:first-child", "caption + tr", "table > col", "table:has(> tr)"),
    *("img", "noscript img", "head img", "noscript > a", "div:has(#real)", "[src]", "a"),
    *("template > p", "template p", "#pattern > *", "lineargradient", "[viewbox]", "head > meta"),
    *(".card", ".Card", "[type=checkbox]", "[type=checkbox i]", "[lang|=en]", "[rel~=next]"),
    *("p:not(.card)", "h2 + p", "h2 ~ p", "p:contains(second) + img", "p:last-of-type", ":checked"),
    *(
        "dd:nth-last-child(-n+3)",
        "DT::attr(id), P",
        "[id!=p1]",
        "p:is(.card, [lang])",
        ":scope > body",
    ),
]
SELECTORS = [
    *(f"{css}::attr(id)" for css in ELEMENTS),
    *("h2::text", "h2 ::text", "h2 > ::text", "#card ::text", "#card > *::text", "::text"),
    *("h2 ::attr(id)", "::attr(id)", "a::attr(href)", "h2::text, a::attr(rel)", "td::text"),
    *("svg::attr(viewbox)", "//svg/@viewbox", "//table/tr[2]/td/text()", "//tr/../@id"),
    *("//td/../../@id", "//*[tr]/@id", "//tr[1]/@id", "//td/ancestor::*[2]/@id", "//img/@*"),
    *("//table/*[1]/@id", "//div//text()", "//noscript/*/@id", "//*[@id='real']/../@href"),
    *("(//img/@src)[2]", "//a/@href | //a/@id", "//*[has-class('Card', 'new')]/@id"),
    *(
        "//*[has-class(string(//p[2]/@class))]/@id",
        "string(//table/tr/@id)",
        "./body/@id",
        "//p/../@id",
        "//template/node()[1]/@id",
    ),
]


def records(spec, html=PAGE):
    page = Document(URL, html.encode(), headers=[("Content-Type", "text/html")])
    extraction = Extraction(ExtractionSettings(extractors={"e": spec}), [])
    return extraction.apply(page, html, parse_tree(html))[0].records.get("e", [])


def by_parsel(context, selector):
    values = []
    for found in getattr(context, language_of(selector))(selector):
        is_link = found.get().strip().endswith((".html", ".gif"))
        values.append(urljoin(URL, found.get().strip()) if is_link else found.get().strip())
    return list(filter(None, values))


def field(selector):
    return {language_of(selector): selector, "many": True}


@pytest.mark.parametrize("selector", SELECTORS)
def test_on_a_page(selector):
    [record] = records({"fields": {"found": field(selector), "url": {"from": "url"}}})
    assert record["found"] == by_parsel(parsel.Selector(PAGE), selector)


@pytest.mark.parametrize(
    ("each", "selector"),
    [
        ("table", "./tr/@id"),
        ("table", "./*[1]/@id"),
        ("tr", "../@id"),
        ("tr", "tr::attr(id)"),
        ("tr", "table td::text"),
        ("tr", "//title/text()"),
        ("tr", "concat(//title, ':', @id)"),
        ("dt", "dt + dd::text"),
        ("dt", "./following-sibling::dd[1]/text()"),
        ("#card", "img::attr(id)"),
        ("#card", ":scope > p::text"),
        ("#card", "::text"),
        ("tr", "./following-sibling::tr[1]/@id"),
        ("tr", "tr + tr::attr(id)"),
        ("tr", "../caption/text()"),
        ("td", "./ancestor::table[1]/@id"),
        ("td", "string(../../@id)"),
        ("dd", "./preceding-sibling::dt[1]/text()"),
        ("dl", "./*/following-sibling::dd[1]/@id"),
        ("dl", "./*/preceding-sibling::dt[1]/@id"),
        ("dt", "./following-sibling::*[1][@id='d2']/@id"),
        ("dt", "./text()/following-sibling::*[1]/@id"),
        ("dt", "./@id/following-sibling::*[1]/@id"),
        ("#card", "./text()/following-sibling::*[1]/@id"),
    ],
)
def test_under_each(each, selector):
    found = records({"each": each, "fields": {"found": field(selector), "url": {"from": "url"}}})
    expected = [by_parsel(item, selector) for item in parsel.Selector(PAGE).css(each)]
    assert [record["found"] for record in found] == expected


@pytest.mark.parametrize(
    "selector",
    ["h2", ".new > p", "#card p::text", "//div[@id='card']/h2", "//dt/following-sibling::dd[1]"],
)
def test_an_ordinary_selector_needs_no_copy_of_the_tree(selector, monkeypatch):
    monkeypatch.delattr("crawlkit.extraction.sent_html.SentHtml.undone")
    assert records({"fields": {"found": selector}})


@pytest.mark.parametrize(
    "selector",
    [
        *("form input::attr(value)", "#buy [name]::attr(value)", "table > form > tr > td::text"),
        *("//input/ancestor::form/@id", ".group td::text", "//form[.//input]/@id"),
    ],
)
def test_an_element_around_rows_keeps_them(selector):
    html = (
        "<table><form id=buy><tr><td>Size<input name=sku value=K17></td></tr></form></table>"
        "<table><div class=group><tr><td>Red</td></tr></div></table>"
    )
    [record] = records({"fields": {"found": field(selector)}}, html)
    assert record["found"] == by_parsel(parsel.Selector(html), selector)


def test_the_nearest_sibling_may_be_far_away():
    html = f"<dl><dt>Size{'<dd>l' * 200}<dt>Colour</dl>"
    spec = {"each": "dt", "fields": {"next": "./following-sibling::dt[1]"}}
    assert records(spec, html) == [{"next": "Colour"}]


def test_a_streamed_part_is_in_its_place_unless_it_is_asked_for():
    html = (
        '<main><!--$?--><template id="B:0"></template><p>Loading</p><!--/$--></main>'
        '<div hidden id="S:0"><h1>Tea</h1><p>Hot</p></div>'
    )
    fields = {"main": "main", "all": field("p")}
    assert records({"fields": fields}, html) == [{"main": "Tea Hot", "all": ["Hot"]}]
    for selector in "div[hidden] h1", "//div[@id='S:0']/h1":
        assert records({"fields": {"title": selector}}, html) == [{"title": "Tea"}]


@pytest.mark.parametrize("selector", [".post", "noscript", "#app", "body"])
@pytest.mark.parametrize("others", [{}, {"first": ".post p"}])
def test_a_post_that_is_only_in_noscript(selector, others):
    html = "<div id=app><noscript><div class=post><p>Tea</p><p>1 &lt;b</p></div></noscript></div>"
    [record] = records({"fields": {"post": selector, **others}}, html)
    assert record["post"] == "Tea 1 <b"


@pytest.mark.parametrize("rest", ["", "/text()"])
def test_nearest_siblings_are_in_the_order_of_the_page(rest):
    html = "<div><div></div><p>a</p></div><p>b</p>"
    spec = {"fields": {"found": field(f"//div/following-sibling::p[1]{rest}")}}
    assert records(spec, html) == [{"found": ["a", "b"]}]
