"""The day on which a page was published."""

import contextlib
import datetime
import re
from collections.abc import Iterator

from crawlkit.parsing.structured_data.bylines import Bylines, lines_in
from crawlkit.parsing.structured_data.statements import Statements

_PUBLISHED = (
    *("article:published_time", "og:published_time", "og:article:published_time"),
    *("citation_publication_date", "citation_date", "dc.date.issued", "dcterms.issued"),
    *("dcterms.created", "dc.date", "dcterms.date", "date", "pubdate", "publishdate"),
    *("publish_date", "publish-date", "published_time", "parsely-pub-date", "sailthru.date"),
)
_DATELINES = "[class*=date i]:not([class*=update i]), [class*=publish i], [class*=byline i]"
_LONGEST_DATELINE = 150

# How the months begin in English, German, French, Spanish, Portuguese, Italian, Dutch and Russian.
_MONTHS = (
    *("jan|jän|ene|gen|янв", "feb|fév|fev|фев", "mar|mär|maa|мар", "apr|avr|abr|апр"),
    *("may|mai|mag|mei|мая", "jun|juin|giu|июн", "jul|juil|lug|июл", "aug|aoû|ago|авг"),
    *("sep|set|сен", "oct|okt|out|ott|окт", "nov|ноя", "dec|dez|déc|dic|дек"),
)
_MONTH_NUMBERS = {
    start: number for number, starts in enumerate(_MONTHS, 1) for start in starts.split("|")
}
_MONTH_NAME = rf"\b(?P<month>{'|'.join(_MONTH_NUMBERS)})[^\W\d]{{0,7}}\.?"
_YEAR, _MONTH = r"(?<!\d)(?P<year>(?:1[5-9]|20)\d\d)", r"(?P<month>\d\d?)"
_DAY = r"(?<!\d)(?P<day>\d\d?)"
_DAY_FIRST, _MONTH_FIRST = rf"{_DAY}[./-]{_MONTH}[./-]{_YEAR}", rf"\b{_MONTH}/{_DAY}/{_YEAR}"
_UNAMBIGUOUS = (
    rf"{_YEAR}(?:[-/.]|\s?[年년]\s?){_MONTH}(?:[-/.]|\s?[月월]\s?){_DAY}(?!\d)",
    rf"^{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?!\d)",
    rf"{_MONTH_NAME} {_DAY}(?:st|nd|rd|th)?,? {_YEAR}",
    rf"{_DAY}(?:st|nd|rd|th|er|\.)?[ -](?:de |of )?{_MONTH_NAME},?[ -](?:de )?{_YEAR}",
)
_IN_URL = re.compile(rf"/{_YEAR}[/-](?P<month>\d\d)[/-](?P<day>\d\d)(?!\d)")


def date_of(statements: Statements, bylines: Bylines, url: str, language: str) -> str:
    """As `YYYY-MM-DD` in the page's own time zone, from the first source that has a date."""
    is_american = language.lower() in ("", "en", "en-us")
    numeric = (_MONTH_FIRST, _DAY_FIRST) if is_american else (_DAY_FIRST, _MONTH_FIRST)
    for text in _sources(statements, bylines, url):
        if len(text) <= _LONGEST_DATELINE and re.search(_YEAR, text):
            for spelling in (*_UNAMBIGUOUS, *numeric):
                if date := _iso_date(re.search(spelling, text.lower())):
                    return date
    return ""


def _sources(statements: Statements, bylines: Bylines, url: str) -> Iterator[str]:
    yield from statements.texts([], ["datePublished"])
    yield from statements.texts(_PUBLISHED, ["dateCreated"])
    if in_url := _IN_URL.search(url):
        yield in_url[0]
    for time in bylines.elements("time"):
        yield time.attr("datetime") or " ".join(lines_in(time))
    yield from bylines.below_heading
    for element in bylines.elements(_DATELINES):
        yield " ".join(lines_in(element))


def _iso_date(match: re.Match[str] | None) -> str:
    if match:
        month = _MONTH_NUMBERS.get(match["month"]) or int(match["month"])
        with contextlib.suppress(ValueError):
            return datetime.date(int(match["year"]), month, int(match["day"])).isoformat()
    return ""
