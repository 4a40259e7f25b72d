"""Our server as any URLFrontier client sees it, in raw messages."""

import asyncio
import gc
import logging
import os
import subprocess
import sys
import time
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from frontier_client import FrontierError, FrontierUrl, KnownUrl
from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import wire
from frontier_client.grpc.connection import GrpcConnection
from frontier_client.grpc.packed_batches import PackedBatch
from frontier_server.grpc.generation import ServerGeneration
from frontier_server.grpc.put_streams import PutHandler
from frontier_server.grpc.server import ServerSettings, serving
from frontier_server.sqlite.store import SqliteFrontierStore

OK, SKIPPED, FAIL = pb.AckMessage.OK, pb.AckMessage.SKIPPED, pb.AckMessage.FAIL
ROOT = Path(__file__).parents[2]


class Raw:
    def __init__(self, connection):
        self.rpc = connection.rpc

    async def __call__(self, name, **fields):
        call = self.rpc[name](wire.METHODS[name].request(**fields))
        streams = wire.METHODS[name].shape == "unary_stream"
        return [reply async for reply in call] if streams else await call

    async def put(self, *items, name="PutURLs"):
        """Half-closes, and so also shows that every ack comes before the stream ends."""
        return [ack async for ack in self.rpc[name](iter(items))]


@pytest.fixture
async def raw(serve, stack):
    connection = GrpcConnection(await serve(), None)
    stack.push_async_callback(connection.close)
    return Raw(connection)


def discovered(url, **info):
    return pb.URLItem(discovered={"info": {"url": url, **info}})


def known(url, date):
    return pb.URLItem(known={"info": {"url": url}, "refetchable_from_date": date})


async def test_a_completed_url_is_never_served(raw):
    assert await raw.put(known("http://a/", 0)) == [pb.AckMessage(ID="http://a/", status=OK)]
    assert await raw("GetURLs", key="a", crawlID="DEFAULT") == []


async def test_the_older_date_is_served_first(raw):
    now = int(time.time())
    await raw.put(known("http://a/new", now), known("http://a/old", now - 10000))
    assert await raw("GetURLs", key="a") == []  # A key needs a crawl id.
    served = await raw("GetURLs", key="a", crawlID="", max_urls_per_queue=2)
    assert [info.url for info in served] == ["http://a/old", "http://a/new"]


async def test_a_lease_is_counted_until_it_lapses(raw):
    acks = await raw.put(discovered("http://a/"), discovered("http://a/"))
    assert [ack.status for ack in acks] == [OK, SKIPPED]
    assert (await raw("ListQueues")).values == ["a"]
    request = {"key": "a", "crawlID": "DEFAULT", "max_urls_per_queue": 1, "delay_requestable": 1}
    assert len(await raw("GetURLs", **request)) == 1
    stats = await raw("GetStats")
    assert (stats.numberOfQueues, stats.inProcess) == (1, 1)
    assert await raw("GetURLs", **request) == []
    await asyncio.sleep(stats.counts["next_due_ms"] / 1000 - time.time() + 0.01)
    assert (await raw("GetStats")).inProcess == 0
    assert (await raw("DeleteQueue", key="a")).value == 1
    assert (await raw("GetStats")).numberOfQueues == 0


@pytest.mark.parametrize(
    "url", ["http://a.example?id=9", "https://a.example:8/", "a.example/x", "x://a.example&y://z"]
)
async def test_a_missing_key_is_the_host(raw, url):
    await raw.put(discovered(url))
    assert (await raw("GetStats", key="a.example")).size == 1


async def test_crawls_are_separate_and_the_empty_one_is_default(raw):
    assert (await raw("ListCrawls")).values == []
    await raw.put(*(discovered("http://a/", crawlID=name) for name in ("OWN", "", " ", "DEFAULT")))
    assert (await raw("ListCrawls")).values == ["DEFAULT", "OWN"]
    for asked, name in (("OWN", "OWN"), ("", "DEFAULT")):
        stats = await raw("GetStats", crawlID=asked)
        assert (stats.size, stats.numberOfQueues, stats.crawlID) == (1, 1, name)
        assert (await raw("DeleteCrawl", value=asked)).value == 1
        stats = await raw("GetStats", crawlID=asked)
        assert (stats.size, stats.crawlID) == (0, name)


