"""The fetcher's decisions: what may be requested when, and what becomes of each URL.

It does no network I/O and is told the time. Whatever it settles goes to `report`.
"""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol

from crawlkit import outcomes
from crawlkit.backoff import Backoff, BackoffSettings
from crawlkit.bans import Ban
from crawlkit.discovery.announcing import FOUND_SITEMAP, Announcements
from crawlkit.discovery.settings import SitemapSettings
from crawlkit.host_queues import Host, HostQueues
from crawlkit.http.response import FetchError
from crawlkit.jobs import Job, T, Turn
from crawlkit.metadata import (
    BYTE_LENGTH,
    CRAWL_DELAY,
    REPEAT,
    RETRY_COUNT,
    number,
)
from crawlkit.politeness import HostPace, PolitenessSettings
from crawlkit.rates import RateLimit, WorkerRateSettings
from crawlkit.records import Fault, Page, Status, StatusUpdate
from crawlkit.robots import Origins, RobotsArchive, RobotsSettings, Rules
from crawlkit.scheduling import RetrySettings
from crawlkit.urls import host_of, origin_of
from crawlkit.verdicts import Verdicts, VerdictSettings
from topology.settings import Settings, group, setting

log = logging.getLogger(__name__)

MAX_COUNTED = 10_000


class PlanSettings(Settings):
    max_waiting: int = setting(
        "fetcher.max.queue.size",
        -1,
        "URLs that wait for one host before more are handed back; -1 leaves it to their time.",
        minimum=-1,
    )
    politeness: PolitenessSettings = group(PolitenessSettings)
    robots: RobotsSettings = group(RobotsSettings)
    backoff: BackoffSettings = group(BackoffSettings)
    rates: WorkerRateSettings = group(WorkerRateSettings)
    retries: RetrySettings = group(RetrySettings)
    sitemaps: SitemapSettings = group(SitemapSettings)
    verdicts: VerdictSettings = group(VerdictSettings)


class HostArchive(RobotsArchive, Protocol):
    last_run_ended: float

    def held_until(self, key: str) -> float: ...

    def hold(self, key: str, until: float, gap_s: float | None = None) -> None: ...

    def note_ban(self, key: str, cause: str, until: float) -> None: ...

    def note_activity(self, until: float) -> None: ...


