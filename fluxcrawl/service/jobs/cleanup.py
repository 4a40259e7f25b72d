"""Removes the URLs and files of deleted jobs, and of jobs whose creation was interrupted."""

import asyncio
import math
import re
import shutil
import time

from fluxcrawl.service.jobs import skipped_seeds, stored_seeds
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.job_state import ChangeReport, FailureReport, IdleReport, idle_report_of
from fluxcrawl.service.jobs.quota import FoundUrls
from topology.config import EngineSettings

# A bolt keeps an idle job's files open for a few seconds.
GRACE_S = 3.0
# Far longer than it takes any coordinator to get from a job's seeds to its entry.
ORPHAN_S = 3600
ABANDONED_S = 60
SEARCH_EVERY_S = 600
_JOB_ID = re.compile(r"[0-9a-f]{23}")


class JobCleaner:
    """One round of cleaning for each call. The leading coordinator calls it repeatedly."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._store = coordinator.store
        self._timeout_s = EngineSettings.read(coordinator.config).timeout_s
        self._searched = -math.inf

    async def __call__(self) -> None:
        for job in [job for job in self._store.all(Job).values() if job.is_trial]:
            # The coordinator that waited for it has died.
            if job.desired_state != "deleted" and job.is_overdue(time.time() - ABANDONED_S):
                await self._coordinator.set_desired_state(job.id, "deleted")
        for job in [job for job in self._store.all(Job).values() if job.desired_state == "deleted"]:
            # Without a worker nobody reports, but by then no tuple is left either.
            idle = idle_report_of(self._store, job)
            quiet = idle.since if idle else job.revision / 1e6 + self._timeout_s
            if time.time() > quiet + GRACE_S:
                await self._remove(job.id)
        if time.monotonic() > self._searched + SEARCH_EVERY_S:
            for job_id in await self._orphans():
                await self._remove(job_id)
            self._searched = time.monotonic()

    async def _orphans(self) -> list[str]:
        """The ids of jobs that have left something behind, but have no entry in the state store.

        A job's folder is made before its seeds are written, so the folders reveal every stray
        crawl. The frontier is not asked: on a server, the other crawls may be another service's.
        """
        folders = await asyncio.to_thread(list, self._coordinator.folder.jobs.glob("*"))
        await self._store.sync()
        names = {
            *(folder.name for folder in folders),
            *(entry.job_id for entry in self._store.all(skipped_seeds.SkippedSeeds).values()),
            *self._store.all(IdleReport),
            *self._store.all(FailureReport),
            *self._store.all(ChangeReport),
            *self._store.all(FoundUrls),
        }
        return [
            name
            for name in names.difference(self._store.all(Job))
            if _JOB_ID.fullmatch(name) and int(name[:11], 16) / 1000 < time.time() - ORPHAN_S
        ]

    async def _remove(self, job_id: str) -> None:
        coordinator = self._coordinator
        await coordinator.frontier.delete_crawl(job_id)
        await skipped_seeds.delete(self._store, job_id)
        await stored_seeds.delete(self._store, job_id)
        await asyncio.to_thread(shutil.rmtree, coordinator.folder.job(job_id).path, True)
        # The job goes first, or the spout would report it idle again. After a crash here,
        # the reports are found as orphans.
        for kind in (Job, IdleReport, FailureReport, ChangeReport, FoundUrls):
            await self._store.delete(kind, job_id)
