"""A flux file's spouts, bolts and streams as plain data, so that a crawl folder can keep them."""

from typing import Any

from flux.errors import Finding, FluxError, Location
from flux.loading.definitions import FILE_KEYS, read_definitions
from flux.loading.document import FluxDocument, Recipe, Ref, Stream
from flux.loading.sections import Section
from flux.loading.yaml_syntax import Item


def graph_of(document: FluxDocument) -> dict[str, Any]:
    """In the grammar of a flux file, with includes and placeholders resolved, without `config`."""
    graph: dict[str, Any] = {"name": document.name, "spouts": [], "bolts": []}
    graph["components"] = [{"id": name} | _object(it) for name, it in document.components.items()]
    for name, member in document.members.items():
        parallelism = {"parallelism": member.parallelism or "workers"}
        graph[f"{member.role}s"].append({"id": name} | _object(member.recipe) | parallelism)
    return graph | {"streams": [_stream(stream) for stream in document.streams]}


def document_of(graph: dict[str, Any], at: Location) -> FluxDocument:
    """The inverse of `graph_of`. Messages about the document will point to `at`."""
    findings: list[Finding] = []
    top = Section(_item(graph, at), "a flux file", FILE_KEYS, findings)
    document = read_definitions(top, findings)
    if findings:
        raise FluxError(*findings)
    return document


def _object(recipe: Recipe) -> dict[str, Any]:
    parts = {
        "className": recipe.class_name,
        "constructorArgs": _plain(recipe.args),
        "factory": recipe.factory and recipe.factory.name,
        "factoryArgs": recipe.factory and _plain(recipe.factory.args),
        "properties": [{"name": it.name, "value": _plain(it.args[0])} for it in recipe.properties],
        "configMethods": [{"name": it.name, "args": _plain(it.args)} for it in recipe.methods],
    }
    return {key: value for key, value in parts.items() if value}


def _stream(stream: Stream) -> dict[str, Any]:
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


def _item(value: Any, at: Location) -> Item:
    if isinstance(value, dict):
        return Item({key: _item(each, at) for key, each in value.items()}, at, depth=1)
    if isinstance(value, list):
        return Item([_item(each, at) for each in value], at, depth=1)
    return Item(value, at, "" if value is None else str(value))
