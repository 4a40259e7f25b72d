"""Replaces the spouts, bolts, groupings and objects that have no counterpart here."""

import inspect
import re
import typing
from collections.abc import Iterator
from typing import Any

import crawlkit
from flux import FluxError, stormcrawler
from flux.loading.classes import load_class
from flux.migration.draft import Definition, Draft
from flux.migration.java_sources import is_java_name
from flux.migration.stubs import REPORTS, Stub
from topology.records import record_types

PACKAGE = "org.apache.stormcrawler."
FRONTIER_SPOUT, UPDATER = "urlfrontier.Spout", "urlfrontier.StatusUpdaterBolt"
_ABSTRACT = {
    "indexing.AbstractIndexerBolt": "indexing.DummyIndexer",
    "persistence.AbstractQueryingSpout": FRONTIER_SPOUT,
    "persistence.AbstractStatusUpdaterBolt": UPDATER,
}
_PAGE_STORE = "bolts.PageStoreBolt"
_JAVA_CALLS = ("constructorArgs", "factory", "factoryArgs", "properties", "configMethods")


def kind_of(definition: Definition) -> str:
    """Our name for the class, if it is a stock one."""
    name: str = definition["className"]
    return stormcrawler.COUNTERPARTS.get(stormcrawler.short_name(name) or "", name)


def of_kind(draft: Draft, kind: str) -> list[Definition]:
    return [member for member in draft.members if kind_of(member) == kind]


def replace_components(draft: Draft) -> None:
    _drop_java_objects(draft)
    _replace_groupings(draft)
    unwritten: dict[str, str] = {}
    for member in draft.members:
        if _is_java_only(member["className"]):
            unwritten |= _replace(draft, member)
    stubs: dict[str, Stub] = {}
    for name in unwritten:
        _write_stub(draft, name, unwritten, stubs)
    for updater in of_kind(draft, "bolts.StatusUpdaterBolt")[:1]:
        for spout in of_kind(draft, "spouts.FrontierSpout"):
            draft.connect(spout["id"], updater["id"], "status")
        for store in of_kind(draft, _PAGE_STORE):
            draft.connect(updater["id"], store["id"], "outcome")


def _is_java_only(class_name: str) -> bool:
    return is_java_name(class_name) and _stock_class(class_name) is None


def _stock_class(class_name: str) -> Any:
    try:
        return load_class(class_name)
    except FluxError:
        return None


def _drop_java_objects(draft: Draft) -> None:
    for component in list(draft.graph["components"]):
        if _is_java_only(component["className"]):
            draft.graph["components"].remove(component)
            ref = {"ref": component["id"]}
            for user in (*draft.graph["components"], *draft.members):
                for key in _JAVA_CALLS:
                    if isinstance(user.get(key), list):
                        user[key] = [part for part in user[key] if not _holds(part, ref)]
            message = f"{component['className']} is left out, with the calls that it was given to."
            draft.needs(component["id"], message)


