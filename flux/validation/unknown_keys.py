"""Judges the keys of a configuration that no component of the topology reads."""

import fnmatch
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from flux import catalogue, stormcrawler
from flux.errors import Diagnostic, Location
from flux.loading.document import ConfigEntry
from flux.typos import nearest
from topology.settings import Declaration

# Words so common that a key which starts with one may just as well be the user's.
_SHARED_NAMESPACES = {"ai", "es", "file", "max", "sql", "track", "worker"}


def check_keys(
    entries: Iterable[ConfigEntry], declarations: Sequence[Declaration]
) -> Iterator[Diagnostic]:
    unread = []
    for entry in entries:
        if entry.at is None or not entry.typed_by_user:
            continue
        declared = next((known for known in declarations if known.matches(entry.key)), None)
        if declared is None:
            unread.append((entry, entry.at))
        elif entry.rounded and declared.type in (str, str | None):
            message = f"{entry.key} is text, but YAML alters it as a number. Put it in quotes."
            yield Diagnostic(entry.at, message)
    if not unread:
        return  # The usual case, and it needs none of the stock components imported.
    known_keys = _KnownKeys(declarations)
    jvm_only = [(entry, at) for entry, at in unread if known_keys.is_jvm_only(entry.key)]
    if jvm_only:
        keys = ", ".join(entry.key for entry, _ in jvm_only)
        yield Diagnostic(jvm_only[0][1], f"settings for the JVM have no effect here: {keys}.", True)
    ignored: dict[str, dict[str, Location]] = {}
    for entry, at in unread:
        if error := known_keys.error(entry.key, entry.value):
            yield Diagnostic(at, error)
        elif reason := stormcrawler.refusal(entry.key, entry.value):
            yield Diagnostic(at, f"{entry.key}: {reason}")
        elif theirs := known_keys.unhonoured_name(entry.key):
            ignored.setdefault(at.source, {}).setdefault(theirs, at)
        elif warning := known_keys.warning(entry.key):
            yield Diagnostic(at, warning, warning=True)
    for names in ignored.values():  # One warning for each file, as a project may have dozens.
        verdict = "is not honoured, and has" if len(names) == 1 else "are not honoured, and have"
        yield Diagnostic(
            min(names.values()), f"StormCrawler's {', '.join(names)} {verdict} no effect.", True
        )


def not_honoured(declarations: Sequence[Declaration]) -> list[str]:
    return [
        key for key in stormcrawler.KEYS if not any(known.matches(key) for known in declarations)
    ]


class _KnownKeys:
    """The keys that fluxcrawl, this topology and StormCrawler know, to judge other keys by."""

    def __init__(self, declarations: Sequence[Declaration]) -> None:
        stock = [declared.key for declared in catalogue.stock_declarations()]
        self._declared = [*stock, *(declared.key for declared in declarations)]
        self._known = [*self._declared, *stormcrawler.KEYS, *stormcrawler.JVM_KEYS]
        self._spellings = [key for key in self._known if "*" not in key]
        self._namespaces = set(map(_namespace, [*stock, *stormcrawler.KEYS])) - _SHARED_NAMESPACES

    def is_jvm_only(self, key: str) -> bool:
        return among(key, stormcrawler.JVM_KEYS) and not among(key, self._declared)

    def error(self, key: str, value: Any) -> str | None:
        if among(key, self._declared) or self.is_jvm_only(key):
            return None
        for dotted in _dotted_keys(key, value):
            meant = nearest(dotted, self._spellings)
            ours = _namespace(key) in self._namespaces and not among(key, self._known)
            if meant or ours:
                fix = f"Write '{meant or dotted}: ...' on one line."
                return f"{key!r} holds a nested map, but the dots are part of a key's name. {fix}"
        if among(key, self._known):
            return None
        if meant := nearest(key, self._spellings):
            return f"there is no setting {key!r}. Did you mean {meant!r}?"
        return None

    def unhonoured_name(self, key: str) -> str | None:
        """StormCrawler's key or key pattern that this matches, if no component declares it."""
        if among(key, self._declared):
            return None
        return next((pattern for pattern in stormcrawler.KEYS if among(key, [pattern])), None)

    def warning(self, key: str) -> str | None:
        if among(key, self._declared) or self.is_jvm_only(key):
            return None
        if _namespace(key) not in self._namespaces:
            return None
        import difflib

        close = difflib.get_close_matches(key, self._declared, n=1, cutoff=0.7)
        fix = f" Did you mean {close[0]!r}?" if close else ""
        return f"no component declares {key}.{fix}"


def among(key: str, patterns: Iterable[str]) -> bool:
    key = key.lower()
    return any(
        fnmatch.fnmatchcase(key, pattern) if "*" in pattern else key == pattern
        for pattern in map(str.lower, patterns)
    )


def _namespace(key: str) -> str:
    return key.lower().partition(".")[0]


def _dotted_keys(key: str, value: Any) -> Iterator[str]:
    """The keys that a nested map would stand for if dots were paths, the longest first."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _dotted_keys(f"{key}.{name}", each)
            yield f"{key}.{name}"
