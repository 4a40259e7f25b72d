"""Tells which of its limits has ended a job, and whether it could fetch anything if it ran."""

import time
from collections.abc import Mapping
from typing import Any, Literal

from crawlkit.records import Status
from fluxcrawl.service.jobs.frontier import JobFrontier
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.job_state import IdleReport
from fluxcrawl.service.jobs.progress import JobProgress
from spouts.frontier import FrontierSpoutSettings

LimitName = Literal["pages", "pages_per_host", "seconds"]
_QUEUES_AT_ONCE = 500


class LimitsInForce:
    """The limits that hold for a job, whether they are its own or the service's."""

    def __init__(self, job: Job, config: Mapping[str, Any]) -> None:
        settings = FrontierSpoutSettings.read(config)
        self._job = job
        self._pages, self._per_host = settings.max_pages, settings.max_pages_per_host
        # With requisites the spout counts the pages, and the frontier knows of no limit.
        self._are_in_frontier = not settings.links.requisites.enabled

    def reached(self, progress: JobProgress, idle: IdleReport) -> tuple[LimitName, float] | None:
        """The limit that keeps a finished job from its other URLs, and its value."""
        seconds = self._job.submitted.get("limits", {}).get("seconds")
        was_cut_short = not (idle.complete or idle.due_at)
        is_overdue = seconds and self._job.is_overdue(time.time())
        if is_overdue and was_cut_short:
            return "seconds", seconds
        if not progress.waiting:
            return None
        if self._pages and _finished(progress) >= self._pages:
            return "pages", self._pages
        if self._per_host and not idle.due_at:
            return "pages_per_host", self._per_host
        return ("seconds", seconds) if is_overdue else None

    async def leave_room(self, progress: JobProgress, frontier: JobFrontier) -> bool:
        """False if the page limits let the job fetch none of the URLs that it has left."""
        if not (self._are_in_frontier and (self._pages or self._per_host)):
            return True
        stats = await frontier.stats(self._job.id)
        if self._pages and min(stats.completed, _finished(progress)) >= self._pages:
            return False
        return not stats.scheduled or await frontier.next_due(self._job.id) is not None

    async def renew_host_limits(self, frontier: JobFrontier) -> None:
        """The spout sets a queue's limit when it serves the queue, so it never raises one."""
        start, job_id = 0, self._job.id
        while self._are_in_frontier and (
            queues := await frontier.queues(job_id, start, _QUEUES_AT_ONCE)
        ):
            await frontier.set_limits([queue.key for queue in queues], job_id, self._per_host)
            start += len(queues)


def _finished(progress: JobProgress) -> int:
    statuses = progress.totals.statuses
    return statuses.total() - statuses[Status.FETCH_ERROR]
