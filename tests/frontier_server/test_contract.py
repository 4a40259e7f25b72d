"""One suite for every frontier. It is loose only where the Java server counts whole seconds."""

import asyncio
import itertools
import time

import pytest

from frontier_client import FrontierStats, FrontierUrl, KnownUrl
from frontier_server import EmbeddedFrontier
from tests.frontier_server.servers import java_server

SERVERS = ["ours", "ours without batches", "ours on redis", "ours on postgres", "java", "old java"]
_crawls = itertools.count()


@pytest.fixture(scope="module", params=["embedded", *SERVERS])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def java(kind, tmp_path_factory):
    if "java" not in kind:
        yield None
        return
    with java_server(tmp_path_factory.mktemp("java") / "data", old="old" in kind) as server:
        yield server


@pytest.fixture
def store_config(kind, request):
    _, _, store = kind.partition(" on ")
    return request.getfixturevalue(f"in_{store}") if store else {}


@pytest.fixture
async def frontier(kind, java, serve, connect, stack, tmp_path, store_config):
    if kind == "embedded":
        frontier = EmbeddedFrontier(tmp_path)
        stack.push_async_callback(frontier.close)
        return frontier
    config = {"frontier.put.discovered.enabled": kind != "ours without batches"}
    config |= store_config
    frontier = connect(java.address if java else await serve(config))
    for crawl in await frontier.crawls():
        await frontier.delete_crawl(crawl)
    await frontier.set_delay("", "", 0)
    return frontier


@pytest.fixture
def remote(kind, frontier):
    if kind == "embedded":
        pytest.skip("only servers have these calls")
    return frontier


@pytest.fixture
def crawl():
    """A new name for each test, as the Java server deletes in the background."""
    return f"crawl{next(_crawls)}"


def urls(crawl, keys, count):
    return [FrontierUrl(f"http://{key}/{n}", key, crawl) for key in keys for n in range(count)]


async def take(frontier, crawl, max_queues=0, max_per_queue=0, lease_s=60, key=None):
    taken = await frontier.take(
        max_queues=max_queues, max_per_queue=max_per_queue, lease_s=lease_s, crawl_id=crawl, key=key
    )
    return sorted(taken, key=lambda url: (url.url, url.crawl_id))


async def next_hand_out(frontier, crawl, **options):
    async with asyncio.timeout(10):
        while not (taken := await take(frontier, crawl, **options)):
            await asyncio.sleep(0.05)
    return taken


@pytest.mark.parametrize("batched", [True, False])
async def test_a_url_is_new_once_and_keeps_its_first_metadata(frontier, crawl, batched):
    first = FrontierUrl("http://a/é", "a", crawl, {"depth": ["1"], "many": ["x", "", "ü"]})
    again = FrontierUrl(first.url, "a", crawl, {"depth": ["2"]})
    other = FrontierUrl(first.url, "b", crawl)
    assert await frontier.discover([first], batched=batched) == [True]
    assert await frontier.discover([again, other], batched=batched) == [False, True]
    assert await frontier.discover([], batched=batched) == []
    assert sorted(await take(frontier, crawl), key=lambda url: url.key) == [first, other]


async def test_only_the_leases_of_a_dead_holder_are_released(frontier, kind, crawl):
    await frontier.discover(urls(crawl, "abc", 1))
    terms = {"max_queues": 1, "max_per_queue": 1, "lease_s": 60, "crawl_id": crawl}
    for key, holder in zip("abc", ["déad", "alive", ""], strict=True):
        assert await frontier.take(**terms, key=key, holder=holder)
    await frontier.release_leases(crawl, "déad")
    if kind != "embedded":
        await frontier.release_leases(crawl)
    assert await take(frontier, crawl) == ([] if "java" in kind else urls(crawl, "a", 1))


