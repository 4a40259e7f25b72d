"""What holds when several servers work on one frontier at the same time."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from frontier_client import FrontierStats, FrontierUrl
from frontier_client.interface import OperatorBlock
from frontier_server.store import Policy
from tests.frontier_server.test_store import complete, queues_in, take, urls


@pytest.fixture(params=["redis", "postgres"])
def join(request):
    return request.getfixturevalue(f"open_{request.param}")


def together(join, *works):
    def run(work):
        with join() as store:
            return work(store)

    with ThreadPoolExecutor(len(works)) as pool:
        return list(pool.map(run, works))


def test_servers_that_start_together_make_one_frontier(join):
    assert len(set(together(join, *[lambda store: store.identity] * 5))) == 1


def test_no_url_is_taken_in_or_handed_out_twice_and_nothing_deadlocks(join):
    found = urls("abcde", 50, "one") + urls("abcde", 50, "two")

    def work(store):
        new, taken, shuffled = 0, [], random.sample(found, len(found))
        for start in range(0, len(found), 10):
            new += sum(store.discover(shuffled[start : start + 10]))
            taken += (some := take(store, 4, 3))
            complete(store, random.sample(some, len(some)))
        while some := take(store):
            taken += some
            complete(store, some)
        return new, taken

    def steer(store):
        for n in range(15):
            store.set_policies({"c": Policy(priority=n)})
            store.set_operator_block(OperatorBlock("b", None, 0))
            store.release_leases(holder="nobody")
            store.purge("edcba", "one", 1)
        return 0, []

    new, taken = zip(*together(join, work, work, work, steer), strict=True)
    with join() as store:
        rest = take(store)
        complete(store, rest)
        assert store.stats() == FrontierStats(completed=500, queues=10)
    assert sum(new) == len(found)
    assert sorted(map(repr, itertools.chain(rest, *taken))) == sorted(map(repr, found))


def test_a_delay_holds_across_servers(join):
    def work(store):
        taken = []
        for _ in range(20):
            taken += (some := take(store, 3, 1))
            complete(store, some)
        return [url.key for url in taken]

    with join() as store:
        store.set_delay("", "DEFAULT", 3600)
        store.discover(urls("abcdefghijkl", 5))
        keys = [*itertools.chain(*together(join, work, work, work)), *work(store)]
    assert sorted(keys) == list("abcdefghijkl")


def test_a_block_reaches_a_queue_that_is_created_at_the_same_moment(join):
    keys = [str(n) for n in range(100)]

    def create(store):
        for key in keys:
            store.discover(urls([key], 1))

    def block(store):
        for key in keys:
            store.set_operator_block(OperatorBlock(key, None, store.clock() + 3600))

    together(join, create, block)
    with join() as store:
        assert len(queues_in(store)) == 100
        assert take(store) == []


def test_names_may_be_long_and_hold_any_character(join):
    long = "".join(random.choices("abcdefghijklmnopqrstuvwxyzé€\0", k=20_000))
    found = [FrontierUrl(long, "€\0" * 127, long, {long: [long]}), FrontierUrl("u", "%s'", "\\")]
    with join() as store:
        store.set_delay(long, long, 5)
        store.set_operator_block(OperatorBlock(long, long, store.clock() + 9))
        assert store.discover(found) == [True, True]
        assert store.crawls() == sorted([long, "\\"])
        assert sorted(map(repr, take(store))) == sorted(map(repr, found))
