"""Stands in a topology for any bolt, and gives each tuple to the instance of its job."""

import asyncio
import contextlib
import inspect
import time
from collections.abc import Callable, Iterator
from typing import Any

from crawlkit.identity import Home
from fluxcrawl.service.board import BoardUnavailableError
from fluxcrawl.service.boards import SharedBoard
from fluxcrawl.service.jobs import Job, mishap_of, rest_of
from fluxcrawl.service.pipeline.parts import JobParts
from topology import Bolt, FatalError, ManualBolt, Ticket, To
from topology.components import is_async
from topology.records import AnyRecord, Output

# Longer than a board lags, so that an instance is not closed just as its job starts again.
UNUSED_S = 2.0


class PerJobBolt(ManualBolt):
    def __init__(self, make: Callable[[], Bolt], sample: Bolt, shared: SharedBoard) -> None:
        self.outputs, self.tick_s = sample.outputs, sample.tick_s
        self._make = make
        self._shared = shared
        self._slots = asyncio.Semaphore(sample.concurrency) if is_async(sample.process) else None
        self._waiting: dict[str, list[tuple[Any, Ticket]]] = {}
        self._used: dict[str, float] = {}

    async def open(self) -> None:
        self._stack = contextlib.AsyncExitStack()
        self._board = await self._stack.enter_async_context(self._shared.use())
        self._parts = JobParts(self._make, self.context, self._board)
        self._stack.push_async_callback(self._parts.close)
        self._parts.spawn(self._retire_unused())

    async def close(self) -> None:
        await self._stack.aclose()

    def accept(self, record: Any, ticket: Ticket) -> None:
        home = Home.of(record.metadata)
        if home is None:
            raise ValueError("this tuple belongs to no job. Pass on the metadata that you got.")
        job_id = home.crawl_id
        job = self._board.get(Job, job_id)
        if job and self.context.component in job.left_out:
            ticket.ack()
        elif part := self._parts.get(job_id):
            self._hand(job_id, part, record, ticket)
        elif job_id in self._waiting:
            self._waiting[job_id].append((record, ticket))
        else:
            self._waiting[job_id] = [(record, ticket)]
            self._parts.spawn(self._open_for(job_id))

    def flush(self) -> None:
        self._each_manual(lambda part: part.flush())

    def drain(self) -> None:
        self._each_manual(lambda part: part.drain())

    def tick(self) -> Iterator[Output]:
        for _, part in self._parts:
            yield from part.tick() or ()

    def _each_manual(self, action: Callable[[ManualBolt], None]) -> None:
        for _, part in self._parts:
            if isinstance(part, ManualBolt):
                try:
                    action(part)
                except Exception as error:
                    part.context.abort(error)

    async def _open_for(self, job_id: str) -> None:
        with contextlib.suppress(BoardUnavailableError):
            await self._board.sync()  # The spout may have heard of the job before we have.
        job, part = self._board.get(Job, job_id), None
        skipped = job is not None and self.context.component in job.left_out
        if job and not skipped and not mishap_of(self._board, job):
            part = await self._parts.open(job)
        for record, ticket in self._waiting.pop(job_id):
            if skipped:
                ticket.ack()
            elif part:
                self._hand(job_id, part, record, ticket)
            else:
                ticket.fail("its job is not running", own_fault=False)

    def _hand(self, job_id: str, part: Bolt, record: Any, ticket: Ticket) -> None:
        self._used[job_id] = time.monotonic()
        if self._slots:
            self._parts.spawn(self._await(self._slots, part, record, ticket))
            return
        try:
            if isinstance(part, ManualBolt):
                part.accept(record, ticket)
            else:
                _finish(ticket, part.process(record))
        except Exception as error:
            _crash(part, ticket, error)

    async def _await(
        self, slots: asyncio.Semaphore, part: Bolt, record: Any, ticket: Ticket
    ) -> None:
        try:
            async with asyncio.timeout(ticket.deadline - time.time()), slots:
                result = part.process(record)
                if inspect.isasyncgen(result):
                    _finish(ticket, [output async for output in result])
                else:
                    _finish(ticket, await result)
        except Exception as error:
            if not ticket.expired:
                _crash(part, ticket, error)

    async def _retire_unused(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            for job_id, _ in self._parts:
                job = self._board.get(Job, job_id)
                unused = time.monotonic() > self._used.get(job_id, 0) + UNUSED_S
                if (
                    job is None
                    or mishap_of(self._board, job)
                    or (unused and rest_of(self._board, job))
                ):
                    self._parts.retire(job_id)
                    self._used.pop(job_id, None)


def _finish(ticket: Ticket, result: Any) -> None:
    for output in [result] if isinstance(result, AnyRecord | To) else result or ():
        ticket.emit(output)
    ticket.ack()


def _crash(part: Bolt, ticket: Ticket, error: Exception) -> None:
    fatal = isinstance(error, (FatalError, *part.fatal_errors))
    if fatal:
        part.context.abort(error)
    ticket.fail(f"{type(error).__name__}: {error}"[:300], own_fault=not fatal)
