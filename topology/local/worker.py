"""A worker whose tasks stay where they are for the whole run, and its routing."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from topology.acking.acker import Branch
from topology.graph import Edge, Topology
from topology.groupings import GroupingType
from topology.local.transport import LocalTransport
from topology.metrics import Counter
from topology.records import AnyRecord
from topology.runtime.bolt_tasks import BoltTask
from topology.runtime.messages import RecordCodec, RemoteTuple, Signal
from topology.runtime.routing import PREFER_LOCAL, remote_tuple, task_chooser
from topology.runtime.worker import Worker

SPILLED = Counter(
    "fluxcrawl_tuples_spilled_total", "Tuples passed to an idle sibling process.", "component"
)

_UNCHECKED = set(GroupingType) - {GroupingType.DIRECT, GroupingType.CUSTOM}


class EdgeRouter:
    """Sends one task's tuples along one edge, to the tasks that the edge's grouping chooses."""

    def __init__(
        self,
        edge: Edge,
        local: Mapping[int, BoltTask],
        transport: LocalTransport,
        codec: RecordCodec,
    ) -> None:
        self._target = edge.target
        tasks, kind = transport.tasks(edge.target), edge.grouping.type
        self._local = local
        self._remote = [task for task in range(tasks) if task not in local]
        self._transport = transport
        self._codec = codec
        self._choose = task_chooser(edge, tasks)
        if kind in PREFER_LOCAL and local:
            local_tasks = itertools.cycle(local)
            self._choose = lambda _record, _: (self._here_or_idle(next(local_tasks)),)
        # Most edges lead to one task in this process, unless that is too busy.
        may_stay = kind in (PREFER_LOCAL if self._remote else _UNCHECKED)
        self._usual = next(iter(local.values())) if may_stay and len(local) == 1 else None

    def send(self, record: AnyRecord, branch: Branch, direct: int | None) -> None:
        if (usual := self._usual) and not (self._remote and usual.saturated):
            branch.open += 1
            usual.put(record, branch)
            return
        for task in self._choose(record, direct):
            if task in self._local:
                branch.open += 1
                self._local[task].put(record, branch)
            else:
                packed = remote_tuple(self._target, task, record, branch, self._codec)
                self._transport.deliver(packed)

    def _here_or_idle(self, task: int) -> int:
        if self._remote and self._local[task].saturated:
            idle = self._transport.idle_task(self._target, self._remote)
            if idle is not None:
                SPILLED.inc(self._target)
                return idle
        return task


class LocalWorker(Worker):
    """Opens all its tasks at once, and starts and stops them as its supervisor says."""

    def __init__(self, topology: Topology, transport: LocalTransport, **options: Any) -> None:
        super().__init__(topology, transport, **options)
        self._transport = transport
        self._bolts: defaultdict[str, dict[int, BoltTask]] = defaultdict(dict)

    async def open(self) -> bool:
        """Build and open this process's tasks. On False, `on_fatal` has been told why not."""
        tasks = [
            self.build(node, index)
            for node in self.topology.nodes
            for index in range(self._transport.tasks(node.id))
            if self._transport.runs(node.id, index)
        ]
        for task in tasks:
            if isinstance(task, BoltTask):
                self._bolts[task.environment.name][task.bolt.context.task] = task
        for task in tasks:
            if not await self.open_task(task):
                return False
        return True

    def start(self, suspects: dict[int, str]) -> None:
        self._active = True
        for task in self._spouts:
            task.suspects.update(suspects)
            task.resume()

    def drain(self) -> None:
        """Take nothing new, and finish or give back what is in flight."""
        self.pause()
        self._each_manual_bolt(lambda bolt: bolt.drain())
        self._every(0.02, self._flush_batches)

    def behind(self) -> bool:
        """Whether the bolts have more tuples than one turn of the event loop gets through."""
        return self.queue.behind

    def receive(self, signal: Signal) -> None:
        if type(signal) is not RemoteTuple:
            self._acker.receive(signal)
        elif arrived := self._unpack(signal):
            self._bolts[signal.component][signal.task].put(*arrived)

    def _task_count(self, component: str) -> int:
        return self._transport.tasks(component)

    def _router(self, edge: Edge) -> EdgeRouter:
        return EdgeRouter(edge, self._bolts[edge.target], self._transport, self.codec)

    def _queued(self) -> dict[str, int]:
        return {
            name: sum(task.queued for task in tasks.values()) for name, tasks in self._bolts.items()
        }
