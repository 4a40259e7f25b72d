"""How far each job has come. It is worked out off the event loop, and remembered."""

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
from fluxcrawl.service.jobs.job import Job, Rest, State, mishap_of, rest_of, state_of
from fluxcrawl.service.jobs.url_index import Tally, Totals
from fluxcrawl.service.state.store import Board

T = TypeVar("T")

# Figures this old are renewed in the background; at the second age the caller waits for that.
STALE_S, USELESS_S = 0.5, 3.0
_ADDRESS_ADVICE = (
    " The service does not fetch private addresses. If this one is yours, start it with "
    """-c 'http.filter.ipaddress.exclude=""' and start the job again."""
)


class Standing(NamedTuple):
    state: State
    error: str | None
    ended: float | None
    totals: Totals
    waiting: int


class _Figures(NamedTuple):
    totals: Totals
    waiting: int
    first_failure: str
    """Only while nothing is answered."""
    moment: tuple[int, Rest | None]
    taken: float


class Standings:
    def __init__(
        self,
        board: Board,
        frontier: JobFrontier,
        folder_of: Callable[[Job], Awaitable[CrawlFolder]],
    ) -> None:
        self._board = board
        self._frontier = frontier
        self._folder_of = folder_of
        self._threads = ThreadPoolExecutor(2, "tally")
        self._figures: dict[str, _Figures] = {}
        self._renewing: dict[str, asyncio.Task[_Figures]] = {}
        self._stop_watching = board.watch(self._forget_deleted)

    async def close(self) -> None:
        self._stop_watching()
        for task in self._renewing.values():
            task.cancel()
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def of(self, job: Job, *, exact: bool = False) -> Standing:
        """The counts of a job at rest are final. Otherwise they may lag, unless `exact`."""
        board = self._board
        state, rest, mishap = state_of(board, job), rest_of(board, job), mishap_of(board, job)
        figures = await self._figures_for(job, rest, exact)
        error = mishap.reason if mishap else None
        if state is State.FINISHED and not figures.totals.answered:
            state, error = State.FAILED, _why_nothing(figures, rest)
        ended = rest.since if rest and state is not State.PAUSED else None
        return Standing(state, error, ended, figures.totals, figures.waiting)

    async def read(self, job: Job, question: Callable[[Tally], T]) -> T:
        await self.of(job, exact=True)
        return await self._off_loop(question, Tally(await self._folder_of(job)))

    def _forget_deleted(self, kind: str, job_id: str) -> None:
        if kind == Job.kind and self._board.get(Job, job_id) is None:
            self._figures.pop(job_id, None)

    async def _figures_for(self, job: Job, rest: Rest | None, exact: bool) -> _Figures:
        asked, moment = time.monotonic(), (job.revision, rest)
        known = self._figures.get(job.id)
        if known and known.moment == moment:
            age_s = 0 if rest else asked - known.taken
            if age_s > STALE_S:
                self._renewal(job, moment)
            if age_s <= (0 if exact else USELESS_S):
                return known
        while True:  # One that is under way may have begun too early.
            figures = await asyncio.shield(self._renewal(job, moment))
            if figures.taken >= asked or (figures.moment == moment and not exact):
                return figures

    def _renewal(self, job: Job, moment: tuple[int, Rest | None]) -> asyncio.Task[_Figures]:
        if job.id not in self._renewing:
            task = self._renewing[job.id] = asyncio.create_task(self._renew(job, moment))
            task.add_done_callback(lambda it: it.cancelled() or it.exception())
        return self._renewing[job.id]

    async def _renew(self, job: Job, moment: tuple[int, Rest | None]) -> _Figures:
        try:
            taken = time.monotonic()
            stats = await self._frontier.stats(job.id)
            totals, failure = await self._off_loop(_count, await self._folder_of(job))
            # Not all that are scheduled: a URL that waits for a retry or a revisit is counted once.
            waiting = max(stats.scheduled + stats.completed - totals.statuses.total(), 0)
            figures = _Figures(totals, min(waiting, stats.scheduled), failure, moment, taken)
            self._figures[job.id] = figures
            return figures
        finally:
            del self._renewing[job.id]

    async def _off_loop(self, work: Callable[..., T], argument: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, argument)


def _count(folder: CrawlFolder) -> tuple[Totals, str]:
    tally = Tally(folder)
    totals = tally.update()
    if totals.answered or not totals.reasons:
        return totals, ""
    [url] = tally.urls("", 1, reason=totals.reasons.most_common(1)[0][0])
    *_, visit = results.visits(folder, url=url, content=False)
    return totals, f"{url[:200]}: {explanation(visit)[:300]}"


def _why_nothing(figures: _Figures, rest: Rest | None) -> str:
    if not figures.first_failure:
        cause = "its hosts have asked for a long pause" if rest and rest.due_at else "time ran out"
        return f"No URL was tried: {cause}." if figures.waiting else "No URL was tried."
    others = sum(figures.totals.statuses[it] for it in (Status.ERROR, Status.FETCH_ERROR)) - 1
    text = f"No URL was answered. {figures.first_failure.rstrip('.')}."
    text += f" {others:,} more failed." if others else ""
    return text + _ADDRESS_ADVICE * ("address not allowed" in figures.totals.reasons)
