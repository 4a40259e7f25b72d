"""Marks superscripts and subscripts, which flat text would glue to their base: 10³ is not 103."""

import itertools
import re

from turbohtml import Element, Text

from crawlkit.parsing.tree import holds_only_text, parent_of

_MAX_LENGTH = 40
"""A longer one is small print."""
_SIMPLE = re.compile(r"[-+\u2212]?\w+(?:\.\d+)?|\d*[-+\u2212]|\(.*\)")
_ORDINAL_ENDING = re.compile(r"st|nd|rd|th|e|er|re|ers|es|[eèé]me|[ao]s?|[ºª]", re.IGNORECASE)
_ABBREVIATION_ENDING = re.compile(r"me|lle|gr|er|re|o|os")
_SIGNS = {"TM": "\u2122", "SM": "\u2120"}
_SLASHES = ("/", "\u2044")
_CHEMICAL_SYMBOL = re.compile(r"(?:[A-Z][a-z]?|[)\]])$")
_CURRENCY = re.compile(r"[$£¥€₹]|\b(?:USD|EUR|GBP|CHF|kr|zł|Kč|lei)\b")
_AMOUNT = re.compile(rf"(?P<currency>{_CURRENCY.pattern})?\s?\d[\d.,]*$")
_CENTS = re.compile(rf"[.,]?\d\d\s?(?:{_CURRENCY.pattern})?")


def mark(superscripts: list[Element], subscripts: list[Element]) -> None:
    """Inner ones come first, so that the outer one is judged by its whole text."""
    for element in reversed(subscripts):
        if (text := _content(element)) and not _is_plain_subscript(element, text):
            _prefix(element, "_", text)
    for element in reversed(superscripts):
        if (text := _content(element)) and not text.startswith("["):
            _mark_superscript(element, text)


def _is_plain_subscript(element: Element, text: str) -> bool:
    """People type and search for H2O and 1/2."""
    before = _text_before(element)
    is_chemical = _CHEMICAL_SYMBOL.search(before) and not _text_after(element)[:1].isdigit()
    return text.isdigit() and bool(is_chemical or before.endswith(_SLASHES))


def _mark_superscript(element: Element, text: str) -> None:
    before, after = _text_before(element), _text_after(element)
    follows_digit = before[-1:].isdigit()
    if _is_footnote_mark(element):
        _enclose(element, "[", "]")
    elif text in _SIGNS:
        element.text = _SIGNS[text]
    elif text.isdigit() and after in _SLASHES:  # A fraction.
        _enclose(element, " " * follows_digit, "")
    elif _CENTS.fullmatch(text) and _is_price(before, text, after):
        _enclose(element, "." * (follows_digit and text[0].isdigit()), "")
    elif not (
        (follows_digit and _ORDINAL_ENDING.fullmatch(text))
        or (before[-1:].isupper() and _ABBREVIATION_ENDING.fullmatch(text))
    ):
        _prefix(element, "^", text)


def _is_price(before: str, cents: str, after: str) -> bool:
    if not (amount := _AMOUNT.search(before)):
        return False
    has_separator = not (before[-1].isdigit() and cents[0].isdigit())
    return has_separator or bool(amount["currency"] or _CURRENCY.search(cents + after[:4]))


def _content(element: Element) -> str:
    """Empty for signs such as ® and †, which cannot be mistaken for a part of their base."""
    text = element.text.strip()
    return text if len(text) <= _MAX_LENGTH and any(map(str.isalnum, text)) else ""


def _is_footnote_mark(element: Element) -> bool:
    link = element.find("a")
    if link is None and element.previous_sibling is None and element.next_sibling is None:
        link = parent_of(element)
    if link is None or "#" not in (link.attr("href") or ""):
        return False
    return link.text.strip() == element.text.strip()


def _prefix(element: Element, sign: str, text: str) -> None:
    if _SIMPLE.fullmatch(text):
        _enclose(element, sign, " " if _text_after(element)[:1].isalnum() else "")
    else:
        _enclose(element, f"{sign}(", ")")


def _enclose(element: Element, opening: str, closing: str) -> None:
    if holds_only_text(element):
        element.text = opening + element.text.strip() + closing
    else:
        element.insert(0, Text(opening))
        element.append(Text(closing))


def _text_before(element: Element) -> str:
    """A price's sign and its amount may each have an element."""
    nodes = list(itertools.islice(element.previous_siblings, 2))
    return "".join(node.text[-20:] for node in reversed(nodes))


def _text_after(element: Element) -> str:
    return node.text[:20] if (node := element.next_sibling) else ""
