"""Only an operator shortens an operator's block, and the commands reach every node."""

import contextlib
import json
import shutil
import sqlite3
import time
from pathlib import Path

import pytest

from fluxcrawl.cli import main
from frontier_client import FrontierUrl
from frontier_client.interface import OperatorBlock
from frontier_client.settings import node_for
from frontier_server.sqlite.store import SqliteFrontierStore
from tests.command import FAST, Running, fluxcrawl, free_port, settings
from tests.frontier_server.servers import our_server, server_on_redis
from tests.frontier_server.test_store import Clock, take, urls
from tests.web import Reply, flat_site, page, robots

DAY = 86400


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def store(open_store, clock):
    with open_store(clock) as store:
        yield store


def test_a_crawlers_pause_does_not_shorten_it(store, clock):
    store.discover(urls("a", 1))
    store.set_operator_block(block := OperatorBlock("a", None, clock.now + DAY))
    for until in (clock.now + 5, 0):
        store.block("a", "DEFAULT", until)
    clock.now += 10
    assert take(store) == []
    assert store.next_due() == block.until
    assert store.operator_blocks() == [block]
    clock.now = block.until
    assert store.operator_blocks() == []
    assert take(store) == urls("a", 1)


def test_it_holds_for_crawls_and_queues_to_come_unless_it_names_a_crawl(store, clock):
    store.set_operator_block(OperatorBlock("a", None, clock.now + DAY))
    store.set_operator_block(OperatorBlock("b", "one", clock.now + DAY))
    store.discover(urls("ab", 1, "one") + urls("ab", 1, "two"))
    store.delete_queues(["a"], "two")
    store.discover(urls("a", 1, "two"))
    assert take(store) == urls("b", 1, "two")


def test_the_operator_shortens_it_and_lifts_a_pause_with_it(store, clock):
    store.discover(urls("a", 1))
    store.block("a", "DEFAULT", clock.now + 100)
    store.set_operator_block(OperatorBlock("a", "DEFAULT", clock.now + DAY))
    store.set_operator_block(OperatorBlock("a", None, clock.now + 10))
    assert store.next_due() == clock.now + 100
    store.set_operator_block(OperatorBlock("a", None, 0))
    assert take(store) == urls("a", 1)


def test_it_outlasts_a_reservation_and_ends_none(tmp_path, clock):
    with SqliteFrontierStore(tmp_path, clock) as store:
        store.discover(urls("ab", 1))
        store.reserve_queues("ab", "list")
        store.set_operator_block(OperatorBlock("a", None, clock.now + DAY))
        store.set_operator_block(OperatorBlock("b", None, 0))
        assert take(store) == []
        store.release_queues("list")
        assert take(store) == urls("b", 1)


def test_a_frontier_of_format_1_keeps_its_urls_and_blocks(tmp_path):
    file = next((Path(__file__).parents[1] / "releases" / "0.1.0").rglob("frontier.sqlite"))
    shutil.copyfile(file, tmp_path / file.name)
    until = int(time.time()) + DAY
    with contextlib.closing(sqlite3.connect(tmp_path / file.name)) as sql, sql:
        sql.execute("UPDATE queues SET blocked_until = ?", [until * 1000])
    with SqliteFrontierStore(tmp_path, read_only=True) as old:
        before = old.stats(), list(old.scheduled())
    with SqliteFrontierStore(tmp_path) as store:
        store.set_delay("", "", 1)  # Works out each queue's block anew.
        assert (store.stats(), list(store.scheduled())) == before
        assert {queue.blocked_until for queue in store.queue_sizes()} == {until}


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setattr(
        "fluxcrawl.cli.logs.configure", lambda *_: None
    )  # Leave pytest its handlers.

    def run(*arguments, code=0):
        outcome = main(["frontier", *map(str, arguments)])
        output = capsys.readouterr()
        assert outcome == code, output
        return output.out

    return run


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("http://a.test/", "a.test"),
        ("A.test:8080", "a.test"),
        ("https://a.test.:8443/some/page?x", "a.test"),
        ("bücher.test", "xn--bcher-kva.test"),
        ("::1", "[::1]"),
        ("own key:1", "own key:1"),
        ("www.example.com", "example.com"),
        ("www.example.org", "www.example.org"),
    ],
)
def test_block_finds_the_queue_that_is_meant(tmp_path, run, name, key):
    with SqliteFrontierStore(tmp_path) as store:
        store.discover(
            [
                FrontierUrl("http://k.test/", "own key:1"),
                FrontierUrl("http://www.example.com/", "example.com"),
                FrontierUrl("http://example.org/", "example.org"),
            ]
        )
        assert run("block", name, 60, "--dir", tmp_path).startswith(f"{key} is blocked until")
        assert [block.key for block in store.operator_blocks()] == [key]


@pytest.mark.parametrize("name", ["*.a.test", "a b", "http://", "/path", "a.test,b.test", "a:b"])
def test_a_key_that_can_match_nothing_is_refused(tmp_path, run, name):
    with SqliteFrontierStore(tmp_path) as store:
        run("block", name, 60, "--dir", tmp_path, code=2)
        assert store.operator_blocks() == []


