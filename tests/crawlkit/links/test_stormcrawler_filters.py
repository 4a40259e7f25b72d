import json

import pytest

from bolts import UrlFilterBolt
from crawlkit.links.policy import UrlFilterSettings
from crawlkit.metadata import FrontierLocation
from crawlkit.records import CrawlUrl, Outlinks, Status, StatusUpdate
from crawlkit.stormcrawler.java_regex import java_regex, java_replacer
from tests.crawlkit.links.conftest import SITE, fates
from topology import Context
from topology.settings import SettingsError

PACKAGE = "org.apache.stormcrawler.filtering"
REGEX, NORMALIZER, FAST = "regex.RegexURLFilter", "regex.RegexURLNormalizer", "regex.FastURLFilter"
FILES = {
    REGEX: "default-regex-filters.txt",
    NORMALIZER: "default-regex-normalizers.xml",
    FAST: "fast.urlfilter.json",
}
HASH = "0123456789abcdef" * 2


def listing(name, params=()):
    entry = {"class": f"{PACKAGE}.{name}", "name": "it", "params": dict(params)}
    return json.dumps({f"{PACKAGE}.URLFilters": [entry]}, indent="\t")


@pytest.fixture
def chain(policy, tmp_path):
    def build(name, params=(), rules=None, encoding="utf-8", **config):
        (tmp_path / "urlfilters.json").write_text(listing(name, params), encoding)
        if rules is not None:
            (tmp_path / FILES[name]).write_text(rules, encoding, newline="\r\n")
        return policy({"urlfilters.config.file": "urlfilters.json", **config})

    return build


@pytest.mark.parametrize(
    ("name", "params", "expected"),
    [
        ("basic.BasicURLFilter", {"maxLength": 30}, {"/a/b/a": 1, "/a/b/a/a": 0, "/" + HASH: 0}),
        ("basic.BasicURLNormalizer", {}, {"/a&b=1&c": "/a?b=1&c", "/a;x=1?b&a": 1}),
        (
            "basic.BasicURLNormalizer",
            {"removeHashes": True, "queryElementsToRemove": ["x"]},
            {f"/a;y=1?z=1&x=2&h={HASH}": "/a?y=1&z=1"},
        ),
        ("basic.SelfURLFilter", {}, {"/HERE": 0, "/a": 1}),
        ("depth.MaxDepthFilter", {"maxDepth": 2}, {"/a": 0}),
        ("depth.MaxDepthFilter", {"maxDepth": 3}, {"/a": 1}),
        ("host.HostURLFilter", {"ignoreOutsideHost": True}, {"http://a.example.com/": 0, "/a": 1}),
        (
            "host.HostURLFilter",
            {"ignoreOutsideHost": False, "ignoreOutsideDomain": True},
            {"http://a.example.com/": 1, "http://example.org/": 0},
        ),
        ("metadata.MetadataFilter", {"Tag": "NEWS", "other": "x"}, {"/a": 0}),
        (
            "metadata.MetadataFilter",
            {"operation": "AND", "filters": {"tag": "news", "a": 1}},
            {"/a": 1},
        ),
        (
            "metadata.MetadataFilter",
            {"filters": {"unique_key_for_complex_filtering_1": {"filters": {"tag": "news"}}}},
            {"/a": 0},
        ),
        (REGEX, {"urlFilters": ["-b$", "+/a"]}, {"/a": 1, "/ab": 0, "/c": 0}),
        (NORMALIZER, {"urlNormalizers": [{"pattern": "^.*b$"}]}, {"/a": 1, "/b": 0}),
        ("sitemap.SitemapFilter", {}, {"/a": 0}),
        ("robots.RobotsFilter", {"fromCacheOnly": True}, {"/a": 1}),
        ("adaptive.AdaptiveURLNormalizer", {}, {"/a?b": 1}),
    ],
)
def test_stock_classes(chain, name, params, expected):
    metadata = {"depth": ["2"], "tag": ["News"], "foundsitemap": ["true"]}
    found = fates(chain(name, params), *expected, source="/here", metadata=metadata)
    assert found == [
        {0: "[it]", 1: link}.get(verdict, verdict) for link, verdict in expected.items()
    ]


