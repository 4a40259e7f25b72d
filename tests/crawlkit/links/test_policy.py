import pytest

from crawlkit.records import Outlinks
from tests.crawlkit.links.conftest import SITE, fates

SITEMAP = {"issitemap": ["true"]}
ON_BEHALF = SITEMAP | {"scope.source": [f"{SITE}/docs/start"]}


def carried(policy, metadata, link=f"{SITE}/a", **fields):
    (verdict,) = policy.decide(Outlinks(f"{SITE}/", metadata, [link], **fields))
    return verdict.metadata


def test_repeats_go_before_filters_and_again_once_rewritten(policy):
    links = policy(
        {"filters.links": {"not": {"pattern": "/x"}}, "canonical.strip.index.page": True}
    )
    page = Outlinks(SITE, {}, [f"{SITE}/x", f"{SITE}/a/index.html", "nonsense"])

    verdicts = links.decide(page, lambda urls: [url for url in urls if url[-1] not in "x/"])
    assert [verdict.dropped_by for verdict in verdicts] == ["unusable"]


def test_details_and_anchors_go_on_top_of_what_is_inherited(policy):
    source = {"depth": ["1"], "priority": ["9"], "tag": ["a"], **ON_BEHALF}
    config = {"metadata.transfer": "*", "metadata.track.path": False}
    fields = {"details": {f"{SITE}/a": {"tag": ["b"]}}, "anchors": {f"{SITE}/a": "Text"}}

    assert carried(policy(config), source, **fields) == {"depth": ["2"], "tag": ["b"]}
    assert carried(policy({"track.anchors": True}), {}, **fields)["anchors"] == ["Text"]


def test_a_redirect_keeps_what_describes_the_document(policy):
    source = {"depth": ["1"], "priority": ["9"], **ON_BEHALF}
    assert carried(policy(), source, redirect=True).items() >= source.items()


def test_a_sitemap_may_lie_outside_the_scope_but_its_links_may_not(policy):
    links = policy({"crawl.scope": "prefix", "filters.links": {"not": {"pattern": "xml"}}})
    maps = ["http://cdn.example.com/map.xml", "http://example.org/map.xml"]
    details = dict.fromkeys(maps, SITEMAP)

    assert fates(links, *maps, source="/docs/start", details=details) == maps
    of_an_index = fates(links, maps[1], source=maps[0], metadata=ON_BEHALF, details=details)
    assert of_an_index == ["[scope]"]
    listed = fates(links, "/docs/a", "/b", f"{maps[0]}/a", source=maps[0], metadata=ON_BEHALF)
    assert listed == ["/docs/a", "[scope]", "[scope]"]
    assert fates(links, "/m.xml", source=maps[0], metadata=ON_BEHALF, redirect=True) == ["/m.xml"]
    assert carried(links, ON_BEHALF, maps[0], details=details).items() >= ON_BEHALF.items()


@pytest.mark.parametrize("scope", ["host", "prefix"])
def test_stripping_www_keeps_a_site_in_scope_and_its_redirects_alive(policy, scope):
    links, www = (
        policy({"canonical.strip.www": True, "crawl.scope": scope}),
        "http://www.example.com",
    )

    assert fates(links, f"{www}/a", source=www) == ["/a"]
    assert fates(links, f"{www}/a", source="/a", metadata={"depth": ["1"]}, redirect=True) == [
        f"{www}/a"
    ]


def test_a_redirect_loses_a_parameter_unless_the_server_insists(policy):
    links = policy({"canonical.drop.parameters": "ref"})

    assert fates(links, "/b?ref=1", source="/a", redirect=True) == ["/b"]
    assert fates(links, "/b?ref=1", source="/b", redirect=True) == ["/b?ref=1"]


def test_scope_goes_by_the_normal_form_whatever_the_spelling(policy):
    off = ["lowercase", "strip.userinfo", "clean.dot.segments"]
    links = policy({f"canonical.{rule}": False for rule in off} | {"crawl.scope": "prefix"})
    spelt = ["HTTP://Example.com/docs/a", "/docs/../b", "http://example.com:x@example.org/docs/"]

    assert fates(links, *spelt, source="/docs/") == [spelt[0], "[scope]", "[scope]"]


def test_the_fringe_is_fetched_through_its_redirects_and_leads_no_further(policy):
    links, outside = policy({"crawl.scope.fringe": True}), "http://example.org/"
    metadata = carried(links, {}, outside)

    assert fates(links, f"{outside}a", "/a", source=outside, metadata=metadata) == ["[depth]"] * 2
    for target in (f"{outside}a", "http://example.net/"):
        (moved,) = links.decide(Outlinks(outside, metadata, [target], redirect=True))
        assert (moved.url, moved.metadata["max.depth"]) == (target, ["0"])


def test_a_redirect_and_a_revisit_keep_the_count_of_far_off_pages(policy):
    links, source = policy(), {"focus.misses": ["2"]}
    assert carried(links, source, redirect=True).items() >= source.items()
    assert links.transfer.to_store(source) == source


def test_a_link_that_was_too_deep_is_followed_from_nearer_by(policy):
    links = policy({"crawl.max.depth": 2})
    assert [fates(links, "/a", metadata={"depth": [depth]}) for depth in "21"] == [
        ["[depth]"],
        ["/a"],
    ]


@pytest.mark.parametrize("limit", [{}, {"max.depth": ["5"]}])
@pytest.mark.parametrize("home", [f"{SITE}/a", "http://www.example.com/a"])
def test_fringe_that_redirects_to_a_seeds_host_is_fringe_no_longer(policy, limit, home):
    links = policy({"crawl.scope.fringe": True}, is_seed_host="example.com".__eq__)
    metadata = carried(links, limit, "http://example.org/")

    for source, target in [("org", "http://example.net/"), ("net", home)]:
        assert metadata["max.depth"][0] == "0"
        move = Outlinks(f"http://example.{source}/", metadata, [target], redirect=True)
        metadata = links.decide(move)[0].metadata
    assert metadata.get("max.depth") == limit.get("max.depth")


ORIGINS = [
    *("http://example.com", "https://example.com", "http://www.example.com:81"),
    *("HTTP://EXAMPLE.com", "http://%65xample.com", "http://example.org@example.com"),
    *("http:////example.com", "http://example.com\\@example.org", "http://example.com?to="),
    *("http://blog.example.com", "http://example.org", "ftp://example.com", "file://", "x:"),
]


@pytest.mark.parametrize("scope", ["host", "domain", "prefix", "any"])
@pytest.mark.parametrize("config", [{}, {"crawl.max.depth": 0}, {"crawl.scope.fringe": True}])
@pytest.mark.parametrize("source", [f"{SITE}/docs/a", "https://www.example.com/"])
def test_a_link_that_is_dropped_for_its_origin_gets_the_same_rule(policy, scope, config, source):
    links = policy({"crawl.scope": scope} | config)
    page = Outlinks(source, {}, [origin + path for origin in ORIGINS for path in ("", "/docs/b")])

    dropped = links.dropped_by_origin(page)

    rules = {verdict.link: verdict.dropped_by for verdict in links.decide(page)}
    assert dropped.items() <= rules.items()
    if not config:
        assert ("http://example.org/docs/b" in dropped) == (scope != "any")
