"""Deleting single URLs from the SQLite frontier."""

from frontier_client import FrontierStats, FrontierUrl, KnownUrl
from frontier_server.sqlite.store import SqliteFrontierStore


def url(path, key="a.test"):
    return FrontierUrl(f"http://{key}/{path}", key, "DEFAULT", {})


def take(store, count=0):
    return store.take(max_queues=0, max_per_queue=count, lease_s=60)


def test_urls_are_forgotten_in_every_state_and_can_be_discovered_again(tmp_path):
    leased, waiting, done, later, kept = map(url, ("leased", "waiting", "done", "later", "kept"))
    alone = url("", "b.test")
    with SqliteFrontierStore(tmp_path, lambda: 1000.0) as store:
        store.discover([leased, waiting])
        assert take(store, 1) == [leased]
        store.discover([alone])
        store.update([KnownUrl(done, None), KnownUrl(later, 2000), KnownUrl(kept, 3000)])
        gone = [leased, waiting, done, later, alone]

        store.forget([*gone, waiting, url("unknown"), url("", "unknown.test")])

        assert store.stats() == FrontierStats(1, 0, 0, 1, 1)
        assert store.next_due() == 3000
        assert store.discover([*gone, kept]) == [True] * 5 + [False]
        assert sorted(each.url for each in take(store, 4)) == sorted(each.url for each in gone)
