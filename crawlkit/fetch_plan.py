"""The fetcher's decisions: what may be requested when, and what becomes of each URL.

It does no network I/O and is told the time. Whatever it settles goes to `report`.
"""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from crawlkit import outcomes
from crawlkit.backoff import Backoff, BackoffSettings
from crawlkit.host_queues import Host, HostQueues
from crawlkit.http.response import FetchError
from crawlkit.metadata import CRAWL_DELAY, Metadata
from crawlkit.outcomes import RedirectSettings
from crawlkit.politeness import HostPace, PolitenessSettings
from crawlkit.records import Fault, Page, Postponed, Status, StatusUpdate
from crawlkit.robots import Origins, RobotsArchive, RobotsSettings, Rules
from crawlkit.scheduling import RetrySettings
from crawlkit.urls import origin_of
from topology.settings import Settings, group

log = logging.getLogger(__name__)

MAX_COUNTED = 10_000


class _Expiring(Protocol):
    @property
    def expired(self) -> bool: ...


T = TypeVar("T", bound=_Expiring)


class PlanSettings(Settings):
    politeness: PolitenessSettings = group(PolitenessSettings)
    robots: RobotsSettings = group(RobotsSettings)
    backoff: BackoffSettings = group(BackoffSettings)
    retries: RetrySettings = group(RetrySettings)
    redirects: RedirectSettings = group(RedirectSettings)


class HostArchive(RobotsArchive, Protocol):
    last_run_ended: float

    def held_until(self, key: str) -> float: ...

    def hold(self, key: str, until: float, gap_s: float | None = None) -> None: ...

    def note_activity(self, until: float) -> None: ...


@dataclass(slots=True)
class Job(Generic[T]):
    url: str
    """As the frontier knows it."""
    target: str
    """Normalised, to be requested."""
    metadata: Metadata
    start_by: float
    end_by: float
    ticket: T
    allowed: bool = False


class Request(NamedTuple, Generic[T]):
    host: Host[Job[T]]
    job: Job[T]
    url: str
    for_robots: bool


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
        self._usual_delay_s = settings.politeness.delay_for(None)
        self._paused: dict[str, float] = {}
        self._closed = False

    def add(self, key: str, job: Job[T], now: float) -> None:
        self._admit(self.hosts[key], job, now)

    def next_request(self, now: float) -> Request[T] | None:
        """A request that must be started now, and then reported to `finish`."""
        while host := self.hosts.next_ready(now):
            job = host.waiting.popleft()
            if now > job.start_by or job.ticket.expired:
                self._hand_back(host, job, now)
                self.hosts.line_up(host, now)
                continue
            # On disk before it is on the wire, for a successor if we are killed.
            self._archive.note_activity(job.end_by)
            if (delay_s := host.pace.delay_s) > self._usual_delay_s:
                self._archive.hold(host.key, job.end_by + delay_s, delay_s)
            host.pace.start(alone=not job.allowed)
            self.hosts.line_up(host, now)
            url = job.target if job.allowed else self._origins.robots_url(origin_of(job.target))
            return Request(host, job, url, for_robots=not job.allowed)
        return None

    def finish(self, request: Request[T], result: Page | FetchError, now: float) -> None:
        host, job, _, for_robots = request
        host.pace.finish(now, alone=for_robots)
        signals = outcomes.signals_of(result)
        if pause := self._backoff.pause_until(host.key, signals, now):
            log.info("%s asks for a pause; waiting %.0f s.", host.key, pause - now)
            host.pace.hold(pause)
            if len(self._paused) < MAX_COUNTED:
                self._paused[host.key] = pause
        origin = origin_of(job.target)
        trouble = result if isinstance(result, FetchError) else None
        if for_robots and isinstance(result, Page):
            trouble = self._origins.answered(origin, result, now)
            if rules := self._origins.rules(origin, now):
                self._learn(host, rules, announce=True)
        if trouble and (for_robots or not trouble.sent):
            retry_at = self._origins.failed(origin, trouble, now)
            host.pace.hold(retry_at)
            then = f"trying again in {retry_at - now:.0f} s" if retry_at > now else "leaving it"
            log.warning("%s: %s; %s.", origin, trouble, then)
        untried = for_robots or (trouble is not None and not trouble.sent)
        if host.pace.held_until > now or host.pace.delay_s > self._usual_delay_s:
            self._archive.hold(host.key, host.pace.ready_at)
        if untried:
            host.waiting.appendleft(job)
        else:
            self._origins.reached(origin)
            self._report(job.ticket, self._outputs(job, result, signals))
        if untried or pause:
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

    def census(self, now: float) -> Counter[str]:
        """The URLs that wait here, and the hosts that we know of, by state."""
        counts = Counter(urls=0, active=0, paced=0, blocked=0)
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
            if not rules.allows(job.target):
                denial = StatusUpdate(job.url, job.metadata, Status.ERROR, "denied by robots.txt")
                self._report(job.ticket, [denial])
                return
            job.allowed = True
        if outage := self._origins.outage(origin, now):
            failure = outcomes.of_error(job.url, job.metadata, outage, Fault.UNREACHABLE_HOST)
            self._report(job.ticket, [failure])
        elif self._closed or host.pace.turn(now, len(host.waiting)) > job.start_by:
            self._hand_back(host, job, now)
        else:
            host.waiting.append(job)
            self.hosts.line_up(host, now)

    def _reconsider(self, host: Host[Job[T]], now: float) -> None:
        jobs = list(host.waiting)
        host.waiting.clear()
        for job in jobs:
            self._admit(host, job, now)

    def _hand_back(self, host: Host[Job[T]], job: Job[T], now: float) -> None:
        until = now if self._closed else host.pace.turn(now, len(host.waiting))
        self._report(job.ticket, [Postponed(job.url, job.metadata, until)])

    def _learn(self, host: Host[Job[T]], rules: Rules, *, announce: bool = False) -> None:
        asked_s = rules.crawl_delay_s
        delay_s = self._settings.politeness.delay_for(asked_s)
        host.pace.learn(delay_s)
        host.pace.hold(self._took_over_at and self._took_over_at + delay_s)
        if announce and asked_s and delay_s < asked_s:
            cut = "%s asks for %g s between requests; the settings cut that to %g s."
            log.warning(cut, host.key, asked_s, delay_s)
        elif announce and delay_s > self._usual_delay_s:
            log.info("%s asks for %g s between requests.", host.key, delay_s)

    def _outputs(self, job: Job[T], result: Page | FetchError, signals: Metadata) -> list[Any]:
        metadata = job.metadata | signals
        if isinstance(result, FetchError):
            return [outcomes.of_error(job.url, metadata, result, Fault.URL)]
        page = result.replace(url=job.url, metadata=metadata)
        settings = self._settings
        return outcomes.of_response(page, settings.backoff.status_codes, settings.redirects)

    def _new_pace(self, key: str) -> HostPace:
        ended = max(self._archive.last_run_ended, self._took_over_at)
        held_until = max(self._archive.held_until(key), ended and ended + self._usual_delay_s)
        return HostPace(self._usual_delay_s, self._settings.politeness.connections, held_until)
