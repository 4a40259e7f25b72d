import asyncio
import time

import pytest

from crawlkit.metadata import FrontierLocation, without_location
from frontier_client import FrontierUrl, KnownUrl
from spouts import FrontierSpout, outages
from spouts.frontier import FrontierSpoutSettings
from tests.bolts.recording import settle
from topology import Failure
from topology.records import TIMED_OUT
from topology.settings import SettingsError

URL = FrontierUrl("http://a.test/", "a.test")
CRASH = Failure("parser: ValueError", own_fault=True)
OUTAGE = Failure("store: out of reach", own_fault=False)


@pytest.fixture
def no_brake(monkeypatch):
    monkeypatch.setattr(outages, "FIRST_PAUSE_S", 0)


@pytest.fixture
async def spout(start, frontier):
    await frontier.discover([URL])
    return await start(FrontierSpout, wired=["status"])


async def fill(frontier, hosts, each, crawl="DEFAULT"):
    names = [(f"h{host}.test", number) for host in range(hosts) for number in range(each)]
    await frontier.discover([FrontierUrl(f"http://{name}/{n}", name, crawl) for name, n in names])


def test_defaults():
    settings = FrontierSpoutSettings.read({})
    assert settings.frontier.nodes == ["localhost:7071"]
    assert (settings.hand_outs.max_queues, settings.hand_outs.per_queue) == (10, 10)


def test_a_blank_crawl_id_is_refused():
    with pytest.raises(SettingsError, match="crawlid is blank"):
        FrontierSpoutSettings.read({"urlfrontier.crawlid": " "})


async def test_it_takes_what_the_settings_and_the_room_allow(start, frontier):
    await fill(frontier, hosts=5, each=5)
    config = {"urlfrontier.max.buckets": 3, "urlfrontier.max.urls.per.bucket": 2}
    spout = await start(FrontierSpout, config)
    assert [len(await spout.poll(room)) for room in (100, 1, 100, 100)] == [6, 1, 3, 0]


async def test_it_asks_again_without_a_pause(start, frontier):
    await fill(frontier, hosts=1, each=30)
    spout = await start(FrontierSpout, {"urlfrontier.max.urls.per.bucket": 1})
    for _ in range(30):
        (message,) = await spout.poll(10)
        await frontier.update([KnownUrl(FrontierUrl(message.output.url, "h0.test"), None)])
        spout.ack(message.id, "FETCHED")
    assert await spout.exhausted()


@pytest.mark.parametrize(("named", "read"), [(None, {"news", "blogs"}), ("news", {"news"})])
async def test_it_reads_the_named_crawl_or_all(start, frontier, named, read):
    for crawl in ("news", "blogs"):
        await fill(frontier, 1, 1, crawl)
    messages = await (await start(FrontierSpout, {"urlfrontier.crawlid": named})).poll(100)
    assert {FrontierLocation.of(message.output.metadata) for message in messages} == {
        FrontierLocation("h0.test", url) for url in read
    }


async def test_tasks_that_share_a_frontier_name_its_queues_alike(start, frontier):
    await frontier.discover([URL])
    (message,) = await (await start(FrontierSpout, task=1, tasks=2)).poll(10)
    assert FrontierLocation.of(message.output.metadata) == FrontierLocation("a.test", "DEFAULT", 0)


async def test_an_answer_that_another_client_stored_is_dropped(start, frontier):
    stored = {"fetch.statusCode": ["429"], "protocol.retry-after": ["60"], "Lang": ["en"]}
    await frontier.discover([FrontierUrl(URL.url, URL.key, metadata=stored)])
    (message,) = await (await start(FrontierSpout)).poll(10)
    assert without_location(message.output.metadata) == {"lang": ["en"]}


@pytest.mark.parametrize(
    ("config", "seconds"), [({}, 30), ({"urlfrontier.delay.requestable": 7}, 7)]
)
async def test_a_tuple_does_not_outlive_its_lease(start, frontier, config, seconds):
    await frontier.discover([URL])
    spout, began = await start(FrontierSpout, config), time.time()
    (message,) = await spout.poll(10)
    assert message.timeout_s == seconds
    assert began - 1 < await frontier.next_due() - seconds < time.time() + 1


async def test_a_url_in_flight_is_not_emitted_again(spout, frontier):
    (message,) = await spout.poll(10)
    await frontier.release_leases()
    assert await spout.poll(10) == []
    await frontier.update([KnownUrl(URL, None)])
    spout.ack(message.id, "FETCHED")
    assert await spout.poll(10) == []
    assert await spout.exhausted()


