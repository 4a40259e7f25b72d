"""Makes the objects that a document describes."""

import functools
from collections.abc import Callable
from typing import Any

from crawlkit.local_modules import plain_names
from flux.errors import Diagnostic, FluxError, Location, raised_at, summary
from flux.loading.calls import CallError, call, call_method, set_property
from flux.loading.classes import load_class
from flux.loading.document import Call, FluxDocument, ObjectDef, Ref, StreamDef
from flux.secret_masking import Secrets
from topology.graph import Edge, Node, Topology
from topology.graph_checks import suggest
from topology.groupings import Grouping

FAILED: Any = object()
"""Takes the place of an object that could not be made. The reason is among the diagnostics."""


def build(document: FluxDocument) -> Topology:
    """Build the topology, unchecked. Spouts and bolts are made only when a task needs them."""
    nodes = [
        Node(name, functools.partial(make, document, member.definition), member.parallelism)
        for name, member in document.members.items()
    ]
    edges = [
        edge(stream, make(document, stream.custom) if stream.custom else None)
        for stream in document.streams
    ]
    return assemble(document, nodes, edges)


def assemble(document: FluxDocument, nodes: list[Node], edges: list[Edge]) -> Topology:
    find_class = functools.partial(load_class, folders=document.folders)
    return Topology(document.name, nodes, edges, document.config, find_class, document.folders)


def edge(stream: StreamDef, custom: Any) -> Edge:
    grouping = Grouping(stream.grouping, stream.fields, custom)
    return Edge(stream.source, stream.target, grouping, stream.stream_id)


def make(document: FluxDocument, definition: ObjectDef) -> Any:
    """Make an object with its own copy of each component, so that tasks share no state."""
    builder = ObjectBuilder(document)
    made = builder.make(definition)
    if made is FAILED:
        raise FluxError(*Secrets(document).scrub([*document.diagnostics, *builder.diagnostics]))
    return made


class ObjectBuilder:
    """Makes objects from their definitions. It collects errors as diagnostics, and goes on."""

    def __init__(self, document: FluxDocument) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.classes: dict[str, type] = {}
        self._document = document
        self._components: dict[str, Any] = {}
        for name, definition in document.components.items():
            self._components[name] = self.make(definition)

    def make(self, definition: ObjectDef) -> Any:
        cls = self._load(definition)
        if definition.damaged:
            return FAILED
        if definition.factory:
            made = self._apply(call_method, cls, definition.factory)
        else:
            made = self._apply(
                _construct, cls, Call(definition.class_name, definition.args, definition.args_at)
            )
        results = [self._apply(set_property, made, step) for step in definition.properties]
        results += [self._apply(call_method, made, step) for step in definition.methods]
        return FAILED if any(result is FAILED for result in results) else made

    def report_exception(self, at: Location, action: str, error: BaseException) -> None:
        """Note an exception from a component's own code."""
        own_line = raised_at(error, self._document.folders)
        where = f" at {own_line}" if own_line else ""
        self.diagnostics.append(
            Diagnostic(at, f"{action} failed{where}: {plain_names(summary(error))}.")
        )

    def _load(self, definition: ObjectDef) -> Any:
        name = definition.class_name
        if name and name not in self.classes:
            try:
                self.classes[name] = load_class(name, self._document.folders, definition.at)
            except FluxError as error:
                self.diagnostics += error.diagnostics
        return self.classes.get(name, FAILED)

    def _apply(self, action: Callable[[Any, str, list[Any]], Any], owner: Any, step: Call) -> Any:
        missing: list[Ref] = []
        args = self._resolve(step.args, missing)
        if missing or owner is FAILED:
            return FAILED
        try:
            return action(owner, step.name, args)
        except CallError as error:
            self.diagnostics.append(Diagnostic(step.at, str(error)))
        except Exception as error:
            self.report_exception(step.at, step.name, error)
        return FAILED

    def _resolve(self, value: Any, missing: list[Ref]) -> Any:
        """A copy of an argument, with components in place of references."""
        if isinstance(value, list):
            return [self._resolve(each, missing) for each in value]
        if isinstance(value, dict):
            return {key: self._resolve(each, missing) for key, each in value.items()}
        if not isinstance(value, Ref):
            return value
        component = self._components.get(value.id, FAILED)
        if component is FAILED:
            missing.append(value)
        if value.id not in self._components:
            self._refuse(value)
        return component

    def _refuse(self, ref: Ref) -> None:
        declared = self._document.components
        if ref.id in declared:
            message = f"component {ref.id!r} is not built yet. Declare it before what refers to it."
        elif self._document.ids_missing:
            return
        else:
            message = f"there is no component {ref.id!r}. {suggest(ref.id, declared)}"
        self.diagnostics.append(Diagnostic(ref.at, message))


def _construct(cls: type, _name: str, args: list[Any]) -> Any:
    return call(cls, args)
