"""The grammar of one flux file: settings, components, spouts, bolts and streams."""

from typing import Any

from flux.errors import Diagnostic, Location
from flux.loading.document import (
    Call,
    ConfigEntry,
    FluxDocument,
    MemberDef,
    ObjectDef,
    Ref,
    Role,
    StreamDef,
)
from flux.loading.sections import Section
from flux.loading.yaml_syntax import YamlNode, repeated
from topology.graph_checks import suggest
from topology.groupings import GroupingType

MAX_PARALLELISM = 1024

FILE_KEYS = ("name", "config", "includes", "components", "spouts", "bolts", "streams")
JAVA_KEYS = ("topologySource", "workerHooks")
_OBJECT_KEYS = (
    "id",
    "className",
    "constructorArgs",
    "factory",
    "factoryArgs",
    "properties",
    "configMethods",
)
_REF_KEYS = ("ref", "reflist")
_STREAM_KEYS = ("name", "from", "to", "grouping")
_GROUPING_KEYS = ("type", "streamId", "args", "customClass")
_STORM_ITSELF = "__system"
_ROLES: tuple[Role, ...] = ("spout", "bolt")


def read_definitions(top: Section, diagnostics: list[Diagnostic]) -> FluxDocument:
    """What one file defines, leaving its includes aside."""
    if top.has("topologySource"):
        message = "topologySource names Java code. List spouts, bolts and streams instead."
        top.refuse(top.where("topologySource"), message)
    if top.has("workerHooks"):
        message = "workerHooks are Java code and are not run."
        diagnostics.append(Diagnostic(top.where("workerHooks"), message, warning=True))
    components: dict[str, ObjectDef] = {}
    taken: dict[str, Location] = {}
    for section in top.children("components", "a component", _OBJECT_KEYS):
        components.setdefault(_new_id(section, taken), _object_def(section))
    members: dict[str, MemberDef] = {}
    taken = {}
    for role in _ROLES:
        for section in top.children(f"{role}s", f"a {role}", (*_OBJECT_KEYS, "parallelism")):
            member = MemberDef(role, _object_def(section), _parallelism(section), section.at)
            members.setdefault(_new_id(section, taken), member)
    nameless = [components.pop("", None), members.pop("", None)]
    lists = [top.items[key].value for key in ("components", "spouts", "bolts") if top.has(key)]
    unreadable = top.has("topologySource") or not all(isinstance(listed, list) for listed in lists)
    streams = [_stream(item, top) for item in top.get("streams", list, [])]
    for stream in streams:
        if stream.source == _STORM_ITSELF:
            message = f"the stream from {_STORM_ITSELF} is ignored. For ticks, a bolt sets tick_s."
            diagnostics.append(Diagnostic(stream.at, message, warning=True))
    streams = [stream for stream in streams if stream.source != _STORM_ITSELF]
    return FluxDocument(
        name=top.get("name", str, ""),
        entries=read_entries(top.get("config", dict, {}), diagnostics),
        components=components,
        members=members,
        streams=[stream for stream in streams if stream.source and stream.target],
        ids_missing=unreadable or any(nameless),
    )


def read_entries(config: dict[str, YamlNode], diagnostics: list[Diagnostic]) -> list[ConfigEntry]:
    first: dict[str, Location] = {}
    entries = []
    for key, item in config.items():
        if key.lower() in first:
            diagnostics.append(repeated(key, item.at, first[key.lower()]))
        first.setdefault(key.lower(), item.at)
        rounded = type(item.value) in (int, float) and str(item.value) != item.written
        entries.append(ConfigEntry(key, item.plain(), item.at, rounded, _key_lines(item)))
    return entries


def _key_lines(item: YamlNode) -> dict[tuple[str, ...], Location]:
    lines: dict[tuple[str, ...], Location] = {}
    for key, inner in _children(item):
        lines[key.lower(),] = inner.at
        lines |= {(key.lower(), *path): at for path, at in _key_lines(inner).items()}
    return lines


def _children(item: YamlNode) -> list[tuple[str, YamlNode]]:
    if isinstance(item.value, list):
        return [(str(index), inner) for index, inner in enumerate(item.value)]
    return list(item.value.items()) if isinstance(item.value, dict) else []


def _new_id(section: Section, taken: dict[str, Location]) -> str:
    name, at = section.text("id"), section.where("id")
    if name and name in taken:
        section.refuse(at, f"the id {name!r} is already used at {taken[name]}. Rename one of them.")
    taken.setdefault(name, at)
    return name


