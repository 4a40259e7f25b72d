"""One instance of a component for each job, open from its first tuple until the job rests."""

import asyncio
import contextlib
import dataclasses
import functools
import logging
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Generic, TypeVar

from fluxcrawl.service.board import Board, BoardUnavailableError
from fluxcrawl.service.jobs import Job, Mishap, config_of, mishap_of
from topology import Context, FatalError
from topology.components import Component, settings_class

log = logging.getLogger(__name__)

C = TypeVar("C", bound=Component)


class JobParts(Generic[C]):
    """What would stop a topology, such as a store that refuses us, fails only the job."""

    def __init__(self, make: Callable[[], C], context: Context, board: Board) -> None:
        self._make = make
        self._context = context
        self._board = board
        self._open: dict[str, C] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing: dict[str, asyncio.Task[None]] = {}
        self.get = self._open.get

    def __iter__(self) -> Iterator[tuple[str, C]]:
        return iter(list(self._open.items()))

    async def open(self, job: Job) -> C | None:
        """None if that failed the job."""
        await self.closed(job.id)  # The last one may hold the very files that we need.
        part, config = self._make(), config_of(job, self._context.config)
        abort = functools.partial(self.break_down, job.id, part)
        part.context = dataclasses.replace(self._context, config=config, abort=abort)
        try:
            part.settings = settings_class(type(part)).read(config)
            await part.open()
        except Exception as error:
            await self._report(job.id, part, error)
            return None
        self._open[job.id] = part
        return part

    def retire(self, job_id: str) -> None:
        if part := self._open.pop(job_id, None):
            self._closing[job_id] = self.spawn(self._close(job_id, part))

    async def closed(self, job_id: str) -> None:
        if closing := self._closing.get(job_id):
            await asyncio.wait([closing])

    def break_down(self, job_id: str, part: Component, error: Exception) -> None:
        self.spawn(self._report(job_id, part, error))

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

    async def _close(self, job_id: str, part: C) -> None:
        try:
            await part.close()
        except Exception as error:
            log.warning("Job %s: closing %r failed: %s", job_id, self._context.component, error)
        finally:
            del self._closing[job_id]

    async def _report(self, job_id: str, part: Component, error: Exception) -> None:
        job = self._board.get(Job, job_id)
        if job is None or mishap_of(self._board, job):
            return
        expected = isinstance(error, (FatalError, *part.fatal_errors))
        cause = str(error) if expected else f"{type(error).__name__}: {error}"
        reason = f"{self._context.component}: {cause}"[:1000]
        log.error("Job %s failed in %s", job_id, reason, exc_info=None if expected else error)
        give_up = time.monotonic() + 60
        while time.monotonic() < give_up:
            with contextlib.suppress(BoardUnavailableError):
                await self._board.put(Mishap(id=job_id, revision=job.revision, reason=reason))
                return
            await asyncio.sleep(1)
