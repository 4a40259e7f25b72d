"""One process's share of a topology. A runtime supplies the transport, and starts and stops it."""

import asyncio
import functools
import logging
from collections import defaultdict
from collections.abc import Callable, MutableSequence
from typing import NamedTuple

from topology.acking.acker import Acker, Branch
from topology.acking.tickets import TaskEnvironment
from topology.components import Bolt, Context, ManualBolt, Spout
from topology.graph import Node, Topology
from topology.metrics import Gauge
from topology.records import FatalError, record_types
from topology.runtime.bolt_tasks import BoltTask
from topology.runtime.messages import RecordCodec, RemoteTuple, Signal, Transport
from topology.runtime.routing import EdgeRouter, OutputCollector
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
    """Builds, connects, opens and closes the tasks that run in this process."""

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
        self._topology = topology
        self._transport = transport
        self._on_idle = on_idle
        self._on_fatal = on_fatal
        self._acker = Acker(transport, self._flush_batches)
        self._queue = RunQueue(running_tree, transport.flush)
        self._codec = RecordCodec(
            kind
            for node in sorted(topology.nodes, key=lambda node: node.id)
            for _, declared in sorted(node.sample.outputs.items())
            for kind in record_types(declared)
        )
        self._spouts: list[SpoutTask] = []
        self._bolts: defaultdict[str, dict[int, BoltTask]] = defaultdict(dict)
        self._opened: list[SpoutTask | BoltTask] = []
        self._timers: list[asyncio.Task[None]] = []
        self._active = False
        self._round: int | None = None

    async def open(self) -> bool:
        """Build and open this process's tasks. On False, `on_fatal` has been told why not."""
        tasks = [
            self._build(node, index)
            for node in self._topology.nodes
            for index in range(self._transport.tasks(node.id))
            if self._transport.runs(node.id, index)
        ]
        for task in tasks:
            self._connect(task.environment)
            try:
                await (task.spout if isinstance(task, SpoutTask) else task.bolt).open()
            except Exception as error:
                task.environment.abort(error)
                return False
            self._opened.append(task)
            if isinstance(task, BoltTask) and (
                tick_s := task.bolt.tick_s or self._topology.settings.tick_s
            ):
                self._every(tick_s, functools.partial(self._tick, task))
        self._every(SWEEP_S, self._sweep)
        return True

    def start(self, suspects: dict[int, str]) -> None:
        self._active = True
        for task in self._spouts:
            task.suspects.update(suspects)
            task.resume()

    def reset(self, reason: str) -> None:
        """Fail all that is in flight, and take nothing new until `start`."""
        self.pause()
        self._acker.abandon(reason)

    def ask_if_idle(self, round_: int) -> None:
        self._round = round_
        for task in self._spouts:
            task.ask_if_idle(round_)

    def drain(self) -> None:
        """Take nothing new, and finish or give back what is in flight."""
        self.pause()
        self._each_manual_bolt(lambda bolt: bolt.drain())
        self._every(0.02, self._flush_batches)

    def disown_spouts(self) -> None:
        """Never close the spouts, as their successors may have redone what they would return."""
        self._opened = [task for task in self._opened if isinstance(task, BoltTask)]

    async def close(self) -> None:
        self.reset("the topology stopped")
        for timer in self._timers:
            timer.cancel()
        for task in reversed(self._opened):
            try:
                await task.stop()
            except Exception as error:
                task.environment.abort(error)

    def activity(self) -> Activity:
        rounds = [self._round, *(task.idle_in_round for task in self._spouts)]
        idle_in_round = None if None in rounds else min(r for r in rounds if r is not None)
        emitted = sum(task.emitted for task in self._spouts)
        finishing_poll = sum(task.finishing_poll for task in self._spouts)
        return Activity(len(self._acker.trees) + finishing_poll, emitted, idle_in_round)

    def behind(self) -> bool:
        """Whether the bolts have more tuples than one turn of the event loop gets through."""
        return self._queue.behind

    def receive(self, signal: Signal) -> None:
        if type(signal) is not RemoteTuple:
            self._acker.receive(signal)
            return
        branch = Branch(self._acker, signal.tree, signal.owner, signal.deadline, signal.token)
        try:
            record = self._codec.unpack(signal.kind, signal.body)
        except Exception as error:  # A record's `__post_init__` may raise anything.
            log.error("a record for %r does not fit its declared type: %s", signal.component, error)
            branch.fail(f"{signal.component}: bad record: {error}", own_fault=True)
        else:
            self._bolts[signal.component][signal.task].put(record, branch)

    def _build(self, node: Node, index: int) -> SpoutTask | BoltTask:
        topology = self._topology
        component = topology.instantiate(node)
        fatal: tuple[type[Exception], ...] = (FatalError, *component.fatal_errors)
        abort = functools.partial(self._abort, node.id, fatal)
        component.context = Context(
            component=node.id,
            task=index,
            tasks=self._transport.tasks(node.id),
            config=topology.config,
            consumers=self._consumers(node),
            took_over=self._transport.moves_tasks,
            restarted=self._restarted,
            load_class=topology.load_class,
            folders=topology.folders,
            abort=abort,
        )
        collector = OutputCollector(node.id, component.outputs)
        environment = TaskEnvironment(
            node.id, collector, topology.settings.timeout_s, fatal, abort, self._queue.watched
        )
        if isinstance(component, Spout):
            limit = topology.settings.max_pending
            self._spouts.append(
                SpoutTask(component, environment, self._acker, limit, self._on_idle)
            )
            return self._spouts[-1]
        assert isinstance(component, Bolt)
        self._bolts[node.id][index] = BoltTask(component, environment, self._queue)
        return self._bolts[node.id][index]

    def _consumers(self, node: Node) -> dict[str, int]:
        fewest: dict[str, int] = {}
        for edge in self._topology.edges:
            if edge.source == node.id:
                tasks = self._transport.tasks(edge.target)
                fewest[edge.stream] = min(tasks, fewest.get(edge.stream, tasks))
        return fewest

    def _connect(self, environment: TaskEnvironment) -> None:
        for edge in self._topology.edges:
            if edge.source == environment.name:
                router = EdgeRouter(edge, self._bolts[edge.target], self._transport, self._codec)
                environment.collector.routers[edge.stream].append(router)

    def pause(self) -> None:
        """Take nothing new until `start`."""
        self._active = False
        for task in self._spouts:
            task.pause()

    def _sweep(self) -> None:
        self._acker.expire()
        for name, tasks in self._bolts.items():
            QUEUED.set(sum(task.queued for task in tasks.values()), name)

    def _tick(self, task: BoltTask) -> None:
        if self._active:
            # A tree of its own, so that the topology is not idle while a tick's tuples travel.
            task.tick(self._acker.begin("", task.environment.timeout_s, lambda _: None))

    def _every(self, period_s: float, action: Callable[[], None]) -> None:
        async def repeat() -> None:
            while True:
                await asyncio.sleep(period_s)
                action()

        self._timers.append(asyncio.create_task(repeat()))

    def _flush_batches(self) -> None:
        self._each_manual_bolt(lambda bolt: bolt.flush())

    def _each_manual_bolt(self, action: Callable[[ManualBolt], None]) -> None:
        for task in self._opened:
            if isinstance(task, BoltTask) and isinstance(task.bolt, ManualBolt):
                try:
                    action(task.bolt)
                except Exception as error:
                    task.environment.abort(error)

    def _abort(self, component: str, expected: tuple[type, ...], error: Exception) -> None:
        if isinstance(error, expected):
            self._on_fatal(str(error))
        else:
            log.error("%r cannot go on", component, exc_info=error)
            self._on_fatal(f"{component!r} stopped the topology: {type(error).__name__}: {error}")
