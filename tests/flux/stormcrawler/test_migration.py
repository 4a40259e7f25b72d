"""`fluxcrawl migrate`, on small projects in the shapes of public ones."""

import json
import shlex

import pytest
import yaml

import flux
from crawlkit.records import Status, StatusUpdate
from crawlkit.revisits.scheduling import Scheduler, ScheduleSettings
from flux.migration import project
from tests.command import Running, export, fluxcrawl, free_port
from tests.web import Reply, page

SC = "org.apache.stormcrawler."


def save(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def java(name, base):
    text = f"import {base};\n// class {name} extends Object\n"
    text += f"public class {name} extends {base.rpartition('.')[2]} {{}}"
    return {f"src/main/java/org/acme/{name}.java": text}


def migrated(sketch, folder="new"):
    """The report, and the new flux file as data. It must pass the checks."""
    draft = project.migrate(sketch.save())
    project.write(draft, out := sketch.path.parent / folder)
    flux.validate(flux.read_flux(out / sketch.path.name))
    report = "\n".join(map(str, [*draft.changes, *draft.to_do]))
    return report, yaml.safe_load((out / sketch.path.name).read_text())


def classes(new):
    return {member["id"]: member["className"] for member in new["spouts"] + new["bolts"]}


def replace(sketch, name, class_name):
    next(bolt for bolt in sketch.parts["bolts"] if bolt["id"] == name)["className"] = class_name


@pytest.fixture
def crawl(sketch):
    sketch.add("spouts", "spout", "sc.urlfrontier.Spout")
    sketch.fetching("sc.urlfrontier.StatusUpdaterBolt")
    return sketch


def test_a_news_crawler_with_its_own_java_crawls_by_the_printed_commands(sketch, web, tmp_path):
    other = web.site({"/story": page()})
    item = f"<item><link>{other.url('/story')}</link></item>"
    feed = Reply(
        f'<rss version="2.0"><channel>{item}</channel></rss>', content_type="application/rss+xml"
    )
    site = web.site({"/feed": feed})
    filters = [{"class": "org.acme.Blocklist"}, {"class": f"{SC}filtering.basic.SelfURLFilter"}]
    config = {
        "http.agent.name": "${artifactId} news",
        "http.agent.email": "${contact}",
        "crawl.scope": "any",
        "http.filter.ipaddress.exclude": "",
        "urlfilters.config.file": "urlfilters.json",
        "opensearch.addresses": "search.example",
        "scheduler.class": "org.acme.Timetable",
        "warc": {"fs.s3a.secret.key": "hunter2"},
    }
    old = tmp_path / "old"
    save(
        old,
        {
            "pom.xml": '<project xmlns="urn:pom"><artifactId>herald</artifactId></project>',
            "conf/settings.yaml": yaml.safe_dump({"config": config}),
            "seeds/feeds.txt": f"{site.url('/feed')}\tisFeed=true\n",
            "src/main/resources/urlfilters.json": json.dumps(
                {f"{SC}filtering.URLFilters": filters}
            ),
            **java("Gate", "org.apache.storm.topology.base.BaseRichBolt"),
            **java("NewsFeeds", f"{SC}bolt.FeedParserBolt"),
            **java("Timetable", f"{SC}persistence.AdaptiveScheduler"),
        },
    )
    sketch.path = old / "conf/news.flux"
    sketch.parts["includes"] = [{"file": "conf/settings.yaml", "override": True}]
    sketch.add("components", "names", "sc.warc.WARCFileNameFormat", calls=[("withPath", "/cc")])
    sketch.add("spouts", "spout", "sc.opensearch.persistence.AggregationSpout", parallelism=8)
    sketch.add("spouts", "seeds", "sc.spout.FileSpout", "/absent/seeds/", "feeds.txt", True)
    calls = [("withFileNameFormat", {"ref": "names"}), ("withFsUrl", "s3a://bucket/")]
    sketch.add("bolts", "gate", "org.acme.Gate", "rules.json")
    sketch.add("bolts", "fetcher", "sc.bolt.FetcherBolt")
    sketch.add("bolts", "feed", "org.acme.NewsFeeds")
    sketch.add("bolts", "warc", "sc.warc.WARCHdfsBolt", calls=[*calls, ("withConfigKey", "warc")])
    sketch.add("bolts", "index", "sc.indexing.DummyIndexer")
    sketch.add("bolts", "status", "sc.opensearch.persistence.StatusUpdaterBolt")
    sketch.add("bolts", "counts", "sc.opensearch.metrics.StatusMetricsBolt")
    for pair in ("spout gate", "gate fetcher", "fetcher feed", "feed warc", "feed index"):
        sketch.wire(*pair.split())
    for source in ("seeds", "gate", "fetcher", "feed", "index"):
        sketch.wire(source, "status", "status")
    sketch.wire("__system", "counts", "__tick")
    address = f"urlfrontier.address=127.0.0.1:{free_port()}"

    report = fluxcrawl("migrate", sketch.save(), "--out", "my project", "-c", address).stdout

    for said in ("gate.py for org.acme.Gate", "news_feeds.py", "org.acme.Blocklist is left out"):
        assert said in report
    assert "org.acme.Timetable became AdaptiveScheduler" in report
    assert "Warnings" not in report
    cd, serve, run = map(shlex.split, report.partition("To run it\n")[2].splitlines())
    new = tmp_path / cd[1]
    assert "hunter2" not in report + (new / "news.flux").read_text()
    old.rename(tmp_path / "gone")
    with Running(*serve[1:-1], cwd=new):
        log = fluxcrawl(*run[1:], cwd=new).stderr
    assert "2 fetched, 0 redirected, 0 failed" in log
    assert [hit.path for hit in other.hits] == ["/robots.txt", "/story"]
    assert other.hits[-1].headers["User-Agent"] == "herald news"
    assert list(new.glob("crawl/warc/*.warc.gz"))


def test_a_sql_project_keeps_its_pages_for_export(sketch, web, tmp_path):
    site = web.site({"/": page("/a"), "/a": page()})
    save(tmp_path, {"seeds.txt": site.url()})
    sketch.add("spouts", "spout", "sc.sql.SQLSpout")
    login = {"sql.connection": {"password": "hunter2"}, "urlfrontier.embedded.path": "frontier"}
    sketch.fetching("sc.sql.StatusUpdaterBolt", **login)
    replace(sketch, "index", f"{SC}sql.IndexerBolt")
    report = fluxcrawl("migrate", sketch.save(), "--out", "new").stdout
    assert "hunter2" not in report + (tmp_path / "new/t.flux").read_text()
    _, run = map(shlex.split, report.partition("To run it\n")[2].splitlines())
    fluxcrawl(*run[1:], cwd=tmp_path / "new")
    assert export(tmp_path / "new/crawl").keys() == {site.url(), site.url("/a")}


@pytest.mark.parametrize(
    ("store", "spout"),
    [("solr", "SolrSpout"), ("elasticsearch", "CollapsingSpout"), ("opensearch", "HybridSpout")],
)
def test_each_status_store_becomes_a_frontier_and_its_indexer_stays(sketch, store, spout):
    prefix = store.replace("elasticsearch", "es")
    key = f"{prefix}.indexer.{'url' if store == 'solr' else 'addresses'}"
    sketch.add("spouts", "spout", f"sc.{store}.persistence.{spout}", parallelism=10)
    config = {key: "http://search.example", f"{prefix}.status.routing": True}
    sketch.fetching(f"sc.{store}.persistence.StatusUpdaterBolt", **config)
    replace(sketch, "index", f"{SC}{store}.bolt.IndexerBolt")
    report, new = migrated(sketch)
    assert new["spouts"] == [
        {"id": "spout", "className": f"{SC}urlfrontier.Spout", "parallelism": 1}
    ]
    assert classes(new)["status"] == f"{SC}urlfrontier.StatusUpdaterBolt"
    assert classes(new)["index"] == f"{SC}{store}.bolt.IndexerBolt"
    assert new["config"][key.replace("es.indexer", "opensearch.indexer")] == "http://search.example"
    assert f"nothing here reads them: {prefix}.status.routing." in report


@pytest.mark.parametrize(
    ("name", "behaviour"),
    [("parse", "passes each page on without text or links"), ("index", "keeps no page")],
)
def test_a_stub_fits_its_place_in_the_graph(crawl, name, behaviour):
    replace(crawl, "index", f"{SC}indexing.StdOutIndexer")
    replace(crawl, name, "net.acme.HTMLThing")
    report, new = migrated(crawl)
    assert classes(new)[name] == "html_thing.HTMLThing"
    assert f"So far {name!r} {behaviour}." in report


def test_a_java_spout_grouping_and_object_are_replaced(crawl):
    crawl.add("components", "pool", "net.acme.Pool")
    crawl.add("spouts", "mail", "net.acme.MailSpout", "inbox", {"ref": "pool"}, calls=[("loud",)])
    grouping = {"type": "CUSTOM", "customClass": {"className": "net.acme.ByOwner"}}
    crawl.parts["streams"].append({"from": "mail", "to": "fetcher", "grouping": grouping})
    report, new = migrated(crawl)
    assert new["spouts"][1]["constructorArgs"] == ["inbox"]
    for said in ("Pool is left out", "The calls to loud", "ByOwner became URLStreamGrouping"):
        assert said in report


@pytest.mark.parametrize(
    ("old", "expected"),
    [
        ({}, {"crawl.scope": "any", "urlfrontier.address": "localhost:7071"}),
        ({"crawl.scope": "domain"}, {"crawl.scope": "domain"}),
        ({"urlfrontier.host": "${master}"}, {"urlfrontier.host": None}),
        ({"urlfrontier.host": "queue.example"}, {"urlfrontier.address": None}),
        ({"http.agent": "AcmeBot/3 (x)", "http.agent.name": ""}, {"http.agent.name": "AcmeBot"}),
        ({"http.allow.redirects": True}, {"http.allow.redirects": None}),
        ({"http.skip.robots": False}, {"http.robots.file.skip": False}),
        ({"acme.token": "${ENV-TOKEN}"}, {"acme.token": "${ENV-TOKEN}"}),
    ],
)
def test_settings_are_carried_over(crawl, old, expected):
    crawl.parts["config"] |= old
    config = migrated(crawl)[1]["config"]
    assert {key: config.get(key) for key in expected} == expected


def test_a_crawl_that_loses_a_url_filter_is_not_widened(crawl, tmp_path):
    filters = {f"{SC}filtering.URLFilters": [{"class": "org.acme.OnlyOurSites"}]}
    save(tmp_path, {"urlfilters.json": json.dumps(filters)})
    crawl.parts["config"]["urlfilters.config.file"] = "urlfilters.json"
    assert "crawl.scope" not in migrated(crawl)[1]["config"]


def test_articles_that_were_fetched_once_are_still_fetched_once(crawl):
    crawl.parts["config"] |= {
        "scheduler.class": f"{SC}persistence.AdaptiveScheduler",
        "fetchInterval.default": -1,
        "fetchInterval.isFeed=true": 10,
    }
    scheduler = Scheduler(ScheduleSettings.read(migrated(crawl)[1]["config"]))
    article = StatusUpdate("https://example.com/", {"fetch.statuscode": ["200"]}, Status.FETCHED)
    feed = article.replace(metadata=article.metadata | {"isfeed": ["true"]})
    assert [scheduler.decide(update, 0).due for update in (article, feed)] == [None, 600]


@pytest.mark.parametrize("place", ["setting", "argument", "placeholder", None])
def test_a_file_with_a_password_is_private(crawl, tmp_path, place):
    config = crawl.parts["config"]
    if place == "setting":
        config["acme.password"] = "hunter2"
    elif place == "argument":
        crawl.add("spouts", "mine", "org.acme.Mine", "jdbc:mysql://me:hunter2@db/crawl")
        crawl.parts["streams"].append(crawl.parts["streams"][0] | {"from": "mine"})
    elif place == "placeholder":
        config["acme.login"] = "${db.password}"
        pom = "<project><properties><db.password>hunter2</db.password></properties></project>"
        save(tmp_path, {"pom.xml": pom})
    migrated(crawl)
    new, usual = tmp_path / "new/t.flux", crawl.path.stat().st_mode & 0o777
    assert ("hunter2" in new.read_text()) == bool(place)
    assert new.stat().st_mode & 0o777 == (0o600 if place else usual)


def test_a_private_seed_file_stays_private(crawl, tmp_path):
    save(tmp_path, {"seeds.txt": "https://me:hunter2@example.com/"})
    (tmp_path / "seeds.txt").chmod(0o600)
    migrated(crawl)
    assert (tmp_path / "new/seeds.txt").stat().st_mode & 0o777 == 0o600


def test_nothing_is_overwritten(crawl, tmp_path):
    migrated(crawl)
    save(tmp_path, {"new/seeds.txt": "https://example.com/"})
    migrated(crawl)
    assert (tmp_path / "new/seeds.txt").read_text() == "https://example.com/"
    with pytest.raises(flux.FluxError, match="flux: this file exists, with other content"):
        migrated(crawl, ".")
    assert not (tmp_path / "seeds.txt").exists()


def test_an_error_that_remains_is_reported_in_the_new_file(sketch):
    sketch.add("spouts", "spout", "sc.warc.WARCSpout", "/absent/", "index.lst")
    done = fluxcrawl("migrate", sketch.save(), "--out", "new", expect=1)
    assert "t.flux:4: 'spout' has nothing to read" in done.stdout
    assert "runs only once its errors are mended" in done.stderr