def _holds(value: Any, wanted: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value == wanted or any(_holds(each, wanted) for each in inner)


def _replace_groupings(draft: Draft) -> None:
    for stream in draft.graph["streams"]:
        grouping = stream["grouping"]
        if _is_java_only(name := grouping.get("customClass", {}).get("className")):
            grouping["customClass"] = {"className": f"{PACKAGE}util.URLStreamGrouping"}
            draft.needs(stream["to"], f"the grouping {name} became URLStreamGrouping.")


def _replace(draft: Draft, member: Definition) -> dict[str, str]:
    """Returns the id and the Java class of a member that needs a stub."""
    name, java = member["id"], member["className"]
    is_own = draft.java.is_own(java)
    short = draft.java.stock_base(java) or ""
    stock = stormcrawler.frontier_class(short) or _ABSTRACT.get(short, short)
    if not is_own and ".metrics." in short:
        _remove(draft, member)
        draft.changed(name, f"{name!r} is left out. Prometheus reads the metrics of a crawl.")
    elif not is_own and short.endswith("IndexerBolt"):
        _become(member, _PAGE_STORE)
        draft.needs(name, f"{short} has no counterpart, so {name!r} keeps pages for `export`.")
    elif stock not in stormcrawler.COUNTERPARTS:
        return {name: java}
    else:
        _become(member, PACKAGE + stock)
        draft.changed(name, f"{name!r} was {java}, and is now {stock}.")
        if stock == UPDATER:
            message = "the URLs in the old status store are not copied. Give them as seeds."
            draft.needs(name, message)
        if is_own and member in draft.graph["bolts"]:
            return {_add_beside(draft, member): java}
        if is_own:
            draft.needs(name, f"what {java} adds to {short} is left out.")
    return {}


def _become(member: Definition, class_name: str) -> None:
    member["className"] = class_name
    for key in _JAVA_CALLS:
        member.pop(key, None)


def _remove(draft: Draft, member: Definition) -> None:
    for role in ("spouts", "bolts"):
        draft.graph[role] = [other for other in draft.graph[role] if other is not member]
    streams = draft.graph["streams"]
    streams[:] = [
        stream for stream in streams if member["id"] not in (stream["from"], stream["to"])
    ]


def _add_beside(draft: Draft, stock: Definition) -> str:
    """Add a bolt for what a subclass added: behind the stock bolt, or else on the same inputs."""
    name = f"{stock['id']}_custom"
    while draft.member(name):
        name += "_"
    bolts = draft.graph["bolts"]
    bolts.insert(bolts.index(stock) + 1, stock | {"id": name})
    onward = [
        s for s in draft.streams("from", stock["id"]) if s["grouping"]["streamId"] == "default"
    ]
    for stream in onward:
        stream["from"] = name
    if onward:
        draft.connect(stock["id"], name)
    else:
        for stream in draft.streams("to", stock["id"]):
            draft.connect(stream["from"], name, stream["grouping"]["streamId"])
    return name


def _write_stub(draft: Draft, name: str, unwritten: dict[str, str], stubs: dict[str, Stub]) -> Stub:
    """Write a stub after those that feed it, since their records are what it reads."""
    if name in stubs:
        return stubs[name]
    member, java = draft.member(name), unwritten[name]
    assert member
    source = draft.java.source(java)
    origin = f"{java}, in {source.relative_to(draft.java.root)}" if source else java
    stubs[name] = Stub(re.split(r"[.$]", java)[-1], origin, None, {})  # This ends a cycle.
    reads = None
    if member in draft.graph["bolts"]:
        found = set(_records_into(draft, name, unwritten, stubs))
        reads = frozenset(found - {"Document"} if "Page" in found else found or {"CrawlUrl"})
    outputs: dict[str, frozenset[str]] = {}
    for stream in draft.streams("from", name):
        stream_id, kinds = stream["grouping"]["streamId"], reads or frozenset({"CrawlUrl"})
        if stream_id == "status":
            kinds = kinds & REPORTS or frozenset({"StatusUpdate"})
        elif kinds == {"Page"} and _needs_documents(draft.member(stream["to"])):
            kinds = frozenset({"Document"})
        if "Document" not in outputs.get(stream_id, ()):
            outputs[stream_id] = kinds
    stubs[name] = stub = stubs[name]._replace(reads=reads, outputs=outputs)
    module = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", stub.name).lower()
    while draft.files.get(f"{module}.py", stub.text()) != stub.text():
        module += "_"
    draft.files[f"{module}.py"] = stub.text()
    args = member.get("constructorArgs")
    calls = [
        call["name"] for key in ("properties", "configMethods") for call in member.get(key, ())
    ]
    _become(member, f"{module}.{stub.name}")
    if args:
        member["constructorArgs"] = args
    message = f"fill in {module}.py for {java}. So far {name!r} {stub.behaviour}."
    message += f" The calls to {', '.join(calls)} are left out." if calls else ""
    draft.needs(name if name in draft.original.members else name.rpartition("_custom")[0], message)
    return stub


def _records_into(
    draft: Draft, name: str, unwritten: dict[str, str], stubs: dict[str, Stub]
) -> Iterator[str]:
    for stream in draft.streams("to", name):
        source, stream_id = stream["from"], stream["grouping"]["streamId"]
        if source in unwritten:
            yield from _write_stub(draft, source, unwritten, stubs).outputs.get(stream_id, ())
        elif member := draft.member(source):
            sent = getattr(_stock_class(member["className"]), "outputs", {}).get(stream_id)
            names = (kind.__name__ for kind in record_types(sent)) if sent else ()
            yield from (kind for kind in names if hasattr(crawlkit, kind))


def _needs_documents(member: Definition | None) -> bool:
    if not (cls := member and _stock_class(member["className"])):
        return False
    method = getattr(cls, "accept", None) or getattr(cls, "process", None)
    names = list(inspect.signature(method).parameters) if method else []
    taken = typing.get_type_hints(method).get(names[1]) if method else None
    return crawlkit.Document in record_types(taken)
