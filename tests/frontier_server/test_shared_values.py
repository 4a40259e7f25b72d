"""The values that workers share, in every back end, and what the bolts build on them."""

import asyncio
import time

import pytest

from bolts.duplicate_marker import DuplicateMarker
from bolts.shared_values import SharedTrapBudgets, SharedValues
from crawlkit.metadata import FrontierLocation
from crawlkit.records import Document, Status, StatusUpdate
from crawlstore.folder import CrawlFolder
from frontier_client.grpc.remote import RemoteFrontier
from frontier_client.interface import Swap

HOME = FrontierLocation("host", "DEFAULT").stamp({})


def test_a_swap_needs_the_old_value_and_each_crawl_has_its_own(open_store):
    with open_store(time.time) as store:
        swaps = [("k", "x", "no"), ("k", "", "é\0"), ("j", "", ""), ("k", "", "late")]
        swaps += [("k", "é\0", "2"), ("j", None, "3"), ("j", None, ""), ("j", "", "4")]
        held = store.swap_values("a", [Swap(*swap) for swap in swaps])
        assert held == ["", "é\0", "", "é\0", "2", "3", "", "4"]
        assert store.swap_values("b", [Swap("k", "", "other")]) == ["other"]

        store.delete_values("b")

        assert not any(store.value_pages("b"))
        assert [page for page in store.value_pages("a") if page] == [{"k": "2", "j": "4"}]


@pytest.fixture
async def config(serve):
    return {"topology.kafka.brokers": "127.0.0.1:1", "urlfrontier.address": await serve()}


@pytest.fixture
def values(config, stack):
    values = SharedValues.in_cluster(config)
    stack.push_async_callback(values.close)
    return values


async def test_additions_at_once_all_count_until_the_crawl_is_deleted(values, config):
    amounts = [5] * 8
    assert max(await asyncio.gather(*(values.add("a", "n", by) for by in amounts))) == 40

    async with RemoteFrontier(config["urlfrontier.address"]) as frontier:
        await frontier.delete_crawl("a")

    assert await values.add("a", "n", 1) == 1


@pytest.mark.parametrize(("is_new", "admitted"), [(True, 100 + 5), (False, 200)])
async def test_only_new_links_spend_another_folders_budget(values, tmp_path, is_new, admitted):
    folders = [SharedTrapBudgets(CrawlFolder(tmp_path / name), values) for name in "ab"]
    count = 0
    for number in range(400):
        budgets, link = folders[number % 2], f"http://host/{number}"
        if budgets.admit("DEFAULT calendar", [link], 100, whole=True):
            count += 1
            await budgets.report("DEFAULT", link, is_new=is_new)
    for budgets in folders:
        budgets.close()

    assert count == admitted


async def test_an_original_that_changed_or_went_elsewhere_gives_way(config, stack, tmp_path):
    here, there = (DuplicateMarker(CrawlFolder(tmp_path / n), config, near=False) for n in "ab")
    for marker in (here, there):
        stack.push_async_callback(marker.close)

    async def mark(marker, **digests):
        pages = [Document(url, metadata=HOME, digest=digest) for url, digest in digests.items()]
        return [repeat.url for repeat in await marker.mark(pages)]

    assert await mark(here, a="1", b="1", c="2") == ["", "a", ""]
    assert await mark(there, d="1", a="1", e="2") == ["a", "", "c"]

    assert await mark(there, a="changed") == [""]
    assert await mark(here, f="1", g="1") == ["", "f"]

    await there.forget([StatusUpdate("c", HOME, Status.REDIRECTION)])
    assert await mark(here, moved="2") == [""]
