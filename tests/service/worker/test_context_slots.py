"""The scheduler's decisions for several contexts at one host, with the time passed in."""

import itertools
import random

import pytest

from crawlkit.fetching.fetch_context import FetchSchedulerSettings
from crawlkit.fetching.fetch_request import FetchItem
from crawlkit.fetching.scheduler import FetchScheduler
from crawlkit.protocols.http.response import FetchError
from crawlkit.records import Page, Postponed
from crawlstore.hosts import HostLog
from tests.crawlkit.fetching.test_scheduler import START, Ticket


class Bench:
    def __init__(self, folder):
        self.folder, self.logs, self.now = folder, [], START
        self.plan = FetchScheduler(FetchSchedulerSettings(), "bot", self.log(), self.report)

    def log(self):
        self.logs.append(HostLog(self.folder / f"{len(self.logs)}.sqlite"))
        return self.logs[-1]

    def report(self, ticket, outputs):
        ticket.outputs.extend(outputs)

    def context(self, delay_s=None, agent="bot", connections=1):
        config = {"fetcher.server.delay": delay_s, "fetcher.threads.per.queue": connections}
        return self.plan.new_context(FetchSchedulerSettings.read(config), agent, self.log())

    def add(self, context, count=1, wait_s=1000):
        tickets = [Ticket() for _ in range(count)]
        for ticket in tickets:
            job = FetchItem(
                "http://h/", "http://h/", {}, self.now + wait_s, self.now + 2000, ticket
            )
            self.plan.add("h", job, self.now, context)
        return tickets

    def run(self, rules=b""):
        """Answers every request at once, and returns them."""
        turns = []
        while self.plan.wake_at() < float("inf"):
            self.now = max(self.now, self.plan.wake_at())
            if turn := self.plan.next_request(self.now):
                self.plan.finish(turn, Page(turn.url, rules), self.now)
                turns.append(turn)
        return turns


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    for log in bench.logs:
        log.close()


def gaps(turns):
    return [round(b.started - a.started, 1) for a, b in itertools.pairwise(turns)]


@pytest.mark.parametrize("seed", range(5))
def test_each_gap_is_that_of_the_stricter_neighbour(bench, seed):
    chance = random.Random(seed)
    delays = {bench.context(delay_s): delay_s for delay_s in (0, 0.5, 3)}
    for _ in range(30):
        bench.add(chance.choice(list(delays)))
    turns = bench.run()
    asked = [delays[turn.item.context] for turn in turns]
    assert len(turns) == 33
    assert gaps(turns) == list(map(max, itertools.pairwise(asked)))


def test_a_late_context_does_not_wait_behind_a_long_queue(bench):
    early, late = bench.context(0), bench.context(0)
    bench.add(early, 50)
    bench.add(late, 5)
    pages = [turn.item.context for turn in bench.run() if not turn.for_robots]
    assert len(pages) == 55
    assert pages[:11].count(late) == 5


@pytest.mark.parametrize("delays", [(0.5, 40), (40, 0.5), (0, 16, 20)])
def test_no_context_starves_though_a_gap_is_longer_than_a_url_may_wait(bench, delays):
    contexts = {bench.context(delay_s): delay_s for delay_s in delays}
    out, blocked, turns = {context: [] for context in contexts}, dict.fromkeys(contexts, 0), []
    while bench.now < START + 900:  # A frontier that keeps three URLs of each under way.
        for context, tickets in out.items():
            for ticket in [ticket for ticket in tickets if ticket.outputs]:
                tickets.remove(ticket)
                blocked[context] = max(blocked[context], getattr(ticket.outputs[0], "until", 0))
            if bench.now > blocked[context]:
                tickets.extend(bench.add(context, 3 - len(tickets), wait_s=15))
        if turn := bench.plan.next_request(bench.now):
            bench.plan.finish(turn, Page(turn.url), bench.now)
            turns.append(turn)
        bench.plan.sweep(bench.now)
        bench.now += 0.25

    asked = [contexts[turn.item.context] for turn in turns]
    assert all(asked[len(asked) // 2 :].count(delay_s) >= 3 for delay_s in delays)
    for (before, after), pair in zip(*map(itertools.pairwise, (turns, asked)), strict=True):
        assert after.started - before.started >= max(pair)


def test_an_idle_host_remembers_its_last_request(bench):
    bench.add(bench.context(0))
    last = bench.run()[-1]
    bench.now += 2
    bench.plan.sweep(bench.now)
    bench.add(bench.context(5))
    assert gaps([last, bench.run()[0]]) == [5]


def test_a_crawl_delay_holds_for_all_while_the_context_that_met_it_lasts(bench):
    rules = b"User-agent: named\nCrawl-delay: 4\n"
    named, other = bench.context(0, "named"), bench.context(0)
    bench.add(named)
    bench.run(rules)
    bench.add(other, 2)
    assert gaps(bench.run(rules)) == [4, 4]
    bench.plan.hosts.close_slots(named)
    bench.add(other, 2)
    assert gaps(bench.run(rules)) == [0]


def test_a_short_crawl_delay_for_one_agent_does_not_speed_up_another(bench):
    rules = b"User-agent: named\nCrawl-delay: 0.1\n"
    bench.add(bench.context(agent="named"))
    bench.run(rules)
    bench.add(bench.context(), 2)
    assert gaps(bench.run(rules)) == [1, 1]


def test_nothing_overlaps_the_request_of_a_context_with_one_connection(bench):
    single, several = bench.context(0), bench.context(0, connections=4)
    for _ in range(2):
        bench.run()
        bench.add(single)
        bench.add(several, 4)
    flying, widest = [], 0
    while True:
        flying += iter(lambda: bench.plan.next_request(bench.now), None)
        if not flying:
            break
        widest = max(widest, len(flying))
        assert len(flying) == 1 or all(request.item.context is several for request in flying)
        turn = flying.pop(0)
        bench.plan.finish(turn, Page(turn.url), bench.now)
    assert widest > 1


def test_one_context_that_cannot_connect_holds_up_no_other(bench):
    other = bench.context(0)
    config = {"fetcher.retry.delays": [60], "fetcher.server.delay": 0}
    cut_off = bench.plan.new_context(FetchSchedulerSettings.read(config), "bot", bench.log())
    (ticket,) = bench.add(cut_off)
    bench.add(other)
    turn = bench.plan.next_request(START)
    bench.plan.finish(turn, FetchError("proxy failed", sent=False), START)
    assert ticket.outputs == [Postponed("http://h/", {}, START + 60)]
    assert [(output.item.context, output.started) for output in bench.run()] == [(other, START)] * 2
