"""The base class of the bolts that need to know which job each tuple belongs to."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any

from crawlkit.metadata import FrontierLocation
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.job_state import failure_report_of, idle_report_of
from fluxcrawl.service.state.backends import SharedStateStore
from fluxcrawl.service.state.store import StateUnavailableError
from topology import ManualBolt, Ticket

REVIEW_EVERY_S = 0.2


class JobBolt(ManualBolt):
    """Looks up each tuple's job, and passes both to `take`. It rejects those of inactive jobs."""

    shared: SharedStateStore
    """The process's state store. `wiring` sets it."""

    def take(self, job: Job, record: Any, ticket: Ticket) -> None:
        """Handles a tuple of an active job. Subclasses implement this in place of `accept`."""
        raise NotImplementedError

    async def review(self) -> None:
        """Called a few times a second, to release what jobs no longer need."""

    async def open(self) -> None:
        self.opened = contextlib.AsyncExitStack()
        self.store = await self.opened.enter_async_context(self.shared.use())
        self._early: dict[str, list[tuple[Any, Ticket]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self.spawn(self._keep_reviewing())

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.opened.aclose()

    def accept(self, record: Any, ticket: Ticket) -> None:
        home = FrontierLocation.of(record.metadata)
        if home is None:
            raise ValueError("this tuple belongs to no job. Pass on the metadata that you got.")
        job_id = home.crawl_id
        if job_id in self._early:
            self._early[job_id].append((record, ticket))
        elif job := self.active_job(job_id):
            self.take(job, record, ticket)
        else:
            self._early[job_id] = [(record, ticket)]
            self.spawn(self._catch_up(job_id))

    def active_job(self, job_id: str) -> Job | None:
        """The job, unless it is deleted, idle or failed, and so can take no tuples."""
        job = self.store.get(Job, job_id)
        if job is None or job.desired_state == "deleted":
            return None
        return (
            None if idle_report_of(self.store, job) or failure_report_of(self.store, job) else job
        )

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._task_ended)

    def _task_ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self.context.abort(error)

    async def _catch_up(self, job_id: str) -> None:
        """Syncs the store, and then takes or rejects the tuples of a job that seemed inactive.

        The spout may have heard of a job, or of its new start, before this process has.
        """
        with contextlib.suppress(StateUnavailableError):
            await self.store.sync()
        job = self.active_job(job_id)
        for record, ticket in self._early.pop(job_id):
            if job:
                self.take(job, record, ticket)
            else:
                reject(ticket)

    async def _keep_reviewing(self) -> None:
        while True:
            await asyncio.sleep(REVIEW_EVERY_S)
            await self.review()


def reject(ticket: Ticket) -> None:
    ticket.fail("its job is not running", own_fault=False)
