import pytest

from crawlkit.links.filters.conditions import URL_TESTS, FilterClauses, LinkCandidate, url_condition
from crawlkit.links.filters.content import ContentFilter, ContentFilterSettings
from crawlkit.patterns import PatternSet, user_regex
from crawlkit.records import Page
from tests.crawlkit.links.conftest import fates
from topology.settings import ConfigError, SettingsError

URL = "https://docs.example.com/guide/a.pdf?v=2"


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        (True, False),
        (None, "false"),
        ({"domains": "Example.com"}, {"domains": ["ample.com", "www.example.com"]}),
        ({"prefix": "HTTPS://docs.example.com/guide"}, {"prefix": "https://docs.example.co"}),
        ({"prefix": ["/x", "/guide/"]}, {"prefix": "/a.pdf"}),
        ({"pattern": r"\.pdf\b"}, {"pattern": r"\.pdf$"}),
        ({"depth": 2}, {"depth": {"min": 3}}),
        ({"metadata": {"Tag": ["x", "NEWS"]}}, {"metadata": {"tag": "news", "other": "*"}}),
        ({"not": False}, {"not": [True, {"depth": 5}]}),
        ({"or": [False, {"depth": 2}]}, {"and": [True, {"depth": 1}]}),
        ({"pattern": ["^docs", "(?i)GUIDE"]}, {"pattern": ["(?i)absent", "GUIDE", "^docs"]}),
        (
            {"or": [{"pattern": "x$"}, {"not": {"pattern": "y$"}}]},
            {"not": {"or": [{"pattern": "x$"}, {"pattern": "2$"}]}},
        ),
        ({"not": {"not": {"pattern": "pdf"}}}, {"not": [{"not": {"pattern": "x$"}}, True]}),
        ({"or": {"depth": 0, "pattern": "pdf"}}, {"depth": 0, "pattern": "pdf"}),
    ],
)
def test_conditions(yes, no):
    metadata = {"depth": ["2"], "tag": ["News"]}
    assert url_condition(yes)(URL, metadata)
    assert not url_condition(no)(URL, metadata)


def test_among_many_exclusions_the_first_that_matches_is_named():
    exclusions = [{"not": {"pattern": [f"/a{n}/", f"/b{n}/"]}} for n in range(1, 1001)]
    clauses = FilterClauses(
        [*exclusions[:500], {"prefix": "/in/"}, *exclusions[500:]], URL_TESTS, ()
    )

    def refusal(path):
        return clauses.refusal(LinkCandidate(f"http://a.test{path}", {}))

    assert refusal("/in/a900/b7/a8/") == "not pattern #7"
    assert refusal("/a900/") == "prefix"
    assert refusal("/in/a900/") == "not pattern #901"
    assert refusal("/in/a1001/") is None


def test_patterns_that_are_too_large_for_one_set_keep_their_order():
    patterns = PatternSet([user_regex(rf"/{n}/\pL{{60}}") for n in range(12)])

    found = [patterns.first_in(f"/11/{'é' * 60}/{n}/{'é' * 60}") for n in range(12)]

    assert found == list(range(12))
    assert patterns.first_in("/3/short") is None


def nested():
    spec = {}
    spec["not"] = spec
    return spec


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"domain": "a"}, "Did you mean 'domains'"),
        ({"domains": "https://a.test/"}, "Write one like example.com"),
        ({"prefix": "a.test/docs"}, "must start with a scheme"),
        ({"pattern": "(?=a)"}, "Look-arounds"),
        ({"pattern": None}, "give some text"),
        ({"depth": "deep"}, "not a whole number"),
        ({"or": []}, "give a list"),
        ({"domains": {"file": "absent.txt"}}, "there is no file"),
        ("/docs/", "is not a filter"),
        (nested(), "nested more than"),
    ],
)
def test_mistakes_are_explained(spec, message):
    with pytest.raises(ConfigError, match=message):
        url_condition(spec)


def test_a_pattern_that_would_backtrack_for_ever_is_answered():
    assert not url_condition({"pattern": "(a+)+$"})(f"http://a/{'a' * 2000}!", {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_link_is_dropped_by_a_named_clause(policy, tmp_path, encoding):
    (tmp_path / "ads.txt").write_bytes("ADS.test \r\n\r\n# note\r\nb.test".encode(encoding))
    spec = [{"not": {"domains": {"file": "ads.txt"}}}, {"not": {"pattern": "x$"}}, {"depth": 2}]
    links = policy({"crawl.scope": "any", "filters.links": [*spec, {"not": {"pattern": "y$"}}]})

    assert fates(links, "http://a.ads.test/", "/x", "/y", "/z", metadata={"depth": ["1"]}) == [
        "[filters.links: not domains]",
        "[filters.links: not pattern]",
        "[filters.links: not pattern #4]",
        "/z",
    ]
    assert fates(links, "/z", metadata={"depth": ["2"]}) == ["[filters.links: depth]"]


def test_a_bad_line_of_a_list_is_pointed_at(policy, tmp_path):
    (tmp_path / "list.txt").write_text("a\n\n(\n")
    with pytest.raises(SettingsError, match=r"filters.links: pattern: .*list.txt:3: "):
        policy({"filters.links": {"pattern": {"file": "list.txt"}}})


def refusal(spec, text, content_type="text/html", encoding="utf-8"):
    page = Page(URL, text.encode(encoding), headers=[("Content-Type", content_type)])
    return ContentFilter(ContentFilterSettings(spec=spec), ()).refusal(page)


def test_content_filters():
    spec = {"size": {"min": 2, "max": "1KB"}, "type": "text/*", "blacklist": ["Grüße da", "sex"]}

    assert refusal(spec, "Essex", "TEXT/plain; charset=utf-8") is None
    assert [refusal(spec, "x" * number) for number in (1, 1024, 1025)] == ["size", None, "size"]
    assert refusal(spec, "ok", "image/png") == "type"
    assert refusal(spec, "<p>GRÜßE\n da</p>") == "blacklist"
    assert refusal(spec, "Grüße da", "text/html; charset=iso-8859-1", "latin-1") == "blacklist"
    assert refusal({"or": [{"size": 1}, {"prefix": "/guide/"}]}, "long") is None
    with pytest.raises(SettingsError, match=r"filters\.content: size: 'big' is not a size"):
        refusal({"size": "big"}, "")
