"""Finds everything that is wrong with a graph before any of it runs."""

import dataclasses
import difflib
import inspect
import typing
from collections.abc import Iterable, Iterator
from typing import Any

from topology.components import Bolt, Component, ManualBolt, Spout, is_async
from topology.graph import Edge, Node, Topology
from topology.groupings import CustomGrouping, GroupingType
from topology.records import AnyRecord, fields_of, record_types
from topology.settings import Problem, SettingsError

# Nothing awaits these, so an `async def` would silently never run.
_PLAIN_METHODS = {Spout: ("ack", "fail"), Bolt: ("tick",), ManualBolt: ("accept", "flush", "drain")}


def suggest(word: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    if close := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There is none to choose from."


def check(topology: Topology) -> list[Problem]:
    problems: list[Problem] = []
    try:
        _ = topology.settings
    except SettingsError as error:
        problems += error.problems
    readable = not problems
    for name in topology.settings.kafka.only if readable else ():
        if name not in (ids := [node.id for node in topology.nodes]):
            message = f"there is no spout or bolt {name!r} to run. {suggest(name, ids)}"
            problems.append(Problem(message, key="topology.kafka.components"))
    sound: dict[str, Component] = {}
    seen: set[str] = set()
    for node in topology.nodes:
        if node.id in seen:
            problems.append(Problem(f"the id {node.id!r} is used twice.", component=node.id))
        seen.add(node.id)
        faults = [Problem(fault, component=node.id) for fault in _class_faults(node)]
        problems += faults
        if not faults:
            sound[node.id] = node.sample
    for node in topology.nodes:
        if node.id in sound:
            problems += _component_problems(topology, node, readable)
    for index, edge in enumerate(topology.edges):
        problems += (Problem(fault, edge=index) for fault in _edge_faults(edge, sound, seen))
    # Components share settings, and one bad value is one problem.
    return list(dict.fromkeys(problems))


def _class_faults(node: Node) -> Iterator[str]:
    component = node.sample
    name = type(component).__name__
    if not isinstance(component, Spout | Bolt):
        yield f"{name} is neither a Spout nor a Bolt."
        return
    method = _entry(component)
    if any(method.__func__ is stub for stub in (Spout.poll, Bolt.process, ManualBolt.accept)):
        yield f"{name} does not define {method.__name__}()."
    for base, methods in _PLAIN_METHODS.items():
        for plain in methods if isinstance(component, base) else ():
            if is_async(getattr(component, plain)):
                yield f"{name}.{plain}() must be a plain method, not async."
    for stream, declared in component.outputs.items():
        if not all(map(_is_record, record_types(declared))):
            yield f"stream {stream!r} of {name} must be declared with a subclass of Record."


def _component_problems(topology: Topology, node: Node, readable: bool) -> Iterator[Problem]:
    try:
        component = topology.instantiate(node)
    except SettingsError as error:
        yield from error.problems
        return
    if isinstance(component, Bolt) and all(edge.target != node.id for edge in topology.edges):
        yield Problem(f"no stream leads to bolt {node.id!r}.", component=node.id, warning=True)
    if readable:
        for problem in component.check(topology, node.id):
            yield dataclasses.replace(problem, component=problem.component or node.id)


def _edge_faults(edge: Edge, sound: dict[str, Component], ids: set[str]) -> Iterator[str]:
    for name in (edge.source, edge.target):
        if name not in ids:
            yield f"there is no spout or bolt {name!r}. {suggest(name, ids)}"
    source, target = sound.get(edge.source), sound.get(edge.target)
    if isinstance(target, Spout):
        yield f"{edge.target!r} is a spout, so no stream can lead to it."
    grouping = edge.grouping
    if grouping.type is GroupingType.FIELDS and not grouping.fields:
        yield "a FIELDS grouping needs the names of the fields to group by."
    if grouping.type is GroupingType.CUSTOM and not isinstance(grouping.custom, CustomGrouping):
        yield "a CUSTOM grouping needs a class with a method choose(record, tasks)."
    if source is None:
        return
    if edge.stream not in source.outputs:
        fix = suggest(edge.stream, source.outputs)
        yield f"{edge.source!r} has no stream {edge.stream!r}. {fix}"
        return
    sent = source.outputs[edge.stream]
    where = f"stream {edge.stream!r} of {edge.source!r}"
    for name in grouping.fields:
        if name not in fields_of(sent):
            yield f"{where} has no field {name!r}. {suggest(name, fields_of(sent))}"
    if isinstance(target, Bolt) and (missing := _missing_fields(sent, target)):
        yield f"{edge.target!r} reads {', '.join(map(repr, missing))}, which {where} does not have."


def _missing_fields(sent: Any, bolt: Bolt) -> list[str]:
    """Records fit by their fields, not by their class, as Storm's tuples do."""
    wanted = [fields_of(kind) for kind in record_types(_input_type(bolt)) if _is_record(kind)]
    for given in map(fields_of, record_types(sent)):
        gaps = ([name for name in fields if name not in given] for fields in wanted)
        if smallest := min(gaps, key=len, default=[]):
            return smallest
    return []


def _input_type(bolt: Bolt) -> Any:
    method = _entry(bolt)
    try:
        hints = typing.get_type_hints(method)
    except NameError:  # A name imported for type checkers only.
        return Any
    return hints.get(next(iter(inspect.signature(method).parameters), ""), Any)


def _entry(component: Spout | Bolt) -> Any:
    if isinstance(component, Spout):
        return component.poll
    return component.accept if isinstance(component, ManualBolt) else component.process


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, AnyRecord)
