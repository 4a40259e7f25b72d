"""Each job's state and counts as the API shows them. Counts are taken on threads, and cached."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from crawlkit.records import Status
from crawlstore.folder import CrawlFolder
from crawlstore.rows import explanation
from fluxcrawl import results
from fluxcrawl.service.jobs.frontier import JobFrontier
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.job_state import (
    IdleReport,
    State,
    failure_report_of,
    idle_report_of,
    state_of,
)
from fluxcrawl.service.jobs.url_index import Totals, UrlIndex
from fluxcrawl.service.state.store import StateStore

T = TypeVar("T")
_Version = tuple[int, int, IdleReport | None]
"""A job's revision, its number of seeds, and its idle report."""

# Counts older than the first are refreshed in the background. After the second, the caller waits.
STALE_S, USELESS_S = 0.5, 3.0
_ADDRESS_ADVICE = (
    " The service fetches a private address only if its operator allows it: in the key's `hosts`, "
    "or with the setting http.filter.ipaddress.allow. Then start the job again."
)


class JobProgress(NamedTuple):
    """A job's state, why it failed, when it ended, and how many URLs are done and waiting."""

    state: State
    error: str | None
    ended: float | None
    totals: Totals
    waiting: int


class _Counts(NamedTuple):
    """A job's counts, the version of the job that they are for, and when they were taken."""

    totals: Totals
    waiting: int
    first_failure: str
    """An example of a failed URL. It is set only while no URL has been answered."""
    version: _Version
    taken: float


class ProgressTracker:
    """Caches each job's counts, and refreshes them at most once at a time."""

    def __init__(
        self,
        store: StateStore,
        frontier: JobFrontier,
        folder_of: Callable[[Job], Awaitable[CrawlFolder]],
    ) -> None:
        self._store = store
        self._frontier = frontier
        self._folder_of = folder_of
        self._threads = ThreadPoolExecutor(2, "url-index")
        self._counts: dict[str, _Counts] = {}
        self._refreshes: dict[str, asyncio.Task[_Counts]] = {}
        self._stop_watching = store.watch(self._forget_deleted)

    async def close(self) -> None:
        self._stop_watching()
        for task in self._refreshes.values():
            task.cancel()
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def of(self, job: Job, *, exact: bool = False) -> JobProgress:
        """A job's progress. The counts of an idle job are final. Others may lag, unless `exact`."""
        store = self._store
        state, idle, failure = (
            state_of(store, job),
            idle_report_of(store, job),
            failure_report_of(store, job),
        )
        idle = None if idle and idle.is_for_change else idle
        counts = await self._counts_for(job, idle, exact)
        error = failure.reason if failure else None
        if state is State.FINISHED and not counts.totals.answered:
            state, error = State.FAILED, _why_nothing(counts, idle)
        ended = idle.since if idle and state is not State.PAUSED else None
        return JobProgress(state, error, ended, counts.totals, counts.waiting)

    async def read(self, job: Job, query: Callable[[UrlIndex], T]) -> T:
        """Brings the job's URL index up to date, and runs a query on it."""
        await self.of(job, exact=True)
        return await self._off_loop(query, UrlIndex(await self._folder_of(job)))

    def _forget_deleted(self, kind: str, job_id: str) -> None:
        if kind == Job.kind and self._store.get(Job, job_id) is None:
            self._counts.pop(job_id, None)

    async def _counts_for(self, job: Job, idle: IdleReport | None, exact: bool) -> _Counts:
        asked, version = time.monotonic(), (job.revision, job.seed_count, idle)
        known = self._counts.get(job.id)
        if known and known.version == version:
            age_s = 0 if idle else asked - known.taken
            if age_s > STALE_S:
                self._refreshing(job, version)
            if age_s <= (0 if exact else USELESS_S):
                return known
        while True:  # One that is under way may have begun too early.
            counts = await asyncio.shield(self._refreshing(job, version))
            if counts.taken >= asked or (counts.version == version and not exact):
                return counts

    def _refreshing(self, job: Job, version: _Version) -> asyncio.Task[_Counts]:
        if job.id not in self._refreshes:
            task = self._refreshes[job.id] = asyncio.create_task(self._refresh(job, version))
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return self._refreshes[job.id]

    async def _refresh(self, job: Job, version: _Version) -> _Counts:
        try:
            taken = time.monotonic()
            stats = await self._frontier.stats(job.id)
            totals, failure = await self._off_loop(_count, await self._folder_of(job))
            waiting = untried(stats.scheduled, stats.completed, totals.statuses.total())
            counts = _Counts(totals, waiting, failure, version, taken)
            self._counts[job.id] = counts
            return counts
        finally:
            del self._refreshes[job.id]

    async def _off_loop(self, work: Callable[..., T], argument: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, argument)


def untried(scheduled: int, completed: int, tried: int) -> int:
    """How many URLs wait for their first try. One that waits for another is counted as tried."""
    return min(max(scheduled + completed - tried, 0), scheduled)


def _count(folder: CrawlFolder) -> tuple[Totals, str]:
    index = UrlIndex(folder)
    totals = index.update()
    if totals.answered or not totals.reasons:
        return totals, ""
    [url] = index.urls("", 1, reason=totals.reasons.most_common(1)[0][0])
    *_, visit = results.visits(folder, url=url, content=False)
    return totals, f"{url[:200]}: {explanation(visit)[:300]}"


def _why_nothing(counts: _Counts, idle: IdleReport | None) -> str:
    if not counts.first_failure:
        cause = "its hosts are blocked for long" if idle and idle.due_at else "time ran out"
        return f"No URL was tried: {cause}." if counts.waiting else "No URL was tried."
    others = (
        sum(counts.totals.statuses[status] for status in (Status.ERROR, Status.FETCH_ERROR)) - 1
    )
    text = f"No URL was answered. {counts.first_failure.rstrip('.')}."
    text += f" {others:,} more failed." if others else ""
    return text + _ADDRESS_ADVICE * ("address not allowed" in counts.totals.reasons)
