"""What the store promises beyond the contract that every frontier meets."""

import pytest

from frontier_client import FrontierUrl, KnownUrl
from frontier_server.sqlite.store import SqliteFrontierStore
from frontier_server.store import OwnSettings, Policy, QueueInfo


class Clock:
    now = 1_800_000_000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def store(open_store, clock):
    with open_store(clock) as store:
        yield store


def urls(keys, count, crawl="DEFAULT"):
    return [FrontierUrl(f"http://{key}/{n}", key, crawl) for key in keys for n in range(count)]


def queues_in(store):
    pages = (page for crawl_id in store.crawls() for page in store.queue_pages(crawl_id))
    return [queue for page in pages for queue in page if queue.scheduled or queue.completed]


def take(store, max_queues=0, max_per_queue=0, **options):
    return store.take(max_queues=max_queues, max_per_queue=max_per_queue, lease_s=30, **options)


def complete(store, taken):
    store.update([KnownUrl(url, None) for url in taken])


@pytest.mark.parametrize("tick", [0, 0.001, 1])
def test_queues_are_served_in_turn(store, clock, tick):
    store.discover(urls("abc", 9))
    served = ""
    for _ in range(6):
        taken = take(store, 2, 1)
        served += "".join(url.key for url in taken)
        complete(store, taken)
        clock.now += tick
    assert served == "abc" * 4


def test_a_queue_keeps_the_order_of_discovery_after_a_lapse(store, clock):
    found = urls("a", 50)
    store.discover(found)
    assert take(store, 1, 5) == found[:5]
    clock.now += 30
    assert take(store) == found


def test_a_larger_budget_tops_up_a_full_queue(store, clock):
    store.discover(urls("a", 9))
    assert len(take(store, 0, 2)) == 2
    assert take(store, 0, 2) == []
    assert store.next_due() == clock.now + 30
    assert len(take(store, 0, 3)) == 1
    assert len(take(store, 0, 5, key="a", crawl_id="DEFAULT")) == 2


def test_delays_are_kept_to_the_millisecond(store, clock):
    store.set_delay("a", "DEFAULT", 0.25)
    store.discover(urls("a", 2))
    complete(store, take(store, 1, 1))
    due = store.next_due()
    clock.now += 0.249
    assert take(store) == []
    clock.now = due
    assert len(take(store)) == 1


def test_settings_and_the_pause_survive_a_restart(open_store, store, clock):
    store.set_delay("a", "DEFAULT", 5)
    store.block("b", "DEFAULT", clock.now + 60)
    store.set_paused(True)
    assert store.stats().queues == 0
    assert store.crawls() == []
    store.discover(urls("ab", 1))
    store.close()
    with open_store(clock) as again:
        assert (take(again), again.next_due()) == ([], clock.now + 1)
        assert queues_in(again) == [
            QueueInfo("a", "DEFAULT", 1, 0, 5, 0, OwnSettings(delay_s=5)),
            QueueInfo(
                "b", "DEFAULT", 1, 0, 0, clock.now + 60, OwnSettings(blocked_until=clock.now + 60)
            ),
        ]


def test_policies_reach_old_and_new_queues_but_yield_to_their_own_settings(store):
    store.discover(urls("ab", 1))
    store.set_delay("b", "DEFAULT", 9)
    store.set_policies({"": Policy(delay_s=1), "b": Policy(delay_s=2), "c": Policy(3, priority=1)})
    store.discover(urls("cd", 1))
    assert [queue.delay_s for queue in queues_in(store)] == [1, 9, 3, 1]
    assert take(store, 1)[0].key == "c"
    store.set_policies({})
    assert [queue.delay_s for queue in queues_in(store)] == [0, 9, 0, 0]


def test_absurd_times_saturate(store):
    store.discover(urls("ab", 2))
    store.block("a", "DEFAULT", 9223372036854775)
    store.set_delay("b", "DEFAULT", float("inf"))
    assert [url.key for url in take(store, 0, 1)] == ["b"]
    assert take(store) == []


@pytest.mark.parametrize("open_store", ["sqlite"], indirect=True)  # Only folders are read so.
def test_scheduled_urls_are_sorted_and_can_be_found(store, clock):
    store.discover([*urls("ba", 2, "y"), *urls("a", 1, "x")])
    complete(store, urls("b", 1, "y"))
    assert [(known.info.url, known.info.crawl_id) for known in store.scheduled()] == [
        ("http://a/0", "x"),
        ("http://a/0", "y"),
        ("http://a/1", "y"),
        ("http://b/1", "y"),
    ]
    assert [known.due for known in store.find("http://a/0", ["a", "z", "a"])] == [clock.now] * 2
    assert [known.due for known in store.find("http://b/0", ["b"])] == [None]


def test_listings_cross_page_boundaries(store):
    keys = [f"host{n}" for n in range(1001)]
    store.discover([*urls(keys, 1), *urls("a", 1000)])
    assert [queue.key for queue in queues_in(store)] == sorted(["a", *keys])
    listed = [url.known.info.url for page in store.url_pages("a", "DEFAULT") for url in page]
    assert sorted(listed) == sorted(url.url for url in urls("a", 1000))


def crowd(store, clock, size):
    """One queue with work, behind queues that are full, blocked, waiting or in another crawl."""
    keys = [str(n) for n in range(size)]
    store.discover(urls([f"full{key}" for key in keys], 3))
    take(store, 0, 2)
    store.discover(urls([f"blocked{key}" for key in keys], 1))
    for key in keys:
        store.block(f"blocked{key}", "DEFAULT", clock.now + 99)
    store.update([KnownUrl(url, clock.now + 99) for url in urls(keys, 1)])
    store.discover(urls(keys, 1, "other"))
    store.discover(urls(["open"], size))


def test_the_work_per_page_does_not_grow_with_the_frontier(tmp_path, clock):
    def instructions(size):
        steps = []
        with SqliteFrontierStore(tmp_path / str(size), clock) as store:
            with store.transaction():
                crowd(store, clock, size)
            store._db._sql.set_progress_handler(lambda: steps.append(1), 1)
            taken = take(store, 5, 2, crawl_id="DEFAULT")
            assert [url.key for url in taken] == ["open"] * 2
            assert take(store, 5, 2, crawl_id="DEFAULT") == []
            assert store.next_due("DEFAULT") == clock.now + 30
            assert len(take(store, 1, 3, crawl_id="DEFAULT", key="open")) == 1
            assert len(take(store, 3, 2)) == 3
            store.discover(urls(["new", "open"], 2))
            complete(store, taken)
            store.find("http://open/1", ["open"])
            clock.now += 30  # `stats` does count live leases.
            store.stats()
        return len(steps)

    assert instructions(1000) < instructions(10) * 1.05
