"""Gives a tuple to a bolt of any kind, and acks or fails it by what the bolt does.

The engine has a runner for each task. Whatever else hosts a bolt uses one too, so that a bolt
behaves the same everywhere.
"""

import asyncio
import inspect
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Coroutine, Iterable
from typing import Any, Protocol

from topology import clock
from topology.components import Bolt, ManualBolt, Ticket, is_async
from topology.records import AnyRecord, Output, To


class RunnerTicket(Ticket, Protocol):
    """A `Ticket`, with the two methods that a runner needs and a bolt does not."""

    def crash(self, error: Exception) -> None:
        """The bolt raised while it handled this tuple."""

    def watched(self, work: Coroutine[Any, Any, None]) -> Awaitable[None]:
        """Await `work`, so that this tuple is blamed if that crashes or hangs the process."""


class BoltRunner:
    """Runs a `ManualBolt`, or a bolt whose `process` is a plain method, with no asyncio task."""

    def __init__(self, bolt: Bolt) -> None:
        self.bolt = bolt
        self._handle = bolt.accept if isinstance(bolt, ManualBolt) else self._process

    def run(self, record: AnyRecord, ticket: RunnerTicket) -> None:
        try:
            self._handle(record, ticket)
        except Exception as error:
            ticket.crash(error)

    def cancel(self) -> Awaitable[object]:
        """Cancels the calls that are under way. Await the result to be sure that they are over."""
        return asyncio.gather()  # A plain call is never left under way.

    def _process(self, record: AnyRecord, ticket: RunnerTicket) -> None:
        finish(ticket, self.bolt.process(record))


class AsyncBoltRunner(BoltRunner):
    """Runs a bolt whose `process` is async, for up to `concurrency` tuples at once."""

    def __init__(self, bolt: Bolt, timeout_s: float) -> None:
        super().__init__(bolt)
        self.backlog: deque[tuple[AnyRecord, RunnerTicket]] = deque()
        self.coroutines: set[asyncio.Task[None]] = set()
        """Each takes tuples from the backlog until that is empty."""
        self._timeout_s = timeout_s

    def cancel(self) -> Awaitable[object]:
        self.backlog.clear()
        for coroutine in self.coroutines:
            coroutine.cancel()
        return asyncio.gather(*self.coroutines, return_exceptions=True)

    def _process(self, record: AnyRecord, ticket: RunnerTicket) -> None:
        self.backlog.append((record, ticket))
        if len(self.coroutines) < self.bolt.concurrency:
            self.coroutines.add(asyncio.create_task(self._work()))

    async def _work(self) -> None:
        while self.backlog:
            record, ticket = self.backlog.popleft()
            if ticket.expired:
                ticket.ack()
            else:
                await ticket.watched(self._await_process(record, ticket))
        self.coroutines.discard(asyncio.current_task())

    async def _await_process(self, record: AnyRecord, ticket: RunnerTicket) -> None:
        limit_s = ticket.deadline - clock.now()
        try:
            async with asyncio.timeout(limit_s) as timeout:
                await _finish_async(ticket, self.bolt.process(record))
        except asyncio.CancelledError:
            if (coroutine := asyncio.current_task()) and coroutine.cancelling():
                raise
            # The bolt awaited something that was cancelled. This coroutine must go on.
            ticket.fail("cancelled")
        except Exception as error:
            if timeout.expired():
                # A tuple that spent its time waiting behind others is not to blame.
                had_its_chance = limit_s > self._timeout_s / 2
                ticket.fail(f"no result within {limit_s:.1f} s", own_fault=had_its_chance)
            else:
                ticket.crash(error)


def runner_for(bolt: Bolt, timeout_s: float) -> BoltRunner:
    """`timeout_s` is the time that a whole tuple tree has."""
    return AsyncBoltRunner(bolt, timeout_s) if is_async(bolt.process) else BoltRunner(bolt)


def finish(ticket: Ticket, result: Any) -> None:
    """Emit what a bolt's method returned, and ack."""
    outputs: Iterable[Output] = [result] if isinstance(result, AnyRecord | To) else result or ()
    for output in outputs:
        ticket.emit(output)
    ticket.ack()


async def _finish_async(ticket: Ticket, result: Any) -> None:
    """Like `finish`, for a coroutine or an async generator."""
    if inspect.isasyncgen(result):
        stream: AsyncIterator[Any] = result
        async for output in stream:
            ticket.emit(output)
        ticket.ack()
    else:
        finish(ticket, await result)
