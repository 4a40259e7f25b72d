"""`frontier copy` moves everything, and a copy that is not whole is never used."""

import itertools
import shutil
import uuid
from pathlib import Path

import pytest
import yaml

from fluxcrawl.cli import main
from frontier_client import FrontierError, FrontierUrl, KnownUrl
from frontier_client.interface import OperatorBlock, Swap
from frontier_client.settings import node_for
from frontier_server.backends import open_store, read_store
from frontier_server.copying import copy
from frontier_server.settings import ServerSettings
from frontier_server.sqlite.store import SqliteFrontierStore
from frontier_server.store import Policy
from tests.command import FAST, fetched, fluxcrawl, settings
from tests.frontier_server.servers import server_on_postgres
from tests.frontier_server.test_store import complete, take, urls
from tests.web import flat_site

KINDS = ["sqlite", "redis", "postgres"]
HOUR = 3600


@pytest.fixture
def place(request, tmp_path):
    """Each call names a new, empty frontier."""

    def place(kind):
        name = f"t{uuid.uuid4().hex}"
        if kind == "sqlite":
            return tmp_path / name
        own = {"frontier.redis.prefix": name, "frontier.postgres.schema": name}
        return ServerSettings.read(request.getfixturevalue(f"in_{kind}") | own).shared_stores[0]

    return place


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("frontier_server.copying.BATCH", 50)


def fill(store):
    now = store.clock()
    store.set_policies({"": Policy(limit=900), "b": Policy(0.5, 7, priority=3)})
    store.set_delay("", "", 0.001)
    store.discover(urls("a", 600) + urls("bcdef", 5) + urls("a", 3, "other\0é"))
    store.discover([FrontierUrl("http://a/599", "a", metadata={"priority": ["4"]})])
    store.discover([FrontierUrl("http://a/\0é", "a", metadata={"k": ["1", "\0"]})])
    later = FrontierUrl("http://a/later", "a", metadata={"priority": ["9"]})
    store.update([KnownUrl(later, now + HOUR), KnownUrl(urls("b", 1)[0], None)])
    store.set_delay("c", "DEFAULT", HOUR)
    complete(store, take(store, 1, 1, key="c", crawl_id="DEFAULT"))
    store.block("d", "DEFAULT", now + HOUR)
    store.set_limit("f", "DEFAULT", 2)
    store.swap_values("DEFAULT", [Swap(f"k{n}", None, f"é{n}") for n in range(1200)])
    store.set_limit("to come", "no URLs yet", 0)
    store.set_operator_block(OperatorBlock("e", None, now + HOUR))
    store.set_operator_block(OperatorBlock("e", "other\0é", now + 2 * HOUR))


def contents(*places):
    queues, listed, rest = [], [], set()
    for place in places:
        with read_store(place) as store:
            for crawl in store.crawls(with_empty=True):
                for queue in itertools.chain(*store.queue_pages(crawl)):
                    queues.append(repr(queue))
                    for url in itertools.chain(*store.url_pages(queue.key, crawl)):
                        listed.append(repr((url.known, url.created)))
                listed += (repr(pair) for page in store.value_pages(crawl) for pair in page.items())
            policies, delay_s = store.defaults()
            blocks = sorted(map(repr, store.operator_blocks()))
            rest.add(repr((sorted(policies.items()), delay_s, blocks, store.paused())))
    return sorted(queues), sorted(listed), rest


def handed_out(place):
    with open_store(place) as store:
        store.discover([FrontierUrl("http://a/new", "a")])
        return sorted(take(store), key=lambda url: (url.crawl_id, url.key))


@pytest.mark.parametrize(("origin", "destination"), list(itertools.product(KINDS, KINDS)))
def test_a_copy_holds_and_hands_out_the_same(place, origin, destination):
    source, target = place(origin), place(destination)
    with open_store(source) as store:
        fill(store)
    assert copy([source], [target]) == ([630], False)
    assert contents(target) == contents(source)
    taken = handed_out(target)
    assert taken == handed_out(source)
    assert {url.key for url in taken} == {"a", "b", "f"}


def test_the_default_crawls_values_are_copied_though_it_has_no_url(place):
    source, target = place("sqlite"), place("sqlite")
    with open_store(source) as store:
        store.swap_values("DEFAULT", [Swap("host", None, "paused")])

    copy([source], [target])

    with read_store(target) as store:
        assert list(store.value_pages("DEFAULT")) == [{"host": "paused"}]


def test_shards_are_split_and_joined_by_key_and_stay_paused(place):
    source, three, two = place("sqlite"), list(map(place, KINDS)), list(map(place, KINDS[1:]))
    with open_store(source) as store:
        fill(store)
        store.set_paused(True)
    copy([source], three)
    assert copy(three, two).paused
    assert contents(*two) == contents(source)
    for number, shard in enumerate(two):
        with read_store(shard) as store:
            keys = [queue.key for queue in next(store.queue_pages("DEFAULT"))]
        assert keys == [key for key in "abcdef" if node_for(key, 2) == number]


@pytest.mark.parametrize("kind", KINDS)
def test_what_two_shards_both_have_is_kept_once_with_the_stricter_settings(place, kind):
    one, other, target = place("sqlite"), place("sqlite"), place(kind)
    for shard, delay_s, limit in ((one, 9, 0), (other, 1, 5)):
        with open_store(shard) as store:
            store.discover(urls("a", 3))
            store.set_delay("a", "DEFAULT", delay_s)
            store.set_limit("a", "DEFAULT", limit)
    assert copy([one, other], [target]).urls == [3]
    with read_store(target) as store:
        (queue,) = next(store.queue_pages("DEFAULT"))
    assert (queue.scheduled, queue.own.delay_s, queue.own.limit) == (3, 9, 5)


