import json
import subprocess
import sys

import msgspec
import pytest
import yaml

from crawlkit.extraction.stage import Extraction, ExtractionSettings
from crawlkit.parsing.reader import PageParser
from crawlkit.parsing.settings import ParserSettings
from crawlkit.parsing.tree import parse_tree
from crawlkit.records import Document, Page
from topology.settings import SettingsError

URL = "http://shop.test/kettles/42?page=2"
SHOP = """<!doctype html><title>Kettles</title><h1>All <em>ket</em>tles</h1>
<div class="product new" data-sku="K1"><h2><a href="../k1#top"> Steel
  kettle </a></h2><span class=price>€ <b>19</b>.90</span>
  <div class=about><p>Quick<!-- no --> boil<br>1 l</p><p>Quiet</p><script>x()</script>!</div>
  <ul><li>steel<li> <li>red</ul></div>
<div class="product" data-sku="K2"><h2>Glass kettle</h2></div>
<div class="product"></div>
<script type="application/ld+json">{broken</script>
<script type="application/ld+json">{"@graph": [{"@type": "Shop"}, {"offers": {"price": 19.9}}]}
</script>"""


def extraction(text):
    return Extraction(ExtractionSettings.read({"extractors": yaml.safe_load(text)}), [])


def extract(spec, source=SHOP, content_type="text/html"):
    headers = [("Content-Type", content_type), ("Link", "<a>"), ("link", "<b>")]
    page = Document(URL, source.encode(), headers=headers)
    tree = parse_tree(source) if content_type == "text/html" else None
    document, _ = extraction(f"it: {spec}").apply(page, source, tree)
    assert tree is None or tree.html == parse_tree(source).html
    return msgspec.msgpack.decode(msgspec.msgpack.encode(document), type=Document)


def value(field, *body):
    return extract(f"{{fields: {{_: {{from: url}}, it: {field}}}}}", *body).records["it"][0]["it"]


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("h1", "All kettles"),
        ("H1", "All kettles"),
        ("h1::text", "All"),
        (".price", "€ 19.90"),
        (".about", "Quick boil 1 l Quiet !"),
        (".about script", "x()"),
        ("h2 a::attr(href)", "http://shop.test/k1#top"),
        ("string(//a/@href)", "../k1#top"),
        ("//h2", "Steel kettle"),
        ("//comment()", "no"),
        ("count(//h2)", "2"),
        ("boolean(//h3)", "false"),
        ("number(//h1)", None),
        ("""{xpath: '//div[has-class("new") and (h2 or h3)]/@data-sku'}""", "K1"),
        ("""{xpath: '//a[@href != "re:x $y f("]'}""", "Steel kettle"),
        ("h3", None),
        ("{css: h3, many: true}", []),
        ("{CSS: li, Many: true}", ["steel", "red"]),
        (r"{css: .price, regex: '[\d.]+'}", "19.90"),
        (r"""{regex: 'sku="(\w+)"', many: true}""", ["K1", "K2"]),
        (r"{from: body, regex: '(nothing)|(Glass) k'}", "Glass"),
        (r"{from: url, regex: 'page=(\d+)'}", "2"),
        ("{header: LINK, many: true}", ["<a>", "<b>"]),
        ("{header: link, regex: '<(.)>'}", "a"),
        ("{header: etag}", None),
        ("{json: offers.price}", "19.9"),
    ],
)
def test_a_field(field, expected):
    assert value(field) == expected


def test_each_item_is_a_record_unless_it_is_empty():
    fields = "{name: h2, sku: '@data-sku', tags: {css: li, many: true}, bold: {regex: '<b>(.)'}}"
    assert extract(f"{{each: .product, fields: {fields}}}").records["it"] == [
        {"name": "Steel kettle", "sku": "K1", "tags": ["steel", "red"], "bold": "1"},
        {"name": "Glass kettle", "sku": "K2", "tags": [], "bold": None},
    ]


def test_links_follow_the_base_element():
    assert value("img::attr(src)", "<base href=/a/><img src=b>") == "http://shop.test/a/b"


