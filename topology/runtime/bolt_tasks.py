"""Runs bolts. A plain `process` is called straight from the run queue, with no asyncio task."""

import asyncio
import functools
import inspect
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable
from typing import Any

from topology import clock
from topology.acking.acker import Branch
from topology.acking.tickets import TUPLES, TaskEnvironment, TupleTicket
from topology.components import Bolt, ManualBolt, Ticket, is_async
from topology.metrics import Counter
from topology.records import AnyRecord, Output, To
from topology.runtime.run_queue import RunQueue

BUSY = Counter(
    "fluxcrawl_bolt_busy_seconds_total", "Time spent in a bolt's own method.", "component"
)

# Sending a tuple to another process costs about a quarter of this.
WORTH_SPILLING_S = 0.0002


class TupleCost:
    """The usual time of a bolt's method, as a moving average."""

    def __init__(self) -> None:
        self.usual_s = self._last_s = 0.0

    def add(self, took_s: float) -> None:
        # One slow tuple counts for little: most likely the process was made to wait for a core.
        believed_s = min(took_s, 4 * max(self.usual_s, self._last_s))
        self.usual_s += (believed_s - self.usual_s) / 32
        self._last_s = took_s


class BoltTask:
    """One task of a `ManualBolt`, or of a bolt whose `process` is a plain method."""

    def __init__(self, bolt: Bolt, environment: TaskEnvironment, queue: RunQueue) -> None:
        self.bolt = bolt
        self.environment = environment
        self.inbox: deque[tuple[AnyRecord, Branch]] = deque()
        self.put = functools.partial(queue.put, self)
        self._queue = queue
        self._labels = (environment.name,)
        self._cost = TupleCost()
        self._handle = bolt.accept if isinstance(bolt, ManualBolt) else self._process

    @property
    def saturated(self) -> bool:
        """Whether a further tuple had better go to an idle task in another process."""
        return self._cost.usual_s > WORTH_SPILLING_S and (self._queue.busy or bool(self.inbox))

    @property
    def queued(self) -> int:
        return len(self.inbox)

    def run(self, record: AnyRecord, branch: Branch) -> None:
        if branch.expired:
            TUPLES.inc(self.environment.name, "expired")
            return
        ticket = TupleTicket(self.environment, branch, record)
        started = time.perf_counter()
        try:
            self._handle(record, ticket)
        except Exception as error:
            ticket.crash(error)
        cost_s = time.perf_counter() - started
        self._cost.add(cost_s)
        BUSY.values[self._labels] += cost_s

    def tick(self, branch: Branch) -> None:
        ticket = TupleTicket(self.environment, branch, None)
        try:
            finish(ticket, self.bolt.tick())
        except Exception as error:
            ticket.crash(error)

    async def stop(self) -> None:
        await self.bolt.close()

    def _process(self, record: AnyRecord, ticket: TupleTicket) -> None:
        finish(ticket, self.bolt.process(record))


class AsyncBoltTask(BoltTask):
    """One task of a bolt whose `process` is async. It runs up to `concurrency` tuples at once."""

    def __init__(self, bolt: Bolt, environment: TaskEnvironment, queue: RunQueue) -> None:
        super().__init__(bolt, environment, queue)
        self._backlog: deque[tuple[AnyRecord, TupleTicket]] = deque()
        self._runners: set[asyncio.Task[None]] = set()

    @property
    def saturated(self) -> bool:
        return self.queued + len(self._runners) > self.bolt.concurrency

    @property
    def queued(self) -> int:
        return len(self.inbox) + len(self._backlog)

    async def stop(self) -> None:
        for runner in self._runners:
            runner.cancel()
        await asyncio.gather(*self._runners, return_exceptions=True)
        await super().stop()

    def _process(self, record: AnyRecord, ticket: TupleTicket) -> None:
        self._backlog.append((record, ticket))
        if len(self._runners) < self.bolt.concurrency:
            self._runners.add(asyncio.create_task(self._work()))

    async def _work(self) -> None:
        while self._backlog:
            record, ticket = self._backlog.popleft()
            if ticket.expired:
                ticket.ack()
            else:
                await self._queue.watched(self._await_process(record, ticket), ticket.tree)
        self._runners.discard(asyncio.current_task())

    async def _await_process(self, record: AnyRecord, ticket: TupleTicket) -> None:
        limit_s = ticket.deadline - clock.now()
        try:
            async with asyncio.timeout(limit_s) as timeout:
                await finish_async(ticket, self.bolt.process(record))
        except asyncio.CancelledError:
            if (runner := asyncio.current_task()) and runner.cancelling():
                raise
            # The bolt awaited something that was cancelled. This runner must go on.
            ticket.fail("cancelled")
        except Exception as error:
            if timeout.expired():
                # A tuple that spent its time waiting behind others is not to blame.
                had_its_chance = limit_s > self.environment.timeout_s / 2
                ticket.fail(f"no result within {limit_s:.1f} s", own_fault=had_its_chance)
            else:
                ticket.crash(error)


def finish(ticket: Ticket, result: Any) -> None:
    """Emit what a bolt's method returned, and ack."""
    outputs: Iterable[Output] = [result] if isinstance(result, AnyRecord | To) else result or ()
    for output in outputs:
        ticket.emit(output)
    ticket.ack()


async def finish_async(ticket: Ticket, result: Any) -> None:
    """Like `finish`, for a coroutine or an async generator."""
    if inspect.isasyncgen(result):
        stream: AsyncIterator[Any] = result
        async for output in stream:
            ticket.emit(output)
        ticket.ack()
    else:
        finish(ticket, await result)


def bolt_task(bolt: Bolt, environment: TaskEnvironment, queue: RunQueue) -> BoltTask:
    return (AsyncBoltTask if is_async(bolt.process) else BoltTask)(bolt, environment, queue)