def _parallelism(section: Section) -> int | None:
    if not section.has("parallelism"):
        return 1
    written = section.items["parallelism"].written.lower()
    if written == "workers":
        return None
    if written.isdecimal() and len(written) < 10 and 1 <= int(written) <= MAX_PARALLELISM:
        return int(written)
    message = f"parallelism must be a whole number from 1 to {MAX_PARALLELISM}, or 'workers'."
    section.refuse(section.where("parallelism"), message)
    return 1


def _object_def(section: Section) -> ObjectDef:
    errors = section.errors
    class_name = section.text("className")
    args = _arguments(section, "constructorArgs")
    factory = None
    if section.has("factory") or section.has("factoryArgs"):
        name = section.text("factory")
        factory = Call(name, _arguments(section, "factoryArgs"), section.where("factory"))
        if args:
            section.refuse(factory.at, "a factory replaces the constructor. Use only factoryArgs.")
    properties = [
        Call(part.text("name"), [_property_value(part)], part.at)
        for part in section.children("properties", "a property", ("name", "value", *_REF_KEYS))
    ]
    methods = [
        Call(part.text("name"), _arguments(part, "args"), part.at)
        for part in section.children("configMethods", "a config method", ("name", "args"))
    ]
    at = section.where("className")
    args_at = section.where("constructorArgs") if args else at
    damaged = section.errors > errors or not class_name
    return ObjectDef(class_name, at, args, args_at, factory, properties, methods, damaged)


def _arguments(section: Section, key: str) -> list[Any]:
    return [_argument(item, section) for item in section.get(key, list, [])]


def _argument(item: YamlNode, owner: Section) -> Any:
    if isinstance(item.value, list):
        return [_argument(each, owner) for each in item.value]
    if not isinstance(item.value, dict):
        return item.value
    if len(item.value) == 1 and next(iter(item.value)).lower() in _REF_KEYS:
        return _references(owner.child(item, "a reference", _REF_KEYS))
    return {key: _argument(each, owner) for key, each in item.value.items()}


def _references(section: Section) -> Ref | list[Ref]:
    if "reflist" in section.items:
        return [Ref(item.written, item.at) for item in section.names("reflist")]
    return Ref(section.text("ref"), section.where("ref"))


def _property_value(section: Section) -> Any:
    given = [key for key in ("value", *_REF_KEYS) if key in section.items]
    if len(given) == 1:
        is_value = given == ["value"]
        return _argument(section.items["value"], section) if is_value else _references(section)
    if section.items:
        section.refuse(section.at, "a property needs exactly one of 'value', 'ref' and 'reflist'.")
    return None


def _stream(item: YamlNode, top: Section) -> StreamDef:
    """Read a stream. A bad grouping becomes SHUFFLE, so that the rest can still be checked."""
    misplaced = {}
    if isinstance(item.value, dict):
        inner = {key.lower() for key in _GROUPING_KEYS}
        misplaced = {key: each for key, each in item.value.items() if key.lower() in inner}
        item = item._replace(value={k: v for k, v in item.value.items() if k not in misplaced})
    for key, each in misplaced.items():
        top.refuse(each.at, f"{key!r} is part of the grouping. Indent it under 'grouping'.")
    section = top.child(item, "a stream", _STREAM_KEYS)
    source, target = section.text("from"), section.text("to")
    written = section.items.get("grouping", item._replace(value=None))
    if isinstance(written.value, dict) or misplaced:
        own = written.value if isinstance(written.value, dict) else {}
        written = written._replace(value=misplaced | own)
    elif not section.require("grouping"):
        written = written._replace(value={"type": YamlNode("SHUFFLE", item.at, "SHUFFLE")})
    grouping = top.child(written, "a grouping", _GROUPING_KEYS)
    kind = _grouping_type(grouping)
    fields = [name.written for name in grouping.names("args")]
    custom = None
    if kind is GroupingType.CUSTOM and grouping.has("customClass"):
        custom = _object_def(top.child(grouping.items["customClass"], "customClass", _OBJECT_KEYS))
    return StreamDef(
        source,
        target,
        grouping.get("streamId", str, "default"),
        kind,
        tuple(fields) if kind is GroupingType.FIELDS else (),
        custom,
        section.at,
    )


def _grouping_type(grouping: Section) -> GroupingType:
    written, types = grouping.text("type"), GroupingType.__members__
    if written and written.upper() not in types:
        fix = suggest(written.upper(), types)
        grouping.refuse(grouping.where("type"), f"there is no grouping type {written!r}. {fix}")
    return types.get(written.upper(), GroupingType.SHUFFLE)
