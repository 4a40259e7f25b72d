"""What `fluxcrawl check` prints: the graph, and the settings in effect."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from flux import catalogue
from flux.loading.building import build
from flux.loading.document import ConfigEntry, FluxDocument
from flux.secret_masking import Secrets
from topology.graph import Topology
from topology.records import fields_of
from topology.settings import Declaration

_WIDEST_ALIGNED = 48  # One long value should not push a whole column off the screen.


def describe(document: FluxDocument) -> str:
    """Describe a document that `validate` has accepted."""
    topology = build(document)
    declarations = catalogue.declarations_of(type(node.sample) for node in topology.nodes)
    unread = [
        entry for entry in document.entries if not any(d.matches(entry.key) for d in declarations)
    ]
    secrets = Secrets(document, [*declarations, *catalogue.stock_declarations()])
    tables = {
        "Components": list(_components(document, topology)),
        "Streams": list(_streams(topology)),
        "Settings": _rows(_in_effect(document, declarations), secrets),
        "Settings that no component of this topology declares": _rows(
            [(entry.key, entry.value, _origin(entry)) for entry in unread], secrets
        ),
    }
    heading = f"Topology {topology.name}, in {_count(topology.settings.workers, 'worker')}"
    return "\n\n".join([heading, *(_table(title, rows) for title, rows in tables.items() if rows)])


def _components(document: FluxDocument, topology: Topology) -> Iterator[Sequence[str]]:
    for name, member in document.members.items():
        tasks = _count(topology.tasks(topology.node(name)), "task")
        yield name, member.role, tasks, member.definition.class_name
    for name, definition in document.components.items():
        yield name, "object", "", definition.class_name


def _streams(topology: Topology) -> Iterator[Sequence[str]]:
    for edge in topology.edges:
        fields = fields_of(topology.node(edge.source).sample.outputs[edge.stream])
        carries = f"{edge.stream}({', '.join(fields)})"
        yield f"{edge.source} -> {edge.target}", str(edge.grouping), carries


def _in_effect(
    document: FluxDocument, declarations: Sequence[Declaration]
) -> list[tuple[str, Any, str]]:
    config = document.config
    settings: dict[str, tuple[str, Any, str]] = {}
    for declared in declarations:
        value = declared.value_in(config)
        given = [entry for entry in document.entries if declared.matches(entry.key)]
        if "*" in declared.key:
            settings |= {
                entry.key: (entry.key, value[entry.key], _origin(entry)) for entry in given
            }
        else:
            origin = _origin(given[0]) if given and given[0].value is not None else "default"
            settings[declared.key] = declared.key, value, origin
    return list(settings.values())


def _origin(entry: ConfigEntry) -> str:
    return str(entry.at or "default of this command")


def _rows(settings: list[tuple[str, Any, str]], secrets: Secrets) -> list[Sequence[str]]:
    return [
        (key, json.dumps(secrets.mask(key, value), ensure_ascii=False, default=str), origin)
        for key, value, origin in sorted(settings, key=lambda setting: setting[0].lower())
    ]


def _table(title: str, rows: Sequence[Sequence[str]]) -> str:
    widths = [
        max((len(cell) for cell in column if len(cell) <= _WIDEST_ALIGNED), default=0)
        for column in zip(*rows, strict=True)
    ]
    lines = ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join([title, *lines])


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
