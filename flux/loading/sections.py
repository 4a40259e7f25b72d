"""Typed access to the maps of a flux file. A mistake is noted, and reading goes on."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from flux.errors import Diagnostic, Location
from flux.loading.yaml_syntax import YamlNode, repeated
from flux.typos import nearest
from topology.graph_checks import suggest

T = TypeVar("T")

_KINDS = {
    str: "text",
    bool: "true or false",
    int: "a number",
    float: "a number",
    list: "a list",
    dict: "a map",
    type(None): "empty",
}


class Section:
    """A map with a fixed set of keys, which match in any letter case."""

    def __init__(
        self, item: YamlNode, what: str, keys: Sequence[str], diagnostics: list[Diagnostic]
    ) -> None:
        self.at = item.at
        self.items: dict[str, YamlNode] = {}
        self._what = what
        self._diagnostics = diagnostics
        self._is_map = isinstance(item.value, dict)
        if not self._is_map:
            found = _KINDS[type(item.value)]
            self.refuse(item.at, f"{what} must be a map, not {found}. Its keys: {', '.join(keys)}.")
            return
        for written, value in item.value.items():
            self._take(written, value, keys)

    def _take(self, written: str, item: YamlNode, keys: Sequence[str]) -> None:
        key = next((key for key in keys if key.lower() == written.lower()), None)
        if key is None:
            key = nearest(written, keys)
            fix = f"Did you mean {key!r}?" if key else suggest(written, keys)
            if "." in written:
                fix = "A setting belongs under 'config', indented."
            self.refuse(item.at, f"{self._what} has no key {written!r}. {fix}")
            if key:  # Read it as what was meant, or its absence would be a second error.
                self.items.setdefault(key, item)
        elif key in self.items:
            self._diagnostics.append(repeated(written, item.at, self.items[key].at))
        else:
            self.items[key] = item

    def refuse(self, at: Location, message: str) -> None:
        self._diagnostics.append(Diagnostic(at, message))

    def where(self, key: str) -> Location:
        return self.items[key].at if key in self.items else self.at

    def has(self, key: str) -> bool:
        return key in self.items and self.items[key].value is not None

    def require(self, key: str) -> bool:
        if self._is_map and not self.has(key):
            self.refuse(self.where(key), f"{self._what} needs {key!r}. Add it.")
        return self.has(key)

    def get(self, key: str, kind: type[T], default: T) -> T:
        if not self.has(key):
            return default
        item = self.items[key]
        value: Any = item.written if kind is str and not item.depth else item.value
        if kind is bool and isinstance(value, str):  # In quotes.
            value = {"true": True, "false": False}.get(value.lower(), value)
        if isinstance(value, kind):
            return value
        fix = " Start each item with '- '." if kind is list else ""
        self.refuse(item.at, f"{key!r} must be {_KINDS[kind]}, not {_KINDS[type(value)]}.{fix}")
        return default

    def text(self, key: str) -> str:
        """A required text value. If it is missing, that is reported and the result is empty."""
        if self.require(key) and self.items[key].value == "":
            self.refuse(self.where(key), f"{key!r} is empty. Give it a value.")
        return self.get(key, str, "")

    def names(self, key: str) -> list[YamlNode]:
        """A list of scalars; one alone needs no brackets."""
        if self.has(key) and not self.items[key].depth:
            return [self.items[key]]
        items: list[YamlNode] = self.get(key, list, [])
        if any(item.depth for item in items):
            self.refuse(self.where(key), f"{key!r} must be a list of names, as in [a, b].")
        return [item for item in items if not item.depth]

    def child(self, item: YamlNode, what: str, keys: Sequence[str]) -> "Section":
        return Section(item, what, keys, self._diagnostics)

    def children(self, key: str, what: str, keys: Sequence[str]) -> Iterator["Section"]:
        items: list[YamlNode] = self.get(key, list, [])
        return (self.child(item, what, keys) for item in items)

    @property
    def errors(self) -> int:
        """How many mistakes have been noted so far, here or elsewhere."""
        return len(self._diagnostics)
