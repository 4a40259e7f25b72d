"""A frontier keeps what it confirmed, and one that is restored from a backup loses no page."""

import asyncio
import os
import shutil
import threading

import pytest
from redis import Redis

from frontier_client import FrontierError, FrontierUrl, KnownUrl
from frontier_server.access import FrontierClients, FrontierSettings
from frontier_server.backends import open_store
from frontier_server.grpc.put_streams import FULL_GROUP
from frontier_server.settings import RedisFrontierSettings
from tests.command import FAST, Running, fetched, settings
from tests.frontier_server.servers import our_server
from tests.web import page

PAGE, LINK = FrontierUrl("http://a/", "a"), FrontierUrl("http://a/link", "a", metadata={"n": ["1"]})
FULL, NORMAL = 2, 1


@pytest.fixture
def redis(redis_server):
    with Redis("127.0.0.1", redis_server.port) as client:
        yield client
        client.config_set("maxmemory-policy", "noeviction", "appendonly", "yes")


@pytest.mark.parametrize("count", [1, FULL_GROUP])
async def test_a_put_is_acked_only_once_it_is_on_disk(serve, connect, monkeypatch, count):
    def fsync(file):
        syncs.append(file)
        if len(syncs) == 1:
            raise OSError("the disk has failed")

    syncs, frontier = [], connect(await serve())
    monkeypatch.setattr(os, "fsync", fsync)
    await frontier.discover([FrontierUrl(f"http://a/{n}", "a") for n in range(count)])
    assert len(syncs) == 2


def test_a_server_syncs_what_it_confirms_but_no_lease(tmp_path):
    def level():
        with store._db.reading() as sql:
            return sql.execute("PRAGMA synchronous").fetchone()[0]

    with open_store(tmp_path) as store:
        store.discover([PAGE])
        assert level() == FULL
        store.take(max_queues=1, max_per_queue=1, lease_s=9)
        assert level() == NORMAL
        with store.transaction():
            store.update([KnownUrl(PAGE, None)])
        assert level() == FULL


async def test_an_embedded_frontier_syncs_its_log_when_asked(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.fstat(file).st_ino))
    frontiers = FrontierClients(FrontierSettings.read({"urlfrontier.embedded.path": str(tmp_path)}))
    await frontiers[0].discover([PAGE])
    frontiers[0].flush()
    assert synced == [(tmp_path / "frontier.sqlite-wal").stat().st_ino]
    await frontiers.close()


async def test_all_clients_hear_of_a_redis_restored_behind_its_server(
    serve, connect, in_redis, redis
):
    def keys():
        return redis.keys(f"{in_redis['frontier.redis.prefix']}*")

    address, events = await serve(in_redis), []
    writer, reader, late = connect(address), connect(address), connect(address)
    for name, client in {"writer": writer, "reader": reader, "late": late}.items():
        client.on_reconnect(lambda name=name: events.append(name))
        await client.discover([PAGE])
    backup = {key: redis.dump(key) for key in keys()}
    await writer.discover([LINK])
    await writer.set_limit("a", "DEFAULT", 1)
    redis.delete(*keys())
    for key, value in backup.items():
        redis.restore(key, 0, value)

    await late.stats()
    assert events == ["late"]
    await reader.stats()
    assert events == ["late", "reader"]
    await asyncio.wait_for(writer.update([KnownUrl(PAGE, None)]), 60)
    assert events == ["late", "reader", "writer"]
    assert await reader.discover([LINK]) == [True]
    assert await reader.take(max_queues=0, max_per_queue=0, lease_s=9) == []  # The limit is back.


@pytest.mark.parametrize(
    ("setting", "value", "complaint"),
    [("maxmemory-policy", "allkeys-lru", "may evict"), ("appendonly", "no", "append-only file")],
)
def test_a_redis_that_cannot_keep_data_is_not_used(
    in_redis, redis, monkeypatch, setting, value, complaint
):
    monkeypatch.setattr("frontier_server.redis.script.CHECK_EVERY_S", 0)
    place = RedisFrontierSettings.read(in_redis)
    with open_store(place) as store:
        redis.config_set(setting, value)
        with pytest.raises(FrontierError, match=complaint):
            store.discover([PAGE])
    with pytest.raises(FrontierError, match=complaint), open_store(place):
        pass


def test_a_crawl_is_whole_after_its_frontier_was_restored_from_a_backup(web, tmp_path):
    pages = {"/": page(*(f"/{n}" for n in range(6)))}
    for n in range(6):
        pages[f"/{n}"] = page(*(f"/{n}/{leaf}" for leaf in range(7)))
        pages |= {f"/{n}/{leaf}": page() for leaf in range(7)}
    backed_up, restored, site = threading.Event(), threading.Event(), web.site()

    def answer(handler):
        if handler.path == "/":
            backed_up.wait(60)
        elif len(site.paths) > 12:
            restored.wait(60)
        return pages.get(handler.path, page())

    site.default = answer
    with our_server(tmp_path / "frontier") as server:
        config = {"urlfrontier.address": server.address, "urlfrontier.delay.requestable": 6}
        options = [*FAST, *settings(config | {"topology.workers": 1})]
        with Running("crawl", site.url(), "--out", tmp_path / "out", *options) as crawl:
            web.wait_until(lambda: site.paths)
            server.freeze()
            shutil.copytree(server.directory, tmp_path / "backup")
            server.thaw()
            backed_up.set()
            web.wait_until(lambda: len(site.paths) > 12)
            server.kill()
            shutil.rmtree(server.directory)
            (tmp_path / "backup").rename(server.directory)
            server.start()
            restored.set()
            crawl.finish()
    assert len(pages) == 49
    assert fetched(tmp_path / "out") == set(map(site.url, pages))
