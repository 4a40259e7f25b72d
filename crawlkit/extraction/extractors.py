"""An extractor: which pages it reads, and the records that it makes of one."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crawlkit.extraction.body import PageBody
from crawlkit.extraction.budget import ExtractionBudget
from crawlkit.extraction.costs import Size
from crawlkit.extraction.fields import Field
from crawlkit.extraction.mistakes import expression, keyed, within
from crawlkit.extraction.selectors import (
    LANGUAGES,
    RecordSource,
    Roots,
    Selector,
    language_of,
    selector,
)
from crawlkit.links.filters.conditions import url_condition
from topology.settings import ConfigError

MAX_FIELDS = 200
Record = dict[str, str | list[str] | None]

_NAME = re.compile(r"\w[\w.-]{0,63}")
_FIELD_NAME = re.compile(r"\S(.{0,62}\S)?")
_EXAMPLE = "{fields: {name: h1}}"


class Extractor:
    """One entry of the `extractors` setting, compiled."""

    def __init__(self, name: Any, spec: Any, folders: Sequence[Path]) -> None:
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise ConfigError(
                "name it with up to 64 letters, digits, _, - and dots, as in products."
            )
        spec = keyed(spec, ("filter", "each", "fields"), _EXAMPLE)
        with within("filter"):
            self.applies = url_condition(spec.get("filter"), folders)
        self._each: Selector | None
        with within("each"):
            language, self._each = _each(spec["each"]) if "each" in spec else ("", None)

        fields = spec.get("fields")
        if not isinstance(fields, dict) or not 0 < len(fields) <= MAX_FIELDS:
            raise ConfigError(
                f"`fields` must map 1 to {MAX_FIELDS} names to selectors: {_EXAMPLE}."
            )
        self._fields: dict[str, Field] = {}
        for field, how in fields.items():
            with within(f"field {field!r:.80}"):
                self._fields[_field_name(field)] = Field(how, language)
        self._roots = Roots([self._each, *(field.selector for field in self._fields.values())])

    def cost(self, size: Size) -> int:
        """Of its slowest call into a library."""
        costs = (field.cost(size) for field in self._fields.values())
        return max(self._each.cost(size) if self._each else 0, *costs)

    def records(self, body: PageBody, allowance: ExtractionBudget) -> list[Record]:
        """An item in which no field finds anything makes no record."""
        page = RecordSource(body, self._roots.of(body))
        records: list[Record] = []
        shared: dict[tuple[str, Any], list[str]] = {}
        for item in self._each.items(page) if self._each else [page]:
            record: Record = {}
            for name, field in self._fields.items():
                origin = field.origin(item)
                known = shared.get((name, origin))
                values = allowance.take(field.values(item) if known is None else known)
                if origin is not None:
                    shared[name, origin] = values
                record[name] = values if field.many else values[0] if values else None
            if allowance.exceeded and records:
                break  # Half a record would pass for one with empty fields.
            if any(record.values()):
                records.append(record)
                for name in record:
                    allowance.charge(len(name))
        return records


def _each(spec: Any) -> tuple[str, Selector]:
    if not isinstance(spec, dict):
        spec = {language_of(expression(spec)): spec}
    spec = keyed(spec, LANGUAGES, "{css: .product}")
    if len(spec) != 1:
        raise ConfigError(f"give exactly one of {', '.join(LANGUAGES)}.")
    [(language, text)] = spec.items()
    if language != "json" and re.search(r"(::text|::attr\(.*\)|/@[\w-]+|/text\(\))\s*$", str(text)):
        raise ConfigError("it must select elements. Take their text or attributes in `fields`.")
    return language, selector(language, text)


def _field_name(name: Any) -> str:
    if not isinstance(name, str):
        raise ConfigError("YAML does not read this name as text. Put it in quotes.")
    if not (name.isprintable() and _FIELD_NAME.fullmatch(name)):
        raise ConfigError("name it with 1 to 64 printable characters.")
    return name
