"""An extractor: which pages it reads, and the records that it makes of one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crawlkit.extraction.body import PageBody
from crawlkit.extraction.budget import ExtractionBudget
from crawlkit.extraction.costs import Size
from crawlkit.extraction.fields import Field
from crawlkit.extraction.following import Follow
from crawlkit.extraction.record_values import storable
from crawlkit.extraction.selectors import (
    LANGUAGES,
    RecordSource,
    Roots,
    Selector,
    language_of,
    selector,
)
from crawlkit.links.filters.conditions import url_condition
from crawlkit.mistakes import Mistakes, expression, keyed
from topology.settings import ConfigError

MAX_FIELDS = 200
Record = dict[str, Any]

_NAME = re.compile(r"\w[\w.-]{0,63}")
_FIELD_NAME = re.compile(r"\S(.{0,62}\S)?")
_EXAMPLE = "{fields: {name: h1}}"


@dataclass
class Extracted:
    """What one extractor has found on one page."""

    records: list[Record] = field(default_factory=list)
    hrefs: list[str] = field(default_factory=list)
    """All that it follows."""
    links: list[tuple[int, str]] = field(default_factory=list)
    """Those that belong to a record, each with that record's place."""
    unconverted: dict[str, list[str]] = field(default_factory=dict)
    """The texts that did not fit their type, by field."""


class Extractor:
    """One entry of the `extractors` setting, compiled."""

    def __init__(self, name: Any, spec: Any, folders: Sequence[Path]) -> None:
        self._each: Selector | None = None
        self.follow: Follow | None = None
        self.fields: dict[str, Field] = {}
        with Mistakes() as mistakes:
            if not (isinstance(name, str) and _NAME.fullmatch(name)):
                mistakes.add(
                    "name it with up to 64 letters, digits, _, - and dots, as in products."
                )
            with mistakes.within():
                self._compile(spec, folders)
        self._typed = [key for key, how in self.fields.items() if how.conversion.is_needed]
        self._all = [*self.fields.values(), *filter(None, [self.follow])]
        self._roots = Roots([self._each, *(how.selector for how in self._all)])

    def _compile(self, spec: Any, folders: Sequence[Path]) -> None:
        with Mistakes() as mistakes:
            spec = keyed(spec, ("filter", "each", "fields", "follow"), _EXAMPLE, mistakes)
            has_wrong_key = bool(mistakes)
            with mistakes.within("filter", "filter"):
                self.applies = url_condition(spec.get("filter"), folders)
            language = ""
            if "each" in spec:
                with mistakes.within("each", "each"):
                    language, text = _each(spec["each"])
                    self._each = selector(language, text)
            may_only_follow = "follow" in spec
            if "follow" in spec:
                with mistakes.within("follow", "follow"):
                    self.follow = Follow(spec["follow"], language)
                    may_only_follow = self.follow.then is None

            fields = spec.get("fields", {})
            is_enough = fields or may_only_follow or has_wrong_key  # That key may mean `fields`.
            if not (isinstance(fields, dict) and is_enough) or len(fields) > MAX_FIELDS:
                message = f"`fields` must map 1 to {MAX_FIELDS} names to selectors: {_EXAMPLE}."
                mistakes.add(message, "fields")
                return
            for key, how in fields.items():
                with mistakes.within(f"field {key!r:.80}", "fields", str(key)):
                    self.fields[_field_name(key)] = Field(how, language)

    def cost(self, size: Size) -> int:
        """Of its slowest call into a library."""
        costs = (how.cost(size) for how in self._all)
        return max(self._each.cost(size) if self._each else 0, *costs)

    def extract(self, body: PageBody, allowance: ExtractionBudget) -> Extracted:
        """An item in which no field finds anything makes no record."""
        page, found = RecordSource(body, self._roots.of(body)), Extracted()
        shared: dict[tuple[Field, Any], list[str]] = {}

        def texts_of(how: Field, item: RecordSource) -> list[str]:
            origin = how.origin(item)
            known = shared.get((how, origin))
            values = allowance.take(how.values(item) if known is None else known)
            if origin is not None:
                shared[how, origin] = values
            return values

        for item in self._each.items(page) if self._each else [page]:
            texts = {name: texts_of(how, item) for name, how in self.fields.items()}
            hrefs = list(dict.fromkeys(texts_of(self.follow, item))) if self.follow else []
            if allowance.exceeded and (found.records or found.hrefs):
                break  # Half a record would pass for one with empty fields.
            found.hrefs += hrefs
            if any(texts.values()):
                found.links += [(len(found.records), href) for href in hrefs]
                found.records.append(self._record(texts, body, found.unconverted))
                for name in texts:
                    allowance.charge(len(name))
        return found

    def _record(
        self, texts: dict[str, list[str]], body: PageBody, unconverted: dict[str, list[str]]
    ) -> Record:
        values: dict[str, list[Any]] = dict(texts)
        for name in self._typed:
            values[name] = []
            for text in texts[name]:
                values[name].append(value := self.fields[name].conversion.value_of(text, body))
                if value is None:
                    unconverted.setdefault(name, []).append(text)
        record = {
            name: found if self.fields[name].many else found[0] if found else None
            for name, found in values.items()
        }
        return storable(record) if self._typed else record


def _each(spec: Any) -> tuple[str, Any]:
    """Its language and its selector's text."""
    if not isinstance(spec, dict):
        spec = {language_of(expression(spec)): spec}
    spec = keyed(spec, LANGUAGES, "{css: .product}")
    if len(spec) != 1:
        raise ConfigError(f"give exactly one of {', '.join(LANGUAGES)}.")
    [(language, text)] = spec.items()
    if language != "json" and re.search(r"(::text|::attr\(.*\)|/@[\w-]+|/text\(\))\s*$", str(text)):
        raise ConfigError("it must select elements. Take their text or attributes in `fields`.")
    return language, text


def _field_name(name: Any) -> str:
    if not isinstance(name, str):
        raise ConfigError("YAML does not read this name as text. Put it in quotes.")
    if not (name.isprintable() and _FIELD_NAME.fullmatch(name)):
        raise ConfigError("name it with 1 to 64 printable characters.")
    return name
