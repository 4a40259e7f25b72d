"""What a job may change. A client gets only what is listed here, and only in the safe direction."""

import copy
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from crawlkit import metadata as keys
from crawlkit.fetching.politeness import PolitenessSettings
from crawlkit.metadata import Metadata
from crawlkit.protocols.http.credentials import CredentialSettings
from fluxcrawl.service.jobs.request_bodies import Path
from fluxcrawl.service.worker.wiring import shared_keys
from topology.settings import Declaration, SettingsError

LABEL = "label."
"""The prefix of a client's own metadata keys, which therefore mean nothing to any component."""
SHORTEST_REVISIT_MINS = 60
MAX_PATTERNS, MAX_FIELDS = 100, 200  # A short pattern can compile to a megabyte.
LONGEST_DELAY_S = 10  # A job's delay also keeps other jobs off the host.
_SERVICE_WIDE = "topology.", "service.", "crawl.max.run.secs", "crawl.max.inactive.secs"
_DELAY, _DEPTH = "fetcher.server.delay", "crawl.max.depth"

Rule = Callable[[Any, Any], str | None]
"""Takes a client's value and the service's. Returns why the client's is refused, or None."""


def _any(_value: Any, _ours: Any) -> None:
    return None


def _delay(value: float, ours: float) -> str | None:
    most = max(ours, LONGEST_DELAY_S)
    return None if ours <= value <= most else f"must be from {ours:g} to {most:g} seconds"


def _at_most(value: float, ours: float | None, least: float = 0) -> str | None:
    """Values under `least` mean that there is no limit."""

    def size(limit: float | None) -> float:
        return math.inf if limit is None or limit < least else limit

    return (
        f"may be lowered, but not lifted or set above {ours}" if size(value) > size(ours) else None
    )


def _at_most_unless_zero(value: float, ours: float | None) -> str | None:
    return _at_most(value, ours, least=math.ulp(0))


def _towards(strict: bool) -> Rule:
    return lambda value, ours: None if value in (strict, ours) else f"must stay {ours}".lower()


def _revisits(value: float, ours: float) -> str | None:
    least = min(SHORTEST_REVISIT_MINS, ours if ours >= 0 else math.inf)
    return f"must be -1, or at least {least:g} minutes" if 0 <= value < least else None


def _labels(value: tuple[str, ...], ours: tuple[str, ...]) -> str | None:
    own = all(key.lower().startswith(LABEL) or key in ours for key in value)
    return None if own else f"may name only keys that start with `{LABEL}`"


# Not the X- headers by which a proxy is told of another host, address, path or method.
_HEADER = re.compile(
    r"accept|accept-language|api-key|authorization|cookie|referer"
    r"|x-(?!.*(host|forward|method|proxy|ur[il]|addr|\bip\b))[a-z0-9-]+"
)


def _headers(value: tuple[str, ...], _ours: Any) -> str | None:
    for name in (entry.partition("=")[0].strip().lower() for entry in value if "=" in entry):
        if not _HEADER.fullmatch(name):
            return "may hold Authorization, Cookie, Referer, Accept and your own X- headers only"
    return None


def _tests(spec: Any, path: Path = ()) -> Iterator[tuple[Path, dict[str, Any], str]]:
    """Each test in a filter: its path, the map that holds it, and its name there."""
    for index, item in enumerate(spec) if isinstance(spec, list) else ():
        yield from _tests(item, (*path, index))
    for name, argument in spec.items() if isinstance(spec, dict) else ():
        joins = name.lower() in ("and", "or", "not")
        yield from _tests(argument, (*path, name)) if joins else [((*path, name), spec, name)]


def _reads_file(name: str, argument: Any) -> bool:
    """As the argument of any other test, a map names a file."""
    return isinstance(argument, dict) and name.lower() not in ("depth", "size", "metadata")


def _no_files(name: str) -> str:
    return f"cannot read files on the service. Give {name[:80].lower()} its values as a list"


def _filter(spec: Any, _ours: Any) -> str | None:
    patterns = 0
    for _, tests, name in _tests(spec):
        if _reads_file(name, argument := tests[name]):
            return _no_files(name)
        if name.lower() == "pattern":
            patterns += len(argument) if isinstance(argument, list) else 1
    return f"may have {MAX_PATTERNS} patterns" if patterns > MAX_PATTERNS else None


def _parts(extractors: Any, wanted: str) -> Iterator[tuple[Path, Any]]:
    """Each extractor's `fields` or `filter`, with its path."""
    for extractor, spec in extractors.items() if isinstance(extractors, dict) else ():
        for name, value in spec.items() if isinstance(spec, dict) else ():
            if name.lower() == wanted:
                yield (extractor, name), value


def _extractors(specs: dict[str, Any], _ours: Any) -> str | None:
    maps = (fields for _, fields in _parts(specs, "fields") if isinstance(fields, dict))
    if sum(map(len, maps)) > MAX_FIELDS:
        return f"may have {MAX_FIELDS} fields in all"
    return _filter([value for _, value in _parts(specs, "filter")], None)


def _patterns(value: tuple[str, ...], _ours: Any) -> str | None:
    return _filter({"pattern": list(value)}, None)


def _actions(value: tuple[dict[str, Any], ...], _ours: Any) -> str | None:
    return f"may have {MAX_PATTERNS} items" if len(value) > MAX_PATTERNS else None


def _each(rule: Rule, names: str) -> Iterator[tuple[str, Rule]]:
    return ((name.lower(), rule) for name in names.split())


