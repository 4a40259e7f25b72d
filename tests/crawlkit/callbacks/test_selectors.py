"""A page's `css` and `xpath` are held against parsel itself."""

import sys

import parsel
import pytest

from crawlkit.callbacks.page import WebPage
from crawlkit.records import Page

LIST = """<!doctype html><html lang=en><head><title>Tea &amp; more</title>
<script type="application/ld+json">{"offers": [{"price": 3.5}]}</script></head><body>
<div class="item first" data-id="1"><a href="/a?x=1&amp;y=2" title="">Green <b>tea</b> 100 g</a>
<span class=price>3,50&nbsp;€</span><!-- sold out --><img src="a.png" alt=""></div>
<div class="item" data-id="2"><a href="b">Café</a><span class="price old">12</span>
<div class=item data-id=3><a name=none>Inner</a></div></div>
<svg viewBox="0 0 1 1"><linearGradient id=g></linearGradient></svg>{more}</body></html>"""
PAGES = {
    "plain": "",
    "table": "<table><tr><td>a<td>b</tr><tr><td>c<td>d</tr></table>",
    "noscript": '<noscript><img src="n.png"></noscript><template><p>t</p></template>',
    "form in table": "<table><form><tr><td>a<input name=q></td></tr></form></table>",
}
QUERIES = [
    "css('title::text').get()",
    "css('.item::attr(data-id)').getall()",
    "css('a::attr(title)').getall()",
    "css('img::attr(alt), img::attr(src)').getall()",
    "css('.item a::text').getall()",
    "css('.item ::text').getall()",
    "css('.item').css('.item::attr(data-id)').getall()",
    "css('.item')[1].css('div > a::text').getall()",
    "css('.item')[1:].xpath('./a/text()').extract()",
    "css('.item')[0].xpath('//span/text()').getall()",
    "css('.price').getall()",
    "css('a').getall()",
    "css('a').attrib",
    "css('.item')[0].attrib",
    "css('.none').attrib",
    "css('.none').get('nothing')",
    "css('.none::text').extract_first()",
    "css('.price::text').re(r'(\\d+),?(\\d*)')",
    "css('.price::text').re_first(r'x', default='none')",
    "css('a:contains(\"Caf\")::attr(href)').get()",
    "css('a::text').css('b').getall()",
    "css('script::text').jmespath('offers[0].price').getall()",
    "css('table > tr > td::text').getall()",
    "css('table').xpath('./tr[2]/td/text()').getall()",
    "css('form input::attr(name)').getall()",
    "css('noscript > img::attr(src)').get()",
    "css('template > p::text').get()",
    "css('svg::attr(viewbox)').get()",
    "css('lineargradient::attr(id)').get()",
    "xpath('count(//a)').get()",
    "xpath('//a = \"Café\"').get()",
    "xpath('normalize-space(//div)').get()",
    "xpath('./head/title/text()').get()",
    "xpath('//comment()').getall()",
    "xpath('//div[has-class(\"first\")]/@data-id').getall()",
    "xpath('//div[@data-id=$n]/a/text()', n='2').getall()",
    "css('.item')[1].xpath('.//a[re:test(., \"^i\", \"i\")]').css('::attr(name)').getall()",
    "css('b')[0].xpath('../following-sibling::*[$n]/text()', n=1).get()",
    "css('.item').xpath('string(a)').getall()",
]


def web_page(source, kind="text/html; charset=utf-8"):
    return WebPage(Page("http://a.test/x/y", source.encode(), headers=[("Content-Type", kind)]))


@pytest.mark.parametrize("name", PAGES)
def test_queries_give_what_parsel_gives(name):
    source = LIST.replace("{more}", PAGES[name])
    ours, theirs = web_page(source), parsel.Selector(source)

    found = {query: eval(f"page.{query}", {"page": ours}) for query in QUERIES}

    assert found == {query: eval(f"page.{query}", {"page": theirs}) for query in QUERIES}


def test_usual_queries_need_no_second_tree(monkeypatch):
    monkeypatch.setitem(sys.modules, "parsel", None)
    page = web_page(LIST.replace("{more}", PAGES["table"] + PAGES["noscript"]))

    assert page.css(".item").xpath("./a").css("::text").getall()[:2] == ["Green ", "tea"]
    assert page.xpath("//table/tr/td/text()").getall() == list("abcd")


def test_a_dropped_element_is_gone_for_every_later_query():
    page = web_page(LIST)
    assert page.xpath("count(//b[$yes])", yes=True).get() == "1.0"

    page.css("b").drop()

    assert page.xpath("count(//b[$yes])", yes=True).get() == "0.0"
    assert page.css("a::text").get() == "Green  100 g"


def test_xml_keeps_its_namespaces_and_json_is_searched_by_jmespath():
    feed = web_page('<feed xmlns="urn:a"><Id>7</Id></feed>', "application/atom+xml")
    api = web_page('{"items": [{"n": 1}, {"n": 2}]}', "application/json")

    assert feed.xpath("//a:Id/text()", namespaces={"a": "urn:a"}).get() == "7"
    assert api.selector.jmespath("items[].n").getall() == [1, 2]
    assert api.json()["items"][1] == {"n": 2}


@pytest.mark.parametrize(("language", "query"), [("css", "a[["), ("xpath", "//a[")])
def test_a_bad_query_raises_what_parsel_raises(language, query):
    with pytest.raises(Exception) as theirs:
        getattr(parsel.Selector(LIST), language)(query)
    with pytest.raises(theirs.type):
        getattr(web_page(LIST), language)(query)
