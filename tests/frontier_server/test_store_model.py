"""Random operations on the store, judged by a model that scans everything."""

import random
from collections import defaultdict
from dataclasses import dataclass, field

import pytest

from frontier_client import FrontierStats, FrontierUrl, KnownUrl
from frontier_server.sqlite.store import SqliteFrontierStore
from frontier_server.store import Policy

CRAWLS = ["one", "two"]
HOLDERS = ("", "x", "y")
KEYS = ["a", "b", "c", "d"]


@dataclass
class Entry:
    due: float | None
    metadata: dict
    order: int
    created: float
    leased_until: float = 0
    holder: str = ""

    @property
    def priority(self):
        return int(self.metadata.get("priority", [0])[0])

    def prioritize(self, priority):
        self.metadata = self.metadata | {"priority": [str(priority)]}


@dataclass
class Queue:
    urls: dict = field(default_factory=dict)
    delay: float | None = None
    blocked_until: float = 0
    limit: int = 0
    served_at: float = -1e9

    def leases(self, at):
        return sum(entry.leased_until > at for entry in self.urls.values())

    def completed(self):
        return sum(entry.due is None for entry in self.urls.values())

    def offer(self, at, budget, default_delay):
        delay = default_delay if self.delay is None else self.delay
        if at < max(self.blocked_until, self.served_at + delay):
            return []
        if self.limit:
            budget = min(budget or 999, self.limit - self.completed())
            if budget <= 0:
                return []
        due = sorted(
            (-entry.priority, entry.due, entry.order, url)
            for url, entry in self.urls.items()
            if entry.due is not None and max(entry.due, entry.leased_until) <= at
        )
        return [url for *_, url in due][: max((budget or 999) - self.leases(at), 0)]


