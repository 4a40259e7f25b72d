"""Shares one event loop among the bolts of a process."""

import asyncio
import time
import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator, MutableSequence
from typing import Any, Protocol

from topology.acking.acker import Branch
from topology.records import AnyRecord

# How long bolts may keep the event loop from its sockets and timers, give or take one tuple.
SLICE_S = 0.1
# Passes over the ready tasks in one turn of the event loop. There are several, so that a hop
# between bolts costs no trip through the loop, and a limit, so that a cycle cannot starve it.
MAX_PASSES = 8
# A process is busy if it has used this share of a core, over about this long.
BUSY_SHARE, BUSY_OVER_S = 0.8, 0.01


class Runnable(Protocol):
    inbox: deque[tuple[AnyRecord, Branch]]

    def run(self, record: AnyRecord, branch: Branch, /) -> object: ...


class RunQueue:
    """Lets bolts take turns, so that a slow bolt's results move on while it has a backlog."""

    def __init__(
        self, running_tree: MutableSequence[int], flush_transport: Callable[[], None]
    ) -> None:
        """`running_tree[0]` tells the supervisor which tree was running if we crash or hang.

        Between tuples it is the negative of the last tree's id.
        """
        self.behind = False
        """Whether the last turn ran out of time with tuples left."""
        self.busy = False
        """Whether this process has little time to spare, whatever it spends it on."""
        self._measured_at = self._cpu_s = 0.0
        self._ready: dict[Runnable, None] = {}  # An ordered set.
        self._running_tree = running_tree
        self._flush_transport = flush_transport
        self._scheduled = False

    def put(self, task: Runnable, record: AnyRecord, branch: Branch) -> None:
        task.inbox.append((record, branch))
        self._ready[task] = None
        if not self._scheduled:
            self._schedule()

    @types.coroutine
    def watched(self, work: Coroutine[Any, Any, None], tree: int) -> Generator[Any, Any, None]:
        """Await `work`, with its tree in `running_tree` whenever it runs but not while it waits."""
        step: Callable[[Any], Any] = work.send
        value: Any = None
        while True:
            self._running_tree[0] = tree
            try:
                awaited = step(value)
            except StopIteration:
                return
            finally:
                self._running_tree[0] = -tree
            try:
                step, value = work.send, (yield awaited)
            except BaseException as error:
                step, value = work.throw, error

    def _schedule(self) -> None:
        self._scheduled = True
        asyncio.get_running_loop().call_soon(self._run)

    def _run(self) -> None:
        self._flush_transport()  # Let siblings start on what was spilled to them.
        now = time.perf_counter()
        if now > self._measured_at + BUSY_OVER_S:
            self._measure_load(now)
        until = now + SLICE_S
        in_time, passes = True, 0
        while in_time and self._ready and passes < MAX_PASSES:
            in_time = all(self._serve(task, until) for task in [*self._ready])
            passes += 1
        self._running_tree[0] = -abs(self._running_tree[0])
        self._scheduled = False
        self.behind = bool(self._ready) and not in_time
        if self._ready:
            self._schedule()

    def _measure_load(self, now: float) -> None:
        before_s, self._cpu_s = self._cpu_s, time.thread_time()
        self.busy = self._cpu_s - before_s > BUSY_SHARE * (now - self._measured_at)
        self._measured_at = now

    def _serve(self, task: Runnable, until: float) -> bool:
        """Run the tuples that `task` has now. False if the time ran out."""
        inbox, running_tree, in_time = task.inbox, self._running_tree, True
        for _ in range(len(inbox)):
            record, branch = inbox.popleft()
            running_tree[0] = branch.tree
            task.run(record, branch)
            if not (in_time := time.perf_counter() < until):
                break
        del self._ready[task]
        if inbox:
            self._ready[task] = None
        return in_time
