"""Imports the `.py` files beside a flux file without touching `sys.path`.

A user's folder may well be called `bolts/`, as ours is. So each flux folder becomes a package
with a private name, and only the files in it see its contents under their plain names. A name
that such a module lacks is looked up in the installed module that it hides.
"""

import builtins
import functools
import importlib
import importlib.util
import re
import sys
import zlib
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

STOCK_PACKAGES = ("bolts", "crawlkit", "crawlstore", "flux", "fluxcrawl", "spouts", "topology")

_PREFIX = "_beside_flux_"


@functools.cache
def is_local_module(folder: Path, name: str) -> bool:
    """Whether `folder` has a module of this name that an ordinary import would not find."""
    if not _exists(folder, name):
        return False
    # Loading an importable file a second time would make second copies of its classes.
    top = name.partition(".")[0]
    installed = _installed(top)
    origin = installed.origin if installed else None
    return origin is None or Path(origin).resolve() != _source(folder, top).resolve()


def import_local_module(folder: Path, name: str) -> ModuleType:
    return importlib.import_module(f"{_package(folder)}.{name}")


def plain_names(text: str) -> str:
    """A message with modules named as the user knows them."""
    return re.sub(rf"{_PREFIX}[0-9a-f]{{8}}\.", "", text)


def _source(folder: Path, name: str) -> Path:
    base = folder.joinpath(*name.split("."))
    package, module = base / "__init__.py", base.with_name(f"{base.name}.py")
    return module if module.is_file() and not package.is_file() else package


def _exists(folder: Path, name: str) -> bool:
    source = _source(folder, name)
    # A folder needs no __init__.py, but one without any code is only data.
    return source.is_file() or any(source.parent.glob("*.py"))


def _installed(top: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(top)
    except ValueError:  # A module without a spec, such as __main__.
        return None


@functools.cache
def _package(folder: Path) -> str:
    """Register a package for a folder's modules, and return its name.

    The name comes from the folder's path, so that a class has the same module in every process.
    """
    name = f"{_PREFIX}{zlib.crc32(bytes(folder)):08x}"
    sys.modules[name] = importlib.util.module_from_spec(ModuleSpec(name, None, is_package=True))
    sys.meta_path.insert(0, _Importer(folder, name))
    return name


class _Importer:
    """The finder and loader of one folder."""

    def __init__(self, folder: Path, package: str) -> None:
        self._folder = folder
        self._prefix = f"{package}."

    def find_spec(self, name: str, _path: object, _target: object = None, /) -> ModuleSpec | None:
        if not name.startswith(self._prefix):
            return None
        source = _source(self._folder, name.removeprefix(self._prefix))
        if not source.is_file() and not (source.name == "__init__.py" and source.parent.is_dir()):
            return None
        loader: Any = self
        spec = ModuleSpec(name, loader, origin=str(source))
        spec.has_location = source.is_file()
        if source.name == "__init__.py":
            spec.submodule_search_locations = [str(source.parent)]
        return spec

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__.removeprefix(self._prefix)
        namespace = vars(module)
        namespace["__builtins__"] = vars(builtins) | {"__import__": self._import}
        namespace["__getattr__"] = functools.partial(self._hidden, name)
        source = _source(self._folder, name)
        if source.is_file():
            exec(compile(source.read_bytes(), source, "exec", dont_inherit=True), namespace)

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        if level or not is_local_module(self._folder, name):
            return builtins.__import__(name, globals, locals, fromlist or (), level)
        module = builtins.__import__(self._prefix + name, fromlist=fromlist or ())
        return module if fromlist else sys.modules[self._prefix + name.partition(".")[0]]

    def _hidden(self, name: str, attribute: str) -> Any:
        own = attribute.startswith("__") or _exists(self._folder, f"{name}.{attribute}")
        top = name.partition(".")[0]
        if not own and _installed(top):
            try:
                return getattr(importlib.import_module(name), attribute)
            except ModuleNotFoundError as error:
                if not f"{name}.".startswith(f"{error.name}."):
                    raise
        raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
