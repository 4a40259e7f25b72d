"""The tasks of bolts. Each has an inbox, gives its tuples to a runner, and measures its load."""

import functools
import time
from collections import deque
from collections.abc import Callable

from topology.acking.acker import Branch
from topology.acking.tickets import TUPLES, TaskEnvironment, TupleTicket
from topology.components import Bolt, ManualBolt
from topology.metrics import Counter
from topology.records import AnyRecord
from topology.runtime.bolt_runners import AsyncBoltRunner, finish, runner_for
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
    """One task of a bolt. The run queue calls `run` with each tuple of its inbox."""

    def __init__(self, bolt: Bolt, environment: TaskEnvironment, queue: RunQueue) -> None:
        self.bolt = bolt
        self.environment = environment
        self.inbox: deque[tuple[AnyRecord, Branch]] = deque()
        self.put = functools.partial(queue.put, self)
        self._queue = queue
        self._labels = (environment.name,)
        self._cost = TupleCost()
        self._is_stopped = False
        self._runner = runner_for(bolt, environment.timeout_s)
        self._async = self._runner if isinstance(self._runner, AsyncBoltRunner) else None

    @property
    def saturated(self) -> bool:
        """Whether a further tuple had better go to an idle task in another process."""
        if self._async:
            return self.queued + len(self._async.coroutines) > self.bolt.concurrency
        return self._cost.usual_s > WORTH_SPILLING_S and (self._queue.busy or bool(self.inbox))

    @property
    def queued(self) -> int:
        return len(self.inbox) + (len(self._async.backlog) if self._async else 0)

    def run(self, record: AnyRecord, branch: Branch) -> TupleTicket | None:
        if branch.expired:
            TUPLES.inc(self.environment.name, "expired")
            return None
        ticket = TupleTicket(self.environment, branch, record)
        started = time.perf_counter()
        self._runner.run(record, ticket)
        cost_s = time.perf_counter() - started
        self._cost.add(cost_s)
        BUSY.values[self._labels] += cost_s
        return ticket

    def call_manual(self, action: Callable[[ManualBolt], object]) -> None:
        """Call one of a `ManualBolt`'s hooks, unless it is closing. An error stops the topology."""
        if isinstance(self.bolt, ManualBolt) and not self._is_stopped:
            try:
                action(self.bolt)
            except Exception as error:
                self.environment.abort(error)

    def tick(self, branch: Branch) -> None:
        ticket = TupleTicket(self.environment, branch, None)
        try:
            finish(ticket, self.bolt.tick())
        except Exception as error:
            ticket.crash(error)

    async def stop(self) -> None:
        self._is_stopped = True
        await self._runner.cancel()
        await self.bolt.close()
