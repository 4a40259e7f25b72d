"""Keeps stored time limits and retry delays as long as they were when the system's clock is set.

Stored times are the system's, because clients and other machines read them. Most are dates, such as
a crawl request's deadline, and stay. A job's time limit and the pause before a retry are durations,
so they are moved with the clock.
"""

import time

import msgspec

from fluxcrawl.service.crawl_requests.entries import CrawlRequest
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.job_state import idle_report_of
from topology import clock

LEAST_STEP_S = 2.0
LONGEST_GAP_S = 30.0


class StepCorrector:
    """Looks for a step of the clock at each call. The leading coordinator calls it repeatedly."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._store = coordinator.store
        self._look()

    async def __call__(self) -> None:
        step_s, jobs, requests = clock.skew() - self._skew, self._jobs, self._requests
        # After a gap, another coordinator has led, and has seen to the step.
        has_led = time.monotonic() < self._looked_at + LONGEST_GAP_S
        self._look()
        if has_led and abs(step_s) >= LEAST_STEP_S:
            for job in jobs:
                await self._move_time_limit(job, step_s)
            for request in requests:
                await self._move_retry(request, step_s)

    def _look(self) -> None:
        """Notes the entries as they are now. Those written after a step need no correction."""
        self._skew, self._looked_at = clock.skew(), time.monotonic()
        self._jobs = list(self._store.all(Job).values())
        self._requests = list(self._store.all(CrawlRequest).values())

    async def _move_time_limit(self, before: Job, step_s: float) -> None:
        job = self._store.get(Job, before.id)
        if not (
            job and job.ends_at and job.ends_at == before.ends_at and job.desired_state != "deleted"
        ):
            return
        idle = idle_report_of(self._store, job)
        has_time_left = job.ends_at + step_s > time.time() and not (idle and idle.complete)
        if has_time_left and job.submitted.get("limits", {}).get("seconds"):
            # This is a new revision, so a job that the step has just ended runs again.
            await self._coordinator.set_desired_state(
                job.id, job.desired_state, ends_at=job.ends_at + step_s
            )

    async def _move_retry(self, request: CrawlRequest, step_s: float) -> None:
        notice = request.notice
        if notice and notice.due and self._store.get(CrawlRequest, request.id) == request:
            moved = msgspec.structs.replace(notice, due=notice.due + step_s)
            await self._store.put(request.replace(notice=moved))
