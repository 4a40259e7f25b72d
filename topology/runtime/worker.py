"""One process's share of a topology. A runtime supplies the transport, and starts and stops it."""

import asyncio
import functools
import logging
from collections.abc import Callable, MutableSequence
from typing import Any, NamedTuple

from topology.acking.acker import Acker, Branch
from topology.acking.tickets import TaskEnvironment
from topology.components import Bolt, Context, ManualBolt, Spout
from topology.graph import Edge, Node, Topology
from topology.metrics import Gauge
from topology.records import AnyRecord, FatalError, record_types
from topology.runtime.bolt_tasks import BoltTask
from topology.runtime.messages import RecordCodec, RemoteTuple, Transport
from topology.runtime.routing import OutputCollector, Router
from topology.runtime.run_queue import RunQueue
from topology.runtime.spout_task import SpoutTask

log = logging.getLogger(__name__)

QUEUED = Gauge("fluxcrawl_bolt_queue_tuples", "Tuples that wait for a bolt's method.", "component")

SWEEP_S = 0.25


class Activity(NamedTuple):
    """A worker's unfinished trees and how many it has begun, which show whether it is idle."""

    pending: int
    emitted: int
    idle_in_round: int | None
    """The last round in which every spout here was found exhausted, if they still are."""


class Worker:
    """Builds, connects, opens and closes tasks. Each runtime's subclass says which, and when."""

    def __init__(
        self,
        topology: Topology,
        transport: Transport,
        *,
        running_tree: MutableSequence[int],
        on_idle: Callable[[], None],
        on_fatal: Callable[[str], None],
        restarted: bool = False,
    ) -> None:
        self._restarted = restarted
        self.topology = topology
        self._on_idle = on_idle
        self._on_fatal = on_fatal
        self._acker = Acker(transport, self._flush_batches)
        self.queue = RunQueue(running_tree, transport.flush)
        self.codec = RecordCodec(
            kind
            for node in sorted(topology.nodes, key=lambda node: node.id)
            for _, declared in sorted(node.sample.outputs.items())
            for kind in record_types(declared)
        )
        self._spouts: list[SpoutTask] = []
        self._opened: list[SpoutTask | BoltTask] = []
        self._timers: list[asyncio.Task[None]] = []
        self._tickers: dict[SpoutTask | BoltTask, asyncio.Task[None]] = {}
        self._active = False
        self._round: int | None = None
        self._every(SWEEP_S, self._sweep)

    async def open_task(self, task: SpoutTask | BoltTask) -> bool:
        """On False, `on_fatal` has been told why not."""
        for edge in self.topology.edges:
            if edge.source == task.environment.name:
                task.environment.collector.routers[edge.stream].append(self._router(edge))
        try:
            await (task.spout if isinstance(task, SpoutTask) else task.bolt).open()
        except Exception as error:
            task.environment.abort(error)
            return False
        self._opened.append(task)
        if isinstance(task, SpoutTask):
            self._spouts.append(task)
        elif tick_s := task.bolt.tick_s or self.topology.settings.tick_s:
            self._tickers[task] = self._every(tick_s, functools.partial(self._tick, task))
        return True

    async def close_task(self, task: SpoutTask | BoltTask) -> None:
        self._opened.remove(task)
        if ticker := self._tickers.pop(task, None):
            ticker.cancel()
            self._timers.remove(ticker)
        try:
            await task.stop()
        except Exception as error:
            task.environment.abort(error)
        if isinstance(task, SpoutTask):
            self._spouts.remove(task)

    def reset(self, reason: str) -> None:
        """Fail all that is in flight, and take nothing new until `start`."""
        self.pause()
        self._acker.abandon(reason)

    def ask_if_idle(self, round_: int) -> None:
        self._round = round_
        for task in self._spouts:
            task.ask_if_idle(round_)

    def disown_spouts(self) -> None:
        """Never close the spouts, as their successors may have redone what they would return."""
        self._opened = [task for task in self._opened if isinstance(task, BoltTask)]

    async def close(self) -> None:
        self.reset("the topology stopped")
        for timer in self._timers:
            timer.cancel()
        for task in self._opened[::-1]:
            await self.close_task(task)

    def activity(self) -> Activity:
        rounds = [self._round, *(task.idle_in_round for task in self._spouts)]
        idle_in_round = None if None in rounds else min(r for r in rounds if r is not None)
        emitted = sum(task.emitted for task in self._spouts)
        finishing_poll = sum(task.finishing_poll for task in self._spouts)
        return Activity(len(self._acker.trees) + finishing_poll, emitted, idle_in_round)

    def build(self, node: Node, index: int, **context: Any) -> SpoutTask | BoltTask:
        topology = self.topology
        component = topology.instantiate(node)
        fatal: tuple[type[Exception], ...] = (FatalError, *component.fatal_errors)
        abort = functools.partial(self._abort, node.id, fatal)
        component.context = Context(
            component=node.id,
            task=index,
            tasks=self._task_count(node.id),
            config=topology.config,
            consumers=self._consumers(node),
            took_over=self._acker.moves_tasks,
            restarted=self._restarted,
            load_class=topology.load_class,
            folders=topology.folders,
            abort=abort,
            **context,
        )
        collector = OutputCollector(node.id, component.outputs)
        environment = TaskEnvironment(
            node.id, collector, topology.settings.timeout_s, fatal, abort, self.queue.watched
        )
        if isinstance(component, Spout):
            limit = topology.settings.max_pending
            return SpoutTask(component, environment, self._acker, limit, self._on_idle)
        assert isinstance(component, Bolt)
        return BoltTask(component, environment, self.queue)

    def _consumers(self, node: Node) -> dict[str, int]:
        fewest: dict[str, int] = {}
        for edge in self.topology.edges:
            if edge.source == node.id:
                tasks = self._task_count(edge.target)
                fewest[edge.stream] = min(tasks, fewest.get(edge.stream, tasks))
        return fewest

    def _task_count(self, component: str) -> int:
        raise NotImplementedError

    def _router(self, edge: Edge) -> Router:
        raise NotImplementedError

    def _queued(self) -> dict[str, int]:
        """The tuples that wait for each bolt."""
        raise NotImplementedError

    def _unpack(self, signal: RemoteTuple) -> tuple[AnyRecord, Branch] | None:
        branch = Branch(self._acker, signal.tree, signal.owner, signal.deadline, signal.token)
        try:
            return self.codec.unpack(signal.kind, signal.body), branch
        except Exception as error:  # A record's `__post_init__` may raise anything.
            log.error("a record for %r does not fit its declared type: %s", signal.component, error)
            branch.fail(f"{signal.component}: bad record: {error}", own_fault=True)
            return None

    def pause(self) -> None:
        """Take nothing new until `start`."""
        self._active = False
        for task in self._spouts:
            task.pause()

    def _sweep(self) -> None:
        self._acker.expire()
        for name, count in self._queued().items():
            QUEUED.set(count, name)

    def _tick(self, task: BoltTask) -> None:
        if self._active and self._acker.owns_tasks():
            # A tree of its own, so that the topology is not idle while a tick's tuples travel.
            task.tick(self._acker.begin("", task.environment.timeout_s, lambda _: None))

    def _every(self, period_s: float, action: Callable[[], None]) -> asyncio.Task[None]:
        async def repeat() -> None:
            while True:
                await asyncio.sleep(period_s)
                action()

        self._timers.append(asyncio.create_task(repeat()))
        return self._timers[-1]

    def _flush_batches(self) -> None:
        self._each_manual_bolt(lambda bolt: bolt.flush())

    def _each_manual_bolt(self, action: Callable[[ManualBolt], None]) -> None:
        for task in self._opened:
            if isinstance(task, BoltTask):
                task.call_manual(action)

    def _abort(self, component: str, expected: tuple[type, ...], error: Exception) -> None:
        if isinstance(error, expected):
            self._on_fatal(str(error))
        else:
            log.error("%r cannot go on", component, exc_info=error)
            self._on_fatal(f"{component!r} stopped the topology: {type(error).__name__}: {error}")