def test_xml_keeps_letter_case_and_loses_prefixes():
    feed = """<?xml version="1.0" encoding="latin-1"?><feed xmlns="urn:a" xmlns:g="urn:g">
    <Item><g:salePrice>3 €</g:salePrice><link><![CDATA[a&b]]></link></Item></feed>"""
    document = extract("{each: Item, fields: {price: salePrice, to: ./link}}", feed, "text/xml")
    assert document.records == {"it": [{"price": "3 €", "to": "a&b"}]}


def test_xml_entities_are_not_expanded(tmp_path):
    (tmp_path / "private").write_text("private")
    entities = f'<!ENTITY a "inner"><!ENTITY b SYSTEM "{(tmp_path / "private").as_uri()}">'
    source = f"<!DOCTYPE r [{entities}]><r>one &a; &b; two</r>"
    found = value("r", source, "application/xml")
    assert "one" in found and "two" in found
    assert "inner" not in found and "private" not in found


@pytest.mark.parametrize("content_type", ["application/json", "text/html", ""])
def test_json(content_type):
    items = [{"id": 1, "tags": ["a", "\ud800"], "ok": True}, {"id": 2**70, "ok": {"a": None}}]
    fields = "{id: id, tags: {json: tags, many: true}, ok: ok, n: length(tags)}"
    source = json.dumps({"items": items})
    assert extract(f"{{each: {{json: items}}, fields: {fields}}}", source, content_type).records[
        "it"
    ] == [
        {"id": "1", "tags": ["a", "?"], "ok": "true", "n": "2"},
        {"id": str(2**70), "tags": [], "ok": '{"a": null}', "n": None},
    ]


@pytest.mark.parametrize("content_type", ["text/html", "text/xml", "application/json", "image/png"])
@pytest.mark.parametrize("source", ["", "\0", "<", "<!-- -->", "[" * 5000, "<a>" * 5000], ids=len)
def test_a_broken_body_gives_no_record(source, content_type):
    assert extract("{fields: {a: h1, b: {json: b}}}", source, content_type).records == {}


def test_html_may_start_with_a_bracket():
    assert value("h1", "[notice] <h1>Kettles</h1>") == "Kettles"


@pytest.mark.parametrize(
    "spec",
    [
        "\n  each: #product\n  fields: {a: h2}",
        "\n  each:\n    css: #product\n  fields: {a: h2}",
        "\n  fields:\n    a:\n      css: #price\n      regex: '[0-9]+'",
        "\n  fields:\n    a:\n      css: .price\n      regex: #([0-9]+)",
        "{each: ~, fields: {a: h2}}",
    ],
)
def test_a_selector_that_yaml_takes_for_a_comment_is_refused(spec):
    with pytest.raises(SettingsError, match="In YAML a # starts a comment"):
        extract(spec)


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("'h1 >'", "is not a CSS selector"),
        ("h1\xa0a", "no-break space"),
        ("h1::txt", "::txt is unknown"),
        ("'//a['", "is not XPath"),
        ("'//a[b and ends-with(@href, 1)]'", "Check that XPath 1.0 has ends-with()"),
        ("'//a[contains(@href)]'", "invalid number of arguments"),
        ("""'//a[re:test(@href, "a")]'""", "Use `regex` instead"),
        ("//g:price", "without their prefix"),
        ("'//a[@id=$id]'", "no variables"),
        ("{json: 'a.'}", "is not JMESPath"),
        ("{json: 'a[?lenght(b)]'}", "Unknown function: lenght()"),
        ("{regex: '(?<=a)b'}", "Look-arounds"),
        ("{xpth: //a}", "Did you mean 'xpath'?"),
        ("{css: a, header: b}", "both `css` and `header`"),
        ("{many: true}", "selects nothing"),
        ("{css: a, many: lots}", "true or false"),
        ("{from: headers}", "{header: NAME}"),
        ("null", "quote what starts with #"),
        ("[data-id]", "quote what starts with #"),
        ("a" * 2001, "limit of 2,000"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_field_is_refused(field, message):
    with pytest.raises(SettingsError) as refusal:
        extraction(f"products: {{fields: {{price: {field}}}}}")
    [problem] = refusal.value.problems
    assert problem.key == "extractors"
    assert problem.message.startswith("extractor 'products': field 'price': ")
    assert message in problem.message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a/b: {fields: {a: b}}", "extractor 'a/b': name it with"),
        ("a: h1", "must be a map"),
        ("a: {field: {a: b}}", "Did you mean 'fields'?"),
        ("a: {fields: [a]}", "`fields` must map"),
        ("a: {fields: {no: b}}", "Put it in quotes"),
        ("a: {each: 'a::attr(href)', fields: {a: b}}", "each: it must select elements"),
        ("a: {each: {css: a, xpath: b}, fields: {a: b}}", "exactly one"),
        ("[a]", "extractors must be a map"),
    ],
)
def test_a_bad_extractor_is_refused(text, message):
    with pytest.raises(SettingsError) as refusal:
        extraction(text)
    assert message in str(refusal.value)


