"""A client moves among the real servers of one frontier, as they are killed, frozen or cut off."""

import asyncio
import contextlib
import json
import time
from collections import Counter

import pytest
from redis import Redis

from frontier_client import FrontierError, FrontierUrl, KnownUrl
from frontier_client.grpc import wire
from frontier_client.settings import ConnectionSettings
from frontier_server import deadlines
from frontier_server.copying import copy
from frontier_server.postgres import driver
from frontier_server.settings import ServerSettings
from tests.command import FLUXCRAWL, ROOT, Running, fluxcrawl, free_port, settings
from tests.frontier_server.servers import ServerProcess, server_on_postgres
from tests.service.serving import Service
from tests.web import flat_site
from topology import SettingsError, clock

PAGE = FrontierUrl("http://a/", "a")
KEY = "urlfrontier.fallback.addresses"


def urls(key, count):
    return [FrontierUrl(f"http://{key}/{n}", key) for n in range(count)]


async def take(frontier):
    return await frontier.take(max_queues=0, max_per_queue=0, lease_s=600)


class Link:
    """Relays to a store. While it is cut, it holds what is sent, as a broken network does."""

    def __init__(self, port):
        self.port, self.is_whole = port, asyncio.Event()
        self.is_whole.set()

    async def relay(self, reader, writer):
        store_reader, store_writer = await asyncio.open_connection("127.0.0.1", self.port)
        with contextlib.suppress(asyncio.CancelledError):  # asyncio would log it at the test's end.
            await asyncio.gather(self.copy(reader, store_writer), self.copy(store_reader, writer))

    async def copy(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(65536):
                await self.is_whole.wait()
                writer.write(data)


@pytest.fixture(params=["redis", "postgres"])
def shared(request):
    """The settings of a frontier that several servers can share, and its store's port."""
    store = request.getfixturevalue(f"{request.param}_server")
    return request.getfixturevalue(f"in_{request.param}"), store.port


@pytest.fixture
async def own(shared, stack, tmp_path):
    """A server process that reaches its store through `own.link`."""
    config, store_port = shared
    link, port = Link(store_port), free_port()
    relay = await asyncio.start_server(link.relay, "127.0.0.1", 0)
    stack.callback(relay.close)
    stack.callback(link.is_whole.set)
    command = [*FLUXCRAWL, "frontier", "serve", "--address", f"127.0.0.1:{port}"]
    for key, value in config.items():
        relayed = value.replace(f":{store_port}", f":{relay.sockets[0].getsockname()[1]}")
        command += ["-c", f"{key}='{relayed}'"]
    server = ServerProcess(command, port, tmp_path / "own")
    server.link = link
    stack.callback(server.kill)
    await asyncio.to_thread(server.start)
    return server


def lose(server, fault):
    {"kill": server.kill, "freeze": server.freeze, "cut": server.link.is_whole.clear}[fault]()


@pytest.mark.parametrize("fault", ["kill", "freeze", "cut"])
async def test_a_client_moves_amid_writes_and_loses_nothing(own, shared, serve, connect, fault):
    frontier = connect(own.address, fallbacks=[await serve(shared[0])], timeout_s=3600)
    await frontier.discover([PAGE, *urls("blocked", 1), *urls("slow", 2)])
    await frontier.block("blocked", "DEFAULT", time.time() + 600)
    await frontier.set_delay("slow", "DEFAULT", 600)
    assert len(await frontier.take(max_queues=0, max_per_queue=1, lease_s=600)) == 2
    written, keys, finished = asyncio.Queue(), [], False

    async def write():
        while not finished:
            keys.append(key := f"host{len(keys)}")
            await frontier.discover(urls(key, 4))
            await frontier.update([KnownUrl(url, None) for url in urls(key, 2)])
            written.put_nowait(key)

    async def progress():
        for _ in range(written.qsize() + 20):
            await asyncio.wait_for(written.get(), 60)

    writers = asyncio.gather(*(write() for _ in range(4)))
    await progress()
    lose(own, fault)
    await progress()
    finished = True
    await writers
    waiting = [url.url for key in keys for url in urls(key, 4)[2:]]
    assert sorted(url.url for url in await take(frontier)) == sorted(waiting)


@pytest.mark.parametrize("fault", ["freeze", "cut"])
async def test_a_server_that_comes_back_does_not_end_a_newer_lease(
    own, shared, serve, connect, fault
):
    frontier = connect(own.address, fallbacks=[await serve(shared[0])])
    await frontier.discover([PAGE])
    assert await take(frontier) == [PAGE]
    lose(own, fault)
    await frontier.update([KnownUrl(PAGE, time.time() - 5)])
    assert await take(frontier) == [PAGE]

    own.thaw()
    own.link.is_whole.set()
    await connect(own.address).update([KnownUrl(urls("later", 1)[0], None)])
    assert await take(frontier) == []


def test_redis_itself_refuses_a_write_that_arrives_after_its_deadline(open_redis):
    with open_redis() as store:
        store.discover([PAGE])
        before = deadlines.DEADLINE.set(clock.now() - 1)
        with pytest.raises(deadlines.LateWriteError):
            store.update([KnownUrl(PAGE, None)])
        deadlines.DEADLINE.reset(before)
        assert store.stats().completed == 0


async def test_a_client_that_stood_still_stays_and_sends_again(serve, connect, in_redis):
    frontier = connect(await serve(in_redis), fallbacks=[await serve(in_redis)])
    reconnects = []
    frontier.on_reconnect(lambda: reconnects.append(True))
    await frontier.discover([PAGE, *urls("b", 1)])
    time.sleep(wire.WRITE_DEADLINE_S)
    await asyncio.gather(frontier.update([KnownUrl(PAGE, None)]), frontier.set_paused(True))
    assert (await frontier.stats()).completed == 1
    assert await frontier.paused()
    assert not reconnects


async def test_a_command_begins_on_a_fallback_and_fails_if_there_is_none(serve, connect, in_redis):
    down, also_down = (f"127.0.0.1:{free_port()}" for _ in range(2))
    frontier = connect(down, fallbacks=[also_down, await serve(in_redis)], fail_fast=True)
    assert await frontier.discover([PAGE]) == [True]
    with pytest.raises(FrontierError, match=f"cannot reach.*{also_down}"):
        await connect(down, fallbacks=[also_down], fail_fast=True).stats()


async def test_another_frontier_is_refused_at_the_start(serve, connect):
    frontier = connect(await serve(), fallbacks=[await serve()])
    with pytest.raises(FrontierError, match="hold different frontiers"):
        await frontier.discover([PAGE])


async def test_another_frontier_is_refused_once_the_own_server_is_up(serve, connect):
    port = free_port()
    frontier = connect(f"127.0.0.1:{port}", fallbacks=[await serve()])
    await frontier.stats()
    await serve(port=port)
    with pytest.raises(FrontierError, match="hold different frontiers"):
        async with asyncio.timeout(60):
            while await frontier.stats():
                await asyncio.sleep(0.1)


async def test_another_frontier_that_comes_up_later_is_passed_over(own, serve, connect, caplog):
    port = free_port()
    frontier = connect(own.address, fallbacks=[f"127.0.0.1:{port}"])
    await frontier.stats()
    stranger = connect(await serve(port=port))
    own.kill()
    discovery = asyncio.create_task(frontier.discover([PAGE]))
    async with asyncio.timeout(60):
        while "holds another frontier" not in caplog.text:
            await asyncio.sleep(0.05)
        await asyncio.to_thread(own.start)
        assert await discovery == [True]
    assert (await stranger.stats()).scheduled == 0


def wipe(config):
    if url := config.get("frontier.redis.url"):
        with Redis.from_url(url) as redis:
            redis.delete(*redis.keys(config["frontier.redis.prefix"] + "*"))
    else:
        with driver.connect(config["frontier.postgres.url"], "public") as sql:
            sql.execute(f"DROP SCHEMA {config['frontier.postgres.schema']} CASCADE")


async def test_clients_go_on_with_a_frontier_that_is_restored_from_a_copy(
    own, shared, serve, connect, tmp_path
):
    config, _ = shared
    [place], backup = ServerSettings.read(config).shared_stores, tmp_path / "backup"
    fallbacks = [await serve(config)]
    frontier = connect(own.address, fallbacks=fallbacks)
    await frontier.discover([PAGE])
    await asyncio.to_thread(copy, [place], [backup])
    own.kill()
    await asyncio.to_thread(wipe, config)
    await asyncio.to_thread(copy, [backup], [place])
    await asyncio.to_thread(own.start)
    async with asyncio.timeout(60):
        assert await take(frontier) == [PAGE]
        # The server that has stayed up agrees with the one that has not.
        assert (await connect(own.address, fallbacks=fallbacks).stats()).scheduled == 1


@pytest.mark.parametrize(
    ("addresses", "given", "expected"),
    [
        ("a", "b, c:9", {"a:7071": ["b:7071", "c:9"]}),
        (["a", "b"], ["b=c", "b:7071=d"], {"a:7071": [], "b:7071": ["c:7071", "d:7071"]}),
    ],
)
def test_each_node_has_its_own_fallbacks(addresses, given, expected):
    connection = ConnectionSettings.read({"urlfrontier.address": addresses, KEY: given})
    assert connection.fallbacks == expected


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (["c"], "as in a:7071=c:7071"),
        (["x=c"], "x:7071 is not in urlfrontier.address"),
        (["a=b"], "named for two nodes"),
        (["a=c", "b=c"], "named for two nodes"),
        (["a=http://c"], "is not an address"),
    ],
)
def test_a_fallback_must_be_of_one_node(given, complaint):
    with pytest.raises(SettingsError, match=complaint):
        ConnectionSettings.read({"urlfrontier.address": ["a", "b"], KEY: given})


