"""Who wrote a page."""

import itertools
import re
from collections.abc import Iterable, Iterator

from crawlkit.parsing.structured_data.bylines import Bylines, lines_in
from crawlkit.parsing.structured_data.statements import Statements, text_in

MAX_NAME_LENGTH = 100

_META_NAMES = (
    *("citation_author", "author", "article:author", "dc.creator", "dcterms.creator"),
    *("parsely-author", "sailthru.author"),
)
_BYLINES = "[class*=author i]:not([class*=authori i]), [class*=byline i]"
_AUTHOR_LINKS = "a[rel~=author], a[href*='/author/'], a[href*='/authors/'], a[class*=username i]"
_LEAD_IN = re.compile(r"(?i)^(?:(?:written |posted |words |story )?by|authors?\s*:)(?:[\s:]+|$)")
_AFTER_NAME = re.compile(
    r"(?i)(?:[|•·]|\s[-\u2013—/](?:\s|$)|\s(?:on|updated|published|posted)\b).*"
)
_NO_NAME = re.compile(r"(?i)^(?:https?:|/|www\.)|^(?:null|unknown)$|[{}<>]")
_LABEL = re.compile(
    r"(?i)\b(?:\d+|by|about|authors?|sign|log|login|more|all|follow|share|posts?|updated|published)\b"
    r"|[:?!]"
)
_MOST_WORDS = 6


def author_of(statements: Statements, bylines: Bylines) -> str:
    """The names of all its authors, from the first source that has any."""
    return next(filter(None, map(_joined, _sources(statements, bylines))), "")


def _sources(statements: Statements, bylines: Bylines) -> Iterator[Iterable[str]]:
    for values in statements.values("author"):
        yield map(text_in, values)
    yield from statements.meta(_META_NAMES)
    lines = bylines.below_heading
    for line, following in itertools.pairwise([*lines, ""]):
        if lead_in := _LEAD_IN.match(line):
            rest = line[lead_in.end() :] or following
            if not rest[:1].islower():  # As in "By continuing, you agree".
                yield _first_name([rest])
    for selector in _AUTHOR_LINKS, _BYLINES:
        for element in bylines.elements(selector):
            yield _first_name(lines_in(element)[:3])


def _first_name(lines: list[str]) -> list[str]:
    """Bylines also hold labels, dates, job titles and the initials that stand for a portrait."""
    for line in lines:
        name = _AFTER_NAME.sub("", _LEAD_IN.sub("", line)).strip()
        if len(name) > 2 and len(name.split()) <= _MOST_WORDS and not _LABEL.search(name):
            return [name]
    return []


def _joined(texts: Iterable[str]) -> str:
    names = (_LEAD_IN.sub("", text).strip(" ,") for text in texts if len(text) <= MAX_NAME_LENGTH)
    kept = dict.fromkeys(filter(_is_name, names))
    return ("; " if any("," in name for name in kept) else ", ").join(kept)


def _is_name(text: str) -> bool:
    return any(map(str.isalpha, text)) and not _NO_NAME.search(text)
