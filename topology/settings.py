"""Typed settings: each is declared once, with its dotted key, default and meaning."""

import dataclasses
import fnmatch
import math
import typing
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, Literal, Self, dataclass_transform

import msgspec


@dataclass(frozen=True)
class Problem:
    """Something wrong with a topology, and what it concerns, so that a loader can point at it."""

    message: str
    key: str | None = None
    component: str | None = None
    edge: int | None = None
    warning: bool = False
    path: tuple[str, ...] = ()
    """The keys and list indexes that lead to the mistake inside the setting's value."""


class ConfigError(ValueError):
    """A mistake in what the user wrote: a setting, a pattern, a seed, or a file that one names.

    The message gives the cause and the fix. A caller that knows more of where the mistake is
    catches it, and puts that in front or reports it as a `Problem`.
    """


class SettingsError(ConfigError):
    """All the mistakes that were found in some settings, each with the key that it concerns."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("\n".join(problem.message for problem in problems))
        self.problems = problems


@dataclass(frozen=True)
class Declaration:
    """One setting, as `setting` declares it. `type` is filled in from the field's annotation."""

    key: str
    default: Any
    doc: str
    minimum: float | None
    maximum: float | None
    secret: bool
    agreed: bool = False
    type: Any = None

    def matches(self, key: str) -> bool:
        key, ours = key.lower(), self.key.lower()
        return fnmatch.fnmatchcase(key, ours) if "*" in ours else key == ours

    def value_in(self, config: Mapping[str, Any]) -> Any:
        if "*" in self.key:
            item_type = typing.get_args(self.type)[1]
            return {k: self._convert(k, v, item_type) for k, v in config.items() if self.matches(k)}
        wanted = self.key.lower()
        given = [value for key, value in config.items() if key.lower() == wanted]
        if not given or given[-1] is None:
            return self.default
        return self._convert(self.key, given[-1], self.type)

    def _convert(self, key: str, value: Any, to: Any) -> Any:
        try:
            converted = _coerce(value, to)
        except ValueError:
            wanted = describe_type(to)
        else:
            if self._in_range(converted):
                return converted
            wanted = " and ".join(
                f"{words} {bound:g}"
                for words, bound in (("at least", self.minimum), ("at most", self.maximum))
                if bound is not None
            )
        found = "" if self.secret else f", not {value!r:.80}"
        raise SettingsError([Problem(f"{key} must be {wanted}{found}.", key=key)])

    def _in_range(self, value: Any) -> bool:
        if isinstance(value, tuple):
            return all(map(self._in_range, value))
        if not isinstance(value, int | float):
            return True
        return (self.minimum is None or value >= self.minimum) and (
            self.maximum is None or value <= self.maximum
        )


def setting(
    key: str,
    default: Any,
    doc: str,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    secret: bool = False,
    agreed: bool = False,
) -> Any:
    """Declare a field of a `Settings` class. A key with `*` gathers its matches into a dict.

    A `secret` is never shown. All workers of a topology must have the same `agreed` value.
    """
    return Declaration(key, default, doc, minimum, maximum, secret, agreed)


def group(settings: type["Settings"]) -> Any:
    """Declare a field that holds another `Settings` class, read from the same configuration."""
    return settings


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Settings:
    """A frozen record of settings. Build one by keyword in a test, or `read` it from a config."""

    # Not a dataclass: generating methods for every subclass would delay each start by 30 ms.
    def __init__(self, **values: Any) -> None:
        for name, member in _members(type(self)).items():
            if name not in values:
                values[name] = member.default if isinstance(member, Declaration) else member()
            vars(self)[name] = values.pop(name)
        if values:
            raise TypeError(f"{type(self).__name__} has no setting {next(iter(values))!r}")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"settings are read-only: build a new {type(self).__name__}")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        members = _members(type(self))
        shown = (name for name in members if getattr(members[name], "secret", False) is not True)
        return (
            f"{type(self).__name__}({', '.join(f'{name}={vars(self)[name]!r}' for name in shown)})"
        )

    @classmethod
    def declarations(cls) -> Iterator[Declaration]:
        for member in _members(cls).values():
            if isinstance(member, Declaration):
                yield member
            else:
                yield from member.declarations()

    @classmethod
    def read(cls, config: Mapping[str, Any]) -> Self:
        """Raises `SettingsError` with every bad value. Keys match in any letter case."""
        values: dict[str, Any] = {}
        problems: list[Problem] = []
        given = set(map(str.lower, config))
        for name, member in _members(cls).items():
            try:
                if not isinstance(member, Declaration):
                    values[name] = member.read(config)
                elif "*" in member.key or member.key.lower() in given:
                    values[name] = member.value_in(config)
            except SettingsError as error:
                problems += error.problems
        settings = cls(**values)  # The others get their defaults.
        problems += settings.problems()
        if problems:
            raise SettingsError(problems)
        return settings

    def problems(self) -> Iterator[Problem]:
        """Override to refuse what types and ranges cannot."""
        yield from ()


_MEMBERS: dict[type, dict[str, Any]] = {}


def _members(cls: type) -> dict[str, Any]:
    """Each field's `Declaration`, or the `Settings` class that it holds."""
    if cls not in _MEMBERS:
        members: dict[str, Any] = {}
        for name, annotation in typing.get_type_hints(cls).items():
            member = getattr(cls, name, None)
            if isinstance(member, Declaration):
                members[name] = dataclasses.replace(member, type=annotation)
            elif isinstance(member, type) and issubclass(member, Settings):
                members[name] = member
            elif typing.get_origin(annotation) is not typing.ClassVar:
                raise TypeError(f"declare {cls.__name__}.{name} with setting(key, default, doc)")
        _MEMBERS[cls] = members
    return _MEMBERS[cls]


def _without_none(annotation: Any) -> Any:
    if typing.get_origin(annotation) in (typing.Union, UnionType):
        options = [option for option in typing.get_args(annotation) if option is not NoneType]
        if len(options) == 1:
            return options[0]
    return annotation


def _coerce(value: Any, annotation: Any) -> Any:
    """Convert as people write: quoted numbers, choices in any case, one item for a list."""
    annotation = _without_none(annotation)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        for choice in arguments:
            if str(choice).lower() == str(value).lower():
                return choice
        raise ValueError(value)
    if origin in (tuple, list):
        items = value if isinstance(value, list | tuple) else [value]
        return origin(_coerce(item, arguments[0]) for item in items)
    if annotation is str and type(value) in (int, float):
        return str(value)
    converted = msgspec.convert(value, annotation, strict=False)
    if isinstance(converted, float) and not math.isfinite(converted):
        raise ValueError(value)
    return converted


def describe_type(annotation: Any) -> str:
    annotation = _without_none(annotation)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return "one of " + ", ".join(map(str, arguments))
    if origin in (tuple, list):
        return f"a list, each item {describe_type(arguments[0])}"
    if origin is dict:
        return "a map"
    names = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
    return names.get(annotation) or str(getattr(annotation, "__name__", annotation))


def split_address(address: str) -> tuple[str, int]:
    """Read `HOST:PORT`, `:PORT` or `PORT`. The host is loopback unless it is named."""
    host, _, port = address.strip().rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 65536):
        raise ValueError(f"{address!r} is not an address. Write HOST:PORT, as in 127.0.0.1:9100.")
    return host.strip("[]") or "127.0.0.1", int(port)


def split_words(entries: Iterable[str]) -> list[str]:
    """The items of a setting that may be a list, text with commas, or a mix of the two."""
    return [word.strip() for entry in entries for word in entry.split(",") if word.strip()]
