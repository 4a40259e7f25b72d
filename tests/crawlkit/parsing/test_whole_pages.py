"""A page is read whole, and what a limit still cuts is noted with it."""

import json

import pytest

from crawlkit.parsing.truncation import cut_parts
from crawlstore.pages import Content
from tests.command import FAST, export, fluxcrawl, settings
from tests.crawlkit.parsing.conftest import pdf, read
from tests.web import Reply

ROWS = {"extractors": {"rows": {"each": "tr", "fields": {"id": "td", "page": {"from": "url"}}}}}
MARKDOWN = {"content.markdown": True}
JSON_LD = {"content.json.ld": True}


def extractor(**spec):
    return {"extractors": {"it": spec}}


def json_ld(value):
    return f"<script type=application/ld+json>{json.dumps(value)}</script>"


def test_a_table_of_50_000_rows_is_crawled_whole(web, out):
    rows = (f"<tr><td>{n}</td><td>Item {n}</td><td>a</td><td>b</td></tr>" for n in range(50_000))
    site = web.site({"/": Reply(f"<table>{''.join(rows)}</table>")})
    fluxcrawl("crawl", site.url(), "--out", out, *FAST, *settings(ROWS | MARKDOWN))

    [page] = export(out).values()
    assert page["markdown"].count("| Item ") == 50_000
    assert "parse.truncated" not in page["metadata"]
    records = fluxcrawl("export", out, "--records", "rows").stdout.splitlines()
    assert [json.loads(line)["id"] for line in records] == list(map(str, range(50_000)))


@pytest.mark.parametrize(
    ("html", "config", "size", "expected"),
    [
        (
            "".join(f"<a href=/{n}></a>" for n in range(100_001)),
            {},
            lambda document: document.links,
            100_001,
        ),
        ("<h2>a</h2>" * 5000, {}, lambda document: document.headings, 5000),
        (
            f"<a href=/a>{'a' * 900}</a>",
            {},
            lambda document: next(iter(document.links.values())),
            900,
        ),
        (
            json_ld({"a": "a" * 2_000_000}),
            JSON_LD,
            lambda document: document.json_ld[0]["a"],
            2_000_000,
        ),
        (
            "<table><tr>" + "<td>a" * 150,
            MARKDOWN,
            lambda document: document.markdown.split("| a")[1:],
            150,
        ),
        (
            "<p>a" * 20_000,
            extractor(fields={"a": {"css": "p", "many": True}}),
            lambda document: document.records["it"][0]["a"],
            20_000,
        ),
        (
            "<p>" + "a" * 5_000_000,
            extractor(fields={"a": "p"}),
            lambda document: document.records["it"][0]["a"],
            5_000_000,
        ),
    ],
    ids=["links", "headings", "anchor", "JSON-LD", "columns", "values", "one value"],
)
def test_a_large_part_is_whole(html, config, size, expected):
    document = read(html, config).document
    assert (len(size(document)), cut_parts(document)) == (expected, [])


@pytest.mark.parametrize(
    ("html", "config", "part"),
    [
        (f"<title>{'a ' * 1001}</title>", {}, "title"),
        (f"<h1>{'a ' * 1001}</h1>", {}, "headings"),
        (f"<a href=/a>{'a ' * 1001}</a>", {}, "anchors"),
        (f"<p><a href={'a' * 1_000_000}>" + "<p>x" * 100, {}, "links"),
        (json_ld({"a": 1 << 70}), JSON_LD, "json_ld"),
        (json_ld({"a": json.loads("[" * 60 + "]" * 60)}), JSON_LD, "json_ld"),
        ("<p>a" * 500_001, MARKDOWN | {"parser.memory.mb": 128}, "markdown"),
        ("<div>a" * 3000, extractor(each="div", fields={"a": "./text()"}), "records"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_what_is_cut_is_stored_with_the_page(html, config, part):
    assert cut_parts(Content.of(read(html, config).document)) == [part]


def test_records_that_repeat_a_long_text_end_with_a_whole_one():
    html = f"<div>{'a' * 1_000_000}</div>" + "<p>b" * 99
    document = read(html, extractor(each="p", fields={"a": "//div", "b": "p"})).document

    assert 30 < len(document.records["it"]) < 99
    assert all(record["b"] == "b" for record in document.records["it"])
    assert (cut_parts(document), document.metadata["extraction.truncated"]) == (["records"], ["it"])


def test_the_text_of_a_pdf_says_that_it_is_cut(monkeypatch):
    monkeypatch.setattr("crawlkit.parsing.parsers.MAX_PDF_CHARACTERS", 4)
    for text, cut in ("four", []), ("longer", ["text"]):
        assert cut_parts(read(pdf(text, "t"), content_type="application/pdf").document) == cut


def test_a_cut_body_and_the_marks_of_the_first_release_are_listed():
    old = {"parse.truncated": ["true"], "extraction.truncated": ["it"]}
    listed = cut_parts(Content(truncated="length", metadata=old))

    assert listed == ["body", "main_text", "markdown", "json_ld", "records"]
    assert cut_parts(read("<p>Read again", metadata=old).document) == []
