"""What real projects hold, and what the checks at start-up say about it."""

import json

import pytest

import flux
from crawlkit.parsing.directives import directives
from crawlkit.robots.rules import Rules
from flux.files import resource

UPDATER = "sc.urlfrontier.StatusUpdaterBolt"
OWN_BOLTS = """
from crawlkit import Document, StatusUpdate
from topology import Bolt

class Sink(Bolt):
    def process(self, page: Document): ...

class Reporter(Sink):
    outputs = {"done": StatusUpdate}
"""


@pytest.fixture
def crawl(sketch):
    sketch.add("spouts", "spout", "sc.urlfrontier.Spout")
    sketch.fetching(UPDATER, **{"crawl.scope": "host"})
    sketch.path.with_name("own.py").write_text(OWN_BOLTS)
    return sketch


def cut(sketch, source, target):
    streams = sketch.parts["streams"]
    streams[:] = [s for s in streams if (s["from"], s["to"]) != (source, target)]


def index_with(sketch, class_name):
    sketch.parts["bolts"] = [bolt for bolt in sketch.parts["bolts"] if bolt["id"] != "index"]
    sketch.add("bolts", "index", class_name)


def warnings(sketch):
    return flux.validate(flux.read_flux(sketch.save()))


@pytest.mark.parametrize("bolt", ["fetcher", "parse", "index"])
def test_a_missing_status_stream_is_refused_with_the_line_that_mends_it(crawl, bolt):
    cut(crawl, bolt, "status")
    place, _, said = crawl.errors().partition(": ")
    assert said == (
        f"pages that end at {bolt!r} would get no status. Add the stream "
        f"{{from: {bolt}, to: status, grouping: {{type: LOCAL_OR_SHUFFLE, streamId: status}}}}."
    )
    lines = crawl.path.read_text().splitlines()[int(place.rpartition(":")[2]) - 1 :]
    assert next(line for line in lines if "id: " in line).strip() == f"id: {bolt}"


@pytest.mark.parametrize(
    "indexer",
    ["sc.opensearch.bolt.IndexerBolt", "sc.solr.bolt.IndexerBolt", "bolts.SearchIndexBolt"],
)
def test_an_indexer_has_a_status_stream_and_needs_it_only_when_alone(crawl, indexer):
    key = {"sc.op": "opensearch.addresses", "sc.so": "solr.indexer.url"}.get(indexer[:5], "own.key")
    crawl.parts["config"][key] = "http://search.example"
    index_with(crawl, indexer)
    assert warnings(crawl) == []
    cut(crawl, "index", "status")
    assert "pages that end at 'index' would get no status" in crawl.errors()
    crawl.add("bolts", "store", "bolts.PageStoreBolt")
    crawl.wire("parse", "store")
    crawl.wire("store", "status", "status")
    assert warnings(crawl) == []


def test_each_branch_of_a_fork_needs_a_status(crawl):
    cut(crawl, "parse", "index")
    crawl.add("bolts", "shunt", "sc.tika.RedirectionBolt")
    crawl.wire("parse", "shunt")
    crawl.wire("shunt", "index")
    assert "end at 'shunt' would get no status. Lead its stream 'tika' to an" in crawl.errors()


def test_a_bolt_of_ones_own_counts_if_a_stream_of_it_reaches_the_updater(crawl):
    cut(crawl, "index", "status")
    index_with(crawl, "own.Sink")
    assert "end at 'index' would get no status. Also send them to an indexer" in crawl.errors()
    index_with(crawl, "own.Reporter")
    crawl.add("bolts", "filter", "sc.bolt.URLFilterBolt", True, url_filters(crawl))
    crawl.wire("index", "filter", "done")
    crawl.wire("filter", "status", "status")
    assert warnings(crawl) == []


def test_without_a_frontier_no_status_is_needed(sketch):
    sketch.add("spouts", "spout", "sc.spout.MemorySpout", "https://example.com/")
    sketch.fetching("bolts.DummyStatusBolt", **{"crawl.scope": "host"})
    cut(sketch, "index", "status")
    assert warnings(sketch) == []


def test_the_dummy_indexer_takes_pages_that_no_parser_has_read(crawl):
    crawl.parts["bolts"][1]["className"] = "org.apache.stormcrawler.bolt.FeedParserBolt"
    assert warnings(crawl) == []


@pytest.mark.parametrize(
    "key",
    [
        *("es.indexer.addresses", "solr.status.url", "solr.indexer.url", "sql.status.table"),
        *("cloudsearch.endpoint", "selenium.addresses", "playwright.cdp.url", "mongodb.url"),
        *("urlfrontier.throttling.time.msec", "topology.backpressure.enable"),
    ],
)
def test_a_setting_without_effect_is_warned_of(key):
    [warning] = flux.validate(flux.read_flux(resource("crawler.flux"), overrides=[f"{key}=5"]))
    assert warning.startswith(f"-c {key}: warning: ")
    assert "no effect" in warning


def url_filters(sketch, *classes, folder="."):
    package = "org.apache.stormcrawler.filtering."
    listed = [{"class": package + name} for name in classes]
    path = sketch.path.parent / folder / "urlfilters.json"
    path.write_text(json.dumps({f"{package}URLFilters": listed}))
    return path.name


def test_a_crawl_that_would_be_wider_in_stormcrawler_is_warned_of(crawl):
    config = crawl.parts["config"]
    del config["crawl.scope"]
    assert "Set crawl.scope to any" in warnings(crawl)[0]
    config["urlfilters.config.file"] = url_filters(crawl, "basic.SelfURLFilter")
    assert "Set crawl.scope to any" in warnings(crawl)[0]
    url_filters(crawl, "host.HostURLFilter")
    assert warnings(crawl) == []


def test_storms_tick_stream_is_ignored_with_a_warning(crawl):
    crawl.wire("__system", "index", "__tick")
    [warning] = warnings(crawl)
    assert "the stream from __system is ignored" in warning


def test_a_flux_in_a_folder_of_a_maven_project_finds_the_projects_files(crawl, monkeypatch):
    root = crawl.path.parent
    for folder in ("conf", "src/main/resources"):
        (root / folder).mkdir(parents=True)
    (root / "pom.xml").write_text("<project/>")
    name = url_filters(crawl, folder="src/main/resources")
    (root / "conf/more.yaml").write_text(f"config: {{urlfilters.config.file: {name}}}")
    crawl.parts["includes"] = [{"file": "conf/more.yaml"}]
    crawl.path = root / "conf/t.flux"
    monkeypatch.chdir(root / "src")
    assert warnings(crawl) == []


@pytest.mark.parametrize(
    ("written", "is_ours"),
    [
        *(("Acme Bot 2", True), ("acme  bot 2/1.0", True), ("Acme", True)),
        *(("Acme Mirror", False), ("Acme Bot 20", False), ("Bot", False), ("", False)),
    ],
)
def test_a_name_with_spaces_is_looked_for_in_robots_txt(crawl, written, is_ours):
    crawl.parts["config"]["http.agent.name"] = "Acme Bot 2"
    assert warnings(crawl) == []
    text = f"User-agent: *\nDisallow: /all\n\nUser-agent: {written}\nDisallow: /named"
    rules = Rules(text.encode(), "Acme Bot 2")
    allowed = [rules.allows(f"https://example.com/{path}") for path in ("all", "named")]
    assert allowed == [is_ours, not is_ours]


def test_a_name_with_spaces_is_looked_for_in_x_robots_tag():
    assert directives(["Acme Bot: noindex"], "Acme Bot") == {"noindex"}
