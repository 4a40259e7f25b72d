"""The fetcher's scheduler: which request may start when, and what becomes of each URL.

`add` queues a URL at its host, once robots.txt allows it. `next_request` returns a request only
when the host's delay has passed (`politeness.HostPace`). `finish` takes the response, pauses the
host after a 429 or 503 (`backoff`), and has `response_handling` decide what to emit. A URL that
cannot start before its tuple would time out is handed back to the frontier as `Postponed`.

The scheduler does no network I/O, and is told the time.
"""

import logging
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, Generic, Protocol

from crawlkit.discovery.robots_sitemaps import FOUND_SITEMAP
from crawlkit.fetching import outcomes
from crawlkit.fetching.backoff import Backoff
from crawlkit.fetching.bans import Ban
from crawlkit.fetching.fetch_context import PlanSettings, Profile
from crawlkit.fetching.fetch_request import Job, T, Turn
from crawlkit.fetching.host_queues import Host, HostQueues, Lane
from crawlkit.fetching.politeness import HostPace
from crawlkit.fetching.rate_limits import RateLimit
from crawlkit.identity import Home
from crawlkit.metadata import (
    BYTE_LENGTH,
    CRAWL_DELAY,
    REPEAT,
    RETRY_COUNT,
    number,
)
from crawlkit.protocols.http.response import FetchError, StaleConnection
from crawlkit.records import Fault, Page, Status, StatusUpdate
from crawlkit.robots.rules import RobotsArchive, Rules
from crawlkit.urls import host_of, origin_of

log = logging.getLogger(__name__)

MAX_COUNTED = 10_000
# Among many hosts, robots.txt is often reached just as its URL's wait runs out. Handing the URL
# back then would waste the connection, so it may wait this much longer.
MANY_HOSTS, GRACE_S = 256, 5.0


class HostArchive(RobotsArchive, Protocol):
    """Stores each host's pauses, bans and robots.txt, so that they outlast a restart."""

    last_run_ended: float

    def held_until(self, key: str) -> float: ...

    def hold(self, key: str, until: float, gap_s: float | None = None) -> None: ...

    def note_ban(self, key: str, cause: str, until: float) -> None: ...

    def note_activity(self, until: float) -> None: ...


