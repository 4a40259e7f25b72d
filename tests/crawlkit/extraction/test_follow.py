"""`follow` takes a record's links, and its fields join the records of the pages there."""

import json
from decimal import Decimal

import pytest
import yaml

from crawlkit.extraction.record_values import restored
from crawlkit.parsing.reader import PageParser
from crawlkit.parsing.settings import ParserSettings
from crawlkit.records import Page
from crawlstore.external.items import page_json, visit_of
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Content, Visit
from flux import FluxError
from flux.reading import read_flux
from flux.validation.validator import validate
from fluxcrawl.api import reading
from fluxcrawl.export.changes import revisions
from fluxcrawl.export.records import each_record, record_changes
from fluxcrawl.export.truncation import TruncationReport
from tests.command import FAST, fluxcrawl
from tests.fluxcrawl.export.conftest import SITE, moved
from tests.web import Reply, page, redirect

SHOP = """
listing:
  each: .item
  fields: {list: //title, name: h2}
  follow: h2
product:
  filter: {prefix: /p/}
  fields:
    name: h1
    price: {css: b, type: decimal}
"""


def parsed(path, source, extractors=SHOP, content_type="text/html"):
    parser = PageParser(ParserSettings.read({"extractors": yaml.safe_load(extractors)}), [], type)
    body = source if isinstance(source, bytes) else source.encode()
    return parser.read(Page(SITE + path, body, headers=[("Content-Type", content_type)]))


def visit(path, source, extractors=SHOP, time=1.0):
    packed = Content.of(parsed(path, source, extractors).document).pack()
    return Visit(SITE + path, "DEFAULT", time, "FETCHED", 200, packed=packed)


def listing(title, **links):
    items = (
        f"<div class=item><h2><a href='{url}'>{name}</a></h2></div>" for name, url in links.items()
    )
    return f"<title>{title}</title>{''.join(items)}"


def joined(*visits, name="product"):
    return [restored(record) for _, record in each_record(lambda: visits, name, TruncationReport())]


@pytest.mark.parametrize(
    ("follow", "source", "content_type", "paths"),
    [
        ("i", "<a href=a><i>x</i></a><i><a href='b#top'></a></i><i>c</i>", "text/html", ["a", "b"]),
        ("'i::attr(data-url)'", "<base href=/d/><i data-url=a></i>", "text/html", ["d/a"]),
        ("a", b"<a href='a?q=\xe9'>x</a>", "text/html; charset=latin-1", ["a?q=%E9"]),
        ("{json: 'items[].url'}", '{"items": [{"url": "a"}, {}]}', "application/json", ["a"]),
        ("{json: next}", '{"next": null}', "application/json", []),
        ("//link", "<?xml version='1.0'?><r><link>/a</link></r>", "text/xml", ["a"]),
        ("a", "<a href='mailto:a@a.test'>x</a>", "text/html", []),
    ],
)
def test_the_links_that_it_takes(follow, source, content_type, paths):
    extractors = f"e: {{follow: {follow}, fields: {{at: {{from: url}}}}}}"
    result = parsed("/", source, extractors, content_type)
    urls, notes = [f"{SITE}/{path}" for path in paths], result.document.extraction
    assert (result.outlinks.links if result.outlinks else []) == urls
    assert (notes.links if notes else []) == [("e", 0, url) for url in urls]


def test_a_link_is_noted_as_stormcrawlers_filters_rewrite_it(tmp_path):
    step = {"class": "basic.BasicURLNormalizer", "params": {"queryElementsToRemove": ["from"]}}
    (tmp_path / "filters.json").write_text(json.dumps({"URLFilters": [step]}))
    config = {"extractors": yaml.safe_load(SHOP), "urlfilters.config.file": "filters.json"}
    body, headers = listing("L", A="/p/1?from=l").encode(), [("Content-Type", "text/html")]
    parser = PageParser(ParserSettings.read(config), [tmp_path], type)
    document = parser.read(Page(f"{SITE}/", body, headers=headers)).document
    assert document.extraction.links == [("listing", 0, f"{SITE}/p/1")]


def test_each_list_gives_a_record_whatever_the_order_and_over_redirects():
    visits = [
        visit("/p/1", "<b>5</b>"),
        visit("/new", listing("New", One="/p/1", Two="/older")),
        visit("/new?again", listing("New", One="/p/1")),
        visit("/sale", listing("Sale", Uno="/p/1", Dead="/loop")),
        *(moved("/older", "/old"), moved("/old", "/p/2"), moved("/loop", "/loop")),
        visit("/p/2", "<h1>Second</h1><b>6</b>"),
        visit("/p/3", "<b>7</b>"),
    ]
    assert joined(*visits) == [
        {"list": "New", "name": "One", "price": 5},
        {"list": "Sale", "name": "Uno", "price": 5},
        {"list": "New", "name": "Second", "price": 6},
        {"name": None, "price": 7},
    ]
    assert sorted(joined(*visits[::-1]), key=lambda row: row["price"]) == joined(*visits)
    assert len(joined(*visits, name="listing")) == 5
    in_a_store = [visit_of(page_json(each, each.content())) for each in visits[:2]]
    assert joined(*in_a_store) == joined(*visits)[:1]


