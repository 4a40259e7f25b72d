"""One instance of a component for each job, open from its first tuple until the job is idle."""

import asyncio
import contextlib
import dataclasses
import functools
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, Generic, TypeVar

from fluxcrawl.service.jobs.job import Job, config_of
from fluxcrawl.service.state.store import StateStore
from fluxcrawl.service.worker.job_failures import report_failure
from topology import Context
from topology.components import Component, settings_class

log = logging.getLogger(__name__)

C = TypeVar("C", bound=Component)


class JobComponents(Generic[C]):
    """Opens and closes the instances. One that aborts fails only its own job."""

    def __init__(
        self,
        make: Callable[[], C],
        context: Context,
        store: StateStore,
        on_broken: Callable[[str], object],
    ) -> None:
        self._make = make
        self._context = context
        self._store = store
        self._on_broken = on_broken
        self._open: dict[str, C] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing: dict[str, asyncio.Task[None]] = {}
        self._reporting: dict[str, asyncio.Task[None]] = {}
        self.get = self._open.get

    def __iter__(self) -> Iterator[tuple[str, C]]:
        return iter(list(self._open.items()))

    async def open(self, job: Job) -> C | None:
        """Opens an instance with the job's settings.

        If that raises, it fails the job and gives None.
        """
        await self.closed(job.id)  # The last one may hold the very files that we need.
        component, config = self._make(), config_of(job, self._context.config)
        abort = functools.partial(self._fail_job, job.id, component)
        component.context = dataclasses.replace(self._context, config=config, abort=abort)
        try:
            component.settings = settings_class(type(component)).read(config)
            await component.open()
        except Exception as error:
            await report_failure(self._store, job.id, component, error)
            with contextlib.suppress(Exception):  # It may have got as far as opening a file.
                await component.close()
            return None
        self._open[job.id] = component
        return component

    def retire(self, job_id: str, last_calls: Awaitable[object] | None = None) -> None:
        """Closes the job's instance, once its `last_calls` are over."""
        if component := self._open.pop(job_id, None):
            self._closing[job_id] = self.spawn(self._close(job_id, component, last_calls))

    async def closed(self, job_id: str) -> None:
        """Waits until a job's retired instance is closed, and any failure of it has been stored."""
        if tasks := [
            by_job[job_id] for by_job in (self._closing, self._reporting) if job_id in by_job
        ]:
            await asyncio.wait(tasks)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        for task in self._tasks.difference(self._closing.values()):
            task.cancel()
        for job_id in list(self._open):
            self.retire(job_id)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _fail_job(self, job_id: str, component: C, error: Exception) -> None:
        # A retired instance's last errors must not fail the job's next start.
        if self.get(job_id) is component and job_id not in self._reporting:
            report = self.spawn(report_failure(self._store, job_id, component, error))
            report.add_done_callback(lambda _: self._reporting.pop(job_id))
            self._reporting[job_id] = report
            self._on_broken(job_id)

    async def _close(self, job_id: str, component: C, last_calls: Awaitable[object] | None) -> None:
        try:
            if last_calls:
                await last_calls
            await component.close()
        except Exception as error:
            log.warning("Job %s: closing %r failed: %s", job_id, self._context.component, error)
        finally:
            del self._closing[job_id]
