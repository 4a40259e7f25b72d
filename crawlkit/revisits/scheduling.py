"""When a URL is fetched next. No I/O, and the time is passed in."""

import math
from collections.abc import Iterator
from email.utils import formatdate
from typing import NamedTuple

from crawlkit import metadata as keys
from crawlkit.links.stored_requests import is_repeatable
from crawlkit.metadata import Metadata, first, number
from crawlkit.records import Fault, Status, StatusUpdate
from crawlkit.revisits.history import RevisitResult, observe
from topology.settings import Problem, Settings, group, setting

# A busy host's own pause comes on top of these.
BUSY_RETRIES_S = (0.0, 1.0, 2.0, 3.0, 4.0)
_COUNTERS = {keys.ERROR_COUNT, keys.RETRY_COUNT, keys.FAILURE_COUNT}
_ERROR_KEYS = {"error.cause", "error.source", "error.message"}
# What earlier attempts left in the metadata. A bolt that reports an ERROR may say where it arose.
# After anything but a page, a 304 would leave the URL without content, so its validators go too.
_STALE = dict.fromkeys(Status, _COUNTERS | _ERROR_KEYS | {"_redirto", *keys.VALIDATORS}) | {
    Status.FETCHED: _COUNTERS | _ERROR_KEYS | {"_redirto"},
    Status.REDIRECTION: _COUNTERS | _ERROR_KEYS | {*keys.VALIDATORS, *keys.REVISIT_KEYS},
    Status.ERROR: _COUNTERS | {"_redirto", *keys.VALIDATORS, *keys.REVISIT_KEYS},
}
_OWN_DELAY = "scheduler.delay.mins"
_KEY = "scheduler.adaptive.fetchInterval"
_FIRST_MINS = 1440.0


class AdaptiveSettings(Settings):
    min_mins: float = setting(f"{_KEY}.min", 60.0, "The shortest interval, in minutes.", minimum=0)
    max_mins: float = setting(
        f"{_KEY}.max", 20160.0, "The longest interval, in minutes.", minimum=0
    )
    increase: float = setting(
        f"{_KEY}.rate.incr",
        0.5,
        "The share by which the interval of an unchanged page grows.",
        minimum=0,
        maximum=1000,
    )
    decrease: float = setting(
        f"{_KEY}.rate.decr",
        0.5,
        "The share of the way to the shortest interval that a changed page goes.",
        minimum=0,
        maximum=1,
    )
    set_last_modified: bool = setting(
        "scheduler.adaptive.setLastModified",
        False,
        "Send If-Modified-Since, with the time of the last visit, even if a page gave no date.",
    )

    def problems(self) -> Iterator[Problem]:
        if self.min_mins > self.max_mins:
            message = (
                f"{_KEY}.min ({self.min_mins:g}) must not exceed {_KEY}.max ({self.max_mins:g})."
            )
            yield Problem(message, key=f"{_KEY}.min")

    @property
    def first_mins(self) -> float:
        """Where to start if no interval is configured."""
        return min(max(_FIRST_MINS, self.min_mins), self.max_mins)

    def next_mins(self, minutes: float, *, changed: bool) -> float:
        if changed:
            exact = (1 - self.decrease) * minutes + self.decrease * self.min_mins
        else:
            exact = min(minutes * (1 + self.increase), self.max_mins)
        # Rounded down, an interval of one minute could never grow.
        return math.floor(exact) if exact >= 2 else exact


def learnt_mins(metadata: Metadata) -> float | None:
    try:
        minutes = float(first(metadata, keys.INTERVAL))
    except ValueError:
        return None
    return minutes if 0 <= minutes < math.inf else None


class RetrySettings(Settings):
    quick_s: tuple[float, ...] = setting(
        "fetcher.retry.delays",
        (),
        "Seconds before each quick retry of a failed page or an unreachable host. "
        "Only a failure after the last one counts as a fetch error.",
        minimum=0,
    )


class ScheduleSettings(Settings):
    scheduler: str = setting(
        "scheduler.class",
        "DefaultScheduler",
        "`DefaultScheduler` keeps to the intervals. `AdaptiveScheduler` starts from them, and "
        "follows each page's rate of change. StormCrawler's package may precede either.",
    )
    fetched_mins: float = setting(
        "fetchInterval.default",
        1440.0,
        "Minutes until a fetched or redirected URL is visited again; -1 is never, as in `crawl`.",
        minimum=-1,
    )
    fetch_error_mins: float = setting(
        "fetchInterval.fetch.error", 120.0, "Minutes until a FETCH_ERROR is retried.", minimum=-1
    )
    error_mins: float = setting(
        "fetchInterval.error", -1.0, "Minutes until an ERROR is retried; -1 is never.", minimum=-1
    )
    custom_mins: dict[str, float] = setting(
        "fetchInterval.*=*",
        {},
        "`fetchInterval[.STATUS].KEY=VALUE`: the minutes for URLs with that metadata.",
        minimum=-1,
    )
    max_errors: int = setting(
        "max.fetch.errors", 3, "Fetch errors in a row that turn a URL into an ERROR.", minimum=1
    )
    retries: RetrySettings = group(RetrySettings)
    adaptive: AdaptiveSettings = group(AdaptiveSettings)

    def problems(self) -> Iterator[Problem]:
        if self._policy not in ("default", "adaptive"):
            fix = " `fluxcrawl migrate` replaces a Java class." if "." in self._policy else ""
            yield Problem(
                "scheduler.class must be DefaultScheduler or AdaptiveScheduler, "
                f"not {self.scheduler!r:.80}.{fix}",
                key="scheduler.class",
            )

    @property
    def is_adaptive(self) -> bool:
        return self._policy == "adaptive"

    @property
    def has_revisits(self) -> bool:
        intervals = self.fetched_mins, *self.custom_mins.values()
        return any(minutes >= 0 for minutes in intervals)

    @property
    def shortest_s(self) -> float:
        """The least time until a finished URL is due again; infinite if none ever is."""
        intervals = [self.fetched_mins, self.error_mins, *self.custom_mins.values()]
        intervals += [self.adaptive.min_mins] if self.is_adaptive and self.has_revisits else []
        return min((minutes * 60 for minutes in intervals if minutes >= 0), default=math.inf)

    @property
    def _policy(self) -> str:
        name = self.scheduler.strip().lower().rpartition("stormcrawler.persistence.")[2]
        return name.removesuffix("scheduler")


