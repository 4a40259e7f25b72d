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
from topology.runtime.messages import RecordCodec, RemoteTuple

EMITTED = Counter("fluxcrawl_tuples_emitted_total", "Tuples emitted.", "component", "stream")

PREFER_LOCAL = {GroupingType.LOCAL_OR_SHUFFLE, GroupingType.NONE}

Chooser = Callable[[AnyRecord, int | None], Sequence[int]]
"""Gives the tasks for a record, and for the task that its sender named."""


class Router(Protocol):
    """Sends one task's tuples along one edge. Each runtime has its own."""

    def send(self, record: AnyRecord, branch: Branch, direct: int | None) -> None: ...


def remote_tuple(
    component: str, task: int, record: AnyRecord, branch: Branch, codec: RecordCodec
) -> RemoteTuple:
    """Pack a tuple for another process, and add it to its tree."""
    kind, body = codec.pack(record)
    token = new_token()
    branch.checksum ^= token
    tree = branch.tree, branch.owner, branch.deadline
    return RemoteTuple(component, task, *tree, token, kind, body)


def task_chooser(edge: Edge, tasks: int) -> Chooser:
    """The edge's grouping as a function, with no regard for where the tasks run."""
    everyone, grouping, custom = range(tasks), edge.grouping, edge.grouping.custom

    def checked(chosen: Sequence[Any]) -> Sequence[int]:
        for task in chosen:
            if task not in everyone:
                raise ValueError(
                    f"the {grouping} stream to {edge.target!r} needs a task from 0 to "
                    f"{tasks - 1}, not {task!r}"
                )
        return chosen

    match grouping.type:
        case GroupingType.FIELDS if tasks > 1:
            values = operator.attrgetter(*grouping.fields)
            return lambda record, _: (stable_task(values(record), tasks),)
        case GroupingType.FIELDS | GroupingType.GLOBAL:
            return lambda _record, _: (0,)
        case GroupingType.ALL:
            return lambda _record, _: everyone
        case GroupingType.DIRECT:
            return lambda _record, direct: checked([direct])
        case GroupingType.CUSTOM if custom:
            return lambda record, _: checked(custom.choose(record, tasks))
        case _:
            turns = itertools.cycle(random.sample(everyone, tasks))
            return lambda _record, _: (next(turns),)


class OutputCollector:
    """Takes what one task emits, finds its stream, and passes it to that stream's routers."""

    def __init__(self, component: str, outputs: Mapping[str, Any]) -> None:
        self._component = component
        self._kinds = {stream: record_types(declared) for stream, declared in outputs.items()}
        self._usual_stream: dict[type, str] = {}
        for stream in sorted(outputs, key=lambda name: name != "default"):
            for kind in self._kinds[stream]:
                self._usual_stream.setdefault(kind, stream)
        self.routers: dict[str, list[Router]] = {stream: [] for stream in outputs}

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
