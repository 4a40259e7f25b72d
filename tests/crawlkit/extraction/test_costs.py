"""Ordinary extractors run in the worker, and a runaway selector costs only its page."""

import pytest

from crawlkit.parsing.truncation import cut_parts
from tests.command import FAST, export, fluxcrawl, settings
from tests.crawlkit.parsing.conftest import read, reader, served
from tests.web import Reply

ROW = "<tr class=row><td><a href=/p>Kettle</a></td><td class=price>19.90</td></tr>"
ORDINARY = f"<title>Shop</title><table>{ROW * 400}</table><script>{'x' * 250_000}</script>"


def config(field, **more):
    return {"extractors": {"e": {"fields": {"value": field}, **more}}}


def in_worker(html, field, content_type="text/html", **more):
    return reader(config(field, **more)).parse_in_worker(served(html, content_type)) is not None


@pytest.fixture(autouse=True)
def no_deadline(monkeypatch):
    """So that a busy machine decides nothing."""
    monkeypatch.setattr("crawlkit.parsing.time_limit.WORKER_S", 600)


@pytest.mark.parametrize(
    "field",
    [
        *("h1", "table > tr .price::text", "td:nth-child(2)", "td:contains(a) + td", "tr:has(a)"),
        *("//td[contains(., 'Kettle')]/following-sibling::td[1]", "//tr[td='a']/@class"),
        *("count(//tr[.//a])", "//*[has-class('price')]", "(//a/@href)[last()]"),
        {"regex": r"sku: (\w+)"},
        {"json": "offers[?price > `1`].price | [0]"},
    ],
    ids=str,
)
def test_an_ordinary_field_runs_in_the_worker(field):
    assert in_worker(ORDINARY, field)
    assert in_worker(ORDINARY, field, each="tr:nth-child(2n)")


@pytest.mark.parametrize(
    "field",
    [
        "//*[count(//*[count(//*) > 1]) > 1]",
        "//td[. = //tr]",
        "//a[../../../tr[contains(., 'x')]]",
        "//a/following::*[position() mod 2 = 0][preceding::x]",
        "//script[contains(., substring(., 1000))]",
        {"regex": "(.{1,900}x){1}y"},
        {"json": " | ".join(["[@, @]"] * 30) + " | to_string(@)"},
    ],
    ids=lambda field: str(field)[:40],
)
def test_a_runaway_field_goes_to_the_child(field):
    assert not in_worker(ORDINARY, field)


@pytest.mark.parametrize(
    "html",
    ["<p>a" * 20_000, f"<noscript>{'<p>a' * 20_000}</noscript>"],
    ids=["plain", "in a noscript"],
)
def test_a_quadratic_selector_goes_to_the_child_only_on_a_large_page(html):
    field = "//p[count(preceding::p) = 3]"
    assert in_worker(ORDINARY, field)
    assert not in_worker(html, field)


def test_what_lxml_reads_goes_to_the_child():
    assert not in_worker("<a>b</a>", "a", "text/xml")
    assert not in_worker("<div>" * 600, "div")
    assert not in_worker("<p>", "//svg/@viewbox")


def test_many_quick_calls_go_to_the_child_once_the_time_is_up(monkeypatch):
    monkeypatch.setattr("crawlkit.parsing.time_limit.WORKER_S", 0.001)
    monkeypatch.setattr("crawlkit.parsing.time_limit._AGAIN_S", 0.001)
    rows = "<table>" + "<tr><td>a" * 10_000
    assert not in_worker(rows, "td", each="tr")
    assert len(read(rows, config("td", each="tr")).document.records["e"]) == 10_000


def test_every_second_of_50_000_rows_with_the_title_of_the_page():
    rows = "".join(f"<tr><td>{number}</td><td>a</td></tr>" for number in range(50_000))
    fields = {"id": "td", "page": "//title", "shop": "string(//h1)"}
    extractors = {"e": {"each": "tr:nth-child(2n)", "fields": fields}}
    document = read(f"<title>T</title><table>{rows}</table>", {"extractors": extractors}).document

    assert cut_parts(document) == []
    assert document.records["e"] == [
        {"id": str(number), "page": "T", "shop": None} for number in range(1, 50_000, 2)
    ]


def test_a_runaway_selector_costs_only_its_page(web, out):
    links = Reply("<a href=/large>a</a><a href=/small>b</a>")
    site = web.site({"/": links, "/small": Reply("<p>a"), "/large": Reply("<p>a" * 5000)})
    runaway = "//p[count(../p[count(../p[count(../p) > 1]) > 1]) > 1]"
    limits = config(runaway) | {"parser.timeout.secs": 2}
    fluxcrawl("crawl", site.url(), "--out", out, *FAST, *settings(limits))

    statuses = {url.rpartition("/")[2]: row["status"] for url, row in export(out).items()}
    assert statuses == {"": "FETCHED", "small": "FETCHED", "large": "ERROR"}