async def test_a_batch_is_acked_by_position(raw):
    urls = ["http://a/", "http://a/", "", "http:///x", f"http://{'😀' * 128}/", "http://b/"]
    batch = pb.DiscoveredBatch(ID="x", items=[{"url": url} for url in urls])
    assert await raw.put(pb.DiscoveredBatch(), batch, name="PutDiscovered") == [
        pb.BatchAck(),
        pb.BatchAck(ID="x", statuses=[OK, SKIPPED, SKIPPED, SKIPPED, SKIPPED, OK]),
    ]
    assert await raw.put(pb.URLItem(ID="empty")) == [pb.AckMessage(ID="empty", status=SKIPPED)]


async def test_listings_are_paged(raw):
    batch = pb.DiscoveredBatch(items=[{"url": f"http://h{n:03}/"} for n in range(620)])
    await raw.put(batch, name="PutDiscovered")
    assert (await raw("ListQueues")).size == len(await raw("ListURLs")) == 100
    await raw("BlockQueueUntil", key="h000", time=2**64 - 1)
    assert (await raw("ListQueues", start=498, size=3)).values == ["h499", "h500", "h501"]
    assert len(await raw("ListURLs", start=600, size=2**31 - 1)) == 20


async def test_old_urls_can_be_purged_and_found_again(raw):
    await raw.put(known("http://a/", 0), discovered("http://b/"))
    created = (await raw("GetURLStatus", url="http://a/")).creation_date
    assert created == pytest.approx(time.time(), abs=10)
    assert (await raw("PurgeURLs", days=1)).value == 0
    await asyncio.sleep(0.002)
    assert (await raw("PurgeURLs", key="a")).value == 1
    assert (await raw.put(discovered("http://a/")))[0].status == OK


@pytest.mark.parametrize(
    ("name", "fields", "code"),
    [
        ("GetURLStatus", {"url": "http://a/"}, "NOT_FOUND"),
        ("GetURLStatus", {}, "INVALID_ARGUMENT"),
        ("SetCrawlLimit", {"limit": 1}, "INVALID_ARGUMENT"),
        ("SetLogLevel", {"level": 9}, "INVALID_ARGUMENT"),
    ],
)
async def test_bad_requests_get_their_status(raw, name, fields, code):
    with pytest.raises(grpc.aio.AioRpcError) as refusal:
        await raw(name, **fields)
    assert refusal.value.code().name == code


async def test_the_log_level_can_be_set(raw):
    await raw("SetLogLevel", package="tests.frontier.probe", level="WARN")
    assert logging.getLogger("tests.frontier.probe").level == logging.WARNING


async def test_the_cycles_that_grpc_leaves_do_not_pile_up(serve, connect, monkeypatch):
    monkeypatch.setattr("frontier_server.grpc.server.COLLECT_EVERY_CALLS", 20)
    client = connect(await serve())
    gc.collect()
    gc.disable()
    try:
        for _ in range(200):
            await client.paused()
        assert (
            sum(type(tracked).__name__ == "_HandlerCallDetails" for tracked in gc.get_objects())
            < 50
        )
    finally:
        gc.enable()


async def test_only_one_of_many_clients_passes_a_queues_gate(serve, connect):
    address = await serve({"frontier.queues": {"a": {"delay": 60}}})
    clients = [connect(address) for _ in range(8)]
    await clients[0].discover([FrontierUrl(f"http://a/{n}", "a") for n in range(50)])
    takes = [c.take(max_queues=1, max_per_queue=n, lease_s=9) for n, c in enumerate(clients, 1)]
    assert sum(map(bool, await asyncio.gather(*takes))) == 1


