"""The files that users write: each gives a result or our own message, however it is saved."""

import contextlib
import functools
import re
import tempfile
from pathlib import Path

import flux
from crawlkit.extraction.selectors import language_of
from crawlkit.extraction.stage import Extraction, ExtractionSettings
from crawlkit.links.filters.conditions import url_condition
from crawlkit.parsing.time_limit import NeedsChildError
from crawlkit.parsing.tree import parse_tree
from crawlkit.records import Document, Outlinks
from crawlkit.seeds.files import seed_lines
from crawlkit.seeds.lines import parse_seed
from crawlkit.stormcrawler.java_regex import java_regex, java_replacer
from crawlkit.stormcrawler.url_filters import FilterChain
from crawlkit.urls import normalize
from flux.errors import Location
from flux.loading.yaml_syntax import parse
from tests.fuzz import target
from topology.settings import ConfigError, SettingsError

URLS = "http://a.test/", "https://www.b.test/docs/x.JPG?id=1&s=2", "http://a.test/a/a/a;b=c&d=e"


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory()


def _saved(name, data):
    path = Path(_folder().name, name)
    path.write_bytes(data)
    return path


def _seeds(data):
    found = []
    with contextlib.suppress(ConfigError):
        for number, line in seed_lines(str(_saved("seeds", data))):
            with contextlib.suppress(ConfigError):
                found.append((number, parse_seed(line)))
    return found


@target(
    b"# list\nhttps://a.test/\tsection=news\tmax.depth=2\n\n'http://b.test/?a=1,2'\n",
    b'Title\n\nRank;URL;Note\n1;"https://a.test/;x";"two\nlines"\n;;\n2;http://b.test;k=v\n',
    b"url,name\nhttp://a.test/,A\n",
)
def seed_file(data):
    seeds = _seeds(data)
    for _, (url, metadata) in seeds:
        assert normalize(url) == url
        assert all(key and key == key.lower() for key in metadata)
    if data.isascii() and data[:1].isalnum() and not set(data) & set(b"\0\r\3"):
        assert _seeds(data.decode().replace("\n", "\r\n").encode("utf-16")) == seeds


def _document(data):
    text, _, properties = data.partition(b"\n====\n")
    try:
        document = flux.read_flux(_saved("t.flux", text), properties=_saved("p", properties))
    except flux.FluxError as error:
        assert str(error)
        return None
    return document


@target(
    b"name: ${n}\nconfig:\n  a.b: &x [1, '2', {c: ~}]\n  d: *x\n  e: ${l[1]}\n  f: ${l}\n"
    b'  <<: {topology.workers: "2"}\n====\nn = caf\\u00e9\nl: ["a", \\\n  b]\n',
    b"spouts:\n- {id: s, className: a.B, constructorArgs: [{ref: c}], parallelism: 2}\n"
    b"bolts:\n- id: b\n  className: x\n  properties: [{name: p, reflist: [c]}]\n"
    b"  configMethods: [{name: m, args: [!!int 0x1, 1.5e3]}]\n"
    b"streams:\n- {from: s, to: b, grouping: {type: FIELDS, args: [url]}}\n",
    b"includes:\n- {file: /crawler-default.yaml, resource: true, override: 'true'}\n",
)
def flux_file(data):
    """It stops short of `validate`, which would import and call whatever the input names."""
    if document := _document(data):
        "".join(map(str, document.diagnostics)).encode()
        repr(document.config).encode()
        keys = [entry.key.lower() for entry in document.entries]
        assert len(keys) == len(set(keys))
        assert all(edge.source and edge.target for edge in document.streams)


def _chain(name, params=""):
    return f'{{"URLFilters": [{{"class": "{name}", "params": {{{params}}}}}]}}'.encode()


def _java(data):
    pattern, _, replacement = data.decode(errors="replace").partition("\n")
    with contextlib.suppress(ConfigError):
        regex, replace = java_regex(pattern), java_replacer(pattern, replacement)
        assert all(regex.search(url) or replace(url) == url for url in URLS)
    if "\\E" not in pattern and len(pattern) < 100:
        assert java_regex(rf"\Q{pattern}\E").fullmatch(pattern)
        assert java_regex(re.escape(pattern)).fullmatch(pattern)


def _url_filters(data):
    _saved("rules", data)
    chains = (
        data,
        _chain("regex.RegexURLFilter", '"regexFilterFile": "rules"'),
        _chain("regex.RegexURLNormalizer", '"regexNormalizerFile": "rules"'),
        _chain("regex.FastURLFilter", '"file": "rules"'),
    )
    for text in chains:
        with contextlib.suppress(ConfigError):
            chain = FilterChain("chain", [_saved("chain", text).parent])
            for url in URLS:
                result, _ = chain.apply(Outlinks(URLS[0], {"k": ["v"]}, []), url)
                assert normalize(result) == result


def _yaml(data):
    with contextlib.suppress(flux.FluxError):
        return parse(data.decode(errors="replace"), Location("input"), []).plain()


