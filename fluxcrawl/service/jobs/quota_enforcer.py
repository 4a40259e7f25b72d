"""Pauses the jobs of a client whose storage quota is used up, and resumes them once it is not."""

import contextlib
import logging

from fluxcrawl.service.jobs.coordinator import Coordinator, NoSuchJobError
from fluxcrawl.service.jobs.job import DesiredState, Job
from fluxcrawl.service.jobs.job_state import State, state_of

log = logging.getLogger(__name__)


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
        with contextlib.suppress(NoSuchJobError):
            if await self._coordinator.job(job.id) == job:  # Its owner may have just stopped it.
                await self._coordinator.set_desired_state(job.id, desired_state)
