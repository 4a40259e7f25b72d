"""What only the frontier in Redis can do, or get wrong."""

import contextlib

import pytest
from redis import Redis

from frontier_client import FrontierError, FrontierUrl
from frontier_server.backends import open_store
from frontier_server.redis.bloom import BloomFilter
from frontier_server.settings import RedisFrontierSettings
from tests.command import FAST, Running, fetched, fluxcrawl, free_port, settings
from tests.crawlstore.external.servers import service
from tests.frontier_server.servers import server_on_redis
from tests.frontier_server.test_store import Clock, crowd, take, urls
from tests.gate import Gate
from tests.web import page


@pytest.fixture
def redis(redis_server):
    with Redis(*redis_server.address.split(":")) as client:
        yield client


def test_a_wrong_or_stale_filter_neither_loses_nor_repeats_a_url(open_redis):
    with open_redis() as crammed, open_redis() as other:
        crammed._bloom = BloomFilter(words=1)
        assert all(crammed.discover(urls("a", 300)))
        assert all(crammed.discover(urls("b", 5)))
        assert not any(other.discover(urls("ab", 5)))
        other.delete_queues(["b"], "DEFAULT")
        assert crammed.discover(urls("ab", 1)) == [False, True]
        assert len(take(other)) == 301


def commands(redis, only=""):
    counts = redis.info("commandstats")
    return sum(figures["calls"] for name, figures in counts.items() if name.endswith(only))


def test_the_filter_saves_the_look_ups_of_new_urls(open_redis, redis):
    with open_redis() as store:
        before = commands(redis, "zscore")
        store.discover(urls("a", 100))
        assert commands(redis, "zscore") == before
        store.discover(urls("a", 100))
        assert commands(redis, "zscore") == before + 100


def test_a_hand_out_costs_the_same_however_many_queues_wait(in_redis, open_redis, redis):
    def cost(size):
        in_redis["frontier.redis.prefix"] += "x"
        with open_redis(clock := Clock()) as store:
            crowd(store, clock, size)
            before = commands(redis)
            assert [url.key for url in take(store, 5, 2, crawl_id="DEFAULT")] == ["open"] * 2
            assert store.next_due("DEFAULT") == clock.now + 30
            assert len(take(store, 3, 2)) == 3
            return commands(redis) - before

    assert cost(300) == cost(10)


def test_names_of_any_spelling_stay_apart_and_deleting_leaves_no_keys(open_redis, in_redis, redis):
    found = [FrontierUrl("u:\0é", "b:c", "a"), FrontierUrl("u:\0é", "c", "ab:", {"é": ["\0"]})]
    with open_redis() as store:
        assert store.discover(found) == [True, True]
        assert take(store) == found
        assert [store.delete_queues([queue.key], queue.crawl_id) for queue in found] == [1, 1]
    prefix = in_redis["frontier.redis.prefix"]
    assert {key.decode() for key in redis.keys(f"{prefix}*")} == {
        prefix + name for name in ("format", "identity", "1:state", "1:clock", "1:writes")
    }


def test_another_format_is_refused_and_lost_data_is_no_empty_frontier(open_redis, in_redis, redis):
    key = in_redis["frontier.redis.prefix"] + "format"
    with open_redis() as store:
        redis.delete(key)
        with pytest.raises(FrontierError, match="no longer has the frontier"):
            store.stats()
    redis.set(key, 2)
    with pytest.raises(FrontierError, match="has format 2"):
        open_redis()


def test_a_redis_that_can_lose_urls_gets_a_warning(in_redis, redis, caplog):
    def warnings(fsync, policy):
        redis.config_set("appendfsync", fsync, "maxmemory-policy", policy)
        caplog.clear()
        with open_store(RedisFrontierSettings.read(in_redis)):
            return caplog.text

    assert not warnings("always", "noeviction")
    assert "can lose URLs" in warnings("no", "noeviction")


def test_the_password_stays_out_of_messages(redis_server):
    for address in (f"me:hunter2@{redis_server.address}", f"me:hunter2@127.0.0.1:{free_port()}"):
        where = ["--address", "127.0.0.1:0", "-c", f"frontier.redis.url=redis://{address}"]
        said = fluxcrawl("frontier", "serve", *where, "--log-level", "debug", expect=1).stderr
        assert "frontier.redis.url" in said
        assert "hunter2" not in said


def test_a_crawl_outlives_redis_and_one_of_two_servers(web, tmp_path):
    paths = [f"/{n}" for n in range(120)]
    site = web.site({path: page(*paths[2 * n + 1 : 2 * n + 3]) for n, path in enumerate(paths)})
    gate = Gate(site)
    with contextlib.ExitStack() as stack:
        redis = stack.enter_context(service("redis", tmp_path / "redis"))
        servers = [stack.enter_context(server_on_redis(tmp_path / n, redis.address)) for n in "ab"]

        def crawl(server):
            config = {"urlfrontier.address": server.address, "urlfrontier.delay.requestable": 4}
            options = [*FAST, *settings(config | {"topology.workers": 1})]
            out = ["--out", server.directory]
            return stack.enter_context(Running("crawl", site.url("/0"), *out, *options))

        survivor, stranded = map(crawl, servers)
        gate.advance(25)
        redis.kill()
        gate.allow(0)
        for each in (survivor, stranded):
            each.wait_for_log("does not answer")
        redis.start()
        gate.advance(35)
        servers[1].kill()
        gate.open()
        survivor.finish()
    assert fetched(tmp_path / "a", tmp_path / "b") == {site.url(path) for path in paths}
