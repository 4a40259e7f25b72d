"""The fetcher's scheduler: which request may start when, and what becomes of each URL.

`add` queues a URL at its host, once robots.txt allows it. `next_request` returns a request only
when the host's delay has passed (`politeness.HostPace`). `finish` takes the response, pauses the
host after a 429 or 503 (`host_backoff`), and has `response_handling` decide what to emit. A URL
that cannot start before its tuple would time out is handed back to the frontier as `Postponed`.

`host_limits` keeps each host's delay and pauses. Neither does network I/O; both are told the time.
"""

import logging
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, Generic

from crawlkit.fetching import outcomes
from crawlkit.fetching.bans import Ban
from crawlkit.fetching.fetch_context import FetchContext, FetchSchedulerSettings
from crawlkit.fetching.fetch_request import ActiveRequest, FetchItem, T
from crawlkit.fetching.host_backoff import Backoff
from crawlkit.fetching.host_limits import HostArchive, HostLimits
from crawlkit.fetching.host_queues import Host, HostQueues
from crawlkit.fetching.rate_limits import RateLimit
from crawlkit.metadata import (
    BYTE_LENGTH,
    CRAWL_DELAY,
    REPEAT,
    RETRY_COUNT,
    FrontierLocation,
    number,
)
from crawlkit.protocols.http.response import FetchError, StaleConnection
from crawlkit.records import Fault, Page, Status, StatusUpdate
from crawlkit.robots.rules import RobotsArchive
from crawlkit.urls import host_of, origin_of

log = logging.getLogger(__name__)

PROLONGED_S = 10
# Among many hosts, robots.txt is often reached just as its URL's wait runs out. Handing the URL
# back then would waste the connection, so it may wait this much longer.
MANY_HOSTS, GRACE_S = 256, 5.0


