import random

import pytest

from crawlkit.links.canonical import Canonicalizer, CanonicalSettings
from crawlkit.urls import host_of, normalize, parse

SWITCHES = {
    declared.key: declared.default
    for declared in CanonicalSettings.declarations()
    if declared.type is bool
}


def rules(config=()):
    return Canonicalizer(CanonicalSettings.read(dict(config)))


@pytest.mark.parametrize(
    ("rule", "written", "clean"),
    [
        ("lowercase", "HTTP://Example.COM/A", "http://example.com/A"),
        ("clean.dot.segments", "http://a/b/./c/../d", "http://a/b/d"),
        ("normalize.escapes", "http://a/%7eb%2f?%41", "http://a/~b%2F?A"),
        ("strip.userinfo", "http://ann:secret@a/", "http://a/"),
        ("strip.default.port", "https://a:443/", "https://a/"),
        ("strip.empty.query", "http://a/b?", "http://a/b"),
        ("strip.fragment", "http://a/b#c", "http://a/b"),
        ("strip.session.ids", "http://a/b;JSESSIONID=1?PHPSESSID=2&sid=3", "http://a/b?sid=3"),
        ("strip.session.ids", f"http://a/(S({'x1' * 12}))/b.aspx", "http://a/b.aspx"),
        ("strip.www", "http://www.example.com/", "http://example.com/"),
        ("strip.extra.slashes", "http://a//b///c?d=//", "http://a/b/c?d=//"),
        ("strip.index.page", "http://a/b/Index.html?c", "http://a/b/?c"),
        ("sort.parameters", "http://a/?b=2&a=1&b=1", "http://a/?a=1&b=2&b=1"),
    ],
)
def test_each_rule_has_a_switch(rule, written, clean):
    for on, expected in ((True, clean), (False, written)):
        canonicalizer = rules({f"canonical.{rule}": on})
        assert canonicalizer.canonical(written) == expected
        assert canonicalizer.resolve(parse("http://other/"), written) == expected


@pytest.mark.parametrize(
    ("config", "url"),
    [
        ({}, "http://www.example.com//index.html?b=1&&a=2&session_id=7"),
        ({"canonical.strip.www": True}, "http://www.gov.uk/"),
        ({"canonical.strip.index.page": True}, "http://a/genindex.html?x=/index.html"),
    ],
)
def test_what_may_be_another_page_stays(config, url):
    assert rules(config).canonical(url) == url


def test_parameters_are_dropped_or_kept_by_name():
    url = "http://a/?UTM_source=x&id=1&tags%5B%5D=y&idx"
    dropping = rules({"canonical.drop.parameters": "utm_*, tags[]"})
    assert dropping.canonical(url) == "http://a/?id=1&idx"
    assert rules({"canonical.keep.parameters": ["id"]}).canonical(url) == "http://a/?id=1"
    assert rules({"canonical.drop.parameters": "*"}).canonical(url) == "http://a/"


PIECES = [
    "a",
    "B",
    "/",
    "/",
    "//",
    ".",
    "..",
    "../",
    "./",
    "%2e",
    "%2E%2e",
    "?",
    "?",
    "#",
    "&",
    "=",
    "@",
    ":",
    "%",
    "%41",
    "%2f",
    "%3",
    "\\",
    "é",
    ";",
    ";jsessionid=1",
    "PHPSESSID=2",
    "index.html",
    "/default.asp",
    "x=1",
    "&y=2",
    "&a=3",
    "(S(aaaaaaaaaaaaaaaaaaaaaaaa))/",
    "%77ww.",
    "+",
]
ORIGINS = [
    "HTTP://WWW.www.Example.com:80/",
    "https://ann:pw@www.example.com:443",
    "//Bücher.test:080/",
    "http://[::A]/",
    "FTPS://ann@www.Example.com:21/",
    "file:///",
    "http:\\\\A.",
    "http://www.",
    "//",
    "/",
    "?",
]


def test_normalising_twice_equals_normalising_once_with_any_rules():
    chance, base, usable = random.Random(6), parse("http://www.example.com/a//b?c"), 0
    for _ in range(300):
        config = {key: chance.random() < 0.5 for key in SWITCHES}
        config |= {f"canonical.{chance.choice(['drop', 'keep', 'no'])}.parameters": ["x", "a*"]}
        canonicalizer = rules(config)
        for _ in range(100):
            written = chance.choice(["", *ORIGINS])
            written += "".join(chance.choices(PIECES, k=chance.randint(0, 8)))
            if url := canonicalizer.resolve(base, written):
                usable += 1
                assert canonicalizer.canonical(url) == url, (written, config)
                assert host_of(url) == host_of(normalize(url))
    assert usable > 20_000
