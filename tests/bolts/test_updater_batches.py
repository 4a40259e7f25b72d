import asyncio
import time

import pytest

from bolts import StatusUpdaterBolt
from crawlkit.links.seen import SeenLinks, SeenSettings
from crawlkit.metadata import FrontierLocation
from crawlkit.records import Outlinks, Status, StatusUpdate
from frontier_client.grpc.remote import RemoteFrontier
from tests.bolts.recording import give, handled, settle
from tests.frontier_server.servers import java_server, our_server

PAGE = "http://a.test/"


def links(count, first=0, metadata=None):
    return Outlinks(PAGE, metadata or {}, [f"{PAGE}{n}" for n in range(first, first + count)])


def sizes(frontier, kind="batch"):
    return [len(urls) for urls in frontier.sent(kind)]


async def test_full_batches_leave_at_once_and_the_rest_after_a_second(start, frontier):
    updater, loop = await start(StatusUpdaterBolt), asyncio.get_running_loop()
    began = loop.time()
    ticket = give(updater, links(250))
    await frontier.received("batch", 2)
    # Timers fire in order, however slow the machine.
    await asyncio.sleep(1.05)
    await settle()
    assert sizes(frontier) == [100, 100, 50]
    await ticket.finished()
    assert loop.time() - began >= 1
    assert (await frontier.stats()).scheduled == 250


async def test_the_links_of_several_pages_share_a_batch(start, frontier):
    updater = await start(StatusUpdaterBolt, {"urlfrontier.batch.size": 6})
    tickets = [give(updater, links(3, first)) for first in (0, 3)]
    for ticket in tickets:
        await ticket.finished()
    assert sizes(frontier) == [6]


async def test_a_known_url_does_not_flush_another_pages_links(start, frontier):
    updater = await start(StatusUpdaterBolt)
    give(updater, links(3))
    give(updater, StatusUpdate(f"{PAGE}other", {}, Status.FETCHED)).release()
    await frontier.received("known")
    assert frontier.calls[0][0] == "known"


@pytest.mark.parametrize("size", [0, -1])
async def test_without_a_batch_size_each_url_goes_by_itself_at_once(start, frontier, size):
    updater = await start(StatusUpdaterBolt, {"urlfrontier.batch.size": size})
    ticket = give(updater, links(3))
    await settle()
    assert (sizes(frontier, "singles"), sizes(frontier)) == ([3], [])
    await ticket.finished()


@pytest.mark.parametrize("kind", ["ours", "java"])
async def test_a_server_without_put_discovered_gets_every_link(start, tmp_path, kind):
    path = tmp_path / "server"
    old = our_server(path, batching=False) if kind == "ours" else java_server(path, old=True)
    with old:
        await handled(
            await start(StatusUpdaterBolt, {"urlfrontier.address": old.address}), links(250)
        )
        async with RemoteFrontier(old.address) as other:
            assert await other.count("DEFAULT") == 250


@pytest.mark.parametrize(
    "config",
    [
        {"urlfrontier.max.messages.in.flight": 20},
        {"urlfrontier.max.messages.in.flight": 1000, "urlfrontier.updater.max.messages": 20},
    ],
)
async def test_no_more_than_the_limit_is_in_flight(start, frontier, config):
    updater = await start(StatusUpdaterBolt, config | {"urlfrontier.batch.size": 10})
    async with frontier.withholding("batch"):
        found = give(updater, links(50))
        await frontier.received("batch", 2)
        done = give(updater, StatusUpdate(PAGE, {}, Status.FETCHED))
        done.release()
        await settle()
        assert (sizes(frontier), frontier.sent("known")) == ([10, 10], [])
    await found.finished()
    await done.finished()
    assert sizes(frontier) == [10] * 5


async def test_a_limit_below_the_batch_size_makes_smaller_batches(start, frontier):
    updater = await start(StatusUpdaterBolt, {"urlfrontier.max.messages.in.flight": 2})
    await handled(updater, links(5))
    assert sizes(frontier) == [2, 2, 1]


async def test_a_page_is_done_only_after_its_links_are_confirmed(start, frontier):
    updater = await start(StatusUpdaterBolt)
    async with frontier.withholding("batch"):
        found = give(updater, links(3))
        done = give(updater, StatusUpdate(PAGE, {}, Status.FETCHED))
        updater.flush()
        await frontier.received("batch")
        await settle()
        assert (found.acked, done.parked, frontier.sent("known")) == (False, True, [])
    await found.finished()
    async with frontier.withholding("known"):
        done.release()
        await frontier.received("known")
        await settle()
        assert not done.acked
    await done.finished()
    assert (sizes(frontier), done.note) == ([3], "FETCHED")


async def test_a_repeated_link_waits_for_its_first_copy(start, frontier):
    updater = await start(StatusUpdaterBolt)
    async with frontier.withholding("batch"):
        give(updater, links(1))
        updater.flush()
        await frontier.received("batch")
        repeat = give(updater, links(1))
        await settle()
        assert not repeat.acked
    await repeat.finished()
    await handled(updater, links(1))
    assert sizes(frontier) == [1]


async def test_the_ack_of_a_link_does_not_ack_that_urls_status(start, frontier):
    updater = await start(StatusUpdaterBolt)
    async with frontier.withholding("known"):
        done = give(updater, StatusUpdate(f"{PAGE}0", {}, Status.FETCHED))
        done.release()
        await handled(updater, links(1))
        await settle()
        assert not done.acked
    await done.finished()


async def test_each_crawl_discovers_a_link_for_itself(start, frontier):
    updater = await start(StatusUpdaterBolt)
    for crawl in ("news", "blogs", "news"):
        await handled(updater, links(1, metadata=FrontierLocation("a.test", crawl).stamp({})))
    assert [url.crawl_id for (url,) in frontier.sent("batch")] == ["news", "blogs"]


async def test_without_the_cache_every_link_is_sent(start, frontier):
    updater = await start(StatusUpdaterBolt, {"status.updater.use.cache": False})
    for _ in range(2):
        await handled(updater, links(1))
    assert sizes(frontier) == [1, 1]


def test_the_cache_forgets_the_oldest_links_and_everything_after_an_hour():
    seen, names, now = SeenLinks(SeenSettings(size=2)), list("abcdef"), time.monotonic() + 1e6
    for name in seen.unseen("crawl", names, now):
        seen.add("crawl", name)
    assert seen.unseen("crawl", names, now) == ["a", "b", "c", "d"]
    assert seen.unseen("another crawl", names, now) == names
    assert seen.unseen("crawl", names, now + 3601) == names


def test_a_link_that_is_also_the_name_of_its_crawl_is_news():
    url = "http://a.test/"
    assert SeenLinks(SeenSettings()).unseen(url, [url], 0.0) == [url]
