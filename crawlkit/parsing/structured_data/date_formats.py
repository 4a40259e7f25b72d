"""Finds a date in a text, in the ways that it is commonly written."""

import contextlib
import datetime
import re
from typing import NamedTuple

# English, German, French, Spanish, Portuguese, Italian, Dutch and Russian.
_MONTHS = (
    "january januar jänner janvier enero janeiro gennaio januari января январь",
    "february februar février fevrier febrero fevereiro febbraio februari февраля февраль",
    "march märz maerz mars marzo março maart mrt марта",
    "april avril abril aprile апреля апрель",
    "may mai mayo maio maggio mei мая май",
    "june juni juin junio junho giugno июня июнь",
    "july juli juillet julio julho luglio июля июль",
    "august août aout agosto augustus августа",
    "september septembre septiembre setiembre setembro settembre сентября сентябрь",
    "october oktober octobre octubre outubro ottobre октября октябрь",
    "november novembre noviembre novembro ноября ноябрь",
    "december dezember décembre decembre diciembre dezembro dicembre декабря декабрь",
)
_MONTH_NUMBERS = {
    spelling: number
    for number, names in enumerate(_MONTHS, 1)
    for name in names.split()
    for spelling in (name, name[:3], name[:4], name[:5])
    if spelling != "jui"  # It starts both juin and juillet.
}
_MONTH_NAME = r"\b(?P<month>[^\W\d]{3,10})\.?"
_YEAR, _MONTH = r"(?<!\d)(?P<year>(?:1[5-9]|20)\d\d)", r"(?P<month>\d\d?)"
_DAY = r"(?<!\d)(?P<day>\d\d?)"
_HAS_YEAR = re.compile(_YEAR)
_DAY_FIRST = re.compile(rf"{_DAY}[./-]{_MONTH}[./-]{_YEAR}")
_MONTH_FIRST = re.compile(rf"\b{_MONTH}[/-]{_DAY}[/-]{_YEAR}")
_UNAMBIGUOUS = (
    re.compile(rf"{_YEAR}(?:[-/.]|\s?[年년]\s?){_MONTH}(?:[-/.]|\s?[月월]\s?){_DAY}(?!\d)"),
    re.compile(rf"^{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?!\d)"),
    re.compile(rf"{_MONTH_NAME} {_DAY}(?:st|nd|rd|th)?,? {_YEAR}"),
    re.compile(rf"{_DAY}(?:st|nd|rd|th|er|\.)?[ -](?:de |of )?{_MONTH_NAME},?[ -](?:de )?{_YEAR}"),
)


class WrittenDate(NamedTuple):
    iso: str
    before: str
    """The text before the date, in lower case."""
    after: str


def date_in(text: str, language: str) -> WrittenDate | None:
    """The language tells whether `03/05/2024` starts with its month."""
    if not _HAS_YEAR.search(text):
        return None
    text, is_american = text.lower(), language in ("", "en", "en-us")
    numeric = (_MONTH_FIRST, _DAY_FIRST) if is_american else (_DAY_FIRST, _MONTH_FIRST)
    for spelling in (*_UNAMBIGUOUS, *numeric):
        for match in spelling.finditer(text):
            with contextlib.suppress(ValueError):  # No month has that name, or that day.
                month = _MONTH_NUMBERS.get(match["month"]) or int(match["month"])
                date = datetime.date(int(match["year"]), month, int(match["day"]))
                return WrittenDate(date.isoformat(), text[: match.start()], text[match.end() :])
    return None