def test_a_scope_that_is_set_holds_beside_the_host_filter(chain):
    links = chain("host.HostURLFilter", **{"crawl.scope": "host"})
    assert fates(links, "http://example.org/") == ["[scope]"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_rule_files(chain, encoding):
    regexes = "-(?i)\\.(gif|zip)(\\?|&|$)\n\n# A note\n -skipped\n+. \n"
    assert fates(chain(REGEX, {}, regexes, encoding), "/a.GIF?x", "/skipped") == [
        "[it]",
        "/skipped",
    ]

    xml = """<?xml version="1.0" encoding="UTF-16"?><regex-normalize><!-- A note -->
        <regex><pattern>&amp;s=\\w+</pattern><substitution/></regex>
        <regex><pattern>/old/(\\d+)</pattern><substitution>/new/$1</substitution></regex>
        </regex-normalize>"""
    assert fates(chain(NORMALIZER, {}, xml, encoding), "/old/7?a&s=x&s=y") == ["/new/7?a"]

    fast = [
        {"scope": "GLOBAL", "patterns": ["DenyPathQuery \\?print"]},
        {"scope": "domain:example.com", "patterns": ["allowpath ^/a/ok$", "DenyPath ^/a"]},
        {"scope": "host:other.example.com", "patterns": ["DenyPath ."]},
        {"scope": "metadata:tag=x", "patterns": ["DenyPath /c"]},
    ]
    links = chain(FAST, {}, json.dumps(fast), encoding)
    found = fates(links, "/a/ok?x", "/a/ok?print", "/a/no", "/b", "/c", metadata={"tag": ["x"]})
    assert found == ["/a/ok?x", "[it]", "[it]", "/b", "[it]"]


@pytest.mark.parametrize(
    ("name", "params", "rules", "message"),
    [
        (
            "basic.BasicUrlFilter",
            {},
            None,
            "urlfilters.json:4: .*Did you mean basic.BasicURLFilter",
        ),
        ("depth.MaxDepthFilter", {"maxDepth": "x"}, None, "urlfilters.json:4: maxDepth: "),
        (REGEX, {}, None, "urlfilters.json:4: there is no file 'default-regex-filters.txt'"),
        (REGEX, {}, "-a", "urlfilters.json:4: .*every link would be rejected"),
        (REGEX, {}, "+a\n\nb", r"filters.txt:3: the rule 'b' must start with \+"),
        (REGEX, {}, "+a\n-(a)\\1", "filters.txt:2: .*back-references"),
        (REGEX, {}, "-[a-z&&[^b]]", "filters.txt:1: .*class inside a class"),
        (NORMALIZER, {}, "<regex-normalize>\n<regex>&</regex>", "xml:2: this is not XML"),
        (NORMALIZER, {}, '<!DOCTYPE a [\n<!ENTITY b "c">]><a/>', "xml:2: entities"),
        (NORMALIZER, {}, "<regex-normalize><regex>\n<pattern>(</pattern></regex>", "xml:2: '\\('"),
        (NORMALIZER, {"urlNormalizers": [{"pattern": "a", "substitution": "$1"}]}, None, "group"),
        (FAST, {}, "[\n{,}]", "fast.urlfilter.json:2: this is not JSON"),
        (FAST, {}, '[{"scope": "GLOBAL", "patterns": [\n"Deny a"]}]', "json:2: 'Deny a' must be"),
    ],
)
def test_mistakes_have_file_and_line(chain, name, params, rules, message):
    with pytest.raises(SettingsError, match=message):
        chain(name, params, rules)


@pytest.mark.parametrize(
    ("pattern", "yes", "no"),
    [
        (r"^\p{Alpha}++[\p{Digit}+]{2}+\Z", "ab1+", "ab1c"),
        (r"(?<name>\u00e9)\Q++[\E", "é++[", "é"),
        (r"\++[]*+]", "++*", "+a"),
    ],
)
def test_java_syntax(pattern, yes, no):
    assert java_regex(pattern).search(yes)
    assert not java_regex(pattern).search(no)


def test_java_replacements():
    assert java_replacer(r"(?<x>a)(b)?", r"${x}$2\$\?")("ab a") == "ab$? a$?"


async def test_the_bolt_filters_what_is_discovered_and_strands_nothing(tmp_path):
    (tmp_path / "f.json").write_text(listing(REGEX, {"urlFilters": ["-no", "+."]}))
    yes, no = f"{SITE}/yes", f"{SITE}/no"

    async def bolt(discovered_only):
        made = UrlFilterBolt(discovered_only, "f.json")
        made.settings, made.context = UrlFilterSettings(), Context(folders=[tmp_path])
        await made.open()
        return made.process

    process = await bolt(False)
    assert [process(CrawlUrl(url)) for url in (yes, no)] == [CrawlUrl(yes), None]
    assert process(StatusUpdate(no, {}, Status.DISCOVERED)) is None
    assert process(StatusUpdate(no, {}, Status.FETCHED)).status == Status.FETCHED
    assert process(Outlinks(SITE, {}, [no, yes])).links == [yes]
    assert process(CrawlUrl(no, FrontierLocation("key", "crawl").stamp({}))).status == Status.ERROR
    assert (await bolt(True))(CrawlUrl(no)) == CrawlUrl(no)
