"""Lists what this code offers, a thing a line, and finds what it lacks of an earlier list."""

import argparse
import dataclasses
import enum
import importlib
import inspect
import itertools
import re
import types
import typing

from crawlstore.search.searching import SearchHit
from flux import catalogue
from flux.files import resource
from flux.reading import read_flux
from fluxcrawl.api.reading import Rows
from fluxcrawl.cli import make_parser
from fluxcrawl.overview import Overview
from fluxcrawl.service.api.app import make_app
from fluxcrawl.service.settings import ServiceSettings
from frontier_client import Frontier
from frontier_server.settings import ServerSettings
from tests.operations.watching import PROJECT, declared_metrics
from topology.components import Component

MODULES = (
    *("topology", "topology.testing", "crawlkit", "crawlstore.processing", "crawlstore.search"),
    *("frontier_client", "frontier_server", "flux", "fluxcrawl"),
)
# Members and parameters of public names that serve only fluxcrawl itself.
_FOR_THE_SPOUT = {"available", "on_reconnect", "release_leases", "holder", "batched"}
_FOR_THE_SPOUT |= {"flush", "lookup", "operator_blocks", "swap_values"}
# `wire_bytes` also frees the positions after it, so that a page can gain a field.
_FOR_THE_ARCHIVE = {"wire_bytes", "gzipped", "protocol", "sources", "fetch_ms"}
_FOR_KAFKA = {"overlaps", "owned_since", "still_owns", "give_back", "hold", "holds", "may_overlap"}
PRIVATE = {
    "Batcher": {"cause", "patience_s"},
    "Context": {"took_over", "restarted", "load_class", "abort", *_FOR_KAFKA},
    "Counter": {"values_in"},
    "Document": {"extraction", *_FOR_THE_ARCHIVE},
    "EmbeddedFrontier": {"clock", "sync", *_FOR_THE_SPOUT},
    "FluxError": {"diagnostics"},
    "Frontier": _FOR_THE_SPOUT,
    "FrontierStats": {"total"},
    "Gauge": {"values_in"},
    "Histogram": {"values_in"},
    "ManualBolt": {"process", "concurrency", *_FOR_KAFKA},
    "Message": {"timeout_s"},
    "Outlinks": {"gist", "withheld", "requisites"},
    "Page": _FOR_THE_ARCHIVE,
    "Problem": {"edge", "path"},
    "Processor": {"settings_class"},
    "Protocol": {"end_session", "has_session", "script_cookies"},
    "RemoteFrontier": {"tls", "escape_underscores", *_FOR_THE_SPOUT},
    "Request": {"fragment", "new_body", "repeatable", "is_repeatable"},
    "Scorer": {"settings_class"},
    "Settings": {"declarations"},
    "Spout": {"pause_s", *_FOR_KAFKA},
    "StatusUpdate": {"fault"},
    "read_flux": {"defaults", "forced", "bundled", "default_properties"},
    "setting": {"agreed"},
}
PRIVATE_SETTINGS = {"crawl.parse.code"}
_BUILT_BY_FLUXCRAWL = {"Crawl", "WebPage"}
# What the methods of a `Crawl` return. Only the members are public, and not the classes' names.
_RESULTS = {"pages": Rows, "search": SearchHit, "status": Overview}
_NOT_OURS = {"builtins", "msgspec", "typing"}
_CALL = re.compile(r"(python [\w.]+)\((.*)\)")


def offered():
    kinds = _python, _results, _components, commands, _settings, _routes, _metrics, _files
    return [line for kind in kinds for line in sorted(set(kind()))]


def withdrawn(earlier, now):
    """The lines of `earlier` that `now` does not honour."""
    calls = dict(call.groups() for call in map(_CALL.fullmatch, now) if call)

    def honoured(line):
        if (call := _CALL.fullmatch(line)) and call[1] in calls:
            return _accepts(calls[call[1]], call[2])
        return line in now or line in calls

    return [line for line in earlier if not honoured(line)]


def _accepts(new, old):
    """Whether each call that suits the parameters `old` suits `new`. `a=` is optional."""

    def read(text):
        words = text.split(", ") if text else []
        names = [word.rstrip("=") for word in words]
        by_position = list(itertools.takewhile(str.isidentifier, names))
        return by_position, set(names) - {"*"}, {it for it in words if it.isidentifier()}

    (order, names, required), (old_order, old_names, old_required) = read(new), read(old)
    return order[: len(old_order)] == old_order and names >= old_names and required <= old_required


def _python():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"python {module.__name__}.{name}"
            private = PRIVATE.get(name, set())
            yield _described(path, value, private)
            if inspect.isclass(value):
                for member in _members(value) - private:
                    yield _described(f"{path}.{member}", getattr(value, member, None), private)


def _results():
    for method, cls in _RESULTS.items():
        yield from (f"result fluxcrawl.Crawl.{method} {member}" for member in _members(cls))