class FetchPlan(Generic[T]):
    def __init__(
        self,
        settings: PlanSettings,
        agent: str,
        archive: HostArchive,
        report: Callable[[T, Sequence[Any]], None],
        took_over_at: float = 0.0,
    ) -> None:
        """`took_over_at` is when a fetcher that left no record may last have been at our hosts."""
        self._took_over_at = took_over_at
        self.hosts: HostQueues[Job[T]] = HostQueues(self._new_pace)
        self._settings = settings
        self._archive = archive
        self._report = report
        self._origins = Origins(settings.robots, agent, settings.retries.quick_s, archive)
        self._backoff = Backoff(settings.backoff, chance=lambda: 0)  # The regulator adds jitter.
        self._verdicts = Verdicts(settings.verdicts, self._banned)
        self._announcements = Announcements(settings.sitemaps)
        self._rate = RateLimit(settings.rates.pages, settings.rates.bytes)
        self._usual_delay_s = settings.politeness.delay_for(None)
        self._paused: dict[str, float] = {}
        self._closed = False

    def add(self, key: str, job: Job[T], now: float) -> None:
        if not job.paced:
            self.hosts[key].pace.learn(0)
        self._admit(self.hosts[key], job, now)

    def wake_at(self) -> float:
        """When `next_request` may next have something, if nothing ends before."""
        due = self.hosts.wake_at()
        return math.inf if due is None else max(due, self._rate.ready_at)

    def next_request(self, now: float) -> Turn[T] | None:
        """A request that must be started now, and then reported to `finish`."""
        while self._rate.allowance(now) and (host := self.hosts.next_ready(now)):
            job = host.waiting.popleft()
            if now > job.start_by or job.ticket.expired:
                self._hand_back(host, job, now)
                self.hosts.line_up(host, now)
                continue
            url = job.target if job.allowed else self._origins.robots_url(origin_of(job.target))
            foreign = not job.allowed and host_of(url) not in (host_of(job.target), host.key)
            visited = self.hosts[host_of(url)] if foreign else None
            if visited and (visited.pace.full or visited.pace.ready_at > now):
                host.pace.hold(max(visited.pace.ready_at, now + 0.1))
                self._admit(host, job, now)
                self.hosts.line_up(host, now)
                continue
            if visited:
                visited.pace.start()
            # On disk before it is on the wire, for a successor if we are killed.
            self._archive.note_activity(job.end_by)
            if (delay_s := host.pace.delay_s) > self._usual_delay_s:
                self._archive.hold(host.key, job.end_by + delay_s, delay_s)
            host.pace.start(alone=not job.allowed)
            self._rate.start(now)
            self.hosts.line_up(host, now)
            return Turn(host, job, url, not job.allowed, now, visited)
        return None

    def finish(self, turn: Turn[T], result: Page | FetchError, now: float) -> None:
        host, job = turn.host, turn.job
        held_until = host.pace.held_until
        host.pace.finish(now, alone=turn.for_robots)
        signals = outcomes.signals_of(result)
        if RETRY_COUNT in job.metadata and not turn.for_robots:
            signals[REPEAT] = ["true"]
        self._rate.finish(number(signals, BYTE_LENGTH))
        asked = turn.visited or host
        if pause := self._backoff.pause_until(asked.key, signals, now):
            self._pause(asked, pause)
            log.info("%s asks for a pause; waiting %.0f s.", asked.key, pause - now)
        if turn.visited:
            turn.visited.pace.finish(now)
            self.hosts.line_up(turn.visited, now)
        if turn.for_robots or (isinstance(result, FetchError) and not result.sent):
            self._learn_of_origin(turn, result, now)
            outputs = None
        else:
            self._origins.reached(origin_of(job.target))
            outputs = self._verdicts.settle(turn, result, signals, now)
        if host.pace.delay_s > self._usual_delay_s:
            self._archive.hold(host.key, host.pace.ready_at)
        if outputs is None:
            host.waiting.appendleft(job)
        else:
            self._settle(job, outputs)
        if outputs is None or host.pace.held_until > held_until:
            self._reconsider(host, now)
        self.hosts.line_up(host, now)

    def sweep(self, now: float) -> None:
        """Hand back what has waited too long, and forget the hosts that need no memory."""
        for host in self.hosts:
            if any(now > job.start_by or job.ticket.expired for job in host.waiting):
                self._reconsider(host, now)
            archived = host.pace.held_until >= host.pace.ready_at or (
                host.pace.delay_s > self._usual_delay_s
            )
            if not (host.waiting or host.pace.busy) and (archived or host.pace.ready_at <= now):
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

    def close(self, now: float) -> None:
        """From now on, hand back everything that has not started."""
        self._closed = True
        for host in self.hosts:
            self._reconsider(host, now)

    def _admit(self, host: Host[Job[T]], job: Job[T], now: float) -> None:
        if job.ticket.expired:
            self._report(job.ticket, [])
            return
        origin = origin_of(job.target)
        if not job.allowed and (rules := self._origins.rules(origin, now)):
            self._learn(host, rules)
            if excess_s := self._settings.politeness.excess(rules.crawl_delay_s):
                job.metadata = job.metadata | {CRAWL_DELAY: [str(excess_s)]}
            if rules.sitemaps and self._announcements.wanted(job.metadata):
                job.sitemaps = rules.sitemaps
                job.metadata = job.metadata | {FOUND_SITEMAP: ["true"]}
            if not rules.allows(job.target):
                denial = StatusUpdate(job.url, job.metadata, Status.ERROR, "denied by robots.txt")
                self._settle(job, [denial])
                return
            job.allowed = True
        crowded = 0 < self._settings.max_waiting <= len(host.waiting)
        if outage := self._origins.outage(origin, now):
            failure = outcomes.of_error(job.url, job.metadata, outage, Fault.UNREACHABLE_HOST)
            self._report(job.ticket, [failure])
        elif self._closed or crowded or host.pace.turn(now, len(host.waiting)) > job.start_by:
            self._hand_back(host, job, now)
        else:
            host.waiting.append(job)
            self.hosts.line_up(host, now)

    def _settle(self, job: Job[T], outputs: list[Any]) -> None:
        if job.sitemaps and job.answer is None:
            outputs = [*self._announcements.links(job.target, job.sitemaps, outputs[-1]), *outputs]
        self._report(job.ticket, outputs)

    def _reconsider(self, host: Host[Job[T]], now: float) -> None:
        jobs = list(host.waiting)
        host.waiting.clear()
        for job in jobs:
            self._admit(host, job, now)

    def _hand_back(self, host: Host[Job[T]], job: Job[T], now: float) -> None:
        until = now if self._closed else host.pace.turn(now, len(host.waiting))
        self._report(job.ticket, self._verdicts.put_off(job, until))

    def _learn(self, host: Host[Job[T]], rules: Rules, *, announce: bool = False) -> None:
        asked_s = rules.crawl_delay_s
        delay_s = self._settings.politeness.delay_for(asked_s, host.pace.connections)
        host.pace.learn(delay_s)
        host.pace.hold(self._took_over_at and self._took_over_at + delay_s)
        if announce and asked_s and delay_s < asked_s:
            cut = "%s asks for %g s between requests; the settings cut that to %g s."
            log.warning(cut, host.key, asked_s, delay_s)
        elif announce and delay_s > self._usual_delay_s:
            log.info("%s asks for %g s between requests.", host.key, delay_s)

    def _pause(self, host: Host[Job[T]], until: float) -> None:
        host.pace.hold(until)
        self._archive.hold(host.key, host.pace.ready_at)
        if len(self._paused) < MAX_COUNTED:
            self._paused[host.key] = host.pace.held_until

    def _learn_of_origin(self, turn: Turn[T], result: Page | FetchError, now: float) -> None:
        """From a request that said nothing of the job's own URL."""
        origin = origin_of(turn.job.target)
        trouble = (
            self._origins.answered(origin, result, now) if isinstance(result, Page) else result
        )
        if trouble:
            retry_at = self._origins.failed(origin, trouble, now)
            if retry_at > now:
                self._pause(turn.host, retry_at)
            then = f"trying again in {retry_at - now:.0f} s" if retry_at > now else "leaving it"
            log.warning("%s: %s; %s.", origin, trouble, then)
        elif rules := self._origins.rules(origin, now):
            self._learn(turn.host, rules, announce=True)

    def _banned(self, key: str, ban: Ban) -> None:
        self._pause(self.hosts[key], ban.until)
        self._archive.note_ban(key, ban.cause, ban.until)

    def _new_pace(self, key: str) -> HostPace:
        connections = self._settings.politeness.connections_for(key)
        delay_s = self._settings.politeness.delay_for(None, connections)
        ended = max(self._archive.last_run_ended, self._took_over_at)
        held_until = max(self._archive.held_until(key), ended and ended + delay_s)
        return HostPace(delay_s, connections, held_until)