class Run:
    """Each `do_` method does one thing to both the store and the model."""

    def __init__(self, open_store, seed):
        self.random = random.Random(seed)
        self.ranked_share = (0, 0.3, 0.9)[seed % 3]
        self.now = 1000
        self.open_store = open_store
        self.store = open_store(lambda: self.now)
        # Some calls are not on the wire, so a store that only servers use lacks them.
        self.is_embeddable = isinstance(self.store, SqliteFrontierStore)
        self.queues = defaultdict(Queue)
        self.default_delay = self.order = 0
        self.priorities = defaultdict(int)

    def pick(self, *options):
        return self.random.choice(options)

    def some_queue(self):
        return self.pick(*KEYS), self.pick(*CRAWLS)

    def some_metadata(self, n):
        ranked = self.random.random() < self.ranked_share
        return {"n": [str(n)]} | ({"priority": [str(self.random.randint(-2, 3))]} if ranked else {})

    def some_urls(self):
        return [
            FrontierUrl(f"u{self.random.randrange(8)}", *self.some_queue(), self.some_metadata(n))
            for n in range(self.random.randrange(7))
        ]

    def within(self, crawl, key=None):
        return {
            name: queue
            for name, queue in self.queues.items()
            if crawl in (None, name[1]) and key in (None, name[0])
        }

    def entries(self, crawl):
        return [entry for queue in self.within(crawl).values() for entry in queue.urls.values()]

    def offers(self, at, budget, crawl, key=None):
        return {
            name: urls
            for name, queue in self.within(crawl, key).items()
            if (urls := queue.offer(at, budget, self.default_delay))
        }

    def put(self, url, due):
        self.order += 1
        urls = self.queues[url.key, url.crawl_id].urls
        created = urls[url.url].created if url.url in urls else self.now
        urls[url.url] = Entry(due, url.metadata, self.order, created)

    def do_wait(self):
        self.now += self.pick(1, 2, 5)

    def do_discover(self):
        urls = self.some_urls()
        for url, new in zip(urls, self.store.discover(urls), strict=True):
            assert new == (url.url not in self.queues[url.key, url.crawl_id].urls)
            if new:
                self.put(url, self.now)
            entry = self.queues[url.key, url.crawl_id].urls[url.url]
            if "priority" in url.metadata and int(url.metadata["priority"][0]) >= entry.priority:
                entry.prioritize(url.metadata["priority"][0])

    def do_prioritize(self):
        if not self.is_embeddable:
            return
        urls = [url for url in self.some_urls() if "priority" in url.metadata]
        changes = [
            (url.url, url.key, url.crawl_id, int(url.metadata["priority"][0])) for url in urls
        ]
        scheduled = 0
        for url, key, crawl, priority in changes:
            entry = self.queues[key, crawl].urls.get(url)
            if entry and entry.due is not None:
                entry.prioritize(priority)
                scheduled += 1
        assert self.store.set_url_priorities(changes) == scheduled

    def do_update(self):
        dates = (None, self.now - 5, self.now, self.now + 7)
        urls = [KnownUrl(url, self.pick(*dates)) for url in self.some_urls()]
        self.store.update(urls)
        for known in urls:
            self.put(known.info, known.due)

    def do_take(self):
        budget, count, lease = self.pick(0, 1, 2, 4), self.pick(0, 1, 3), self.pick(2, 9)
        key, crawl = self.pick((None, None), (None, "one"), self.some_queue(), ("a", None))
        offers = self.offers(self.now, budget, crawl, key)
        taken, holder = defaultdict(list), self.pick(*HOLDERS)
        for url in self.store.take(
            max_queues=count,
            max_per_queue=budget,
            lease_s=lease,
            crawl_id=crawl,
            key=key,
            holder=holder,
        ):
            taken[url.key, url.crawl_id].append(url.url)
            queue = self.queues[url.key, url.crawl_id]
            assert url.metadata == queue.urls[url.url].metadata
            queue.urls[url.url].leased_until = self.now + lease
            queue.urls[url.url].holder = holder
            queue.served_at = self.now
        assert taken == {name: offers[name] for name in taken}
        best = sorted((self.priorities[key] for key, _ in offers), reverse=True)
        assert [self.priorities[key] for key, _ in taken] == best[: count or None]
        if key is None:
            times = range(self.now, self.now + 12)
            expected = next((at for at in times if self.offers(at, budget, crawl)), None)
            due = self.store.next_due(crawl)
            assert expected == (due and max(due, self.now))

    def do_configure(self):
        name = self.some_queue()
        queue = self.queues[name]
        match self.random.randrange(5):
            case 0:
                queue.delay = self.pick(0, 3)
                self.store.set_delay(*name, queue.delay)
            case 1:
                queue.blocked_until = self.pick(0, self.now + 6)
                self.store.block(*name, queue.blocked_until)
            case 2:
                queue.limit = self.pick(0, 0, 2)
                self.store.set_limit(*name, queue.limit)
            case 3:
                self.priorities[name[0]] = self.pick(-1, 0, 4)
                self.store.set_policies({k: Policy(priority=p) for k, p in self.priorities.items()})
            case 4:
                self.default_delay = self.pick(0, 2)
                self.store.set_delay("", name[1], self.default_delay)

    def do_manage(self):
        key, crawl = self.some_queue()
        urls = self.queues[key, crawl].urls
        match self.random.randrange(5):
            case 0:
                self.store.release_leases(crawl, holder := self.pick(*HOLDERS))
                for entry in self.entries(crawl):
                    if holder in ("", entry.holder):
                        entry.leased_until = 0
            case 1 if self.is_embeddable:
                future = [entry for entry in self.entries(crawl) if (entry.due or 0) > self.now]
                assert self.store.make_all_due(crawl) == len(future)
                for entry in future:
                    entry.due = self.now
            case 2:
                assert self.store.delete_queues([key], crawl) == len(urls)
                del self.queues[key, crawl]
            case 3:
                old = [url for url, entry in urls.items() if entry.created < self.now - 20]
                assert self.store.purge([key], crawl, self.now - 20) == len(old)
                for url in old:
                    del urls[url]
            case 4:
                self.store.close()
                self.store = self.open_store(lambda: self.now)

    def check_stats(self):
        crawl = self.pick(None, *CRAWLS)
        queues = self.within(crawl).values()
        assert self.store.stats(crawl) == FrontierStats(
            scheduled=sum(len(queue.urls) - queue.completed() for queue in queues),
            leased=sum(queue.leases(self.now) for queue in queues),
            completed=sum(queue.completed() for queue in queues),
            queues=sum(bool(queue.urls) for queue in queues),
            active_queues=sum(len(queue.urls) > queue.completed() for queue in queues),
        )


@pytest.mark.parametrize("seed", range(6))
def test_the_store_agrees_with_the_model(open_store, seed):
    run = Run(open_store, seed)
    steps = [run.do_take] * 3 + [run.do_wait, run.do_discover, run.do_update, run.do_prioritize]
    for _ in range(1000):
        run.pick(*steps, run.do_configure, run.do_manage)()
        run.check_stats()
    run.store.close()
