"""What the model test cannot show of priorities: their cost, and values that make no sense."""

from frontier_client import FrontierUrl, KnownUrl
from frontier_server.sqlite.store import SqliteFrontierStore


def url(name, priority):
    return FrontierUrl(name, "a", metadata={"priority": [str(priority)]})


def take(store, count):
    return [url.url for url in store.take(max_queues=1, max_per_queue=count, lease_s=60)]


def steps_of_a_hand_out(directory, size):
    with SqliteFrontierStore(directory, lambda: 1000) as store:
        store.update([KnownUrl(url(f"later{n}", 10**6 + n), 2000 + n) for n in range(size)])
        store.discover([url(f"low{n}", -1 - n) for n in range(size)])
        store.discover([FrontierUrl("plain", "a"), url("high", 1)])
        steps = []
        store._db._sql.set_progress_handler(lambda: steps.append(1), 1)
        assert take(store, 3) == ["high", "plain", "low0"]
        return len(steps)


def test_a_hand_out_costs_the_same_however_many_urls_and_priorities_wait(tmp_path):
    few, many = (steps_of_a_hand_out(tmp_path / str(size), size) for size in (10, 3000))
    assert 0 < many == few


def test_a_priority_that_is_no_number_counts_as_none_and_a_huge_one_is_kept(open_store):
    with open_store(lambda: 1000) as store:
        store.discover([url("least", -(10**30)), url("word", "high"), url("most", 10**30)])
        assert take(store, 3) == ["most", "word", "least"]
