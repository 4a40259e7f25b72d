"""The filter language of flux files: tests of a URL, and `and`, `or` and `not` to join them."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from crawlkit import user_files
from crawlkit.metadata import DEPTH, Metadata, number
from crawlkit.mistakes import Mistakes, suggestion, within
from crawlkit.patterns import PatternSet, user_regex
from crawlkit.urls import host_of, normalize
from topology.settings import ConfigError

MAX_NESTING = 20
# A URL's parser would take these into the host, or end the host there.
_NOT_IN_DOMAINS = frozenset("/\\*@,;?#\t'\"" + user_files.CURLY_QUOTES)


class Located(Protocol):
    """Anything that has a URL and metadata: a link or a page."""

    @property
    def url(self) -> str: ...

    @property
    def metadata(self) -> Metadata: ...


class LinkCandidate(NamedTuple):
    url: str
    metadata: Metadata


T = TypeVar("T", bound=Located)
Test = Callable[[T], bool]
Builder = Callable[[Any, Sequence[Path]], Test[T]]


class _Patterns:
    """A test that any of the patterns is in the URL, or that none is.

    Neighbouring tests of this kind are merged into one search.
    """

    def __init__(self, patterns: list[re.Pattern[str]], *, negated: bool = False) -> None:
        self.patterns, self.negated = patterns, negated

    @functools.cached_property
    def _set(self) -> PatternSet:
        return PatternSet(self.patterns)

    def __call__(self, subject: Located) -> bool:
        return (self._set.first_in(subject.url) is None) == self.negated


def _any_of(options: Sequence[Test[T]]) -> Test[T]:
    patterns, others = [], []
    for option in options:
        if isinstance(option, _Patterns) and not option.negated:
            patterns += option.patterns
        else:
            others.append(option)
    if not others:
        return _Patterns(patterns)
    others.append(_Patterns(patterns))
    return lambda subject: any(holds(subject) for holds in others)


def _negation(holds: Test[T]) -> Test[T]:
    if isinstance(holds, _Patterns):
        return _Patterns(holds.patterns, negated=not holds.negated)
    return lambda subject: not holds(subject)


def _checks(clauses: Iterable[tuple[str, Any]]) -> Iterator[Callable[[Any], str | None]]:
    """In order, functions that name the first of their clauses that does not hold."""

    def excludes_patterns(clause: tuple[str, Any]) -> bool:
        return isinstance(clause[1], _Patterns) and clause[1].negated

    for are_exclusions, run in itertools.groupby(clauses, excludes_patterns):
        if are_exclusions:
            yield _exclusion_check([(name, each) for name, test in run for each in test.patterns])
        else:
            yield from itertools.starmap(_check, run)


def _check(name: str, holds: Test[T]) -> Callable[[T], str | None]:
    return lambda subject: None if holds(subject) else name


def _exclusion_check(named: list[tuple[str, re.Pattern[str]]]) -> Callable[[Located], str | None]:
    first_in = PatternSet([pattern for _, pattern in named]).first_in
    return lambda subject: None if (index := first_in(subject.url)) is None else named[index][0]


class FilterClauses(Generic[T]):
    """Clauses that must all hold. `tests` builds each kind of test from what the user wrote."""

    def __init__(self, spec: Any, tests: Mapping[str, Builder[T]], folders: Sequence[Path]) -> None:
        self._tests, self._folders = tests, folders
        clauses: dict[str, Test[T]] = {}
        for name, test in self._all_of(True if spec is None else spec, 0):
            clauses[f"{name} #{len(clauses) + 1}" if name in clauses else name] = test
        self._checks = list(_checks(clauses.items()))

    def __bool__(self) -> bool:
        return bool(self._checks)

    def refusal(self, subject: T) -> str | None:
        """The name of the first clause that does not hold."""
        return next(filter(None, (check(subject) for check in self._checks)), None)

    def _all_of(self, spec: Any, depth: int) -> list[tuple[str, Test[T]]]:
        if depth > MAX_NESTING:
            raise ConfigError(f"the filter is nested more than {MAX_NESTING} deep.")
        clauses: list[tuple[str, Test[T]]] = []
        with Mistakes() as mistakes:
            if isinstance(spec, list | tuple):
                for index, item in enumerate(spec):
                    with mistakes.within("", str(index)):
                        clauses += self._all_of(item, depth + 1)
            elif isinstance(spec, dict):
                for name, argument in spec.items():
                    with mistakes.within("", str(name)):
                        if str(name).lower() == "and":
                            clauses += self._all_of(argument, depth + 1)
                        else:
                            clauses.append(self._clause(str(name).lower(), argument, depth + 1))
            elif str(spec).lower() == "false":
                clauses.append(("false", lambda _: False))
            elif str(spec).lower() != "true":
                mistakes.add(f"{spec!r:.80} is not a filter. Write one like {{pattern: /docs/}}.")
        return clauses

    def _joined(self, spec: Any, depth: int) -> tuple[str, Test[T]]:
        clauses = self._all_of(spec, depth)
        if len(clauses) == 1:
            return clauses[0]
        checks = list(_checks(clauses))
        return (
            "and" if clauses else "true",
            lambda subject: not any(check(subject) for check in checks),
        )

    def _clause(self, name: str, argument: Any, depth: int) -> tuple[str, Test[T]]:
        if name == "not":
            inner, holds = self._joined(argument, depth)
            return f"not {inner}", _negation(holds)
        if name == "or":
            return name, _any_of(self._options(argument, depth))
        if name not in self._tests:
            fix = suggestion(name, [*self._tests, "and", "or", "not"])
            raise ConfigError(f"there is no filter {name!r:.80}. {fix}")
        with within(name):
            return name, self._tests[name](argument, self._folders)

    def _options(self, spec: Any, depth: int) -> list[Test[T]]:
        if not spec or not isinstance(spec, dict | list | tuple):
            raise ConfigError("or: give a list of filters.")
        written: list[tuple[list[str], Any]] = (
            [([], {key: value}) for key, value in spec.items()]
            if isinstance(spec, dict)
            else [([str(index)], item) for index, item in enumerate(spec)]
        )
        options = []
        with Mistakes() as mistakes:
            for keys, option in written:
                with mistakes.within("", *keys):
                    options.append(self._joined(option, depth)[1])
        return options


def entries(argument: Any, folders: Sequence[Path], read: Callable[[str], Any] = str) -> list[Any]:
    """One value, a list, or the lines of `{file: NAME}`, each passed through `read`."""
    if isinstance(argument, dict) and [str(key).lower() for key in argument] == ["file"]:
        path, found = user_files.find(str(*argument.values()), folders), []
        for line, text in enumerate(map(str.strip, user_files.read_text(path).split("\n")), 1):
            try:
                found += [read(text)] if text and not text.startswith("#") else []
            except ConfigError as error:
                raise ConfigError(f"{path}:{line}: {error}") from None
        return found
    items = argument if isinstance(argument, list | tuple) else [argument]
    found = []
    with Mistakes() as mistakes:
        for index, item in enumerate(items or [None]):
            with mistakes.within("", str(index)):
                if type(item) not in (str, int, float) or not str(item).strip():
                    raise ConfigError("give some text, a list of texts, or {file: NAME}.")
                found.append(read(str(item)))
    return found


def _domain(text: str) -> str:
    name = user_files.unquoted(text).lstrip("*.")
    url = None if set(name) & _NOT_IN_DOMAINS else normalize(f"http://{name}/")
    if url is None or (":" in name and not name.endswith("]")):
        raise ConfigError(f"{text!r:.80} is not a domain. Write one like example.com.")
    return host_of(url)


def _domains(argument: Any, folders: Sequence[Path]) -> Test[Located]:
    names = frozenset(entries(argument, folders, _domain))

    def holds(subject: Located) -> bool:
        host = host_of(subject.url)
        while host and host not in names:
            host = host.partition(".")[2]
        return bool(host)

    return holds


def _url_prefix(written: str) -> str:
    text = user_files.unquoted(written)
    if "\t" in text:
        raise ConfigError(f"{text!r:.80} holds a tab. Write one prefix on each line.")
    is_path = text.startswith("/")
    url = normalize(f"http://a{text}" if is_path else text)
    if url is None:
        raise ConfigError(f"{text!r:.80} must start with a scheme, as in https://, or with /.")
    return url.removeprefix("http://a") if is_path else url


def _prefix(argument: Any, folders: Sequence[Path]) -> Test[Located]:
    prefixes = tuple(entries(argument, folders, _url_prefix))
    return lambda subject: (
        subject.url.startswith(prefixes) or f"/{subject.url.split('/', 3)[-1]}".startswith(prefixes)
    )


def _pattern(argument: Any, folders: Sequence[Path]) -> Test[Located]:
    return _Patterns(entries(argument, folders, user_regex))


def in_range(argument: Any, read: Callable[[Any], int]) -> Callable[[int], bool]:
    """A maximum, or a map of `min` and `max`."""
    given = argument if isinstance(argument, dict) else {"max": argument}
    bounds = {str(key).lower(): value for key, value in given.items()}
    if not bounds or not bounds.keys() <= {"min", "max"}:
        raise ConfigError("give a maximum, or {min: N, max: N}.")
    low = read(bounds.get("min", 0))
    high = read(bounds["max"]) if "max" in bounds else float("inf")
    if low > high:
        raise ConfigError("min is above max.")
    return lambda value: low <= value <= high


def _whole(value: Any) -> int:
    if not str(value).isdecimal() or len(str(value)) > 18:
        raise ConfigError(f"{value!r:.80} is not a whole number of 0 or more.")
    return int(value)


def _depth(argument: Any, _folders: Sequence[Path]) -> Test[Located]:
    allowed = in_range(argument, _whole)
    return lambda subject: allowed(number(subject.metadata, DEPTH))


def _metadata(argument: Any, _folders: Sequence[Path]) -> Test[Located]:
    if not argument or not isinstance(argument, dict):
        raise ConfigError("give keys with their values, as in {section: news}.")
    wanted = {
        str(key).lower(): {
            str(value).lower() for value in (given if type(given) is list else [given])
        }
        for key, given in argument.items()
    }
    return lambda subject: all(
        any("*" in values or value.lower() in values for value in subject.metadata.get(key, ()))
        for key, values in wanted.items()
    )


URL_TESTS: dict[str, Builder[Located]] = {
    "domains": _domains,
    "prefix": _prefix,
    "pattern": _pattern,
    "depth": _depth,
    "metadata": _metadata,
}


def url_condition(spec: Any, folders: Sequence[Path] = ()) -> Callable[[str, Metadata], bool]:
    """A test of a URL and its metadata. None is always true. Raises `ConfigError`."""
    clauses = FilterClauses(spec, URL_TESTS, folders)
    if not clauses:
        return lambda _url, _metadata: True
    return lambda url, metadata: not clauses.refusal(LinkCandidate(normalize(url) or url, metadata))
