"""The client against a server that misbehaves on purpose."""

import asyncio
import time

import grpc
import pytest

from frontier_client import FrontierError, FrontierUrl, KnownUrl
from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import queue_settings, wire
from frontier_client.grpc.health import ERRORS, UP
from tests.frontier_server.servers import free_port
from topology.metrics import REGISTRY

OK, SKIPPED, FAIL = pb.AckMessage.OK, pb.AckMessage.SKIPPED, pb.AckMessage.FAIL
A, B, C = (FrontierUrl(f"http://{key}/", key) for key in "abc")


class Puppet:
    """A server that is not ours. The test reads its puts, and writes their acks or does not."""

    def __init__(self):
        self.puts = asyncio.Queue()
        self.calls = []
        self.offers = []
        self.streams = {}
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"

    async def start(self, without=()):
        self.server = grpc.aio.server()
        handlers = {name: self._handler(name) for name in wire.METHODS if name not in without}
        self.server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(wire.SERVICE, handlers)]
        )
        self.server.add_insecure_port(self.address)
        await self.server.start()

    async def stop(self):
        await self.server.stop(None)

    async def received(self):
        return await asyncio.wait_for(self.puts.get(), 10)

    async def ack(self, message, *statuses):
        if isinstance(message, pb.URLItem):
            await self.streams["PutURLs"].write(pb.AckMessage(ID=message.ID, status=statuses[0]))
        else:
            await self.streams["PutDiscovered"].write(pb.BatchAck(ID=message.ID, statuses=statuses))

    def _handler(self, name):
        method = wire.METHODS[name]

        async def unary_unary(request, context):
            self.calls.append((name, request))
            return method.reply()

        async def unary_stream(request, context):
            self.calls.append((name, request))
            for info in self.offers:
                await context.write(info)

        async def stream_stream(requests, context):
            async for request in requests:
                self.streams[name] = context
                self.puts.put_nowait(request)

        return getattr(grpc, f"{method.shape}_rpc_method_handler")(
            locals()[method.shape], method.request.FromString, method.reply.SerializeToString
        )


@pytest.fixture
async def puppet():
    puppet = Puppet()
    await puppet.start()
    yield puppet
    await puppet.stop()


def take(frontier):
    return frontier.take(max_queues=1, max_per_queue=1, lease_s=10.5)


async def test_only_the_failed_and_unanswered_urls_of_a_batch_are_sent_again(puppet, connect):
    call = asyncio.create_task(connect(puppet.address).discover([A, B, C]))
    await puppet.ack(await puppet.received(), FAIL, SKIPPED)
    again = await puppet.received()
    assert [info.key for info in again.items] == ["a", "c"]
    await puppet.ack(again, OK, OK)
    assert await call == [True, False, True]
    assert ERRORS.values_in(REGISTRY)[puppet.address, "write"] == 1


async def test_an_ack_settles_only_its_own_message(puppet, connect):
    frontier = connect(puppet.address)
    discovery = asyncio.create_task(frontier.discover([A], batched=False))
    update = asyncio.create_task(frontier.update([KnownUrl(A, None)]))
    first, second = await puppet.received(), await puppet.received()
    await puppet.ack(pb.URLItem(ID=A.url), OK)
    await puppet.ack(first, OK)
    assert await discovery == [True]
    assert not update.done()
    await puppet.ack(second, OK)
    await update


async def test_an_update_waits_for_the_one_before_even_if_that_fails_and_is_cancelled(
    puppet, connect
):
    frontier = connect(puppet.address)
    older = asyncio.create_task(frontier.update([KnownUrl(A, 1)]))
    newer = asyncio.create_task(frontier.update([KnownUrl(A, 2), KnownUrl(B, 3)]))
    first, unrelated = await puppet.received(), await puppet.received()
    await puppet.ack(unrelated, OK)
    await puppet.ack(first, FAIL)
    repeated = await puppet.received()
    older.cancel()
    await frontier.paused()
    assert puppet.puts.empty()
    await puppet.ack(repeated, OK)
    last = await puppet.received()
    await puppet.ack(last, OK)
    await newer
    sent = (first, unrelated, repeated, last)
    assert [item.known.refetchable_from_date for item in sent] == [1, 3, 1, 2]


async def test_a_write_without_an_ack_is_sent_again_on_a_new_stream(puppet, connect):
    call = asyncio.create_task(connect(puppet.address, timeout_s=0.5).update([KnownUrl(A, None)]))
    await puppet.received()
    silent = puppet.streams["PutURLs"]
    await puppet.ack(await puppet.received(), OK)
    await call
    assert puppet.streams["PutURLs"] is not silent


async def test_unacked_batches_fall_back_when_an_older_server_takes_over(puppet, connect):
    call = asyncio.create_task(connect(puppet.address).discover([A, B]))
    await puppet.received()
    await puppet.stop()
    await puppet.start(without=["PutDiscovered"])
    for status in (OK, SKIPPED):
        item = await puppet.received()
        assert item.HasField("discovered")
        await puppet.ack(item, status)
    assert await call == [True, False]


