import shutil
import time

import pytest

from bolts import QueueRegulatorBolt, StatusUpdaterBolt
from crawlkit.fetching.politeness import PolitenessSettings, RobotsPacingSettings
from crawlkit.fetching.queue_delays import QueueDelays
from crawlkit.metadata import FrontierLocation
from crawlkit.records import Postponed, QueueSignal
from frontier_client import FrontierUrl
from frontier_client.grpc.remote import RemoteFrontier
from tests.bolts.recording import give, handled, settle
from tests.frontier_server.servers import our_server

PACED = {"urlfrontier.robots.crawl.delay.enabled": True}
NO_JITTER = {"urlfrontier.backoff.jitter": 0}


def delay(seconds, key="a.test"):
    return QueueSignal(key, {"robots.crawl.delay": [str(seconds)]})


def busy(seconds, key="a.test"):
    return QueueSignal(key, {"fetch.statuscode": ["429"], "protocol.retry-after": [str(seconds)]})


async def served(frontier):
    urls = await frontier.take(max_queues=10, max_per_queue=10, lease_s=60)
    return {(url.crawl_id, url.key) for url in urls}


async def test_a_signal_is_acked_only_once_its_block_is_in_place(start, frontier):
    regulator, began = await start(QueueRegulatorBolt, NO_JITTER), time.time()
    async with frontier.withholding("block"):
        ticket = give(regulator, busy(120))
        await frontier.received("block")
        await settle()
        assert not ticket.acked
    await ticket.finished()
    assert began + 120 <= frontier.sent("block")[0] <= time.time() + 120


async def test_a_block_holds_only_the_queue_that_the_url_came_from(start, frontier):
    queues = {("news", "stored-key"), ("news", "a.test"), ("DEFAULT", "stored-key")}
    await frontier.discover([FrontierUrl("http://a.test/", key, crawl) for crawl, key in queues])
    metadata = FrontierLocation("stored-key", "news").stamp(busy(120).metadata)
    await handled(await start(QueueRegulatorBolt), QueueSignal("stored-key", metadata, "news"))
    assert await served(frontier) == queues - {("news", "stored-key")}


async def test_the_longest_possible_block_reaches_a_server(start, server):
    config = {"urlfrontier.address": server.address, "urlfrontier.max.retry.after": -1}
    async with RemoteFrontier(server.address) as other:
        await other.discover(
            [FrontierUrl(f"http://{host}/", host) for host in ("a.test", "b.test")]
        )
        await handled(await start(QueueRegulatorBolt, config), busy(9223372036854775))
        assert await served(other) == {("DEFAULT", "b.test")}


@pytest.mark.parametrize(
    ("config", "signal"),
    [
        (PACED, busy(120, "_DEFAULT_")),
        (PACED, delay(120, "_DEFAULT_")),
        (PACED, QueueSignal("a.test", {})),
        *((PACED, delay(value)) for value in (0, -5, "abc", 1.5, 2**63)),
        ({}, delay(120)),
    ],
)
async def test_signals_that_ask_for_nothing(start, frontier, config, signal):
    await handled(await start(QueueRegulatorBolt, config), signal)
    assert frontier.calls == []


async def test_only_a_higher_delay_is_sent(start, frontier):
    regulator = await start(QueueRegulatorBolt, PACED)
    for seconds in (120, 120, 60, 180):
        await handled(regulator, delay(seconds))
    assert frontier.sent("delay") == [120, 180]


async def test_a_delay_is_capped(start, frontier):
    regulator = await start(QueueRegulatorBolt, PACED | {"urlfrontier.robots.delay.max.secs": 3600})
    await handled(regulator, delay(86400))
    assert frontier.sent("delay") == [3600]


