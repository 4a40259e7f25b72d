"""Who wrote a page."""

import itertools
import re
from collections.abc import Iterable, Iterator

from turbohtml import Element

from crawlkit.parsing.structured_data.bylines import LONGEST_LINE, Bylines, sentence_around
from crawlkit.parsing.structured_data.statements import Statements, text_in
from crawlkit.parsing.tree import parent_of

MAX_NAME_LENGTH = 100

_META_NAMES = (
    *("citation_author", "author", "article:author", "dc.creator", "dcterms.creator"),
    *("parsely-author", "sailthru.author"),
)
_BYLINES = "[class*=author i]:not([class*=authori i]), [class*=byline i]"
_AUTHOR_LINKS = "a[rel~=author], a[href*='/author/'], a[href*='/authors/']"
_USER_LINKS = "a[class*=username i]"
_LEAD_IN = re.compile(
    r"(?i)^(?:(?:(?:written |posted |words |story )?by|geschrieben von|écrit par|escrito por"
    r"|scritto da|geschreven door)(?:[\s:]+|$)"
    r"|(?:authors?|autor(?:in|a|e|en|es)?|auteure?s?|авторы?|作者|著者|작성자)\s*[:\uff1a]\s*"
    # These are also first names, so a whole name must follow.
    r"|(?P<preposition>von|par|por)(?::\s*|\s+(?=\S+\s+\S)|$))"
)
_LOWER_CASE_IN_NAMES = re.compile(
    r"and|und|et|the|of|for|v[ao]n|d[aeiou][lnrs]?|l[ae]|bin|al|zu|[ey]"
)
_OTHER_ROLE = re.compile(r"(?i)review|edit|check|verif|photo|illustrat|translat")
_DAY_OF_WEEK = re.compile(r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day")
_AFTER_NAME = re.compile(
    r"(?i)(?:[|•·]|\s[-\u2013—/](?:\s|$)|\s(?:on|updated|published|posted)\b).*"
)
_NO_NAME = re.compile(r"(?i)^(?:https?:|/|www\.)|^(?:null|unknown)$|[{}<>]")
_LABEL = re.compile(
    r"(?i)\b(?:\d+|by|about|authors?|sign|log|login|more|all|follow|share|posts?|updated|published)\b"
    r"|[:?!]"
)
_MOST_WORDS = 7
_LEVELS_OF_A_LINE, _MOST_LINKS = 2, 20


def author_of(statements: Statements, bylines: Bylines) -> str:
    """The names of all its authors, from the first source that has any."""
    return next(filter(None, map(_joined, _sources(statements, bylines))), "")


def _sources(statements: Statements, bylines: Bylines) -> Iterator[Iterable[str]]:
    for values in statements.values("author"):
        yield map(text_in, values)
    yield from statements.meta(_META_NAMES)
    yield from _after_lead_ins(bylines)
    for link in bylines.elements(f"{_AUTHOR_LINKS}, {_USER_LINKS}"):
        yield _linked_names(link, bylines)
    for element in bylines.elements(_BYLINES):
        yield _first_name(bylines.texts_in(element)[:3])


def _after_lead_ins(bylines: Bylines) -> Iterator[list[str]]:
    """The names after "By" and its like, in the lines below the heading."""
    for line, following in itertools.zip_longest(bylines.below_heading, bylines.below_heading[1:]):
        lead_in = _LEAD_IN.match(line.text)
        if not lead_in or (lead_in["preposition"] and bylines.language.startswith("en")):
            continue
        rest = line.text[lead_in.end() :]
        if not rest and following:
            rest = following.text
            if link := following.element.closest(_AUTHOR_LINKS):
                yield _linked_names(link, bylines)
        if not _is_prose(rest, line.element):
            yield _first_name([rest])


def _is_prose(rest: str, element: Element) -> bool:
    """As in "By continuing, you agree" and "By Friday the bridge was closed"."""
    name = _AFTER_NAME.sub("", rest).partition(",")[0].strip()
    words = [word for word in name.split() if word.islower()]
    if not all(map(_LOWER_CASE_IN_NAMES.fullmatch, words)) or _DAY_OF_WEEK.fullmatch(name):
        return True
    sentence = sentence_around(element).split()
    return 2 * sum(map(str.islower, sentence)) > len(sentence)


def _linked_names(first: Element, bylines: Bylines) -> list[str]:
    """The name in a link, and those of the other authors who are linked in the same short line."""
    links, holder = [first], parent_of(first)
    for _ in range(_LEVELS_OF_A_LINE):
        line = " ".join(holder.stripped_strings) if holder else ""
        if holder is None or len(line) > LONGEST_LINE or _OTHER_ROLE.search(line):
            break
        links += filter(bylines.is_about_page, holder.select(_AUTHOR_LINKS)[:_MOST_LINKS])
        holder = parent_of(holder)
    texts = (bylines.texts_in(link)[:3] for link in dict.fromkeys(links))
    return [name for lines in texts for name in _first_name(lines)]


def _first_name(lines: list[str]) -> list[str]:
    """Bylines also hold labels, dates, job titles and the initials that stand for a portrait."""
    for line in lines:
        name = _AFTER_NAME.sub("", _LEAD_IN.sub("", line)).strip()
        is_initials = len(name) <= 2 and name.lower() != name.upper()  # Unlike 王明.
        if (
            len(name) > 1
            and not is_initials
            and len(name.split()) <= _MOST_WORDS
            and not _LABEL.search(name)
        ):
            return [name]
    return []


def _joined(texts: Iterable[str]) -> str:
    names = (_LEAD_IN.sub("", text).strip(" ,") for text in texts if len(text) <= MAX_NAME_LENGTH)
    kept = dict.fromkeys(filter(_is_name, names))
    return ("; " if any("," in name for name in kept) else ", ").join(kept)


def _is_name(text: str) -> bool:
    return any(map(str.isalpha, text)) and not _NO_NAME.search(text)