async def test_a_url_that_finishes_while_it_is_handed_out_again_is_not_emitted(spout, frontier):
    (message,) = await spout.poll(10)
    await frontier.release_leases()
    async with frontier.withholding("take"):
        polling = asyncio.create_task(spout.poll(10))
        await settle()
        await frontier.update([KnownUrl(URL, None)])
        spout.ack(message.id, "FETCHED")
    assert await polling == []


@pytest.mark.parametrize(
    ("note", "metadata"), [("postponed", {}), ("FETCH_ERROR", {"fetch.retry.count": ["1"]})]
)
async def test_a_hand_out_that_overtakes_the_ack_is_not_left_to_lapse(
    spout, frontier, note, metadata
):
    (message,) = await spout.poll(10)
    await frontier.update([KnownUrl(FrontierUrl(URL.url, URL.key, metadata=metadata), 1)])
    assert await spout.poll(10) == []
    spout.ack(message.id, note)
    (again,) = await spout.poll(10)
    assert without_location(again.output.metadata) == metadata


async def test_a_lease_that_ends_just_before_its_tree_is_not_left_to_lapse(
    no_brake, spout, frontier
):
    (message,) = await spout.poll(10)
    await frontier.release_leases()
    assert await spout.poll(10) == []
    spout.fail(message.id, TIMED_OUT)
    assert len(await spout.poll(10)) == 1


async def test_a_url_that_keeps_crashing_a_bolt_is_reported_as_an_error(spout):
    for _ in range(3):
        (message,) = await spout.poll(10)
        assert message.output.url == URL.url
        spout.fail(message.id, CRASH)
    (message,) = await spout.poll(10)
    verdict = message.output.record
    assert (verdict.status, verdict.detail) == ("ERROR", CRASH.reason)


async def test_a_url_that_gets_no_status_is_reported_as_an_error(spout):
    (message,) = await spout.poll(10)
    spout.ack(message.id, "")
    (message,) = await spout.poll(10)
    assert (message.output.record.status, message.output.record.reason) == ("ERROR", "no status")


async def test_without_a_status_stream_the_spout_retires_it_itself(start, frontier):
    await frontier.discover([URL])
    spout = await start(FrontierSpout)
    (message,) = await spout.poll(10)
    spout.ack(message.id, "")
    assert not await spout.exhausted()
    assert await spout.poll(10) == []
    assert (await frontier.stats()).completed == 1


async def time_out(spout, frontier, times):
    for _ in range(times):
        (message,) = await spout.poll(10)
        assert message.output.url == URL.url
        spout.fail(message.id, TIMED_OUT)
        await frontier.release_leases()


async def test_a_url_that_keeps_timing_out_is_set_aside_without_an_error(no_brake, spout, frontier):
    await time_out(spout, frontier, 3)
    assert await spout.poll(10) == []
    (message,) = await spout.poll(10)
    verdict = message.output.record
    assert (verdict.status, verdict.reason) == ("FETCH_ERROR", "processing timed out")
    assert verdict.fault != "url"


async def test_time_outs_in_outages_of_the_frontier_do_not_add_up(no_brake, spout, frontier):
    for _ in range(5):
        await time_out(spout, frontier, 1)
        for callback in frontier.reconnect_callbacks:
            callback()


async def test_an_outage_counts_against_no_url(no_brake, spout):
    for _ in range(10):
        (message,) = await spout.poll(10)
        assert without_location(message.output.metadata) == {}
        spout.fail(message.id, OUTAGE)


async def test_an_outage_pauses_the_spout_without_ending_the_crawl(spout, monkeypatch):
    monkeypatch.setattr(outages, "FIRST_PAUSE_S", 30)
    (message,) = await spout.poll(10)
    spout.fail(message.id, OUTAGE)
    assert await spout.poll(10) == []
    assert not await spout.exhausted()


@pytest.mark.parametrize(("due_in", "exhausted"), [(300, False), (900, True)])
async def test_it_is_exhausted_when_nothing_is_due_soon(spout, frontier, due_in, exhausted):
    await frontier.update([KnownUrl(URL, time.time() + due_in)])
    assert await spout.exhausted() is exhausted


async def test_it_is_not_exhausted_while_another_crawler_holds_a_url(spout, frontier):
    await frontier.take(max_queues=1, max_per_queue=1, lease_s=3600)
    assert not await spout.exhausted()


async def test_a_failure_does_not_reset_the_page_limit(start, frontier):
    await fill(frontier, hosts=1, each=10)
    spout = await start(FrontierSpout, {"crawl.max.pages": 3})
    *done, failed = await spout.poll(10)
    for message in done:
        revisit = KnownUrl(FrontierUrl(message.output.url, "h0.test"), time.time() + 3600)
        await frontier.update([revisit])
        spout.ack(message.id, "FETCHED")
    spout.fail(failed.id, CRASH)
    assert len(await spout.poll(10)) == 1