@pytest.mark.parametrize("later", [120, 60])
def test_after_the_window_an_equal_or_lower_delay_is_sent(later):
    delays = QueueDelays(RobotsPacingSettings(enabled=True))
    assert delays.to_send("queue", delay(120).metadata, 0) == 120
    assert delays.to_send("queue", delay(later).metadata, 1799) is None
    assert delays.to_send("queue", delay(later).metadata, 1801) == later


async def test_of_the_delays_that_arrive_during_a_call_the_highest_follows(start, frontier):
    regulator = await start(QueueRegulatorBolt, PACED)
    async with frontier.withholding("delay"):
        tickets = [give(regulator, delay(120))]
        await frontier.received("delay")
        tickets += [give(regulator, delay(seconds)) for seconds in (60, 180)]
    for ticket in tickets:
        await ticket.finished()
    assert frontier.sent("delay") == [120, 180]


async def test_a_delay_that_meets_an_outage_is_applied_and_outranks_a_lower_one(start, tmp_path):
    with our_server(tmp_path / "server") as server:
        regulator = await start(QueueRegulatorBolt, PACED | {"urlfrontier.address": server.address})
        await handled(regulator, delay(120))
        server.kill()
        higher = give(regulator, delay(180))
        await handled(regulator, delay(120))
        assert not higher.acked
        server.start()
        await higher.finished()
        assert await learnt_delay(server) == pytest.approx(180, abs=25)


async def test_a_server_that_forgot_everything_gets_delays_and_blocks_again(start, tmp_path):
    with our_server(tmp_path / "server") as server:
        regulator = await start(QueueRegulatorBolt, PACED | {"urlfrontier.address": server.address})
        await handled(regulator, delay(180))
        await handled(regulator, busy(3600, "b.test"))
        server.kill()
        shutil.rmtree(server.directory)
        server.start()
        await handled(regulator, busy(1, "c.test"))  # Its ack shows that we are connected again.
        async with RemoteFrontier(server.address) as other:
            await other.discover([FrontierUrl("http://b.test/", "b.test")])
            assert await served(other) == set()
        assert await learnt_delay(server) == pytest.approx(180, abs=25)


async def learnt_delay(server):
    async with RemoteFrontier(server.address) as other:
        await other.discover([FrontierUrl(f"http://a.test/{digit}", "a.test") for digit in "12"])
        assert await other.take(max_queues=1, max_per_queue=1, lease_s=1)
        return await other.next_due() - time.time()


async def test_a_url_that_is_handed_back_does_not_cut_a_longer_block_short(start, frontier):
    regulator = await start(QueueRegulatorBolt)
    updater = await start(StatusUpdaterBolt, wired=["queue"])
    await handled(regulator, busy(3600))

    handed_back = give(updater, Postponed("http://a.test/", {}, time.time() + 20))
    await handled(regulator, *handed_back.emitted)
    handed_back.release()
    await handed_back.finished()
    assert await frontier.next_due() > time.time() + 3000


async def test_a_short_retry_after_does_not_cut_the_wait_for_a_hosts_turn(start, frontier):
    regulator, until = await start(QueueRegulatorBolt), time.time() + 500
    updater = await start(StatusUpdaterBolt, wired=["queue"])
    handed_back = give(updater, Postponed("http://a.test/", {}, until))
    await handled(regulator, *handed_back.emitted)
    await handled(regulator, busy(5))
    assert frontier.sent("block") == [until, until]


@pytest.mark.parametrize(
    ("asked", "signal", "cut_to"), [(10, None, 10), (30, None, 30), (30.5, 31, 30), (120, 120, 30)]
)
def test_a_crawl_delay_above_the_forced_limit_is_signalled(asked, signal, cut_to):
    forced = {"fetcher.max.crawl.delay.force": True}
    assert PolitenessSettings.read(forced).excess(asked) == signal
    assert PolitenessSettings.read(forced).delay_for(asked) == cut_to
    # A frontier spaces hand-outs, so only the fetcher can keep two requests apart.
    assert PolitenessSettings.read(forced | PACED).delay_for(asked) == asked
