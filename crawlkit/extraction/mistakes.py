"""Says where in a nested configuration a mistake is."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

from topology.settings import ConfigError

MAX_EXPRESSION_LENGTH = 2000
_SELECTING = frozenset({"each", "follow", "css", "xpath", "json", "regex", "header"})


class NestedError(ConfigError):
    """A mistake, with the keys that lead to it."""

    def __init__(self, message: str, path: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.path = path


@contextlib.contextmanager
def within(place: str, *keys: str) -> Iterator[None]:
    """Put `place` in front of the message of a mistake, and `keys` in front of its path."""
    try:
        yield
    except ConfigError as error:
        message = f"{place}: {str(error).rstrip('.?')}{_last_mark(error)}"
        inner = error.path if isinstance(error, NestedError) else ()
        raise NestedError(message, (*keys, *inner)) from None


def _last_mark(error: Exception) -> str:
    return "?" if str(error).endswith("?") else "."


def suggestion(word: str, known: Collection[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word[:100], known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."


def keyed(spec: Any, known: Collection[str], example: str) -> dict[str, Any]:
    """A map whose keys are all `known`, spelt as they are there, without its empty values.

    A key that selects is never empty on purpose: YAML has taken its value for a comment or a null.
    """
    if not isinstance(spec, dict):
        raise ConfigError(f"this must be a map, as in {example}, not {spec!r:.80}.")
    spellings = {key.lower(): key for key in known}
    for key in map(str, spec):
        if key.lower() not in spellings:
            fix = suggestion(key, known) if known else "Remove it."
            raise NestedError(f"there is no key {key!r:.80}. {fix}", (key,))
    for key, value in spec.items():
        if value is None and key.lower() in _SELECTING:
            fix = f'{key}: "#name"'
            message = f"`{key}` is empty. In YAML a # starts a comment, so write {fix}."
            raise NestedError(message, (key,))
    return {spellings[key.lower()]: value for key, value in spec.items() if value is not None}


def expression(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        found = "nothing" if value is None else f"{value!r:.80}"
        raise ConfigError(f"expected text, found {found}. In YAML, quote what starts with # or [.")
    if len(value) > MAX_EXPRESSION_LENGTH:
        raise ConfigError(f"this is longer than the limit of {MAX_EXPRESSION_LENGTH:,} characters.")
    return value


def flag(spec: dict[str, Any], key: str) -> bool:
    word = str(spec.get(key, False)).lower()
    if word not in ("true", "false"):
        raise ConfigError(f"{key} must be true or false, not {spec[key]!r:.80}.")
    return word == "true"