async def test_a_stream_is_not_read_beyond_its_window_and_puts_share_a_commit(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("frontier_server.grpc.put_streams.UNACKED_URLS", 7)
    read = []

    async def endless():
        while True:
            read.append(discovered(f"http://a/{len(read)}"))
            yield read[-1]

    with SqliteFrontierStore(tmp_path) as store:
        acks = PutHandler(store, ServerGeneration(store)).put_urls(endless())
        await anext(acks)
        assert len(read) == store.stats().scheduled == 7
        await acks.aclose()


async def test_a_storage_error_fails_the_puts_until_it_is_over(raw, monkeypatch):
    def full(*arguments):
        raise FrontierError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(SqliteFrontierStore, "update", full)
        assert [ack.status for ack in await raw.put(known("http://a/", 5))] == [FAIL]
    assert [ack.status for ack in await raw.put(known("http://a/", 5))] == [OK]


async def test_the_manifest_gives_priorities_and_limits(serve, connect):
    queues = {"vip": {"priority": 5, "limit": 0}}
    frontier = connect(await serve({"frontier.default.limit": 1, "frontier.queues": queues}))
    await frontier.update([KnownUrl(FrontierUrl("done", key), None) for key in ("full", "vip")])
    await frontier.discover([FrontierUrl("next", key) for key in ("full", "plain", "vip")])
    taken = await frontier.take(max_queues=0, max_per_queue=0, lease_s=9)
    assert [url.key for url in taken] == ["vip", "plain"]


async def test_health_and_reflection(serve):
    async with grpc.aio.insecure_channel(await serve(), [("grpc.enable_http_proxy", 0)]) as channel:
        for service in ("", wire.SERVICE):
            request = health_pb2.HealthCheckRequest(service=service)
            reply = await health_pb2_grpc.HealthStub(channel).Check(request)
            assert reply.status == reply.SERVING
        request = reflection_pb2.ServerReflectionRequest(file_containing_symbol=wire.SERVICE)
        call = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo([request])
        (reply,) = [reply async for reply in call]
        assert b"PutDiscovered" in reply.file_descriptor_response.file_descriptor_proto[0]


async def test_a_port_or_directory_in_use_is_refused(tmp_path):
    async with serving(tmp_path / "one", "127.0.0.1", 0, ServerSettings()) as address:
        port = int(address.rpartition(":")[2])
        with pytest.raises(FrontierError, match=f"cannot listen on {address}: Address already in"):
            await serving(tmp_path / "two", "127.0.0.1", port, ServerSettings()).__aenter__()
        with pytest.raises(FrontierError, match="in use by another server"):
            await serving(tmp_path / "one", "127.0.0.1", 0, ServerSettings()).__aenter__()


def test_the_generated_code_is_current(tmp_path):
    pytest.importorskip("grpc_tools")
    environment = os.environ | {"PYTHON": sys.executable}
    subprocess.run([ROOT / "scripts/generate-proto", tmp_path], env=environment, check=True)
    # The rest of the file changes with the version of protoc.
    fresh = (tmp_path / "frontier_client/urlfrontier_pb2.py").read_text().splitlines()
    descriptor = next(line for line in fresh if "AddSerializedFile" in line)
    assert descriptor in Path(pb.__file__).read_text(), "run scripts/generate-proto"
    methods = [method for method in wire.METHODS.values() if method.service == wire.SERVICE]
    assert (len(methods), len(pb.DESCRIPTOR.message_types_by_name)) == (19, 28)


async def test_batches_that_share_a_message_each_get_their_own_answers(serve, connect, monkeypatch):
    def counted(batch):
        sizes.append(len(unpack(batch)))
        return unpack(batch)

    sizes, unpack = [], PackedBatch.urls
    monkeypatch.setattr(PackedBatch, "urls", counted)
    frontier = connect(await serve())
    one, two = FrontierUrl("http://a/1", "", " ", {"k": ["é"]}), FrontierUrl("http://a/2", "a")
    calls = [one], [two, one, FrontierUrl("", "a")], [two], [FrontierUrl("http://a/3", "a")]
    answers = await asyncio.gather(*map(frontier.discover, calls))
    assert answers == [[True], [True, False, False], [False], [True]]
    assert set(sizes) == {6}
    assert (await frontier.lookup(one.url)).known.info.metadata == one.metadata

    large = [FrontierUrl(f"http://b/{n}", "b", metadata={"k": ["x" * 2**21]}) for n in range(3)]
    assert await asyncio.gather(*(frontier.discover([url]) for url in large)) == [[True]] * 3


async def test_a_damaged_packed_batch_is_refused(raw):
    with pytest.raises(grpc.aio.AioRpcError) as refusal:
        await raw.put(PackedBatch("1", b"\x91\x01"), name="PutPacked")
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
