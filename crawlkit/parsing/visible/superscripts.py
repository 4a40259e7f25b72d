"""Marks superscripts and subscripts, which flat text would glue to their base: 10³ is not 103."""

import re

from turbohtml import Element, Node, Text

from crawlkit.parsing.tree import parent_of

_MAX_LENGTH = 40
"""A longer one is small print."""
_SIMPLE = re.compile(r"[-+\u2212]?\w+(?:\.\d+)?|\d*[-+\u2212]|\(.*\)")
_ORDINAL_ENDING = re.compile(r"st|nd|rd|th|e|er|re|ers|es|[eèé]me|[ao]s?|[ºª]", re.IGNORECASE)
_ABBREVIATION_ENDING = re.compile(r"me|lle|gr|er|re|o|os")


def mark(superscripts: list[Element], subscripts: list[Element]) -> None:
    """Inner ones come first, so that the outer one is judged by its whole text."""
    for element in reversed(subscripts):
        if text := _content(element):
            before, after = _character_before(element), _character_after(element)
            is_chemical = text.isdigit() and before.isalpha() and not after.isdigit()
            if not is_chemical:  # H2O is how people type it, and search for it.
                _prefix(element, "_", text)
    for element in reversed(superscripts):
        if not (text := _content(element)) or text.startswith("["):
            continue
        before = _character_before(element)
        if _is_footnote_mark(element):
            _enclose(element, "[", "]")
        elif not (
            (before.isdigit() and _ORDINAL_ENDING.fullmatch(text))
            or (before.isupper() and _ABBREVIATION_ENDING.fullmatch(text))
        ):
            _prefix(element, "^", text)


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
        _enclose(element, sign, " " if _character_after(element).isalnum() else "")
    else:
        _enclose(element, f"{sign}(", ")")


def _enclose(element: Element, opening: str, closing: str) -> None:
    if len(element) == 1 and type(element[0]) is Text:
        element.text = opening + element.text.strip() + closing
    else:
        element.insert(0, Text(opening))
        element.append(Text(closing))


def _character_before(element: Element) -> str:
    return _text(element.previous_sibling)[-1:]


def _character_after(element: Element) -> str:
    return _text(element.next_sibling)[:1]


def _text(node: Node | None) -> str:
    return "" if node is None else node.text