def test_the_commands_reach_every_node(tmp_path, run):
    hosts = [f"h{number}.test" for number in range(8)]
    (tmp_path / "seeds").write_text("".join(f"http://{host}/\n" for host in hosts))
    with our_server(tmp_path / "a") as one, our_server(tmp_path / "b") as other:
        nodes = sorted([one.address, other.address])
        both = settings({"urlfrontier.address": nodes})

        def stats(*where):
            return json.loads(run("stats", "--json", *where))

        run("inject", tmp_path / "seeds", *both)
        for index, node in enumerate(nodes):
            own = [host for host in hosts if node_for(host, 2) == index]
            assert own
            assert run("queues", "--address", node).split() == own
        assert stats(*both)["scheduled"] == len(run("dump", *both).splitlines()) == 8
        assert run("urls", "--count", *both) == "8\n"
        assert len(run("urls", "--limit", 6, *both).splitlines()) == 6

        for host in hosts:
            run("mark", f"http://{host}/", "fetched", *both)
        assert (stats(*both)["completed"], stats(*both)["scheduled"]) == (8, 0)
        run("requeue", "--pattern", ".", *both)
        assert (stats(*both)["completed"], stats(*both)["scheduled"]) == (0, 8)
        for host in hosts:
            run("block", f"http://{host}/", 60, *both)
        assert run("queues", *both) == ""

        # A node that is down is an error, but must not keep the others running.
        down = settings({"urlfrontier.address": [*nodes, f"127.0.0.1:{free_port()}"]})
        run("pause", *down, code=1)
        assert [stats("--address", node)["paused"] for node in nodes] == [True, True]
        assert run("delete", "--all", *both).startswith("Deleted 8 ")


def test_servers_on_one_redis_are_counted_once(tmp_path, run, redis_server, in_redis):
    (tmp_path / "seeds").write_text("http://a.test/\n")
    with contextlib.ExitStack() as stack:
        both = []
        for name in "ab":
            server = server_on_redis(tmp_path / name, redis_server.address, *settings(in_redis))
            both += ["--address", stack.enter_context(server).address]
        run("inject", tmp_path / "seeds", *both)
        assert json.loads(run("stats", "--json", *both))["scheduled"] == 1


@pytest.mark.parametrize("frontier", ["embedded", "server"])
def test_a_block_stops_urls_that_are_handed_out_and_outlasts_a_429(web, tmp_path, run, frontier):
    out = tmp_path / "out"
    with contextlib.ExitStack() as stack:
        where, config = ["--dir", out], {"urlfrontier.max.urls.per.bucket": 10}
        if frontier == "server":
            address = stack.enter_context(our_server(tmp_path / "frontier")).address
            where, config["urlfrontier.address"] = ["--address", address], address

        def block_and_refuse(_handler):
            fluxcrawl("frontier", "block", site.url(), DAY, *where)
            return Reply(status=429, headers={"Retry-After": 3})

        site = web.site({"/": flat_site(5)["/"], "/robots.txt": robots("")})
        site.default = block_and_refuse
        config |= {"topology.workers": 1, "fetcher.threads.per.queue": 1}
        command = ["crawl", site.url(), "--out", out, *FAST, *settings(config)]
        stack.enter_context(Running(*command)).finish()
        assert len(site.paths) == 2

        site.default = page()
        run("block", site.host, 0, *where)
        fluxcrawl(*command)
        assert len(site.paths) == 7


def test_the_pauses_of_crawlers_are_listed_until_they_end(store, clock):
    store.discover(urls([f"host{n}" for n in range(600)], 1))
    for key, crawl, seconds in (
        ("host599", "DEFAULT", 9),
        ("host1", "DEFAULT", 1),
        ("z", "new", 9),
    ):
        store.block(key, crawl, clock.now + seconds)
    store.set_operator_block(OperatorBlock("host2", None, clock.now + DAY))
    clock.now += 1

    def listed(*where):
        return [
            (block.key, block.crawl_id) for page in store.crawler_blocks(*where) for block in page
        ]

    assert listed() == [("host599", "DEFAULT"), ("z", "new")]
    assert listed("new") == listed(None, "z") == [("z", "new")]
    assert listed("DEFAULT", "host59") == []


def test_blocks_and_stats_say_who_blocked_a_host_and_until_when(tmp_path, run):
    with SqliteFrontierStore(tmp_path / "frontier") as store:
        store.discover(urls(["a.test", "b.test", "c.test"], 1))
        store.block("a.test", "DEFAULT", 4_000_000_000)
        store.block("b.test", "DEFAULT", 4_000_000_000)
        store.set_operator_block(OperatorBlock("b.test", None, 4_100_000_000))
    table = (
        "KEY     CRAWL    SET BY    UNTIL\n"
        "a.test  DEFAULT  crawler   2096-10-02T07:06:40Z\n"
        "b.test  (all)    operator  2099-12-03T16:53:20Z\n"
        "b.test  DEFAULT  crawler   2096-10-02T07:06:40Z\n"
    )
    with our_server(tmp_path / "frontier") as server:
        at = ["--address", server.address]
        assert run("blocks", *at) == run("blocks", "--dir", tmp_path) == table
        assert json.loads(run("blocks", *at, "--key", "http://a.test/page", "--json")) == {
            "key": "a.test",
            "crawl_id": "DEFAULT",
            "until": "2096-10-02T07:06:40Z",
            "set_by": "crawler",
        }
        assert run("blocks", *at, "--crawl-id", "other").count("\n") == 2
        said = run("stats", *at, "--key", "b.test")
        assert "blocked        until 2099-12-03T16:53:20Z, by the operator\n" in said
        assert json.loads(run("stats", *at, "--key", "a.test", "--json"))["blocked_by"] == "crawler"
        assert json.loads(run("stats", *at, "--key", "c.test", "--json"))["blocked"] is False
    with SqliteFrontierStore(tmp_path / "frontier") as store:
        store.reserve_queues(["c.test"], "list")
    assert "fetch list  it is merged" in run("blocks", "--dir", tmp_path, "--key", "c.test")
