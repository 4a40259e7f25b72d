"""Loads a user's functions, names them for the frontier, and tells when their code has changed.

A crawl knows the function that it starts with, and those that this one refers to. A name in the
frontier can therefore call nothing else.
"""

import base64
import contextlib
import functools
import hashlib
import importlib
import inspect
import os
import pickle
import re
import sys
import sysconfig
import traceback
import zlib
from collections.abc import Iterator, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from crawlkit import user_files
from crawlkit.local_modules import STOCK_PACKAGES, import_local_module, plain_names
from topology.settings import ConfigError

NO_FILE = "<session>"
"""Stands for the file of a function that was typed into a notebook or an interpreter."""

_OUR_PACKAGES = {*STOCK_PACKAGES, "cloudpickle"}
_CONSTANTS = (
    str,
    bytes,
    int,
    float,
    complex,
    Decimal,
    date,
    time,
    timedelta,
    PurePath,
    re.Pattern,
    range,
    slice,
)
_MAX_NESTING = 50
_SECRET_NAME = re.compile(
    r"passw|passphrase|(?<![a-z])pass(?![a-z])|pwd|secret|token$|credential|(api|access)_?key",
    re.IGNORECASE,
)


class Loading:
    """What this process knows of the loading of users' code."""

    is_under_way = False
    """A module that is being imported must not start a crawl."""
    has_imported = False
    """A module that is not ours may have done anything, so the workers cannot be forked."""


class Functions:
    """The function that `crawl.parse` names, and those that it leads to."""

    def __init__(self, location: str, code: str | None, folders: Sequence[Path]) -> None:
        """Raises `ConfigError`. `code` is the pickled function, which then is not imported."""
        place, _, self.entry_name = location.rpartition(":")
        with _loading():
            entry = _unpickle(code) if code else _load(place, self.entry_name, folders)
        if problem := unsuitable(entry):
            raise ConfigError(f"{self.entry_name} {problem}.")
        assert isinstance(entry, FunctionType)
        self._walk = _Walk(entry, self.entry_name)
        self.digest = self._walk.digest.hexdigest()
        """It changes with their code and their constants, but not with comments or layout."""
        self._walk.add_neighbours()
        self._names = {function: name for name, function in reversed(self._walk.named.items())}

    def named(self, name: str) -> FunctionType:
        if name not in self._walk.named:
            raise LookupError(f"{self.entry_name} leads to no function named {name!r:.80}")
        return self._walk.named[name]

    def name_of(self, function: object) -> str:
        if problem := unsuitable(function):
            raise TypeError(f"`then` {problem}")
        assert isinstance(function, FunctionType)
        if function not in self._names:
            raise ValueError(
                f"{function.__name__} has no name by which another worker could find it. Define "
                "or import it at the top of the file, and hand values to it with `data`"
            )
        return self._names[function]


loaded = functools.cache(Functions)
"""A process loads them once, since they may refer to a large table."""


def unsuitable(function: object) -> str | None:
    """Why this cannot be called with a page, as the end of a sentence."""
    if not isinstance(function, FunctionType):
        return f"must be a plain function, not a {type(function).__name__}"
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        return "must be a plain function, not an async one"
    return None


def described(error: BaseException) -> str:
    """An exception that has just left a user's code, with the last line of that which it passed."""
    ours = {Path(__file__).parents[2] / package for package in STOCK_PACKAGES}
    places = [
        (Path(frame.filename), frame.lineno, f" in {frame.name}")
        for frame in traceback.extract_tb(error.__traceback__)
        if ours.isdisjoint(Path(frame.filename).parents) and "importlib" not in frame.filename
    ]
    text = str(error)
    if isinstance(error, SyntaxError) and not places:
        places, text = [(Path(error.filename or ""), error.lineno, "")], error.msg
    cause = plain_names(f"{type(error).__name__}: {text}".removesuffix(": "))
    if not places:
        return cause
    # The first place may be a library's decorator, and the user's own code may be installed.
    own = [place for place in places if not _is_installed(place[0])]
    file, line, function = (own or [at for at in places if at[0].parent == places[0][0].parent])[-1]
    return f"{file.name}:{line}{function}: {cause}"


def _is_installed(file: Path) -> bool:
    is_standard = file.is_relative_to(sysconfig.get_path("stdlib")) or file.name.startswith("<")
    return is_standard or "-packages" in str(file)


@contextlib.contextmanager
def _loading() -> Iterator[None]:
    Loading.is_under_way, before = True, set(sys.modules)
    try:
        yield
    finally:
        Loading.is_under_way = False
        packages = {name.partition(".")[0] for name in sys.modules.keys() - before}
        Loading.has_imported |= bool(packages - _OUR_PACKAGES - sys.stdlib_module_names)


def cached(function: FunctionType, parameters: dict[str, Any]) -> object:
    """Makes anew a function that had `functools.cache` when it was pickled."""
    return functools.lru_cache(**parameters)(function)


def _unpickle(code: str) -> object:
    try:
        return pickle.loads(zlib.decompress(base64.b64decode(code)))
    except Exception as error:
        raise ConfigError(f"it cannot be loaded: {described(error).rstrip('.')}.") from None


