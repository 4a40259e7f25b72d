import hashlib
import json

import pytest

from crawlkit.extraction.stage import Extraction, ExtractionSettings
from crawlkit.records import Document
from topology.settings import SettingsError

SC = "org.apache.stormcrawler."
FILES = {"JSoupFilters": "jsoup.filters.config.file", "ParseFilters": "parsefilters.config.file"}
URL = "https://www.shop.example.co.uk/news/today"
PAGE = """<!doctype html><TITLE> Kettle
 news </TITLE><link rel=canonical href="/news/"><meta name=Description content="All of it">
<meta name=keywords content="tea, steel ,water,">
<script type="application/ld+json">{"a/b": [{"price": 3}], "ok": true, "none": null}</script>
<script type="application/ld+json">{"second": "unread"}</script>
<div class="post Top" id=p12>One <b>two</b> three</div><table><tr><td>cell</table>
<iframe src="../inner"></iframe>"""


def entry(name, **params):
    return {"class": SC + name, "name": name.rpartition(".")[2], "params": params}


def load(folder, encoding="utf-8", **files):
    for kind, entries in files.items():
        text = entries if isinstance(entries, str) else json.dumps({f"{SC}parse.{kind}": entries})
        (folder / f"{kind}.json").write_text(text, encoding=encoding)
    config = {FILES[kind]: f"{kind}.json" for kind in files}
    return Extraction(ExtractionSettings.read(config), [folder])


def run(extraction, source=PAGE, content_type="text/html", metadata=None):
    headers = [("Content-Type", content_type)]
    page = Document(URL, source.encode(), metadata or {}, headers=headers, text="Words")
    document, hrefs = extraction.apply(page, source, None)
    assert page.metadata == (metadata or {})
    return document.metadata, hrefs


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_in_the_form_of_the_starter_project(tmp_path, encoding):
    paths = {
        "canonical": '//*[@rel="canonical"]/@href',
        "parse.description": ['//*[@name="summary"]/@content', '//*[@name="description"]/@content'],
        "parse.title": ["//TITLE/allText()", "//DIV/allText()"],
        "parse.keywords": '//META[@name="keywords"]/@content',
    }
    extraction = load(
        tmp_path,
        encoding,
        JSoupFilters=[
            entry("jsoup.XPathFilter", **paths),
            entry("jsoup.LinkParseFilter", pattern="//FRAME/@src", other=["//IFRAME/@src"]),
        ],
        ParseFilters=[
            entry("parse.filter.DomainParseFilter", key="domain", byHost=False) | {"note": "ours"},
            {"class": "com.digitalpebble.stormcrawler.parse.filter.MimeTypeNormalization"},
            entry("parse.filter.CommaSeparatedToMultivaluedMetadata", keys=["parse.keywords"]),
        ],
    )
    assert run(extraction, metadata={"parse.title": ["Old news"]}) == (
        {
            "canonical": ["/news/"],
            "parse.description": ["All of it"],
            "parse.title": ["Kettle news"],
            "parse.keywords": ["tea", "steel", "water"],
            "domain": ["example.co.uk"],
            "format": ["html"],
        },
        ["../inner"],
    )
    assert run(extraction, "<frameset><frame src=a><frame src=b></frameset>")[1] == ["a", "b"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("//DIV/text()", ["One three"]),
        ("//div/text(2)", ["three"]),
        ("//DIV/tidyText()", ["One two three"]),
        ("//DIV/html()", ["One <b>two</b> three"]),
        ("//B/outerHtml()", ["<b>two</b>"]),
        ("//B", ["<b>two</b>"]),
        ("b/text()", ["two"]),
        ("//TABLE/TBODY/TR/TD/text() | //B/allText()", ["cell", "two"]),
        ("//DIV[@class='top']/@id", ["p12"]),
        ("//DIV[@class=to]/@id", None),
        ("//DIV[@id^='P' and @id$='12' and @class*='st']/@id", ["p12"]),
        (r"//DIV[@id~='^p\d+$']/@id", ["p12"]),
        (r"//DIV[@id~='^\d']/@id", None),
        (r"//DIV/regex(@id, 'p(\d+)', 1)", ["12"]),
        ("//DIV/regex('t(wo|en)')", ["two"]),
        ("//IFRAME/@abs:src", ["https://www.shop.example.co.uk/inner"]),
    ],
)
def test_xsoup(tmp_path, path, expected):
    metadata, _ = run(load(tmp_path, JSoupFilters=[entry("jsoup.XPathFilter", Key=path)]))
    assert metadata.get("key") == expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("//DIV", ["One two three"]),
        ("//DIV/text()", ["One", "three"]),
        ("string(//DIV/text())", ["One"]),
        ("serialize(/HTML/BODY/DIV/child::B)", ["<b>two</b>"]),
        ("//META[@name='Description']/@content", ["All of it"]),
        ("//META[@name='description']/@content", None),
        (["string(//H1)", "//TD", "//B"], ["cell"]),
    ],
)
def test_xpath_on_upper_case_names(tmp_path, path, expected):
    metadata, _ = run(load(tmp_path, ParseFilters=[entry("parse.filter.XPathFilter", key=path)]))
    assert metadata.get("key") == expected