async def test_a_crawl_from_discovery_to_completion(frontier, crawl):
    found = urls(crawl, "ab", 2)
    assert await frontier.next_due(crawl) is None
    await frontier.discover(found)
    assert await frontier.next_due(crawl) <= time.time() + 1
    assert await take(frontier, crawl) == found
    assert await take(frontier, crawl) == []
    assert await frontier.next_due(crawl) > time.time()
    assert await frontier.stats(crawl) == FrontierStats(4, 4, 0, 2, 2)
    await frontier.update([KnownUrl(url, None) for url in found])
    assert await frontier.stats(crawl) == FrontierStats(0, 0, 4, 2, 0)
    assert await frontier.next_due(crawl) is None
    assert await frontier.discover(found) == [False] * 4


async def test_hand_outs_are_limited_and_queues_take_turns(frontier, crawl):
    await frontier.discover(urls(crawl, "abc", 5))
    first, second = await take(frontier, crawl, 2, 3), await take(frontier, crawl, 2, 3)
    assert (len(first), len(second)) == (6, 3)
    assert {url.key for url in first + second} == set("abc")


async def test_crawls_and_keys_select(frontier, crawl):
    await frontier.discover([*urls(crawl, "abc", 1), *urls(crawl + "x", "d", 1)])
    assert (await frontier.stats()).scheduled == 4
    assert await take(frontier, crawl, key="a") == urls(crawl, "a", 1)
    assert await take(frontier, None, key="b") == urls(crawl, "b", 1)
    assert await take(frontier, crawl + "x") == urls(crawl + "x", "d", 1)
    assert await take(frontier, None) == urls(crawl, "c", 1)


async def test_what_is_due_now_is_served_at_once_and_nothing_early(frontier, crawl):
    now, later = urls(crawl, "ab", 1)
    due = time.time() + 3600.5
    await frontier.update([KnownUrl(now, time.time()), KnownUrl(later, due)])
    assert await take(frontier, crawl) == [now]
    await frontier.update([KnownUrl(now, None)])
    assert due - 0.001 <= await frontier.next_due(crawl) <= due + 1


async def test_the_last_update_of_a_url_wins(frontier, crawl):
    versions = [FrontierUrl("http://a/", "a", crawl, {"n": [str(n)]}) for n in range(30)]
    await asyncio.gather(*(frontier.update([KnownUrl(url, 5)]) for url in versions))
    assert await take(frontier, crawl) == versions[-1:]


async def test_leases_blocks_and_delays_last_no_less_than_asked(frontier, crawl):
    async def waited(key, hold_back):
        began = time.time()
        await hold_back(key)
        await next_hand_out(frontier, crawl, key=key)
        return time.time() - began

    async def lease(key):
        await take(frontier, crawl, key=key, lease_s=0.7)

    async def block(key):
        await frontier.block(key, crawl, time.time() + 0.7)

    async def delay(key):
        await frontier.set_delay(key, crawl, 0.7)
        assert await take(frontier, crawl, key=key, max_per_queue=1)

    await frontier.discover(urls(crawl, "abc", 2))
    waits = await asyncio.gather(*map(waited, "abc", (lease, block, delay)))
    assert all(0.699 <= wait < 5 for wait in waits), waits


async def test_a_block_moves_the_next_date_and_can_be_lifted(frontier, crawl):
    await frontier.discover(urls(crawl, "a", 1))
    await frontier.block("a", crawl, time.time() + 3600)
    assert await take(frontier, crawl) == []
    assert await frontier.next_due(crawl) == pytest.approx(time.time() + 3600, abs=10)
    await frontier.block("a", crawl, 9223372036854775)
    assert await take(frontier, crawl) == []
    await frontier.block("a", crawl, 0)
    assert await take(frontier, crawl) == urls(crawl, "a", 1)


async def test_a_queue_at_its_limit_is_never_due(frontier, crawl):
    done, waiting = urls(crawl, "a", 2)
    await frontier.update([KnownUrl(done, None), KnownUrl(waiting, 5)])
    await frontier.set_limit("a", crawl, 1)
    assert await take(frontier, crawl) == []
    assert await frontier.next_due(crawl) is None
    await frontier.set_limit("a", crawl, 0)
    assert await take(frontier, crawl) == [waiting]