def _load(place: str, name: str, folders: Sequence[Path]) -> object:
    if not (place and name.isidentifier()):
        raise ConfigError("name a file and a function in it, as in shop.py:login.")
    if place == NO_FILE:
        raise ConfigError(f"{name} is in no file. Go on with fluxcrawl.crawl(parse={name}).")
    file = user_files.find(place, folders).resolve() if place.endswith(".py") else None
    try:
        module = (
            import_local_module(file.parent, file.stem) if file else importlib.import_module(place)
        )
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{place} cannot be loaded: {described(error).rstrip('.')}.") from None
    if name not in vars(module):
        own = [key for key, value in vars(module).items() if isinstance(value, FunctionType)]
        raise ConfigError(f"{place} has no function {name}. It has: {', '.join(own) or 'none'}.")
    return vars(module)[name]


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, _CONSTANTS)


def _is_code(name: str, member: object) -> bool:
    """Whether a class's member is the user's. Python adds some, such as the class's line."""
    is_method = isinstance(member, FunctionType) and not name.startswith("__annotate")
    return is_method or not name.startswith("__")


class _Walk:
    """Goes through all of the user's code and constants that one function refers to."""

    def __init__(self, entry: FunctionType, name: str) -> None:
        self.named: dict[str, FunctionType] = {name: entry}
        self.digest = hashlib.sha256()
        self._home: FunctionType = inspect.unwrap(entry)
        self._seen: dict[int, object] = {}
        self._environment = set(os.environ.values())
        self._function(entry)

    def add_neighbours(self) -> None:
        """Name the other functions of the file too, since one may be chosen through `globals()`."""
        for name, value in self._home.__globals__.items():
            if isinstance(value, FunctionType) and self._is_users(value.__module__):
                self.named.setdefault(name, value)

    def _value(self, name: str, value: object, mentioned: Sequence[str] = ()) -> None:
        if value is None or isinstance(value, _CONSTANTS):
            # A digest of a weak password would give it away.
            is_named_text = name and isinstance(value, str)
            is_secret = is_named_text and (value in self._environment or _SECRET_NAME.search(name))
            self._note("" if is_secret else value)
        elif isinstance(value, FunctionType):
            if self._is_users(value.__module__):
                self.named.setdefault(name, value)
                self._function(value)
        elif isinstance(value, set | frozenset):
            self._note(sorted(repr(member) for member in value if _is_constant(member)))
        elif name.count(".") < _MAX_NESTING and self._is_new(value, *mentioned):
            for key, member in self._members(value, mentioned):
                self._note(key)
                self._value(name and f"{name}.{key}", member, mentioned)

    def _members(self, value: object, mentioned: Sequence[str]) -> Iterator[tuple[object, object]]:
        if isinstance(value, dict):
            for key, member in value.items():
                yield (key if _is_constant(key) else ""), member
        elif isinstance(value, list | tuple):
            yield from enumerate(value)
        elif isinstance(value, ModuleType):
            if self._is_users(value.__name__):
                yield from ((key, vars(value)[key]) for key in mentioned if key in vars(value))
        elif isinstance(value, type):
            if self._is_users(value.__module__):
                members = sorted(vars(value).items())
                yield from ((key, member) for key, member in members if _is_code(key, member))
                yield "bases", value.__bases__
        else:
            yield from self._parts(value)

    def _parts(self, value: object) -> Iterator[tuple[object, object]]:
        """Of an object that is no container. What a library keeps in its own may vary by run."""
        if isinstance(value, functools.partial):
            yield "call", (value.func, value.args, value.keywords)
        elif isinstance(value, MethodType):
            yield "method", (value.__func__, value.__self__)
        elif isinstance(value, property):
            yield "getter", value.fget
        elif wrapped := inspect.getattr_static(value, "__wrapped__", None):
            yield "wrapped", getattr(value, "__wrapped__", wrapped)
        else:
            yield "class", type(value)
            if isinstance(value, SimpleNamespace) or self._is_users(type(value).__module__):
                state: Any = object.__getstate__(value)
                for fields in state if isinstance(state, tuple) else [state]:  # With slots, two.
                    yield from sorted((fields or {}).items())

    def _function(self, function: FunctionType) -> None:
        if not self._is_new(function):
            return
        code, scope = function.__code__, function.__globals__
        mentioned = list(dict.fromkeys(self._code(code)))
        prefix = "" if scope is self._home.__globals__ else f"{plain_names(function.__module__)}."
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                self._value(prefix + name, cell.cell_contents, mentioned)
        for name in mentioned:
            if name in scope and not name.startswith("__"):
                self._value(prefix + name, scope[name], mentioned)
        self._value("defaults", [function.__defaults__, function.__kwdefaults__])

    def _code(self, code: CodeType) -> Iterator[str]:
        """Note the code, and yield the names that it mentions."""
        self._note((code.co_code, code.co_names))
        yield from code.co_names
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from self._code(constant)
            else:
                self._value("", constant)

    def _note(self, value: object) -> None:
        self.digest.update(ascii(value).encode())

    def _is_new(self, value: object, *mentioned: str) -> bool:
        # Each function may want other names of a module.
        key = hash((id(value), mentioned if isinstance(value, ModuleType) else ()))
        is_new = key not in self._seen
        self._seen[key] = value  # While it is held, no other object can have its id.
        return is_new

    def _is_users(self, module: str | None) -> bool:
        package = (module or "").partition(".")[0]
        if package == (self._home.__module__ or "").partition(".")[0]:
            return True
        if package in _OUR_PACKAGES or package in sys.stdlib_module_names:
            return False
        return "-packages" not in str(getattr(sys.modules.get(package), "__file__", ""))
