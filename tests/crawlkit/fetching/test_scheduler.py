"""The fetcher's decisions, on a simulated clock."""

import random
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

import pytest

from crawlkit.fetching.fetch_context import FetchSchedulerSettings
from crawlkit.fetching.fetch_request import FetchItem
from crawlkit.fetching.host_queues import COLD_TURN
from crawlkit.fetching.politeness import PolitenessSettings, RobotsPacingSettings
from crawlkit.fetching.scheduler import FetchScheduler
from crawlkit.metadata import RETRY_COUNT
from crawlkit.protocols.http.response import FetchError, StaleConnection
from crawlkit.records import Fault, Page, Postponed, Status
from crawlstore.hosts import HostLog

START = 1_000_000.0


@dataclass
class Ticket:
    expired: bool = False
    outputs: list = field(default_factory=list)


@pytest.fixture
def make_plan(tmp_path):
    log = HostLog(tmp_path / "hosts.sqlite")
    yield lambda config={}: FetchScheduler(
        FetchSchedulerSettings.read(config),
        "ourbot",
        log,
        lambda ticket, outputs: ticket.outputs.extend(outputs),
    )
    log.close()


def add(plan, url, now, patience=10):
    ticket = Ticket()
    plan.add(url.split("/")[2], FetchItem(url, url, {}, now + patience, now + 100, ticket), now)
    return ticket


def answer(plan, now, body=b"", status=200, **headers):
    request = plan.next_request(now)
    plan.finish(request, Page(request.url, body, {}, status, list(headers.items())), now)
    return request.url


@pytest.mark.parametrize("seed", range(5))
def test_no_host_is_ever_asked_too_soon_and_every_url_is_fetched_once(make_plan, seed):
    chance, plan = random.Random(seed), make_plan({"fetcher.server.delay": 0.5})
    delays = {f"h{n}": chance.choice([0.5, 2, 45, 3600]) for n in range(8)}
    due = {f"http://{host}/{n}": START for host in delays for n in range(12)}
    tickets, flying, spans, fetched, now = {}, [], defaultdict(list), [], START
    while due or tickets:
        for url in [url for url, when in due.items() if when <= now]:
            del due[url]
            tickets[url] = add(plan, url, now, patience=chance.uniform(1, 10))
        while request := plan.next_request(now):
            flying.append((now + chance.uniform(0, 3), now, request))
        for end, start, request in [request for request in flying if request[0] <= now]:
            flying.remove((end, start, request))
            spans[request.host.key].append((start, now))
            rules = f"User-agent: *\nCrawl-delay: {delays[request.host.key]}".encode()
            plan.finish(request, Page(request.url, rules), now)
        plan.sweep(now)
        for url, ticket in list(tickets.items()):
            for output in ticket.outputs:
                del tickets[url]
                if isinstance(output, Postponed):
                    due[url] = output.until
                else:
                    fetched.append(url)
        now = now + 0.25 if tickets else max(min(due.values(), default=now), now + 0.25)
        assert now < START + 30 * 3600

    assert len(fetched) == len(set(fetched)) == 96
    for host, requests in spans.items():
        assert all(b[0] - a[1] >= delays[host] for a, b in pairwise(requests))


def test_an_expired_tuple_is_never_requested(make_plan):
    plan = make_plan({"http.robots.file.skip": True})
    add(plan, "http://a/1", START).expired = True

    assert plan.next_request(START) is None


def test_nothing_else_starts_while_robots_txt_is_in_flight(make_plan):
    plan = make_plan({"fetcher.threads.per.queue": 3})
    for number in range(5):
        add(plan, f"http://a/{number}", START)

    robots = plan.next_request(START)
    assert (robots.url, plan.next_request(START)) == ("http://a/robots.txt", None)
    plan.finish(robots, Page(robots.url, http_status=404), START)
    started = [plan.next_request(START) for _ in range(4)]
    assert [request and request.url for request in started] == [
        "http://a/0",
        "http://a/1",
        "http://a/2",
        None,
    ]


@pytest.mark.parametrize("held_s", [0, 5, 600])
def test_a_suspended_host_waits_for_every_resume_and_then_for_its_hold(make_plan, held_s):
    plan = make_plan()
    plan.suspend("a")
    plan.sweep(START)
    plan.suspend("a")
    ticket = add(plan, "http://a/", START)

    assert plan.next_request(START) is None
    plan.resume("a", 0, START)
    assert plan.next_request(START) is None
    plan.resume("a", START + held_s, START)

    if held_s == 600:
        assert ticket.outputs == [Postponed("http://a/", {}, START + 600)]
        plan.sweep(START)
        ticket = add(plan, "http://a/", START + 599)
    assert plan.next_request(START + held_s - 0.1) is None
    assert plan.next_request(START + held_s).url == "http://a/robots.txt"


def test_robots_txt_is_followed_across_hosts_and_fetched_again_when_old(make_plan):
    plan = make_plan({"fetcher.server.delay": 0})
    ticket = add(plan, "http://a/private", START)

    answer(plan, START, status=301, location="http://b/rules")
    assert answer(plan, START, b"\xef\xbb\xbfUser-agent: *\nDisallow: /private") == "http://b/rules"
    assert ticket.outputs[0].reason == "denied by robots.txt"
    add(plan, "http://a/private", START + 7 * 3600)
    assert plan.next_request(START + 7 * 3600).url == "http://a/robots.txt"


