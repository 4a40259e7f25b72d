"""The query language. It has few operators, so that punctuation is nearly always just text."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from crawlstore.search.settings import FILTERS

MAX_CHARACTERS, MAX_TERMS = 1000, 50

_TERM = re.compile(
    r"""
    (?P<minus> -(?=[^\W\d]|")(?![A-Za-z](?!\S)) )?  # Not the start of --verbose, -m or -1.
    (?: (?P<prefix> [A-Za-z]\w* ) : (?![:/]) )?      # Not that of std::vector or https://.
    (?: " (?P<phrase> [^"]* ) (?P<closed> "? ) | (?P<word> \S* ) )
    """,
    re.VERBOSE,
)
_STRAIGHT_QUOTES = str.maketrans("“”„", '"""')
_OPERATORS = ("AND", "OR")


class QueryError(ValueError):
    """The message says what is wrong with the query, and what to write."""


class Term(NamedTuple):
    """A word or a phrase of a query."""

    text: str
    field: str = ""
    """A field or a filter; empty for any field."""
    loose: bool = False
    """Whether it may be several words of a script that puts no spaces between them."""


class ParsedQuery(NamedTuple):
    """A query as the terms that a page must and must not match."""

    wanted: list[list[Term]]
    """A page must match a term of each list."""
    unwanted: list[Term]
    unknown_fields: list[str]
    """Prefixes that name no field, and so were read as text."""


def parse(query: str, fields: Collection[str], has_words: Callable[[str], object]) -> ParsedQuery:
    if len(query) > MAX_CHARACTERS:
        raise QueryError(f"the query is longer than the limit of {MAX_CHARACTERS:,} characters.")
    query = query.encode(errors="replace").decode().translate(_STRAIGHT_QUOTES)
    matches = [match for match in _TERM.finditer(query) if match[0]]
    if len(matches) > MAX_TERMS:
        raise QueryError(f"the query has more than the limit of {MAX_TERMS} words and phrases.")
    parsed, operator, may_join = ParsedQuery([], [], []), "", False
    for match in matches:
        if match[0] in _OPERATORS:
            if operator or not (parsed.wanted or parsed.unwanted):
                raise _misplaced(match[0])
            operator = match[0]
            continue
        term = _term(match, fields, parsed.unknown_fields)
        if not has_words(term.text):
            if term.field:
                raise QueryError(f"{match['prefix']}: needs a word or a phrase right after it.")
            continue
        if operator == "OR" and (match["minus"] or not may_join):
            raise QueryError("OR cannot join a word that is excluded with -.")
        if match["minus"]:
            parsed.unwanted.append(term)
        elif operator == "OR":
            parsed.wanted[-1].append(term)
        else:
            parsed.wanted.append([term])
        operator, may_join = "", not match["minus"]
    if operator:
        raise _misplaced(operator)
    if parsed.unwanted and not parsed.wanted:
        raise QueryError("the query only excludes. Add a word, or put one with a - in quotes.")
    if not parsed.wanted:
        raise QueryError("the query has no word to search for.")
    return parsed


def _term(match: re.Match[str], fields: Collection[str], unknown: list[str]) -> Term:
    if match["closed"] == "":
        raise QueryError(f'the phrase that starts with "{match["phrase"][:30]} needs a closing ".')
    text, prefix = match["phrase"] or match["word"] or "", (match["prefix"] or "").lower()
    loose = not (match["phrase"] or match["minus"])
    if prefix in FILTERS or prefix in fields:
        if (match["word"] or "").startswith(("(", "[")):
            raise QueryError(f'{prefix}: takes one word, or a phrase as in {prefix}:"two words".')
        return Term(text, FILTERS.get(prefix, prefix), loose)
    if prefix and text[:1].isalpha():
        unknown.append(prefix)
    return Term(f"{prefix}:{text}" if prefix else text, loose=loose)


def _misplaced(operator: str) -> QueryError:
    return QueryError(f"{operator} needs a word on each side. To search for it, put it in quotes.")
