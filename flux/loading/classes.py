"""Turns a `className` into a class."""

import contextlib
import functools
import importlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from crawlkit.local_modules import STOCK_PACKAGES, import_local_module, is_local_module, plain_names
from flux import catalogue, stormcrawler
from flux.errors import FluxError, Location, error_at, raised_at, summary

ENTRY_POINT_GROUP = "fluxcrawl.components"
_JAVA_PACKAGES = ("com.", "org.", "net.", "java.")

_foreign: set[str] = set()


def has_loaded_foreign_code() -> bool:
    """Whether a user's module, which may do anything on import, has run in this process."""
    return bool(_foreign)


def load_class(name: str, folders: Sequence[Path] = (), at: Location | None = None) -> type:
    """The class for a StormCrawler name, a file in one of `folders`, a Python path or an entry
    point, tried in that order. Raises `FluxError`."""
    at = at or Location("className")
    try:
        found = _find(name, [Path(folder).resolve() for folder in folders])
    except (Exception, SystemExit) as error:
        raise _import_failure(error, name, folders, at) from None
    if found is None:
        raise error_at(at, _why_unknown(name, folders))
    if not isinstance(found, type):
        raise error_at(at, f"{name!r} is not a class. Name one, as in 'module.Class'.")
    return found


def _find(name: str, folders: Sequence[Path]) -> Any:
    if name in stormcrawler.JAVA_CLASSES:
        return stormcrawler.JAVA_CLASSES[name]
    if name in stormcrawler.STORM_CLASSES:
        return _find(stormcrawler.STORM_CLASSES[name], ())
    if (short := stormcrawler.short_name(name)) is not None:
        counterpart = stormcrawler.COUNTERPARTS.get(short)
        return _find(counterpart, ()) if counterpart else None
    module, _, attributes = name.rpartition(":" if ":" in name else ".")
    if all(part.isidentifier() for part in f"{module}.{attributes}".split(".")):
        for candidate in _modules(module, folders):
            with contextlib.suppress(AttributeError):
                return functools.reduce(getattr, attributes.split("."), candidate)
    points = _entry_points()
    if name not in points:
        return None
    _foreign.add(name)
    return points[name].load()


def _modules(name: str, folders: Sequence[Path]) -> Iterator[Any]:
    own = [folder for folder in folders if is_local_module(folder, name)]
    if own or name.partition(".")[0] not in STOCK_PACKAGES:
        _foreign.add(name)
    yield from (import_local_module(folder, name) for folder in own)
    try:
        yield importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # The module exists, and lacks something that it imports.


def _entry_points() -> dict[str, Any]:
    # Slow to import and to ask, and most topologies need neither.
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}


def _import_failure(
    error: BaseException, name: str, folders: Sequence[Path], at: Location
) -> FluxError:
    cause = plain_names(summary(error))
    fix = "Install it, or correct the import." if isinstance(error, ImportError) else "Correct it."
    if own_line := raised_at(error, folders):
        return error_at(own_line, f"this file cannot be loaded: {cause}. {fix}")
    return error_at(at, f"{name!r} cannot be loaded: {cause}. {fix}")


def _why_unknown(name: str, folders: Sequence[Path]) -> str:
    own = "Remove it, name a Python class in its place, or run `fluxcrawl migrate`."
    if (short := stormcrawler.short_name(name)) is not None:
        if short.partition(".")[0] in stormcrawler.BACKENDS:
            if counterpart := stormcrawler.frontier_class(short):
                frontier = name.removesuffix(short) + counterpart
                own = f"URLs are kept in a frontier: use {frontier!r}, or run `fluxcrawl migrate`."
            return f"StormCrawler's {short} has no counterpart in fluxcrawl. {own}"
        if close := _closest(short, list(stormcrawler.COUNTERPARTS)):
            return f"there is no class {name!r}. Did you mean {name.removesuffix(short) + close!r}?"
    elif close := _closest(name, [*_own_classes(folders), *_offered()]):
        return f"there is no class {name!r}. Did you mean {close!r}?"
    if name.startswith(_JAVA_PACKAGES):
        return f"{name!r} is not a Java class that fluxcrawl has a counterpart for. {own}"
    return (
        f"there is no class {name!r}. Write 'module.Class', for a module that is installed "
        "or a .py file beside the flux file or a --conf file."
    )


def _closest(name: str, known: Sequence[str]) -> str | None:
    import difflib

    def last(path: str) -> str:
        return re.split("[.:]", path)[-1].lower()

    others = [each for each in known if each != name]
    namesakes = [each for each in others if last(each) == last(name)]
    close = difflib.get_close_matches(name, namesakes or others, 1, 0 if namesakes else 0.8)
    return close[0] if close else None


def _offered() -> list[str]:
    return [*catalogue.stock_classes(), *_entry_points()]


def _own_classes(folders: Sequence[Path]) -> Iterator[str]:
    """The classes in the user's files, found in the text since an import would run them."""
    for folder in folders:
        for file in (*folder.glob("*.py"), *folder.glob("*/*.py")):
            module = ".".join(file.relative_to(folder).with_suffix("").parts)
            with contextlib.suppress(OSError):
                for name in re.findall(rb"^class (\w+)", file.read_bytes(), re.MULTILINE):
                    yield f"{module.removesuffix('.__init__')}.{name.decode()}"
