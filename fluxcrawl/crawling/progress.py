"""How a run is going: one live line on a terminal, and a log line now and then elsewhere."""

import logging
import shutil
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from bolts.fetcher import BYTES
from bolts.status_updater import FINISHED
from crawlkit.fetching.response_handling import REOPENED
from crawlkit.links.scope import DROPPED
from crawlkit.records import Status
from fluxcrawl.cli.logs import console
from spouts.frontier import FRONTIER_URLS
from topology.metrics import Snapshot

log = logging.getLogger(__name__)

LIVE_EVERY_S, LOG_EVERY_S = 0.25, 10.0
RATE_OVER_S = 5.0


@dataclass(frozen=True)
class RunCounts:
    """What this run has done so far."""

    statuses: Counter[str]
    failures: Counter[str]
    dropped: Counter[str]
    queued: int
    fetched_bytes: int

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        statuses: Counter[str] = Counter()
        failures: Counter[str] = Counter()
        finished = Counter(FINISHED.values_in(snapshot)) - Counter(REOPENED.values_in(snapshot))
        for (status, reason), count in finished.items():
            statuses[status] += int(count)
            if status in (Status.ERROR, Status.FETCH_ERROR):
                failures[reason] += int(count)
        dropped = Counter({name: int(n) for (name,), n in DROPPED.values_in(snapshot).items()})
        sizes = FRONTIER_URLS.values_in(snapshot).items()
        queued = sum(int(size) for (_, state), size in sizes if state == "scheduled")
        return cls(
            statuses, failures, dropped, queued, int(sum(BYTES.values_in(snapshot).values()))
        )


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:,.0f} kB"


class ProgressReporter:
    """Shows a run's rate and counts. Call `update` often; it decides when to print."""

    def __init__(self, metrics: Callable[[], Snapshot]) -> None:
        self._metrics = metrics
        self._started = time.monotonic()
        self._samples = deque([(self._started, 0)])

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    def update(self) -> None:
        now, live = time.monotonic(), console.interactive
        if now < self._samples[-1][0] + (LIVE_EVERY_S if live else LOG_EVERY_S):
            return
        totals = RunCounts.of(self._metrics())
        fetched = totals.statuses[Status.FETCHED]
        while len(self._samples) > 1 and self._samples[0][0] < now - RATE_OVER_S:
            self._samples.popleft()
        since, fetched_then = self._samples[0]
        self._samples.append((now, fetched))
        line = (
            f"{(fetched - fetched_then) / (now - since):,.1f} pages/s, {fetched:,} fetched, "
            f"{totals.queued:,} queued, {totals.failures.total():,} errors, "
            f"{size(totals.fetched_bytes)} in {duration(self.elapsed_s)}"
        )
        if live:
            console.write("", live=line[: shutil.get_terminal_size().columns - 1])
        else:
            log.info("%s", line)

    def close(self) -> None:
        console.write("", live="")