async def test_repeated_reports_do_not_hide_the_remaining_work(frontier, crawl):
    done, waiting = urls(crawl, "a", 2)
    await frontier.discover([done, waiting])
    for _ in range(2):
        await frontier.update([KnownUrl(done, None)])
    assert await frontier.next_due(crawl) is not None
    assert await take(frontier, crawl) == [waiting]


async def test_names_with_underscores_are_served(frontier, crawl):
    found = urls(f"my_{crawl}", ["_DEFAULT_", "my_site.example"], 1)
    await frontier.discover(found)
    assert await take(frontier, f"my_{crawl}") == found
    await frontier.update([KnownUrl(url, None) for url in found])
    assert await frontier.stats() == FrontierStats(0, 0, 2, 2, 0)


async def test_many_calls_at_once(frontier, crawl):
    batches = [urls(crawl, [f"host{n}"], 10) for n in range(60)]
    assert await asyncio.gather(*map(frontier.discover, batches)) == [[True] * 10] * 60
    assert (await frontier.stats(crawl)).scheduled == 600


async def test_refused_and_oversized_urls_cost_only_themselves(remote, crawl):
    long_key = FrontierUrl("http://a/", "k" * 256, crawl)
    huge = FrontierUrl("http://a/huge", "a", crawl, {"text": ["x" * 5_000_000]})
    large = [FrontierUrl(f"http://a/{n}", "a", crawl, {"t": ["x" * 900_000]}) for n in range(6)]
    assert await remote.discover([long_key, huge, *large]) == [False, False] + [True] * 6
    await remote.update([KnownUrl(long_key, None), KnownUrl(huge, 5)])
    assert (await remote.lookup(huge.url, "a", crawl)).known.info.metadata == {}


async def test_a_url_without_key_or_crawl_comes_back_with_both(remote):
    await remote.discover([FrontierUrl("http://a:81/", "", ""), FrontierUrl("http://b/", "b", "")])
    assert [(url.key, url.crawl_id) for url in await take(remote, None)] == [
        ("a", "DEFAULT"),
        ("b", "DEFAULT"),
    ]


async def test_listing_counting_and_deleting(remote, crawl):
    known = [
        KnownUrl(url, 2_000_000_000 if url.key == "a" else None) for url in urls(crawl, "ab", 3)
    ]
    await remote.update(known)
    assert len(await remote.nodes()) == 1
    assert await remote.crawls() == [crawl]
    assert await remote.queues(crawl) == ["a"]
    assert sorted(await remote.queues(crawl, include_inactive=True)) == ["a", "b"]
    assert len(await remote.queues(crawl, include_inactive=True, limit=1)) == 1
    listed = [stored.known async for stored in remote.urls(crawl)]
    assert sorted(listed, key=lambda each: each.info.url) == known
    assert [stored.known async for stored in remote.urls(crawl, start=2, limit=3)] == listed[2:5]
    assert len([stored async for stored in remote.urls(crawl, "b", containing="/1")]) == 1
    assert await remote.count(crawl) == 6
    assert await remote.count(crawl, containing="//A") == 0
    assert await remote.count(crawl, containing="//A", ignore_case=True) == 3
    assert (await remote.lookup("http://a/1", crawl_id=crawl)).known == known[1]
    assert await remote.lookup("http://a/9", crawl_id=crawl) is None
    assert await remote.queue_stats("b", crawl) == FrontierStats(0, 0, 3, 1, 0)
    assert await remote.delete_queue("a", crawl) == 3
    assert await remote.delete_crawl(crawl) == 3
    assert await remote.crawls() == []


async def test_a_pause_holds_everything_but_does_not_end_the_crawl(remote, crawl):
    await remote.set_paused(True)
    try:
        await remote.discover(urls(crawl, "a", 1))
        assert await remote.paused()
        assert await take(remote, crawl) == []
        assert await remote.next_due(crawl) == pytest.approx(time.time() + 1, abs=1)
    finally:
        await remote.set_paused(False)
    assert await take(remote, crawl) == urls(crawl, "a", 1)