def test_then_chains_extractors_and_leaves_others_alone():
    extractors = SHOP + "menu: {each: nav a, fields: {group: .}, follow: {xpath: ., then: listing}}"
    extractors = extractors.replace("follow: h2", "follow: {css: h2, then: product}")
    extractors += "\nother: {fields: {bold: b}}"
    pages = {"/": "<nav><a href=l>Kitchen</a></nav>", "/l": listing("L", A="/p/1"), "/p/1": "<b>5"}
    visits = [visit(path, source, extractors) for path, source in pages.items()]
    assert joined(*visits) == [{"group": "Kitchen", "list": "L", "name": "A", "price": 5}]
    assert joined(*visits, name="other") == [{"bold": "5"}]


def test_a_change_in_the_list_alone_is_a_change_of_the_joined_record():
    history = [
        visit("/l", listing("L", Old="/p/1", Same="/p/2")),
        visit("/l", listing("L", New="/p/1", Same="/p/2"), time=9),
        visit("/p/1", "<b>5"),
        visit("/p/2", "<b>6"),
    ]
    table = record_changes(lambda: revisions(history, 5), "product", TruncationReport())
    assert [(row["change"], row["name"]) for row in table.rows] == [("gone", "Old"), ("new", "New")]


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("type: decimal", "type: float", 12, "no type 'float'. Did you mean 'decimal'?"),
        ("type: decimal", "type: decimal, language: no", 12, "Norwegian is 'no'"),
        ("type: decimal", "language: de", 12, "goes with the types"),
        ("follow: h2", "follow: 'h2['", 7, "follow: 'h2[' is not a CSS selector"),
        ("follow: h2", "folow: h2", 7, "Did you mean 'follow'?"),
        ("follow: h2", "follow:\n    css: h2\n    then: products", 9, "Did you mean 'product'?"),
        ("follow: h2", "follow: {css: h2, then: listing}", 7, "leads back to 'listing'"),
    ],
)
def test_a_mistake_is_reported_at_its_line(tmp_path, old, new, line, message):
    indented = SHOP.replace(old, new).replace("\n", "\n    ")
    include = "includes: [{resource: true, file: crawler.flux}]"
    (file := tmp_path / "shop.flux").write_text(f"{include}\nconfig:\n  extractors:{indented}")
    with pytest.raises(FluxError) as raised:
        validate(read_flux(file))
    [found] = raised.value.diagnostics
    assert found.at.line == line
    assert message in found.message


def test_a_crawl_joins_pages_that_it_had_fetched_before_and_counts_bad_values(web, out, tmp_path):
    api = {"items": [{"name": "Three", "url": "/p/3"}], "next": None}
    site = web.site(
        {
            "/": page("/p/1", "/api"),
            "/p/1": page("/list", body="<b>1.299,00 €</b>"),  # The list is found only through it.
            "/list": Reply(listing("All", One="/p/1", Two="/old")),
            "/old": redirect("/p/2"),
            "/p/2": page(body="<b>Sold out</b>"),
            "/api": Reply('{"next": "/api?2"}', content_type="application/json"),
            "/api?2": Reply(json.dumps(api), content_type="application/json"),
            "/p/3": page(body="<b>3</b>"),
        }
    )
    extractors = yaml.safe_load(SHOP) | {
        "api": {"each": {"json": "items"}, "fields": {"name": "name"}, "follow": "url"},
        "more": {"follow": {"json": "next"}},
    }
    (conf := tmp_path / "shop.yaml").write_text(yaml.safe_dump({"extractors": extractors}))
    # The extractors come with the second run, which reads the stored pages again.
    fluxcrawl("crawl", site.url(), "--out", out, *FAST)
    fluxcrawl("crawl", "--out", out, "--conf", conf)
    assert list(reading.open(out).records("product")) == [
        {"list": "All", "name": "One", "price": Decimal("1299.00")},
        {"list": "All", "name": "Two", "price": None},
        {"name": "Three", "price": 3},
    ]
    assert not site.repeats()
    assert CrawlFolder(out).records_marker.exists()
    assert "product.price  1" in fluxcrawl("status", out).stdout

    shown = fluxcrawl("inspect", site.url("/p/2"), "--conf", conf, *FAST).stdout
    assert "product.price  1, such as 'Sold out'" in shown
    fresh = fluxcrawl("crawl", site.url(), "--out", tmp_path / "fresh", "--conf", conf, *FAST)
    assert "do not fit their type, and are null: 1." in fresh.stdout + fresh.stderr
    assert list(reading.open(tmp_path / "fresh").records()) == list(reading.open(out).records())