def test_a_dead_host_costs_a_few_attempts_however_many_urls_it_has(make_plan):
    plan = make_plan({"fetcher.retry.delays": [1, 3], "fetcher.server.delay": 0})
    tickets = [add(plan, f"http://a/{number}", START) for number in range(50)]

    for now in (START, START + 1, START + 4):
        assert plan.next_request(now - 0.1) is None
        plan.finish(plan.next_request(now), FetchError("unknown host", sent=False), now)

    assert plan.next_request(START + 9) is None
    ends = {
        (output.status, output.fault, output.reason)
        for ticket in tickets
        for output in ticket.outputs
    }
    assert ends == {(Status.FETCH_ERROR, Fault.UNREACHABLE_HOST, "unknown host")}
    assert all(ticket.outputs for ticket in tickets)


def test_a_pause_hands_back_what_was_waiting_and_outlives_the_host_in_memory(make_plan):
    plan = make_plan({"http.robots.file.skip": True})
    _, waiting = add(plan, "http://a/1", START), add(plan, "http://a/2", START)

    answer(plan, START, status=429, **{"retry-after": "3600"})
    plan.sweep(START + 1)

    assert waiting.outputs[0].until == START + 3600
    assert len(plan.hosts) == 0
    assert add(plan, "http://a/3", START + 2).outputs[0].until == START + 3600


@pytest.mark.parametrize(
    ("settings", "crawl_delay", "delay"),
    [
        ({}, None, 1),
        ({}, 0.2, 0.2),
        ({}, 120, 120),
        ({}, 1e12, 86400),
        ({"force_delay": True}, 0.2, 1),
        ({"delay_s": 5}, 2, 5),
        ({"connections": 4}, None, 0),
        ({"connections": 4}, 2, 2),
        ({"connections": 4, "delay_s": 3}, None, 3),
        ({"force_max": True}, 120, 30),
        ({"force_max": True, "pacing": RobotsPacingSettings(enabled=True)}, 120, 120),
    ],
)
def test_which_delay_wins(settings, crawl_delay, delay):
    assert PolitenessSettings(**settings).delay_for(crawl_delay) == delay


def test_in_a_long_line_a_page_follows_its_robots_txt(make_plan):
    plan, now, asked = make_plan({"fetcher.server.delay": 1}), START, defaultdict(list)
    for number in range(1000):
        add(plan, f"http://h{number}/page", now)

    for _ in range(400):
        now += 0.05
        if request := plan.next_request(now):
            asked[request.host.key].append(request.for_robots)
            plan.finish(request, Page(request.url), now)

    assert len(asked) > 50
    assert all(requests == [True, False] for requests in asked.values())


def test_warm_hosts_leave_turns_to_a_line_of_new_ones_that_is_too_long(make_plan):
    plan = make_plan({"fetcher.server.delay": 0, "http.robots.file.skip": True})
    now, started = START, []
    for number in range(2000):
        add(plan, f"http://warm/{number}", now, patience=99)

    for step in range(1600):
        now += 0.01
        add(plan, f"http://new{step}/", now, patience=2)
        if step % 100 == 0:
            plan.sweep(now)
        started.append(answer(plan, now))

    assert sum("new" in url for url in started[800:]) == 800 // COLD_TURN


@pytest.mark.parametrize("skip_robots", [True, False])
def test_a_request_on_a_dying_connection_is_made_again_once_at_the_hosts_pace(
    make_plan, skip_robots
):
    plan = make_plan({"http.robots.file.skip": skip_robots})
    ticket, _ = add(plan, "http://a/1", START), add(plan, "http://a/2", START)

    plan.finish(first := plan.next_request(START), StaleConnection(), START)

    assert (ticket.outputs, plan.next_request(START + 0.9)) == ([], None)
    second = plan.next_request(START + 1.1)
    assert second.url == first.url
    plan.finish(second, StaleConnection(), START + 1.1)
    assert [(output.status, output.reason) for output in ticket.outputs] == [
        (Status.FETCH_ERROR, "connection lost")
    ]


def test_a_dying_connection_at_robots_txt_costs_the_page_no_retry(make_plan):
    plan = make_plan({"fetcher.server.delay": 0})
    ticket = add(plan, "http://a/1", START)

    plan.finish(plan.next_request(START), StaleConnection(), START)
    assert answer(plan, START) == "http://a/robots.txt"
    plan.finish(plan.next_request(START), StaleConnection(), START)

    assert ticket.outputs == []
    assert answer(plan, START) == "http://a/1"


def test_the_answer_after_a_dying_connection_is_judged_as_the_first(make_plan):
    plan = make_plan({"http.robots.file.skip": True})
    ticket = add(plan, "http://a/1", START)

    plan.finish(plan.next_request(START), StaleConnection(), START)
    answer(plan, START + 2, status=403, **{"cf-mitigated": "challenge"})

    # Any other fault would deny it its try after the pause.
    assert [(output.reason, output.fault) for output in ticket.outputs] == [
        ("banned", Fault.BUSY_HOST)
    ]


def test_a_pause_grows_though_the_refusal_follows_a_dying_connection(make_plan):
    plan, now, pauses = make_plan({"http.robots.file.skip": True}), START, []
    for number in range(2):
        add(plan, f"http://a/{number}", now)
        plan.finish(plan.next_request(now), StaleConnection(), now)
        answer(plan, now := now + 2, status=429)
        pauses.append(plan.hosts["a"].pace.held_until - now)
        now += pauses[-1] + 2

    assert pauses[1] > pauses[0]


@pytest.mark.parametrize("patience", [0.5, 10])
def test_a_url_that_is_handed_back_or_fails_again_has_had_its_first_retry(make_plan, patience):
    plan = make_plan({"http.robots.file.skip": True})
    ticket = add(plan, "http://a/1", START, patience)

    plan.finish(plan.next_request(START), StaleConnection(), START)
    if again := plan.next_request(START + 2):
        plan.finish(again, FetchError("connection lost"), START + 2)

    assert [output.metadata[RETRY_COUNT] for output in ticket.outputs] == [["1"]]