async def test_an_idle_client_notices_a_restart_and_restores_its_orders_first(puppet, connect):
    frontier = connect(puppet.address)
    reconnected = asyncio.Event()
    frontier.on_reconnect(reconnected.set)
    await frontier.set_delay("a", "news", 9)
    await frontier.set_delay("a", "news", 2.1)
    await frontier.block("b", "news", 2_000_000_000.1)
    await frontier.block("over", "news", time.time() - 1)
    assert not reconnected.is_set()
    await puppet.stop()
    await puppet.start()
    puppet.calls.clear()
    await take(frontier)
    *before, (last, _) = puppet.calls
    assert last == "GetURLs"
    assert sorted((call for call in before if call[0] != "GetStats"), key=str) == [
        ("BlockQueueUntil", pb.BlockQueueParams(key="b", crawlID="news", time=2_000_000_001)),
        ("SetDelay", pb.QueueDelayParams(key="a", crawlID="news", delay_requestable=3)),
    ]
    await asyncio.wait_for(reconnected.wait(), 5)


async def test_a_late_frontier_is_waited_for_with_two_log_lines(connect, stack, caplog):
    puppet = Puppet()
    frontier = connect(puppet.address)
    withdrawn = asyncio.create_task(frontier.update([KnownUrl(A, None)]))
    call = asyncio.create_task(frontier.update([KnownUrl(B, None)]))
    async with asyncio.timeout(10):
        while ERRORS.values_in(REGISTRY).get((puppet.address, "connection"), 0) < 2:
            await asyncio.sleep(0.01)
    assert not frontier.available
    assert UP.values_in(REGISTRY)[puppet.address,] == 0
    withdrawn.cancel()
    await puppet.start()
    stack.push_async_callback(puppet.stop)
    item = await puppet.received()
    assert item.known.info.url == B.url
    await puppet.ack(item, OK)
    await call
    assert frontier.available
    assert UP.values_in(REGISTRY)[puppet.address,] == 1
    lost, back = (r.message for r in caplog.records if r.name == "frontier_client")
    assert f"{puppet.address} cannot be reached" in lost and "refused" in lost
    assert "is back" in back


async def test_closing_ends_the_calls_that_wait(connect):
    frontier = connect(f"127.0.0.1:{free_port()}")
    calls = [asyncio.create_task(call) for call in (take(frontier), frontier.discover([A]))]
    await asyncio.sleep(0)
    await frontier.close()
    for call in calls:
        with pytest.raises(FrontierError, match="is closed"):
            await call


async def test_failing_fast(puppet, connect):
    with pytest.raises(FrontierError, match=r"cannot reach the frontier at 127\.0\.0\.1.*refused"):
        await connect(f"127.0.0.1:{free_port()}", fail_fast=True).discover([A])
    call = asyncio.create_task(connect(puppet.address, fail_fast=True).discover([A]))
    for _ in range(3):
        await puppet.ack(await puppet.received(), FAIL)
    with pytest.raises(FrontierError, match="cannot store URLs"):
        await call


async def test_a_call_that_the_server_lacks_is_an_error_and_not_an_outage(puppet, connect):
    await puppet.stop()
    await puppet.start(without=["PurgeURLs"])
    frontier = connect(puppet.address)
    with pytest.raises(FrontierError, match="answered"):
        await frontier.purge(3)
    assert frontier.available


@pytest.mark.parametrize("key", ["my_site", "my^site", "_^"])
async def test_another_clients_url_is_reported_under_its_own_name(puppet, connect, key):
    puppet.offers = [pb.URLInfo(url=A.url, key=key, crawlID=key)]
    frontier = connect(puppet.address)
    (url,) = await take(frontier)
    call = asyncio.create_task(frontier.update([KnownUrl(url, None)]))
    item = await puppet.received()
    assert item.known.info == puppet.offers[0]
    await puppet.ack(item, OK)
    await call


async def test_loopback_is_reached_without_the_environments_proxy(puppet, connect, monkeypatch):
    monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{free_port()}")
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    assert await take(connect(puppet.address, fail_fast=True)) == []


@pytest.mark.parametrize(
    ("due", "sent"),
    [(None, 0), (0, 1), (99.9, 99), (100.5, 100), (100.6, 101), (1e30, wire.LAST_DATE)],
)
def test_dates_are_rounded_up_unless_they_are_due(due, sent):
    assert wire.date(due, now=100.5) == sent


def test_cached_queue_settings_are_bounded_and_keep_the_default_delay(monkeypatch):
    monkeypatch.setattr(queue_settings, "CAPACITY", 3)
    cache = queue_settings.QueueSettingCache()
    for key in ["", *"abcd"]:
        cache.set(queue_settings.QueueSetting("SetDelay", key, ""), 1)
    assert sorted(subject.key for subject, _ in cache.in_force()) == ["", "c", "d"]