def test_lxml_is_loaded_only_for_what_needs_it():
    program = """if True:
        import sys
        from crawlkit.extraction.stage import Extraction, ExtractionSettings
        from crawlkit.parsing.tree import parse_tree
        from crawlkit.records import Document

        fields = ["a::attr(href)", "p:contains(a) ::text", "table > tr", "//p[has-class('a')]"]
        extractors = {"e": {"fields": {field: field for field in fields}}}
        extraction = Extraction(ExtractionSettings(extractors=extractors), [])
        html, xml = "<table><tr><td><p class=a>a", "<?xml version='1.0'?><p>a</p>"
        for source, tree in (html, parse_tree(html)), (xml, None):
            assert extraction.apply(Document("http://a.test/"), source, tree)[0].records
            print(sorted({"lxml", "parsel"} & set(sys.modules)))
    """
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == "[]\n['lxml', 'parsel']\n"


def test_a_page_that_no_filter_accepts_is_not_parsed(monkeypatch):
    monkeypatch.delattr("crawlkit.extraction.lxml_trees.Selector")
    page = "<h1>Kettles</h1>", "text/xml"
    assert extract("{filter: {prefix: /pans/}, fields: {a: h1}}", *page).records == {}
    monkeypatch.undo()
    assert extract("{filter: {prefix: /kettles/}, fields: {a: h1}}", *page).records != {}


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<p>10<sup>3</sup> l", "10^3 l"),
        ("<p>19 € <span hidden>in stock</span>", "19 €"),
        ("<p hidden>K<b>1</b>", "K1"),
        ("<p><span hidden>K1</span><script>x()</script>", "K1"),
    ],
)
def test_an_element_gives_what_a_reader_sees_or_else_what_it_hides(html, expected):
    assert value("p", html) == expected


def test_the_text_of_an_xml_element_keeps_what_html_would_drop():
    item = "<item><title>A</title> <link>b<!-- no -->c</link> <br>d</br> <é.x>e</é.x></item>"
    assert value("item", item, "text/xml") == "A bc d e"


def test_a_page_that_nests_too_deeply_for_its_tree_keeps_its_structure():
    html = "".join(f"<div class=row><b>{number}</b>" for number in range(700))
    records = extract("{each: .row, fields: {n: ./b}}", html).records["it"]
    assert records == [{"n": str(number)} for number in range(700)]


def test_json_ld_is_read_as_for_the_field():
    script = '<script type=application/ld+json>/*<![CDATA[*/{"name": "K1",}/*]]>*/</script>'
    assert value("{json: name}", script) == "K1"


@pytest.mark.parametrize("content_type", ["text/html", "text/plain"])
@pytest.mark.parametrize("base", ["/other/", "data:text/html,a", "javascript:a"])
def test_a_url_in_a_field_has_the_base_that_links_have(base, content_type):
    html = f"<base href='{base}'><a href=next>Next</a>"
    page = Page(URL, html.encode(), headers=[("Content-Type", content_type)])
    settings = {"http.agent.name": "test", "extractors": {"e": {"fields": {"a": "a::attr(href)"}}}}
    document = PageParser(ParserSettings.read(settings), [], type).read(page).document
    folder = "other" if base == "/other/" else "kettles"
    assert document.records["e"] == [{"a": f"http://shop.test/{folder}/next"}]
