"""One instance of a component for each job, open from its first tuple until the job rests."""

import asyncio
import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Generic, TypeVar

from fluxcrawl.service.jobs.job import Job, config_of
from fluxcrawl.service.state.store import Board
from fluxcrawl.service.worker.job_failures import report_mishap
from topology import Context
from topology.components import Component, settings_class

log = logging.getLogger(__name__)

C = TypeVar("C", bound=Component)


class JobParts(Generic[C]):
    def __init__(
        self,
        make: Callable[[], C],
        context: Context,
        board: Board,
        on_broken: Callable[[str], object],
    ) -> None:
        self._make = make
        self._context = context
        self._board = board
        self._on_broken = on_broken
        self._open: dict[str, C] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing: dict[str, asyncio.Task[None]] = {}
        self._reporting: dict[str, asyncio.Task[None]] = {}
        self.get = self._open.get

    def __iter__(self) -> Iterator[tuple[str, C]]:
        return iter(list(self._open.items()))

    async def open(self, job: Job) -> C | None:
        """None if that failed the job."""
        await self.closed(job.id)  # The last one may hold the very files that we need.
        part, config = self._make(), config_of(job, self._context.config)
        abort = functools.partial(self._break_down, job.id, part)
        part.context = dataclasses.replace(self._context, config=config, abort=abort)
        try:
            part.settings = settings_class(type(part)).read(config)
            await part.open()
        except Exception as error:
            await report_mishap(self._board, job.id, part, error)
            with contextlib.suppress(Exception):  # It may have got as far as opening a file.
                await part.close()
            return None
        self._open[job.id] = part
        return part

    def retire(self, job_id: str) -> None:
        if part := self._open.pop(job_id, None):
            self._closing[job_id] = self.spawn(self._close(job_id, part))

    async def closed(self, job_id: str) -> None:
        """Wait until a retired part is closed, and any failure of it is on the board."""
        if tasks := [it[job_id] for it in (self._closing, self._reporting) if job_id in it]:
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

    def _break_down(self, job_id: str, part: C, error: Exception) -> None:
        # A retired part's last errors must not fail the job's next start.
        if self.get(job_id) is part and job_id not in self._reporting:
            report = self.spawn(report_mishap(self._board, job_id, part, error))
            report.add_done_callback(lambda _: self._reporting.pop(job_id))
            self._reporting[job_id] = report
            self._on_broken(job_id)

    async def _close(self, job_id: str, part: C) -> None:
        try:
            await part.close()
        except Exception as error:
            log.warning("Job %s: closing %r failed: %s", job_id, self._context.component, error)
        finally:
            del self._closing[job_id]