def _members(cls):
    if issubclass(cls, enum.Enum):
        return set(cls.__members__)
    # Of a frontier, only the interface that all have.
    owners = [Frontier] if Frontier in cls.__mro__ else cls.__mro__
    ours = [it for it in owners if it.__module__.partition(".")[0] not in _NOT_OURS]
    names = {name for it in ours for name in (*vars(it), *inspect.get_annotations(it))}
    if cls in owners and inspect.isfunction(cls.__init__) and not dataclasses.is_dataclass(cls):
        names.update(re.findall(r"self\.(\w+)(?::.*)? =", inspect.getsource(cls.__init__)))
    return {name for name in names if not name.startswith("_")}


def _described(path, value, private=frozenset()):
    is_method = inspect.isfunction(value) or inspect.ismethod(value)
    if not (is_method or (inspect.isclass(value) and _is_built_by_users(value))):
        return path
    by_position, by_name, in_order = [], [], True
    for name, it in _parameters(value):
        # What follows a private parameter has no position to promise.
        in_order &= name not in private and it.kind is not it.KEYWORD_ONLY
        if it.kind is it.VAR_POSITIONAL:
            by_position.append("*args")
        elif it.kind is it.VAR_KEYWORD:
            by_name.append("**named")
        elif name not in (*private, "self"):
            (by_position if in_order else by_name).append(name + "=" * (it.default is not it.empty))
    return f"{path}({', '.join(by_position + ['*'] * bool(by_name) + by_name)})"


def _is_built_by_users(cls):
    if cls.__name__ in _BUILT_BY_FLUXCRAWL:
        return False
    if issubclass(cls, BaseException):
        return inspect.isfunction(cls.__init__)
    return not (issubclass(cls, enum.Enum) or typing.Protocol in cls.__bases__)


def _parameters(value):
    # A component's `__new__` takes anything, and would hide its constructor.
    is_component = inspect.isclass(value) and issubclass(value, Component)
    return inspect.signature(value.__init__ if is_component else value).parameters.items()


def _components():
    """A flux file names them, builds them, calls their `with` methods and wires their streams."""
    for name, cls in catalogue.stock_classes().items():
        yield _described(f"python {name}", cls)
        for method in (it for it in dir(cls) if it.startswith("with_")):
            yield _described(f"python {name}.{method}", getattr(cls, method))
        yield from (f"stream {name} {stream}" for stream in getattr(cls, "outputs", ()))


def commands(parser=None):
    parser = parser or make_parser()
    command, position = f"command {parser.prog}", 0
    yield command
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                yield from commands(inner)
        elif not action.option_strings:
            position += 1
            yield f"{command} <argument {position}>"
        elif not isinstance(action, argparse._HelpAction):
            values = [""] if action.nargs == 0 else action.choices or ["<value>"]
            for flag in action.option_strings:
                yield from (f"{command} {flag} {value}".rstrip() for value in values)


def _settings():
    servers = (
        it for settings in (ServiceSettings, ServerSettings) for it in settings.declarations()
    )
    for declared in (*catalogue.stock_declarations(), *servers):
        if declared.key in PRIVATE_SETTINGS:
            continue
        yield f"setting {declared.key}"
        yield from (f"setting {declared.key} {it}" for it in _choices(declared.type))


def _choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)
    return [choice for it in typing.get_args(annotation) for choice in _choices(it)]


def _routes():
    api = make_app(types.SimpleNamespace(config={}, board=None)).openapi()
    for path, operations in api["paths"].items():
        for method, operation in operations.items():
            route = f"route {method.upper()} {re.sub(r'{.*?}', '{}', path)}"
            yield route
            queries = (it for it in operation.get("parameters", ()) if it["in"] == "query")
            yield from (f"{route} ?{it['name']}" for it in queries)
            good = [it for code, it in operation["responses"].items() if code.startswith("2")]
            for verb, parts in ("takes", [operation.get("requestBody", {})]), ("gives", good):
                schemas = (
                    it.get("schema", {}) for p in parts for it in p.get("content", {}).values()
                )
                for schema in schemas:
                    yield from (f"{route} {verb} {it}" for it in _fields(schema, api))


def _fields(schema, api, within=()):
    """By their paths, since the names of the schemas are not promised."""
    if reference := schema.get("$ref"):
        if reference not in within:
            named = api["components"]["schemas"][reference.rpartition("/")[2]]
            yield from _fields(named, api, (*within, reference))
        return
    for name, inner in schema.get("properties", {}).items():
        yield name
        yield from (f"{name}.{it}" for it in _fields(inner, api, within))
    parts = *schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")
    for part in parts:
        if isinstance(part, dict):
            yield from _fields(part, api, within)


def _metrics():
    for name, (kind, labels) in declared_metrics().items():
        yield f"metric {name} {kind}"
        yield from (f"metric {name} {{{label}}}" for label in labels)


def _files():
    """The flux files that others include, with the ids that they wire their own bolts to."""
    for path in resource("").glob("*.flux"):
        document = read_flux(path)
        yield from (f"resource {path.name} {name}" for name in document.members)
    yield from (f"extra {name}" for name in PROJECT["project"]["optional-dependencies"])
