"""The day on which a page was published."""

import re
from collections.abc import Iterator

from turbohtml import Element

from crawlkit.parsing.structured_data.bylines import LONGEST_LINE, Bylines, sentence_around
from crawlkit.parsing.structured_data.date_formats import WrittenDate, date_in
from crawlkit.parsing.structured_data.statements import Statements

_META_NAMES = (
    *("article:published_time", "og:published_time", "og:article:published_time"),
    *("citation_publication_date", "citation_date", "dc.date.issued", "dcterms.issued"),
    *("dcterms.created", "dc.date", "dcterms.date", "date", "pubdate", "publishdate"),
    *("publish_date", "publish-date", "published_time", "parsely-pub-date", "sailthru.date"),
)
_IN_URL = re.compile(r"/\d{4}[/-]\d\d[/-]\d\d(?!\d)")
_DATELINES = "[class*=date i]:not([class*=update i]), [class*=publish i], [class*=byline i]"
_MARKED_PUBLISHED = "[pubdate], [class*=publish i], [itemprop=datePublished]"
_MARKED_UPDATED = "[class*=update i], [class*=modif i], [itemprop=dateModified]"

_PUBLISHED = re.compile(
    r"\b(?:publi|pubbli|gepubli|posted|written|created|submitted|asked|by\b|veröffentl|опублик)"
    r"|^\W*(?:date|datum|fecha|data|дата)\W*$|发布|發布|公開|投稿"
)
_UPDATED = re.compile(r"updated?\b|modifi|edited|revised|aktualis|mis à jour|actualiz|обновл|更新")
_SEPARATOR = re.compile(r"[|•·,(\u2013—]|\s[-/]\s")
# What may stand before a date that has no label: a weekday, a time, a preposition.
_NO_LABEL = re.compile(
    r"(?:[\W\d]|\b(?:on|at|am|pm|vom|le|el|em|il|op|mon|tues?|wed|thu(?:rs?)?|fri|sat|sun"
    r"|[a-z]+(?:day|tag|di|dag)|mittwoch|dimanche)\b)*+"
)
_MOST_WORDS_AFTER = 8


def date_of(statements: Statements, bylines: Bylines, url: str) -> str:
    """As `YYYY-MM-DD` in the page's own time zone, from the first source that has a date."""
    for text in _stated(statements, url):
        if len(text) <= LONGEST_LINE and (date := date_in(text, bylines.language)):
            return date.iso
    return next(_shown(bylines), "")


def _stated(statements: Statements, url: str) -> Iterator[str]:
    yield from statements.texts([], ["datePublished"])
    yield from statements.texts(_META_NAMES, ["dateCreated"])
    yield from _IN_URL.findall(url)


def _shown(bylines: Bylines) -> Iterator[str]:
    """The dates that a reader would take for that of publication, the likeliest first."""
    for time in sorted(bylines.elements("time"), key=_rank):
        text = time.attr("datetime") or " ".join(bylines.texts_in(time))
        if date := _date_at(time, text, bylines):
            yield date.iso
    for text, element in bylines.below_heading:
        if (date := _date_at(element, text, bylines)) and _is_dateline(date):
            yield date.iso
    for element in bylines.elements(_DATELINES):
        if date := _date_at(element, " ".join(bylines.texts_in(element)), bylines):
            yield date.iso


def _rank(time: Element) -> tuple[bool, bool]:
    return not time.matches(_MARKED_PUBLISHED), not time.closest("article, main")


def _date_at(element: Element, text: str, bylines: Bylines) -> WrittenDate | None:
    """None for the date of an update, and for one that a sentence mentions."""
    date = date_in(text, bylines.language) if len(text) <= LONGEST_LINE else None
    if date is None or _is_update(element, date):
        return None
    sentence = sentence_around(element).lower()
    is_mention = sentence and not _PUBLISHED.search(sentence[:30])
    return None if is_mention else date


def _is_update(element: Element, date: WrittenDate) -> bool:
    if element.matches(_MARKED_UPDATED) and not element.matches(_MARKED_PUBLISHED):
        return True
    label, previous = date.before, element.previous_sibling
    if not label and previous is not None:
        label = previous.text.strip().lower()
    return _UPDATED.search(label[-20:]) is not None


def _is_dateline(date: WrittenDate) -> bool:
    """Whether the date stands by itself or is labelled as published, unlike `Version 2024.1.15`."""
    label = _SEPARATOR.split(date.before)[-1]
    if _PUBLISHED.search(label):
        return True
    return bool(_NO_LABEL.fullmatch(label)) and len(date.after.split()) <= _MOST_WORDS_AFTER