class FetchScheduler(Generic[T]):
    """Schedules the requests of one fetcher task, and passes each URL's outcome to `report`."""

    def __init__(
        self,
        settings: FetchSchedulerSettings,
        agent: str,
        archive: HostArchive,
        report: Callable[[T, Sequence[Any]], None],
    ) -> None:
        self.limits = HostLimits(settings.politeness.delay_for(None), archive)
        self.hosts: HostQueues[FetchItem[T]] = HostQueues(self.limits.new_pace)
        self.default_context = self.new_context(settings, agent, archive)
        self._report = report
        self._backoff = Backoff(settings.backoff, chance=lambda: 0)  # The regulator adds jitter.
        self._rate = RateLimit(settings.rates.pages, settings.rates.bytes)
        self._blocked: Collection[tuple[str, str | None]] = ()
        self._closed = False

    def new_context(
        self, settings: FetchSchedulerSettings, agent: str, robots: RobotsArchive
    ) -> FetchContext:
        return FetchContext(settings, agent, robots, self._banned)

    def add(
        self, key: str, item: FetchItem[T], now: float, context: FetchContext | None = None
    ) -> None:
        host, item.context = self.hosts[key], context or self.default_context
        item.slot = self.limits.slot(host, item.context)
        self.limits.take_over(host, item)
        self._admit(host, item, now)

    def wake_at(self) -> float:
        """When `next_request` may next have something, if nothing ends before."""
        due = self.hosts.wake_at()
        return math.inf if due is None else max(due, self._rate.ready_at)

    def next_request(self, now: float) -> ActiveRequest[T] | None:
        """A request that must be started now, and then reported to `finish` or `abandon`."""
        while self._rate.allowance(now) and (host := self.hosts.next_ready(now)):
            item = host.pop()
            if now > item.start_by or item.ticket.expired:
                self._hand_back(host, item, now)
                self.hosts.schedule(host, now)
                continue
            robots_cache = item.context.robots_cache
            url = item.target
            if not item.allowed:
                url = item.guess or robots_cache.robots_url(origin_of(url))
            foreign = not item.allowed and host_of(url) not in (host_of(item.target), host.key)
            visited = self.hosts[host_of(url)] if foreign else None
            if visited:
                pace = visited.pace_for(self.limits.slot(visited, item.context))
                if pace.full or pace.ready_at > now:
                    host.pace.hold(max(pace.ready_at, now + 0.1))
                    self._admit(host, item, now)
                    self.hosts.schedule(host, now)
                    continue
                pace.start(alone=pace.is_serial)
            self.limits.note_request(host, item.end_by)
            host.pace.start(alone=host.pace.is_serial or not item.allowed)
            host.serve(item.slot, now)
            self._rate.start(now)
            self.hosts.count_turn()
            self.hosts.schedule(host, now)
            return ActiveRequest(host, item, url, not item.allowed, now, visited)
        return None

    def finish(self, request: ActiveRequest[T], result: Page | FetchError, now: float) -> None:
        host, item = request.host, request.item
        first_try = RETRY_COUNT not in item.metadata and request.url != item.unanswered
        if isinstance(result, StaleConnection) and first_try:
            self._retry(request, now)
            return
        if isinstance(result, FetchError) and not item.guess:
            item.count_retry()
        held_until = host.pace.held_until
        signals = outcomes.signals_of(result)
        if RETRY_COUNT in item.metadata and not request.for_robots:
            signals[REPEAT] = ["true"]
        self._rate.finish(number(signals, BYTE_LENGTH))
        asked = request.visited or host
        if pause := self._backoff.pause_until(asked.key, signals, now):
            self.limits.pause(asked, pause)
            log.info("%s asks for a pause; waiting %.0f s.", asked.key, pause - now)
        if request.for_robots or (isinstance(result, FetchError) and not result.sent):
            if item.guess:
                item.context.usual_sitemaps.learn(item.guess, result)
            else:
                self._learn_of_origin(request, result, now)
            if len(self.hosts) > MANY_HOSTS and isinstance(result, Page):
                latest = (item.start_by + item.end_by) / 2
                item.start_by = max(item.start_by, min(now + GRACE_S, latest))
            outputs = None
        else:
            item.context.robots_cache.reached(origin_of(item.target))
            outputs = item.context.responses.handle(
                item, request.host.key, request.started, result, signals, now
            )
        self._end(request, now)  # Only now, since robots.txt may have changed the delay.
        if outputs is None:
            host.waiting.appendleft(item)
        else:
            self._report(item.ticket, item.with_sitemaps(outputs))
        if outputs is None or host.pace.held_until > held_until:
            self._reconsider(host, now)
        self.hosts.schedule(host, now)

    def prolong(self, request: ActiveRequest[T], now: float) -> None:
        """To be called each second for a request that may go on beyond its `end_by`."""
        if request.item.end_by < now + PROLONGED_S / 2:
            request.item.end_by = now + PROLONGED_S
            self.limits.note_request(request.host, request.item.end_by)

    def abandon(self, request: ActiveRequest[T], now: float) -> None:
        """The request was broken off, through no fault of its URL or host."""
        self._rate.finish(0)
        self._end(request, now)
        self._hand_back(request.host, request.item, now)
        self.hosts.schedule(request.host, now)

    def sweep(self, now: float) -> None:
        """Hand back what has waited too long, and forget the hosts that need no memory."""
        self.limits.forget_ended(now)
        for host in self.hosts:
            if any(now > item.start_by or item.ticket.expired for item in host.waiting):
                self._reconsider(host, now)
            pace = host.pace
            if host.waiting or pace.busy:
                continue
            archived = pace.held_until >= pace.ready_at or pace.delay_s > self.limits.usual_delay_s
            if self.default_context not in host.slots:
                self.hosts.set_aside(host)
            elif archived or pace.ready_at <= now:
                self.hosts.forget(host)

    def counts_by_state(self, now: float) -> dict[str, int]:
        """The URLs that wait here, and the hosts that we know of, by state."""
        counts = dict.fromkeys(("urls", "active", "paced"), 0)
        for host in self.hosts:
            counts["urls"] += len(host.waiting)
            counts["active"] += bool(host.waiting or host.pace.busy)
            counts["paced"] += host.pace.delay_s > self.limits.usual_delay_s
        counts["blocked"] = self.limits.count_paused(now)
        return counts

    def withdraw(self, context: FetchContext, now: float) -> None:
        """Hand back what this context has not started, until its `withdrawn` is cleared."""
        context.withdrawn = True
        for host in self.hosts:
            if context in host.slots:
                self._reconsider(host, now)

    def block(self, queues: Collection[tuple[str, str | None]], now: float) -> None:
        """Hand back the URLs of the queues that an operator has blocked, by key and crawl id.

        A crawl id of None stands for all crawls. Each call replaces the one before.
        """
        self._blocked = queues
        for host in self.hosts:
            self._reconsider(host, now)

    def give_back(self, tickets: Collection[T], now: float) -> None:
        """Hand back those of these URLs that wait here. They are due again at once."""
        for host in self.hosts:
            if any(item.ticket in tickets for item in host.waiting):
                for item in host.pop_all():
                    if item.ticket in tickets:
                        self._hand_back(host, item, now, at_once=True)
                    else:
                        self._admit(host, item, now)

    def suspend(self, key: str) -> None:
        """Start no request to this host before a matching `resume`. Its URLs wait as usual."""
        self.hosts[key].pace.suspensions += 1

    def resume(self, key: str, held_until: float, now: float) -> None:
        host = self.hosts[key]
        host.pace.suspensions -= 1
        if held_until > now:
            self.limits.inherit({key: held_until})
            host.pace.hold(held_until)
            self._reconsider(host, now)
        self.hosts.schedule(host, now)

    def close(self, now: float) -> None:
        """From now on, hand back everything that has not started."""
        self._closed = True
        for host in self.hosts:
            self._reconsider(host, now)

    def _admit(self, host: Host[FetchItem[T]], item: FetchItem[T], now: float) -> None:
        if item.ticket.expired:
            self._report(item.ticket, [])
            return
        origin, context = origin_of(item.target), item.context
        item.guess = ""
        if not item.allowed and (rules := context.robots_cache.rules(origin, now)):
            self.limits.learn(host, item, rules)
            if excess_s := context.settings.politeness.excess(rules.crawl_delay_s):
                item.metadata = item.metadata | {CRAWL_DELAY: [str(excess_s)]}
            item.note_sitemaps(rules)
            if not rules.allows(item.target):
                denial = StatusUpdate(item.url, item.metadata, Status.ERROR, "denied by robots.txt")
                self._report(item.ticket, item.with_sitemaps([denial]))
                return
            item.allowed = not item.guess
        place = host.place_for(item.slot)
        crowded = 0 < context.settings.max_waiting <= place or host.must_yield(item.slot, now)
        halted = self._closed or context.withdrawn or item.slot.retry_at > now
        halted = halted or self._is_blocked(item)
        if outage := context.robots_cache.outage(origin, now):
            failure = outcomes.of_error(item.url, item.metadata, outage, Fault.UNREACHABLE_HOST)
            self._report(item.ticket, [failure])
        elif halted or crowded or host.pace_for(item.slot).request(now, place) > item.start_by:
            self._hand_back(host, item, now)
        else:
            host.join(item, place)
            self.hosts.schedule(host, now)

    def _retry(self, request: ActiveRequest[T], now: float) -> None:
        """Repeat a request whose reused connection had been closed.

        It waits for the delay, but goes ahead of other URLs, which would leave it another old
        connection.
        """
        request.item.unanswered = request.url
        self._rate.finish(0)
        self._end(request, now)
        request.host.waiting.appendleft(request.item)
        self._reconsider(request.host, now)

    def _end(self, request: ActiveRequest[T], now: float) -> None:
        pace = request.host.pace_for(request.item.slot)
        pace.finish(now, alone=request.for_robots)
        pace.keep_gap()
        self.limits.note_end(request.host.key, pace)
        if visited := request.visited:
            visited.pace_for(self.limits.slot(visited, request.item.context)).finish(now)
            visited.pace.keep_gap()
            self.hosts.schedule(visited, now)

    def _reconsider(self, host: Host[FetchItem[T]], now: float) -> None:
        for item in host.pop_all():
            self._admit(host, item, now)

    def _hand_back(
        self, host: Host[FetchItem[T]], item: FetchItem[T], now: float, *, at_once: bool = False
    ) -> None:
        until, slot = now, item.slot
        if not (at_once or self._closed or item.context.withdrawn):
            until = slot.retry_at if slot.retry_at > now else host.return_at(slot, now)
        if self._is_blocked(item):  # The frontier keeps the block, which may be lifted any time.
            until = max(until, now + 1)
        item.count_retry()
        self._report(item.ticket, item.context.responses.postpone(item, until))

    def _is_blocked(self, item: FetchItem[T]) -> bool:
        if self._blocked and (location := FrontierLocation.of(item.metadata)):
            return (location.key, None) in self._blocked or (
                location.key,
                location.crawl_id,
            ) in self._blocked
        return False

    def _learn_of_origin(
        self, request: ActiveRequest[T], result: Page | FetchError, now: float
    ) -> None:
        """Take the result of a request for robots.txt, or of a connection that failed."""
        host, item = request.host, request.item
        origin, robots_cache = origin_of(item.target), item.context.robots_cache
        failure = robots_cache.answered(origin, result, now) if isinstance(result, Page) else result
        if failure:
            retry_at = robots_cache.failed(origin, failure, now)
            if (
                item.context is not self.default_context
            ):  # Its proxy, say, is no reason for others to wait.
                item.slot.retry_at = retry_at
            elif retry_at > now:
                self.limits.pause(host, retry_at, is_asked=False)
            then = f"trying again in {retry_at - now:.0f} s" if retry_at > now else "leaving it"
            log.warning("%s: %s; %s.", origin, failure, then)
        elif rules := robots_cache.rules(origin, now):
            asked_s, delay_s = rules.crawl_delay_s, self.limits.learn(host, item, rules)
            if asked_s and delay_s < asked_s:
                cut = "%s asks for %g s between requests; the settings cut that to %g s."
                log.warning(cut, host.key, asked_s, delay_s)
            elif asked_s and delay_s > self.limits.usual_delay_s:
                log.info("%s asks for %g s between requests.", host.key, delay_s)

    def _banned(self, key: str, ban: Ban) -> None:
        self.limits.ban(self.hosts[key], ban)