def md5(text):
    return [hashlib.md5(text.encode()).hexdigest()]


@pytest.mark.parametrize(
    ("name", "params", "added"),
    [
        (
            "LDJsonParseFilter",
            {"price": "/a~1b/0/price", "ok": "/ok", "a": "/none", "b": "/second", "c": "/a~1b/1"},
            {"price": ["3"], "ok": ["true"]},
        ),
        ("DomainParseFilter", {"key": "Host", "byHost": True}, {"host": [URL.split("/")[2]]}),
        ("MD5SignatureParseFilter", {"keyNameCopy": "was"}, {"signature": md5(PAGE), "was": ["0"]}),
        ("MD5SignatureParseFilter", {"useText": "true", "keyName": "sum"}, {"sum": md5("Words")}),
        ("CollectionTagger", {}, {"collections": ["news"]}),
    ],
)
def test_other_stock_filters(tmp_path, name, params, added):
    collections = [
        {"name": "news", "includePatterns": [".*/news/.*"]},
        {"name": "partial", "includePatterns": ["news"]},
        {"name": "older", "includePatterns": [".*"], "excludePatterns": [".*/today"]},
    ]
    (tmp_path / "collections.json").write_text(json.dumps({"collections": collections}))
    extraction = load(tmp_path, ParseFilters=[entry(f"parse.filter.{name}", **params)])
    assert run(extraction, metadata={"signature": ["0"]})[0] == {"signature": ["0"]} | added


def test_the_debug_filter_shows_the_tree(tmp_path):
    extraction = load(tmp_path, ParseFilters=[entry("parse.filter.DebugParseFilter")])
    assert "<table><tbody><tr><td>cell</td>" in run(extraction)[0]["debug.dom"][0]


@pytest.mark.parametrize(
    ("content_type", "expected"),
    [
        ("application/PDF", "pdf"),
        ("application/msword", "word"),
        ("image/png", "image"),
        ("application/x-image", "other"),
        ("", "unknown"),
    ],
)
def test_formats(tmp_path, content_type, expected):
    extraction = load(tmp_path, ParseFilters=[entry("parse.filter.MimeTypeNormalization")])
    assert run(extraction, "", content_type)[0] == {"format": [expected]}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ('{\n"a": ,}', ".json:2: this is not JSON"),
        ("[]", f'.json must hold {{"{SC}parse.ParseFilters"'),
        ([{"class": "a", "param": {}}], "Did you mean 'params'?"),
        ([{"name": "Mine"}], '.json: entry 1 (Mine): it has no "class"'),
        ([entry("parse.filter.XpathFilter")], "Did you mean 'parse.filter.XPathFilter'?"),
        ([entry("parse.filter.XPathFilter", a="//A[")], "entry 1 (XPathFilter): param 'a': "),
        ([entry("parse.filter.LDJsonParseFilter", a="b")], "must be a JSON pointer"),
        ([entry("parse.filter.DomainParseFilter", byhots=True)], "Did you mean 'byHost'?"),
        ([entry("parse.filter.CollectionTagger")], "there is no file 'collections.json'"),
    ],
)
def test_mistakes_name_file_and_entry(tmp_path, entries, message):
    with pytest.raises(SettingsError) as refusal:
        load(tmp_path, ParseFilters=entries)
    [problem] = refusal.value.problems
    assert problem.key == "parsefilters.config.file"
    assert "ParseFilters.json" in problem.message and message in problem.message
