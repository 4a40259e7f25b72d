"""Pauses the jobs of a client whose storage quota is used up, and resumes them once it is not."""

import asyncio
import contextlib
import logging

from fluxcrawl.service.jobs.coordinator import Coordinator, NoSuchJobError
from fluxcrawl.service.jobs.job import DesiredState, Job
from fluxcrawl.service.jobs.job_state import IdleReport, State, idle_report_of, state_of
from fluxcrawl.service.jobs.quota import FoundUrls
from fluxcrawl.service.state.api_keys import OPERATOR

log = logging.getLogger(__name__)

COUNT_PAUSE_S = 1.0
# A smaller change is not worth a write, so a small job has no entry.
LEAST_CHANGE = 1000


class QuotaEnforcer:
    """One round for each call. The leading coordinator calls it repeatedly."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._store = coordinator.store

    async def __call__(self) -> None:
        exhausted = self._coordinator.quotas.exhausted()
        for job in list(self._store.all(Job).values()):
            if job.owner in exhausted:
                if state_of(self._store, job) is State.RUNNING:
                    log.warning("Job %s is paused: its key's storage quota is used up.", job.id)
                    await self._change(job, "over quota")
            elif job.desired_state == "over quota":
                await self._change(job, "running")

    async def _change(self, job: Job, desired_state: DesiredState) -> None:
        with contextlib.suppress(NoSuchJobError):  # Its owner may be deleting or stopping it.
            changes = {"desired_state": desired_state}
            await self._coordinator.revise(job.id, changes, if_revision=job.revision)


class FoundUrlCounter:
    """Keeps each job's `FoundUrls` up to date. The leading coordinator calls it repeatedly.

    On a site with many links, the frontier takes several times the room of the job's folder.
    """

    def __init__(self, coordinator: Coordinator) -> None:
        self._frontier, self._store = coordinator.frontier, coordinator.store
        self._counted_at: dict[str, IdleReport | None] = {}

    async def __call__(self) -> None:
        store = self._store
        jobs = [
            job
            for job in store.all(Job).values()
            if job.owner != OPERATOR and job.desired_state != "deleted"
        ]
        self._counted_at = {job.id: self._counted_at.get(job.id) for job in jobs}
        for job in jobs:
            idle = idle_report_of(store, job)
            if idle is None or idle != self._counted_at[job.id]:
                await self._count(job)
                self._counted_at[job.id] = idle
        await asyncio.sleep(COUNT_PAUSE_S)

    async def _count(self, job: Job) -> None:
        stats, stored = await self._frontier.stats(job.id), self._store.get(FoundUrls, job.id)
        count = max(stats.scheduled + stats.completed - job.seed_count, 0)
        if abs(count - (stored.count if stored else 0)) >= LEAST_CHANGE:
            await self._store.put(FoundUrls(id=job.id, count=count))
