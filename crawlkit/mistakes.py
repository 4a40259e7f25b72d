"""Finds all the mistakes in a nested configuration, and says where in it each one is."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, Self

from topology.settings import ConfigError, Problem, SettingsError

MAX_EXPRESSION_LENGTH = 2000
_SELECTING = frozenset({"each", "follow", "css", "xpath", "json", "regex", "header"})


class Mistakes:
    """Gathers mistakes, and raises them as one `SettingsError` at the end of its `with` block."""

    def __init__(self) -> None:
        self._problems: list[Problem] = []

    def __bool__(self) -> bool:
        return bool(self._problems)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if self._problems and (error is None or isinstance(error, ConfigError)):
            raise SettingsError(self._problems + (_problems_of(error) if error else [])) from None

    def add(self, message: str, *keys: str) -> None:
        self._problems.append(Problem(message, path=keys))

    @contextlib.contextmanager
    def within(self, place: str = "", *keys: str, setting: str | None = None) -> Iterator[None]:
        """Like the function `within`, but it notes the mistakes and goes on after the block."""
        try:
            with within(place, *keys, setting=setting):
                yield
        except SettingsError as error:
            self._problems += error.problems


@contextlib.contextmanager
def within(place: str, *keys: str, setting: str | None = None) -> Iterator[None]:
    """Puts `place` in front of each mistake's message, and `keys` in front of its path."""
    try:
        yield
    except ConfigError as error:
        problems = [
            replace(
                problem,
                message=_placed(place, problem.message),
                key=setting or problem.key,
                path=(*keys, *problem.path),
            )
            for problem in _problems_of(error)
        ]
        raise SettingsError(problems) from None


def _problems_of(error: ConfigError) -> list[Problem]:
    return error.problems if isinstance(error, SettingsError) else [Problem(str(error))]


def _placed(place: str, message: str) -> str:
    if not place:
        return message
    return f"{place}: {message.rstrip('.?')}{'?' if message.endswith('?') else '.'}"


def suggestion(word: str, known: Collection[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word[:100], known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."


def keyed(
    spec: Any, known: Collection[str], example: str, mistakes: Mistakes | None = None
) -> dict[str, Any]:
    """A map whose keys are all `known`, spelt as they are there, without its empty values.

    A key that selects is never empty on purpose: YAML has taken its value for a comment or a null.
    With `mistakes`, wrong keys are noted there and left out.
    """
    if not isinstance(spec, dict):
        raise ConfigError(f"this must be a map, as in {example}, not {spec!r:.80}.")
    spellings, found = {key.lower(): key for key in known}, {}
    with Mistakes() if mistakes is None else contextlib.nullcontext(mistakes) as noted:
        for key, value in ((str(key), value) for key, value in spec.items()):
            if key.lower() not in spellings:
                fix = suggestion(key, known) if known else "Remove it."
                noted.add(f"there is no key {key!r:.80}. {fix}", key)
            elif value is not None:
                found[spellings[key.lower()]] = value
            elif key.lower() in _SELECTING:
                fix = f'{key}: "#name"'
                noted.add(f"`{key}` is empty. In YAML a # starts a comment, so write {fix}.", key)
    return found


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