@pytest.mark.parametrize("kinds", [["sqlite"], ["postgres"], ["redis"], ["sqlite", "postgres"]])
def test_a_running_source_is_copied_as_of_one_moment_or_not_at_all(place, kinds):
    def crawl_on(*_):
        store.discover(urls("A", 1))  # The copy has passed this queue...
        complete(store, urls("f", 1))  # ...and has yet to reach the page that links there.

    sources, target = list(map(place, kinds)), place("sqlite")
    with open_store(sources[-1]):
        pass
    with open_store(sources[0]) as store:
        fill(store)
        before = contents(sources[0])
        if kinds in (["sqlite"], ["postgres"]):
            copy(sources, [target], crawl_on)
            assert contents(target) == before != contents(*sources)
        else:
            with pytest.raises(FrontierError, match="frontier pause"):
                copy(sources, [target], crawl_on)


@pytest.mark.parametrize("kind", KINDS)
def test_an_interrupted_copy_is_refused_until_it_is_repeated(place, kind):
    def interrupt(*_):
        raise KeyboardInterrupt

    source, target = place("sqlite"), place(kind)
    with open_store(source) as store:
        fill(store)
    with pytest.raises(KeyboardInterrupt):
        copy([source], [target], interrupt)
    with pytest.raises(FrontierError, match="unfinished copy"), open_store(target):
        pass
    with pytest.raises(FrontierError, match="unfinished copy"):
        copy([target], [place("sqlite")])
    with open_store(source) as store:
        complete(store, urls("a", 600))
    copy([source], [target])
    assert contents(target) == contents(source)
    with pytest.raises(FrontierError, match="already has 630 URLs"):
        copy([source], [target])
    assert contents(target) == contents(source)


def test_waits_have_as_long_left_by_the_targets_clock(place, monkeypatch):
    source, target = place("postgres"), place("sqlite")
    with open_store(source) as store:
        store.database.rows("UPDATE state SET skew = %s", -24 * HOUR * 1000)
    with open_store(source) as store:
        fill(store)
    copy([source], [target])
    with open_store(target) as store:
        assert {url.key for url in take(store)} == {"a", "b", "f"}
        ends = [block.until for block in store.operator_blocks() if not block.crawl_id]
        ends.append(store.lookup("http://a/later", "a", "DEFAULT").known.due)
        ends += [block.until for block in next(store.crawler_blocks("DEFAULT"))]
        assert ends == [pytest.approx(store.clock() + HOUR, abs=120)] * 3


def test_a_frontier_of_0_1_0_is_copied_and_left_as_it_is(place, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "releases/0.1.0/crawl/frontier", tmp_path / "old")
    before, target = (tmp_path / "old/frontier.sqlite").read_bytes(), place("postgres")
    assert copy([tmp_path / "old"], [target]).urls[0] > 0
    assert contents(target) == contents(tmp_path / "old")
    assert (tmp_path / "old/frontier.sqlite").read_bytes() == before


def test_hosts_that_are_lent_to_a_fetch_list_must_be_back_first(tmp_path):
    with SqliteFrontierStore(tmp_path) as store:
        store.discover(urls("a", 1))
        store.reserve_queues("a", "news")
    with pytest.raises(FrontierError, match="lent hosts to news"):
        copy([tmp_path], [tmp_path / "copy"])


@pytest.mark.parametrize(
    ("source", "complaint"),
    [("missing", "has no frontier"), ("mysql://me:hunter2@db/", "starts with postgresql://")],
)
def test_a_wrong_source_creates_nothing(tmp_path, capsys, monkeypatch, source, complaint):
    monkeypatch.setattr("fluxcrawl.cli.logs.configure", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    assert main(["frontier", "copy", "--from", source, "--to", "new"]) == 2
    said = capsys.readouterr().err
    assert complaint in said
    assert "hunter2" not in said
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("target", ["host=db password=hunter2", "postgresql:/me:hunter2@db/"])
def test_a_mistyped_database_does_not_become_a_folder(tmp_path, capsys, monkeypatch, target):
    monkeypatch.setattr("fluxcrawl.cli.logs.configure", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    with SqliteFrontierStore(tmp_path / "old") as store:
        store.discover(urls("a", 1))
    assert main(["frontier", "copy", "--from", "old", "--to", target]) == 2
    assert "hunter2" not in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["old"]


def test_a_crawl_moves_from_its_folder_to_postgres_and_fetches_nothing_twice(
    web, out, tmp_path, in_postgres
):
    site, options = web.site(flat_site(20)), [*FAST, *settings({"topology.workers": 1})]
    fluxcrawl("crawl", site.url(), "--out", out, "--max-pages", 5, *options)
    assert len(site.paths) < 21
    (conf := tmp_path / "cluster.yaml").write_text(yaml.dump(in_postgres))
    said = fluxcrawl("frontier", "copy", "--from", out, "--to", conf).stdout
    assert said == "Copied 21 URLs to PostgreSQL.\n"
    url = in_postgres["frontier.postgres.url"]
    with server_on_postgres(tmp_path / "server", url, "--conf", conf) as server:
        moved = settings({"urlfrontier.address": server.address})
        fluxcrawl("crawl", "--out", out, "--max-pages", 100, *moved)
    assert len(site.paths) == len(fetched(out)) == 21