class FetchPlan(Generic[T]):
    """Schedules the requests of one fetcher task, and passes each URL's outcome to `report`."""

    def __init__(
        self,
        settings: PlanSettings,
        agent: str,
        archive: HostArchive,
        report: Callable[[T, Sequence[Any]], None],
        took_over_at: float = 0.0,
    ) -> None:
        """`took_over_at` is the latest time at which an earlier fetcher may have been at our hosts.

        It is for a fetcher that left no record in `archive`.
        """
        self._took_over_at = took_over_at
        self.hosts: HostQueues[Job[T]] = HostQueues(self._new_pace)
        self.usual = self.new_profile(settings, agent, archive)
        self._archive = archive
        self._report = report
        self._backoff = Backoff(settings.backoff, chance=lambda: 0)  # The regulator adds jitter.
        self._rate = RateLimit(settings.rates.pages, settings.rates.bytes)
        self._usual_delay_s = settings.politeness.delay_for(None)
        self._paused: dict[str, float] = {}
        self._blocked: Collection[tuple[str, str | None]] = ()
        self._closed = False

    def new_profile(self, settings: PlanSettings, agent: str, robots: RobotsArchive) -> Profile:
        return Profile(settings, agent, robots, self._banned)

    def add(self, key: str, job: Job[T], now: float, profile: Profile | None = None) -> None:
        host, job.profile = self.hosts[key], profile or self.usual
        job.lane = self._lane(host, job.profile)
        if not job.paced:
            job.lane.learn(0)
        self._admit(host, job, now)

    def wake_at(self) -> float:
        """When `next_request` may next have something, if nothing ends before."""
        due = self.hosts.wake_at()
        return math.inf if due is None else max(due, self._rate.ready_at)

    def next_request(self, now: float) -> Turn[T] | None:
        """A request that must be started now, and then reported to `finish` or `abandon`."""
        while self._rate.allowance(now) and (host := self.hosts.next_ready(now)):
            job = host.pop()
            if now > job.start_by or job.ticket.expired:
                self._hand_back(host, job, now)
                self.hosts.line_up(host, now)
                continue
            origins = job.profile.origins
            url = job.target if job.allowed else origins.robots_url(origin_of(job.target))
            foreign = not job.allowed and host_of(url) not in (host_of(job.target), host.key)
            visited = self.hosts[host_of(url)] if foreign else None
            if visited:
                pace = visited.pace_for(self._lane(visited, job.profile))
                if pace.full or pace.ready_at > now:
                    host.pace.hold(max(pace.ready_at, now + 0.1))
                    self._admit(host, job, now)
                    self.hosts.line_up(host, now)
                    continue
                pace.start(alone=pace.is_serial)
            # This is stored before the request is sent, so that a successor keeps the delay if we
            # are killed.
            self._archive.note_activity(job.end_by)
            if (delay_s := host.pace.delay_s) > self._usual_delay_s:
                self._archive.hold(host.key, job.end_by + delay_s, delay_s)
            host.pace.start(alone=host.pace.is_serial or not job.allowed)
            host.serve(job.lane, now)
            self._rate.start(now)
            self.hosts.count_turn()
            self.hosts.line_up(host, now)
            return Turn(host, job, url, not job.allowed, now, visited)
        return None

    def finish(self, turn: Turn[T], result: Page | FetchError, now: float) -> None:
        host, job = turn.host, turn.job
        first_try = RETRY_COUNT not in job.metadata and turn.url != job.unanswered
        if isinstance(result, StaleConnection) and first_try:
            self._retry(turn, now)
            return
        if isinstance(result, FetchError):
            _count_retry(job)
        held_until = host.pace.held_until
        signals = outcomes.signals_of(result)
        if RETRY_COUNT in job.metadata and not turn.for_robots:
            signals[REPEAT] = ["true"]
        self._rate.finish(number(signals, BYTE_LENGTH))
        asked = turn.visited or host
        if pause := self._backoff.pause_until(asked.key, signals, now):
            self._pause(asked, pause)
            log.info("%s asks for a pause; waiting %.0f s.", asked.key, pause - now)
        if turn.for_robots or (isinstance(result, FetchError) and not result.sent):
            self._learn_of_origin(turn, result, now)
            if len(self.hosts) > MANY_HOSTS and isinstance(result, Page):
                latest = (job.start_by + job.end_by) / 2
                job.start_by = max(job.start_by, min(now + GRACE_S, latest))
            outputs = None
        else:
            job.profile.origins.reached(origin_of(job.target))
            outputs = job.profile.verdicts.settle(turn, result, signals, now)
        self._end(turn, now)  # Only now, since robots.txt may have changed the delay.
        if outputs is None:
            host.waiting.appendleft(job)
        else:
            self._settle(job, outputs)
        if outputs is None or host.pace.held_until > held_until:
            self._reconsider(host, now)
        self.hosts.line_up(host, now)

    def abandon(self, turn: Turn[T], now: float) -> None:
        """The request was broken off, through no fault of its URL or host."""
        self._rate.finish(0)
        self._end(turn, now)
        self._hand_back(turn.host, turn.job, now)
        self.hosts.line_up(turn.host, now)

    def sweep(self, now: float) -> None:
        """Hand back what has waited too long, and forget the hosts that need no memory."""
        for host in self.hosts:
            if any(now > job.start_by or job.ticket.expired for job in host.waiting):
                self._reconsider(host, now)
            pace = host.pace
            if host.waiting or pace.busy:
                continue
            archived = pace.held_until >= pace.ready_at or pace.delay_s > self._usual_delay_s
            if self.usual not in host.lanes:
                self.hosts.rest(host)
            elif archived or pace.ready_at <= now:
                self.hosts.forget(host)

    def census(self, now: float) -> dict[str, int]:
        """The URLs that wait here, and the hosts that we know of, by state."""
        counts = dict.fromkeys(("urls", "active", "paced"), 0)
        for host in self.hosts:
            counts["urls"] += len(host.waiting)
            counts["active"] += bool(host.waiting or host.pace.busy)
            counts["paced"] += host.pace.delay_s > self._usual_delay_s
        self._paused = {key: until for key, until in self._paused.items() if until > now}
        counts["blocked"] = len(self._paused)
        return counts

    def withdraw(self, profile: Profile, now: float) -> None:
        """Hand back what this profile has not started, until its `withdrawn` is cleared."""
        profile.withdrawn = True
        for host in self.hosts:
            if profile in host.lanes:
                self._reconsider(host, now)

    def block(self, queues: Collection[tuple[str, str | None]], now: float) -> None:
        """Hand back the URLs of the queues that an operator has blocked, by key and crawl id.

        A crawl id of None stands for all crawls. Each call replaces the one before.
        """
        self._blocked = queues
        for host in self.hosts:
            self._reconsider(host, now)

    def close(self, now: float) -> None:
        """From now on, hand back everything that has not started."""
        self._closed = True
        for host in self.hosts:
            self._reconsider(host, now)

    def _admit(self, host: Host[Job[T]], job: Job[T], now: float) -> None:
        if job.ticket.expired:
            self._report(job.ticket, [])
            return
        origin, profile = origin_of(job.target), job.profile
        if not job.allowed and (rules := profile.origins.rules(origin, now)):
            self._learn(host, job, rules)
            if excess_s := profile.settings.politeness.excess(rules.crawl_delay_s):
                job.metadata = job.metadata | {CRAWL_DELAY: [str(excess_s)]}
            if rules.sitemaps and profile.announcements.wanted(job.metadata):
                job.sitemaps = rules.sitemaps
                job.metadata = job.metadata | {FOUND_SITEMAP: ["true"]}
            if not rules.allows(job.target):
                denial = StatusUpdate(job.url, job.metadata, Status.ERROR, "denied by robots.txt")
                self._settle(job, [denial])
                return
            job.allowed = True
        place = host.place_for(job.lane)
        crowded = 0 < profile.settings.max_waiting <= place or host.must_yield(job.lane, now)
        halted = self._closed or profile.withdrawn or job.lane.retry_at > now
        halted = halted or self._is_blocked(job)
        if outage := profile.origins.outage(origin, now):
            failure = outcomes.of_error(job.url, job.metadata, outage, Fault.UNREACHABLE_HOST)
            self._report(job.ticket, [failure])
        elif halted or crowded or host.pace_for(job.lane).turn(now, place) > job.start_by:
            self._hand_back(host, job, now)
        else:
            host.join(job, place)
            self.hosts.line_up(host, now)

    def _retry(self, turn: Turn[T], now: float) -> None:
        """Repeat a request whose reused connection had been closed.

        It waits for the delay, but goes ahead of other URLs, which would leave it another old
        connection.
        """
        turn.job.unanswered = turn.url
        self._rate.finish(0)
        self._end(turn, now)
        turn.host.waiting.appendleft(turn.job)
        self._reconsider(turn.host, now)

    def _end(self, turn: Turn[T], now: float) -> None:
        pace = turn.host.pace_for(turn.job.lane)
        pace.finish(now, alone=turn.for_robots)
        pace.owe_gap()
        if pace.delay_s > self._usual_delay_s:
            self._archive.hold(turn.host.key, pace.ready_at)
        if visited := turn.visited:
            visited.pace_for(self._lane(visited, turn.job.profile)).finish(now)
            visited.pace.owe_gap()
            self.hosts.line_up(visited, now)

    def _settle(self, job: Job[T], outputs: list[Any]) -> None:
        if job.sitemaps and job.answer is None:
            announced = job.profile.announcements.links(job.target, job.sitemaps, outputs[-1])
            outputs = [*announced, *outputs]
        self._report(job.ticket, outputs)

    def _reconsider(self, host: Host[Job[T]], now: float) -> None:
        for job in host.pop_all():
            self._admit(host, job, now)

    def _hand_back(self, host: Host[Job[T]], job: Job[T], now: float) -> None:
        until, lane = now, job.lane
        if not (self._closed or job.profile.withdrawn):
            until = lane.retry_at if lane.retry_at > now else host.return_at(lane, now)
        if self._is_blocked(job):  # The frontier keeps the block, which may be lifted any time.
            until = max(until, now + 1)
        _count_retry(job)
        self._report(job.ticket, job.profile.verdicts.put_off(job, until))

    def _is_blocked(self, job: Job[T]) -> bool:
        if self._blocked and (home := Home.of(job.metadata)):
            return (home.key, None) in self._blocked or (home.key, home.crawl_id) in self._blocked
        return False

    def _learn(self, host: Host[Job[T]], job: Job[T], rules: Rules) -> float:
        asked_s, lane = rules.crawl_delay_s, job.lane
        delay_s = lane.politeness.delay_for(asked_s, lane.connections)
        lane.learn(delay_s)
        host.pace.hold(self._took_over_at and self._took_over_at + delay_s)
        if asked_s and asked_s > lane.asked_s:
            lane.asked_s = asked_s
            host.share_crawl_delays()
        return delay_s

    def _pause(self, host: Host[Job[T]], until: float) -> None:
        host.pace.hold(until)
        self._archive.hold(host.key, host.pace.ready_at)
        if len(self._paused) < MAX_COUNTED:
            self._paused[host.key] = host.pace.held_until

    def _learn_of_origin(self, turn: Turn[T], result: Page | FetchError, now: float) -> None:
        """Take the result of a request for robots.txt, or of a connection that failed."""
        host, job = turn.host, turn.job
        origin, origins = origin_of(job.target), job.profile.origins
        trouble = origins.answered(origin, result, now) if isinstance(result, Page) else result
        if trouble:
            retry_at = origins.failed(origin, trouble, now)
            if job.profile is not self.usual:  # Its proxy, say, is no reason for others to wait.
                job.lane.retry_at = retry_at
            elif retry_at > now:
                self._pause(host, retry_at)
            then = f"trying again in {retry_at - now:.0f} s" if retry_at > now else "leaving it"
            log.warning("%s: %s; %s.", origin, trouble, then)
        elif rules := origins.rules(origin, now):
            asked_s, delay_s = rules.crawl_delay_s, self._learn(host, job, rules)
            if asked_s and delay_s < asked_s:
                cut = "%s asks for %g s between requests; the settings cut that to %g s."
                log.warning(cut, host.key, asked_s, delay_s)
            elif asked_s and delay_s > self._usual_delay_s:
                log.info("%s asks for %g s between requests.", host.key, delay_s)

    def _banned(self, key: str, ban: Ban) -> None:
        self._pause(self.hosts[key], ban.until)
        self._archive.note_ban(key, ban.cause, ban.until)

    def _lane(self, host: Host[Job[T]], profile: Profile) -> Lane:
        if profile not in host.lanes:
            politeness = profile.settings.politeness
            connections = politeness.connections_for(host.key)
            delay_s = politeness.delay_for(None, connections)
            host.lanes[profile] = Lane(politeness, connections, delay_s)
            host.share_crawl_delays()
            if ended := max(self._archive.last_run_ended, self._took_over_at):
                host.pace.hold(ended + delay_s)
        return host.lanes[profile]

    def _new_pace(self, key: str) -> HostPace:
        return HostPace(self._usual_delay_s, held_until=self._archive.held_until(key))


def _count_retry(job: Job[T]) -> None:
    """Count a retry if the item's last request got no response.

    It is not counted otherwise, since bans and back-off take a retry's response for a second one.
    """
    if job.unanswered == job.target:
        job.metadata = job.metadata | {RETRY_COUNT: ["1"]}
