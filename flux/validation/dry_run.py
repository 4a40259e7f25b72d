"""Builds as much of a topology as can be built, and has the engine check that."""

import functools
from collections.abc import Iterable
from typing import Any

from flux.errors import Diagnostic, Location
from flux.loading.building import FAILED, ObjectBuilder, assemble, edge, make
from flux.loading.document import FluxDocument, MemberDef, StreamDef
from flux.validation.statuses import missing_statuses
from topology.components import Bolt, Component, Spout, settings_class
from topology.config import EngineSettings
from topology.graph import Edge, Node, Topology
from topology.graph_checks import check
from topology.groupings import Grouping, GroupingType
from topology.settings import Declaration, Problem, Settings, SettingsError

_BASES = {"spout": Spout, "bolt": Bolt}


def bad_values(settings: type[Settings], document: FluxDocument) -> list[Problem]:
    try:
        settings.read(document.config)
    except SettingsError as error:
        return error.problems
    return []


class DryRun:
    """Makes every component without opening it, and checks the graph.

    A broken component is replaced by a stand-in that passes all checks, so that one mistake gives
    one error.
    """

    def __init__(self, document: FluxDocument) -> None:
        self._document = document
        self._builder = ObjectBuilder(document)
        self.diagnostics: list[Diagnostic] = self._builder.diagnostics
        self.problems: list[Problem] = []
        self.declarations: list[Declaration] = list(EngineSettings.declarations())

    def run(self) -> None:
        document = self._document
        broken = {
            name for name, member in document.members.items() if not self._is_valid(name, member)
        }
        if document.ids_missing:
            ends = {name for stream in document.streams for name in (stream.source, stream.target)}
            broken |= ends - document.members.keys()
        elif all(member.role != "spout" for member in document.members.values()) and not broken:
            message = "the topology has no spout. List one under 'spouts'."
            self.diagnostics.append(Diagnostic(Location(document.files[0], 1), message))
        edges = [self._edge(stream) for stream in document.streams]
        self._note_repeats()
        self.problems += self._graph_problems(edges, broken)

    def _graph_problems(self, edges: list[Edge], broken: set[str]) -> list[Problem]:
        """Check the graph. What components say of their wiring counts only if all else is valid."""
        if not all(
            diagnostic.warning for diagnostic in (*self._document.diagnostics, *self.diagnostics)
        ):
            return self._check(edges, broken, whole=False)
        before = len(self.diagnostics)
        problems = self._check(edges, broken, whole=True)
        reported = self.diagnostics[before:]
        if not reported and all(problem.warning for problem in problems):
            return problems  # The usual case takes one pass.
        del self.diagnostics[before:]
        basic = self._check(edges, broken, whole=False)
        if len(self.diagnostics) > before or not all(
            problem.warning or problem.key for problem in basic
        ):
            return basic
        self.diagnostics += reported
        return problems

    def _is_valid(self, name: str, member: MemberDef) -> bool:
        made = self._builder.make(member.definition)
        cls = (
            self._builder.classes.get(member.definition.class_name)
            if made is FAILED
            else type(made)
        )
        if cls is None or (made is FAILED and member.definition.factory):
            return False
        if not issubclass(cls, _BASES[member.role]):
            self.diagnostics.append(Diagnostic(member.definition.at, _wrong_role(cls, member)))
            return False
        try:
            settings = settings_class(cls)
            self.declarations += settings.declarations()
            self.problems += bad_values(settings, self._document)
        except Exception as error:
            if made is not FAILED:  # Otherwise the constructor has met the same error.
                self._builder.report_exception(
                    member.definition.at, f"reading the settings of {name!r}", error
                )
            return False
        return made is not FAILED

    def _edge(self, stream: StreamDef) -> Edge:
        custom = self._builder.make(stream.custom) if stream.custom else None
        if custom is FAILED:
            shuffle = Grouping(GroupingType.SHUFFLE)
            return Edge(stream.source, stream.target, shuffle, stream.stream_id)
        return edge(stream, custom)

    def _note_repeats(self) -> None:
        first: dict[tuple[str, str, str], Location] = {}
        for stream in self._document.streams:
            wire = stream.source, stream.target, stream.stream_id
            if wire in first:
                message = f"this repeats the stream at {first[wire]}, so tuples arrive twice."
                self.diagnostics.append(Diagnostic(stream.at, message, warning=True))
            first.setdefault(wire, stream.at)

    def _check(self, edges: list[Edge], broken: set[str], *, whole: bool) -> list[Problem]:
        document = self._document
        nodes = [
            Node(name, functools.partial(self._make, member, whole), member.parallelism)
            for name, member in document.members.items()
            if name not in broken
        ]
        nodes += [Node(name, Component) for name in sorted(broken)]
        try:
            topology = assemble(document, nodes, edges)
            problems = check(topology)
            if whole and not broken and all(problem.warning or problem.key for problem in problems):
                problems += missing_statuses(topology)
        except Exception as error:
            self._builder.report_exception(
                Location(document.files[0], 1), "checking the graph", error
            )
            return []
        return [problem for problem in problems if problem.component not in broken]

    def _make(self, member: MemberDef, whole: bool) -> Any:
        component = make(self._document, member.definition)
        own_check = component.check

        def guarded_check(topology: Topology, name: str) -> Iterable[Problem]:
            # If the graph is incomplete, a component's complaints about its wiring would only
            # repeat that, so keep just those about settings.
            try:
                return [problem for problem in own_check(topology, name) if whole or problem.key]
            except Exception as error:
                if whole:
                    self._builder.report_exception(member.at, f"the check of {name!r}", error)
                return []

        vars(component)["check"] = guarded_check
        return component


def _wrong_role(cls: type, member: MemberDef) -> str:
    name = member.definition.class_name
    for role, base in _BASES.items():
        if issubclass(cls, base):
            return f"{name} is a {role}, not a {member.role}. List it under '{role}s'."
    return f"{name} is not a {member.role}. Derive it from topology.{member.role.title()}."
