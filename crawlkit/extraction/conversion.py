"""A field's `type`: turns its text into an integer, a decimal, a date or a boolean."""

import datetime as dt
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from crawlkit.extraction.body import PageBody
from crawlkit.extraction.numbers import is_decimal_mark_in, number_in
from crawlkit.extraction.values import WrittenNumber
from crawlkit.mistakes import Mistakes, suggestion
from crawlkit.parsing.structured_data.date_formats import date_in
from topology.settings import ConfigError

TYPES = "text", "integer", "decimal", "date", "boolean"
LONGEST_TEXT = 200

_LANGUAGE = re.compile(r"[a-z]{2,3}(-[a-z0-9]{2,8})*")
_TRUTH = dict.fromkeys(re.findall(r"\S+", "true yes y on 1 ✓ ✔ ja oui sí sì si sim да"), True)
_TRUTH |= dict.fromkeys(re.findall(r"\S+", "false no n off 0 ✗ ✘ nein nee non não нет"), False)
_OTHER_NAMES = {"float": "decimal", "number": "decimal", "int": "integer"}
_CLOCK = re.compile(r"\d\d?[:h]\d\d(:\d\d)?")
_DOTTED = re.compile(r"(?<![\d.])(0?[1-9]|1[0-2])\.\d\d?\.\d{4}")
_MONTH_FIRST = "en-us", "en-ph"
# Their pages have either order, or else put the year first.
_ANY_ORDER = re.compile(r"|en|en-(ca|za)|es-(us|pr|pa)|(zh|ja|ko|fil|tl|hu|mn|und|mul)(-.*)?")


class Conversion:
    """The `type` and `language` of one field."""

    def __init__(self, spec: dict[str, Any], is_for_machines: bool) -> None:
        """`is_for_machines` is true of JSON and attributes, where 1.299 is often no thousand."""
        name = str(spec.get("type", "text")).lower()
        self._language = str(spec.get("language", "")).lower().replace("_", "-")
        with Mistakes() as mistakes:
            with mistakes.within("type", "type"):
                if name not in TYPES:
                    meant = _OTHER_NAMES.get(name, name)
                    raise ConfigError(f"there is no type {name!r:.80}. {suggestion(meant, TYPES)}")
            with mistakes.within("language", "language"):
                if "language" in spec and not _LANGUAGE.fullmatch(self._language):
                    raise ConfigError(
                        "write it as in de or en-US. In YAML, Norwegian is 'no' or nb."
                    )
                if "language" in spec and name in ("text", "boolean"):
                    raise ConfigError("it goes with the types integer, decimal and date.")
        self.is_needed, self._is_for_machines = name != "text", is_for_machines
        readers: dict[str, Callable[[str, PageBody], Any]] = {
            "text": lambda text, _: text,
            "integer": self._integer,
            "decimal": self._decimal,
            "date": self._date,
            "boolean": lambda text, _: _TRUTH.get(text.lower().rstrip(".!\ufe0f")),
        }
        self._read = readers[name]

    def value_of(self, text: str, body: PageBody) -> Any:
        """None if the text holds no such value, or if it could be read in two ways."""
        return self._read(text, body) if len(text) <= LONGEST_TEXT else None

    def _decimal(self, text: str, body: PageBody) -> Decimal | None:
        if isinstance(text, WrittenNumber):
            return Decimal(text)
        return number_in(text, lambda mark: self._is_decimal_mark(mark, body))

    def _integer(self, text: str, body: PageBody) -> int | None:
        # The sign in 1,000 groups digits, unless the page is known to put decimals after it.
        number, grouped = self._decimal(text, body), number_in(text, lambda _: False)
        if number is not None and number != grouped:
            return None
        return int(grouped) if grouped is not None and grouped == int(grouped) else None

    def _is_decimal_mark(self, mark: str, body: PageBody) -> bool | None:
        """By the field's language; or else by the page's and by its prices, if they agree."""
        if self._language:
            return is_decimal_mark_in(self._language, mark)
        answers = {used == mark for used in body.decimal_marks}
        if (usual := is_decimal_mark_in(body.language, mark)) is not None:
            answers.add(usual)
        if answers and self._is_for_machines:
            answers.add(mark == ".")
        return answers.pop() if len(answers) == 1 else None

    def _date(self, text: str, body: PageBody) -> dt.date | None:
        text, language = " ".join(text.split()), self._language or body.language
        found, month_first = date_in(text, "de"), date_in(text, "en-us")
        if not (found and month_first) or date_in(found.after, ""):
            return None
        # A range may name its month or year only once: `3 to 5 March 2026`.
        if re.search(r"\d", _CLOCK.sub("", found.before)) or found.after[:1].isdecimal():
            return None
        if language in _MONTH_FIRST:
            found = None if _DOTTED.search(text) else month_first
        elif found.iso != month_first.iso and _ANY_ORDER.fullmatch(language):
            return None
        return dt.date.fromisoformat(found.iso) if found else None
