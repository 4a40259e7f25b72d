"""A flux file's spouts, bolts and streams as plain data, so that a crawl folder can keep them."""

from typing import Any

from flux.errors import Diagnostic, FluxError, Location
from flux.loading.definitions import FILE_KEYS, read_definitions
from flux.loading.document import FluxDocument, ObjectDef, Ref, StreamDef
from flux.loading.sections import Section
from flux.loading.yaml_syntax import YamlNode


def graph_of(document: FluxDocument) -> dict[str, Any]:
    """The document in a flux file's grammar, without `config`, includes or placeholders."""
    graph: dict[str, Any] = {"name": document.name, "spouts": [], "bolts": []}
    graph["components"] = [
        {"id": name} | _object(definition) for name, definition in document.components.items()
    ]
    for name, member in document.members.items():
        parallelism = {"parallelism": member.parallelism or "workers"}
        graph[f"{member.role}s"].append({"id": name} | _object(member.definition) | parallelism)
    return graph | {"streams": [_stream(stream) for stream in document.streams]}


def document_of(graph: dict[str, Any], at: Location) -> FluxDocument:
    """The inverse of `graph_of`. Messages about the document will point to `at`."""
    diagnostics: list[Diagnostic] = []
    top = Section(_item(graph, at), "a flux file", FILE_KEYS, diagnostics)
    document = read_definitions(top, diagnostics)
    if diagnostics:
        raise FluxError(*diagnostics)
    return document


def _object(definition: ObjectDef) -> dict[str, Any]:
    parts = {
        "className": definition.class_name,
        "constructorArgs": _plain(definition.args),
        "factory": definition.factory and definition.factory.name,
        "factoryArgs": definition.factory and _plain(definition.factory.args),
        "properties": [
            {"name": step.name, "value": _plain(step.args[0])} for step in definition.properties
        ],
        "configMethods": [
            {"name": step.name, "args": _plain(step.args)} for step in definition.methods
        ],
    }
    return {key: value for key, value in parts.items() if value}


def _stream(stream: StreamDef) -> dict[str, Any]:
    grouping: dict[str, Any] = {"type": stream.grouping.name, "streamId": stream.stream_id}
    if stream.fields:
        grouping["args"] = list(stream.fields)
    if stream.custom:
        grouping["customClass"] = _object(stream.custom)
    return {"from": stream.source, "to": stream.target, "grouping": grouping}


def _plain(value: Any) -> Any:
    if isinstance(value, Ref):
        return {"ref": value.id}
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list) else value


def _item(value: Any, at: Location) -> YamlNode:
    if isinstance(value, dict):
        return YamlNode({key: _item(each, at) for key, each in value.items()}, at, depth=1)
    if isinstance(value, list):
        return YamlNode([_item(each, at) for each in value], at, depth=1)
    return YamlNode(value, at, "" if value is None else str(value))