def test_robots_pacing_is_allowed_with_fallbacks_but_not_with_shards():
    paced, own = ROOT / "configs/paced.flux", {"urlfrontier.address": "a:1"}
    fluxcrawl("check", paced, *settings(own | {KEY: ["b:1"]}))
    shards = settings({"urlfrontier.address": ["a:1", "b:1"]})
    assert KEY in fluxcrawl("check", paced, *shards, expect=2).stderr


async def test_a_crawl_and_its_commands_go_on_without_their_server(own, shared, serve, web, out):
    site = web.site(flat_site(40))
    servers = settings({"urlfrontier.address": own.address, KEY: [await serve(shared[0])]})
    pace = settings({"fetcher.server.delay": 0.05, "topology.workers": 1})
    # A hand-out that is lost with its server returns when its lease ends.
    pace += settings({"urlfrontier.delay.requestable": 30})
    with Running("crawl", site.url(), "--out", out, *pace, *servers) as crawl:
        await asyncio.to_thread(web.wait_until, lambda: len(site.paths) > 10)
        own.freeze()
        await asyncio.to_thread(crawl.finish)
    assert "Using the frontier server at" in crawl.log
    assert Counter(site.paths) == Counter(list(site.pages))
    stats = await asyncio.to_thread(fluxcrawl, "frontier", "stats", "--json", *servers)
    assert json.loads(stats.stdout)["completed"] == len(site.pages)


def test_a_job_of_the_service_goes_on_without_its_server(in_postgres, web, tmp_path):
    site, url = web.site(flat_site(30)), in_postgres["frontier.postgres.url"]
    schema = "-c", f"frontier.postgres.schema={in_postgres['frontier.postgres.schema']}"
    first, second = (server_on_postgres(tmp_path / name, url, *schema) for name in "ab")
    config = {"urlfrontier.address": first.address, KEY: [second.address]}
    config |= {"fetcher.server.delay": 0.05, "urlfrontier.delay.requestable": 30}
    with first, second, Service(tmp_path / "service", config=config) as service:
        job = service.api.create(site.url())
        web.wait_until(lambda: len(site.paths) > 10)
        first.kill()
        service.api.wait_for(job, timeout=120)
        assert len(service.api.export(job)) == len(site.pages)
        assert Counter(site.paths) == Counter(list(site.pages))
        service.api.wait_for(service.api.create(web.site(flat_site(1)).url()))