@target(
    rb"(?i)(?<n>\p{Alpha}++)[^\]a-c&]\u0041\Q.\E{1,2}+\h\Z" b"\n${n}$1\\$",
    b"# rules\n-(?i)\\.jpg$\n  -x\n+.\n",
    b"<regex-normalize><regex><pattern>(id)=\\d&amp;</pattern><substitution>$1</substitution>"
    b"</regex></regex-normalize>",
    b'[{"scope": "domain:b.test", "patterns": ["DenyPathQuery id=", "AllowPath /"]}]',
    _chain("basic.BasicURLNormalizer", '"queryElementsToRemove": ["s"], "removeHashes": "true"'),
    _chain("metadata.MetadataFilter", '"operation": "AND", "filters": {"k": "v", "n": {"a": 1}}'),
    _chain("regex.RegexURLNormalizer", '"urlNormalizers": [{"pattern": "a", "substitution": ""}]'),
    b"{or: [{domains: [a.test]}, {not: {prefix: /docs}}], depth: {min: 0}, pattern: 'x|/'}",
    b"[{metadata: {k: [v, '*']}}, true]",
)
def url_filter_files(data):
    _java(data)
    _url_filters(data)
    with contextlib.suppress(ConfigError):
        spec = _yaml(data)
        holds, opposite = url_condition(spec), url_condition({"not": spec})
        assert all(holds(url, {"k": ["v"]}) != opposite(url, {"k": ["v"]}) for url in URLS)


PAGE = """<title>T</title><script type="application/ld+json">{"a": [{"b": 1}]}</script>
<div class=p id=1><h2>Kettle <a href=/k>9.90</a></h2></div><div class=p><h2>Pot</h2></div>
<table><tr><td>1</table><noscript><img src=a></noscript><template><p>b</template>"""


def _parse_filter(kind, name, params):
    return f'{{"parse.{kind}": [{{"class": "{name}", "params": {params}}}]}}'.encode()


@target(
    b"p: {filter: {prefix: /}, each: .p, fields: {a: 'h2::text', b: 'a::attr(href)', c: ./@id}}",
    b"p: {fields: {a: {css: '* > h2:nth-child(1)', regex: '(\\d+)', many: true}, u: {from: url}}}",
    b"p: {each: {json: 'a[*]'}, fields: {b: b, c: 'length(@)', h: {header: Content-Type}}}",
    b"p: {fields: {n: 'count(//div[has-class(\"p\")])', s: {xpath: 'string(//a/@href)'}}}",
    _parse_filter("ParseFilters", "parse.filter.XPathFilter", '{"t": ["//TITLE", "//*[@id=1]"]}'),
    _parse_filter("ParseFilters", "parse.filter.LDJsonParseFilter", '{"b": "/a/0/b"}'),
    _parse_filter("JSoupFilters", "jsoup.XPathFilter", '{"t": "//div[@class~=\'p\']/allText()"}'),
    _parse_filter("JSoupFilters", "jsoup.LinkParseFilter", '{"p": "//a/regex(\'(k)\', 1)"}'),
)
def extractor_file(data):
    """What is accepted at the start raises nothing on a page."""
    path, spec = _saved("filters", data), _yaml(data)
    options = [{"parse_file": path.name}, {"jsoup_file": path.name}]
    options += [{"extractors": spec}] if isinstance(spec, dict) else []
    page = Document(URLS[0], PAGE.encode(), headers=[("Content-Type", "text/html")])
    for given in options:
        try:
            extraction = Extraction(ExtractionSettings(**given), [path.parent])
        except SettingsError:
            continue
        document, hrefs = extraction.apply(page, PAGE, parse_tree(PAGE))
        extraction.may_be_slow(len(PAGE))
        assert all(any(record.values()) for found in document.records.values() for record in found)
        assert all(isinstance(link, str) for link in hrefs)


@target(
    b"//table/tr[td and not(@id = 'a')]/../@class | (//a)[last()]/@href",
    b"concat(//title, -1 div 2, string-length(), ./*[. * 2 > .5]//text())",
    b"//noscript//img[has-class('a', \"b\")]/following::node()[position() < 3]",
    b"table > tr:nth-child(2n+1) td:not([id^=a i]), template p:has(> b) + .p::attr(href)",
)
def selector(data):
    """It finds the same in the worker as in the child, and leaves the tree as it is."""
    text = data.decode(errors="replace")
    fields = {"a": {language_of(text): text, "many": True}}
    try:
        extraction = Extraction(ExtractionSettings(extractors={"e": {"fields": fields}}), [])
    except SettingsError:
        return
    page, tree = Document(URLS[0], headers=[("Content-Type", "text/html")]), parse_tree(PAGE)
    if not extraction.may_be_slow(len(PAGE), 50):
        with contextlib.suppress(NeedsChildError):
            assert extraction.apply(page, PAGE, tree, in_worker=True) == extraction.apply(
                page, PAGE, None
            )
    assert tree.html == parse_tree(PAGE).html
