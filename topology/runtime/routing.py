"""Takes what a task emits to the tasks that its streams' groupings choose."""

import itertools
import operator
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from topology.acking.acker import Branch, new_token
from topology.graph import Edge
from topology.groupings import GroupingType, stable_task
from topology.metrics import Counter
from topology.records import AnyRecord, Output, To, record_types
from topology.runtime.messages import RecordCodec, RemoteTuple, Transport

EMITTED = Counter("fluxcrawl_tuples_emitted_total", "Tuples emitted.", "component", "stream")
SPILLED = Counter(
    "fluxcrawl_tuples_spilled_total", "Tuples passed to an idle sibling process.", "component"
)

_PREFER_LOCAL = {GroupingType.LOCAL_OR_SHUFFLE, GroupingType.NONE}
_UNCHECKED = set(GroupingType) - {GroupingType.DIRECT, GroupingType.CUSTOM}


class LocalTask(Protocol):
    """A bolt's task in this process, as a router needs it."""

    @property
    def saturated(self) -> bool: ...

    @property
    def put(self) -> Callable[[AnyRecord, Branch], None]: ...


class EdgeRouter:
    """Sends one task's tuples along one edge, to the tasks that the edge's grouping chooses."""

    def __init__(
        self,
        edge: Edge,
        local: Mapping[int, LocalTask],
        transport: Transport,
        codec: RecordCodec,
    ) -> None:
        self._edge = edge
        self._target = edge.target
        self._grouping = edge.grouping
        self._tasks = transport.tasks(edge.target)
        self._local = local
        self._remote = [task for task in range(self._tasks) if task not in local]
        self._transport = transport
        self._codec = codec
        self._choose = self._chooser()
        # Most edges lead to one task in this process, unless that is too busy.
        may_stay = self._grouping.type in (_PREFER_LOCAL if self._remote else _UNCHECKED)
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
                kind, body = self._codec.pack(record)
                token = new_token()
                branch.checksum ^= token
                tree = branch.tree, branch.owner, branch.deadline
                remote_tuple = RemoteTuple(self._target, task, *tree, token, kind, body)
                self._transport.deliver(self._edge, remote_tuple)

    def _chooser(self) -> Callable[[AnyRecord, int | None], Sequence[int]]:
        everyone, custom = range(self._tasks), self._grouping.custom
        match self._grouping.type:
            case GroupingType.FIELDS if self._tasks > 1:
                values = operator.attrgetter(*self._grouping.fields)
                return lambda record, _: (stable_task(values(record), self._tasks),)
            case GroupingType.FIELDS | GroupingType.GLOBAL:
                return lambda _record, _: (0,)
            case GroupingType.ALL:
                return lambda _record, _: everyone
            case GroupingType.DIRECT:
                return lambda _record, direct: self._checked([direct])
            case GroupingType.CUSTOM if custom:
                return lambda record, _: self._checked(custom.choose(record, self._tasks))
            case kind if kind in _PREFER_LOCAL and self._local:
                local_tasks = itertools.cycle(self._local)
                return lambda _record, _: (self._here_or_idle(next(local_tasks)),)
            case _:
                turns = itertools.cycle(random.sample(everyone, self._tasks))
                return lambda _record, _: (next(turns),)

    def _here_or_idle(self, task: int) -> int:
        if self._remote and self._local[task].saturated:
            idle = self._transport.idle_task(self._target, self._remote)
            if idle is not None:
                SPILLED.inc(self._target)
                return idle
        return task

    def _checked(self, tasks: Sequence[Any]) -> Sequence[int]:
        for task in tasks:
            if task not in range(self._tasks):
                raise ValueError(
                    f"the {self._grouping} stream to {self._target!r} needs a task from 0 to "
                    f"{self._tasks - 1}, not {task!r}"
                )
        return tasks


class OutputCollector:
    """Takes what one task emits, finds its stream, and passes it to that stream's routers."""

    def __init__(self, component: str, outputs: Mapping[str, Any]) -> None:
        self._component = component
        self._kinds = {stream: record_types(declared) for stream, declared in outputs.items()}
        self._usual_stream: dict[type, str] = {}
        for stream in sorted(outputs, key=lambda name: name != "default"):
            for kind in self._kinds[stream]:
                self._usual_stream.setdefault(kind, stream)
        self.routers: dict[str, list[EdgeRouter]] = {stream: [] for stream in outputs}

    def emit(self, output: Output, branch: Branch) -> None:
        if isinstance(output, To):
            stream, record, direct = output
            if not isinstance(record, self._kinds.get(stream, ())):
                raise TypeError(f"outputs does not declare {type(record).__name__} on {stream!r}")
        else:
            record, direct = output, None
            stream = self._usual_stream.get(type(record)) or self._inherited_stream(type(record))
        EMITTED.values[self._component, stream] += 1
        for router in self.routers[stream]:
            router.send(record, branch, direct)

    def _inherited_stream(self, kind: type) -> str:
        for parent in kind.__mro__:
            if parent in self._usual_stream:
                return self._usual_stream[parent]
        raise TypeError(f"emitted a {kind.__name__}, which outputs does not declare")