_FREE = """
    crawl.scope crawl.scope.fringe crawl.path.ascending redirections.allowed parser.emitOutlinks
    canonical.strip.session.ids canonical.strip.www canonical.strip.extra.slashes
    canonical.strip.index.page canonical.sort.parameters canonical.drop.parameters
    canonical.keep.parameters track.anchors
    content.main.text content.markdown content.language content.json.ld content.duplicates
    content.structured.data
    content.skip.hidden.links textextractor.include.pattern textextractor.exclude.tags
    textextractor.no.text focus.keywords focus.threshold focus.max.misses
    sitemap.discovery sitemap.strict sitemap.filter.hours.since.modified
    feed.filter.hours.since.published
    http.accept http.accept.language http.agent.description http.agent.email http.agent.url
    http.agent.version http.use.cookies http.basicauth.user http.basicauth.password
    http.custom.cookies http.custom.query http.credentials.hosts http.credentials.headers
    http.credentials.allow.insecure http.session.check http.protocol.versions http.login
"""
_RENDERING = "render.mode", "render.patterns", "render.actions"
RULES: dict[str, Rule] = dict(
    [
        *_each(_any, f"{_FREE} render.mode"),
        *_each(_patterns, "render.patterns"),
        *_each(_actions, "render.actions"),
        *_each(_delay, f"{_DELAY} fetcher.server.min.delay"),
        *_each(_at_most, f"{_DEPTH} crawl.max.redirects parser.emitOutlinks.max.per.page"),
        *_each(_at_most, "textextractor.skip.after"),
        *_each(
            _at_most_unless_zero,
            """crawl.max.pages crawl.max.pages.per.host crawl.max.pages.per.sec
            crawl.max.bytes.per.sec crawl.max.url.length fetcher.threads.per.queue
            http.content.limit http.timeout sitemap.content.limit""",
        ),
        *_each(_towards(True), "robots.noFollow.strict fetcher.server.delay.force"),
        *_each(
            _towards(False),
            """http.robots.file.skip http.robots.meta.skip http.robots.headers.skip
            fetcher.ignore.crawl.delay crawl.requisites""",
        ),
        *_each(_revisits, "fetchInterval.default"),
        *_each(_labels, "metadata.transfer metadata.persist"),
        *_each(_headers, "http.custom.headers"),
        *_each(_filter, "filters.links filters.content filters.requisites"),
        *_each(_extractors, "extractors"),
    ]
)


class ClientLimits:
    """Checks a client's settings and seed metadata against `RULES` and the service's settings."""

    def __init__(self, service: Mapping[str, Any], declarations: list[Declaration]) -> None:
        self._service = service
        self._declared = {declared.key.lower(): declared for declared in declarations}

    def refusal(self, key: str, value: Any) -> str | None:
        key = key.lower()
        if key not in RULES or key not in self._declared:
            return "needs the operator's key"
        if key in _RENDERING and self._ours("render.mode") == "none":
            return "needs rendering, which the operator has not enabled"
        try:
            typed = self._declared[key].value_in({key: value})
        except SettingsError:
            return None  # Validation refuses it, in better words.
        return RULES[key](typed, self._ours(key))

    def metadata_refusal(self, metadata: Metadata) -> str | None:
        for key, values in metadata.items():
            if key == keys.MAX_DEPTH:
                if reason := _at_most(keys.number(metadata, key, -1), self._ours(_DEPTH)):
                    return f"{key} {reason}"
            elif key == keys.PRIORITY:
                if not re.fullmatch(r"-?[0-9]{1,9}", values[0]):
                    return f"{key} must be a whole number"
            elif not key.startswith(LABEL):
                return f"{key[:80]!r} needs the operator's key. Start your own keys with `{LABEL}`"
        return None

    def safeguards(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """The settings to put on top of a client's, so that those can only add to the service's."""
        given = {key.lower(): key for key in config}
        guards = {
            given[key]: [ours, config[given[key]]]
            for key in ("filters.links", "filters.content", "filters.requisites")
            if key in given and (ours := self._ours(key)) is not None
        }
        # Otherwise a client could choose where the operator's passwords are sent.
        credentials = [
            declared for declared in CredentialSettings.declarations() if "*" not in declared.key
        ]
        if any(declared.key.lower() in given for declared in credentials):
            guards |= {
                declared.key: declared.default
                for declared in credentials
                if declared.key.lower() not in given
            }
        return guards

    def _ours(self, key: str) -> Any:
        if key == _DELAY:
            return PolitenessSettings.read(self._service).delay_for(None)
        return self._declared[key].value_in(self._service)


def without_file_tests(key: str, value: Any) -> tuple[Any, list[tuple[Path, str]]]:
    """A client's setting less the tests that would read a file, and the refusal of each.

    What is left can be validated, so that its mistakes are shown too.
    """
    rule = RULES.get(key.lower())
    if rule not in (_filter, _extractors):
        return value, []
    value, refusals = copy.deepcopy(value), []
    for start, spec in _parts(value, "filter") if rule is _extractors else [((), value)]:
        for path, tests, name in list(_tests(spec, start)):
            if _reads_file(name, tests.get(name)):
                refusals.append((path, _no_files(name)))
                del tests[name]
                tests.setdefault("prefix", "/")  # A map without a test would be another mistake.
    return value, refusals


def is_service_wide(key: str) -> bool:
    """Whether a setting cannot differ by job, whoever asks."""
    return key.lower().startswith(_SERVICE_WIDE) or any(
        declared.matches(key) for declared in shared_keys()
    )