class Decision(NamedTuple):
    """A URL's status after a visit, and when it is due again; None is never."""

    update: StatusUpdate
    """With its final status, and the metadata to store."""
    due: float | None
    retrying: bool = False


class Scheduler:
    """Works out when a URL is next due, from its status, its errors and its history."""

    def __init__(self, settings: ScheduleSettings) -> None:
        self._settings = settings
        rules = (_custom_rule(key, minutes) for key, minutes in settings.custom_mins.items())
        self._rules = sorted(rules, key=lambda rule: rule[0] is None)  # Specific ones first.
        self._adaptive, self._fetched_mins = settings.is_adaptive, settings.fetched_mins

    def decide(self, update: StatusUpdate, now: float) -> Decision:
        if update.reason == "processing timed out" and not is_repeatable(update.metadata):
            update = update.replace(status=Status.ERROR)
        status, before = update.status, update.metadata
        metadata = {key: value for key, value in before.items() if key not in _STALE[status]}
        if status is Status.FETCH_ERROR:
            errors, retries = number(before, keys.ERROR_COUNT), number(before, keys.RETRY_COUNT)
            pauses = self._quick_retries(update.fault)
            retrying = 0 <= retries < len(pauses)
            counts = update.fault is Fault.URL and not retrying
            errors += counts
            if counts and errors >= self._settings.max_errors:
                status = Status.ERROR
            elif errors:
                metadata[keys.ERROR_COUNT] = [str(errors)]
            if retrying:
                metadata[keys.RETRY_COUNT] = [str(retries + 1)]
                return Decision(
                    update.replace(metadata=metadata), now + pauses[retries], retrying=True
                )
        if status is Status.ERROR:
            gave_up = update.status is Status.FETCH_ERROR
            cause = update.reason or first(metadata, "error.cause", "unknown")
            metadata["error.cause"] = ["maxFetchErrors" if gave_up else cause]
        minutes = self._minutes(status, metadata)
        if minutes >= 0 and status is Status.FETCHED:
            result, history = observe(update, now)
            if history.signature or not metadata.keys().isdisjoint((keys.TRACK, *keys.VALIDATORS)):
                metadata = history.stamp(metadata)
            if self._adapts(metadata):
                minutes = self._adapt(metadata, minutes, result, now)
        due = None if minutes < 0 else now + minutes * 60
        return Decision(update.replace(status=status, metadata=metadata), due)

    def due_after(self, status: Status, metadata: Metadata, visited_at: float) -> float | None:
        """For a URL whose last visit was scheduled under other settings."""
        minutes = self._minutes(status, metadata)
        if minutes >= 0 and status is Status.FETCHED and self._adapts(metadata):
            minutes = min(learnt_mins(metadata) or minutes, self._settings.adaptive.max_mins)
        return None if minutes < 0 else visited_at + minutes * 60

    def _adapts(self, metadata: Metadata) -> bool:
        return self._adaptive and _OWN_DELAY not in metadata

    def _adapt(
        self, metadata: Metadata, minutes: float, result: RevisitResult | None, now: float
    ) -> float:
        """The next interval, which is also noted in `metadata`."""
        adaptive = self._settings.adaptive
        if result:
            minutes = learnt_mins(metadata) or minutes
            minutes = adaptive.next_mins(minutes, changed=result is RevisitResult.CHANGED)
            metadata[keys.INTERVAL] = [f"{minutes:.10g}"]
        if adaptive.set_last_modified:
            metadata.setdefault(keys.LAST_MODIFIED, [formatdate(now, usegmt=True)])
        return minutes

    def _quick_retries(self, fault: Fault) -> tuple[float, ...]:
        if fault is Fault.BUSY_HOST:
            return BUSY_RETRIES_S
        # The fetcher has already retried a host that it reports as unreachable.
        return self._settings.retries.quick_s if fault is Fault.URL else ()

    def _minutes(self, status: Status, metadata: Metadata) -> float:
        # The fetcher reports a FETCH_ERROR for such a request only if nothing came of it.
        if status is not Status.FETCH_ERROR and not is_repeatable(metadata):
            return -1
        if (minutes := number(metadata, _OWN_DELAY, -2)) >= -1:
            return minutes
        for only, key, value, custom in self._rules:
            if only in (None, status) and value in metadata.get(key, ()):
                return custom
        if status is Status.FETCH_ERROR:
            return self._settings.fetch_error_mins
        return self._settings.error_mins if status is Status.ERROR else self._fetched_mins


def _custom_rule(name: str, minutes: float) -> tuple[Status | None, str, str, float]:
    key, _, value = name.partition(".")[2].partition("=")
    head, _, tail = key.partition(".")
    if tail and head.upper() in Status.__members__:
        return Status(head.upper()), tail.lower(), value, minutes
    return None, key.lower(), value, minutes
