"""The HTML that a page holds for lesser browsers, in `noscript` and its like.

It is no text of the page, unless the page keeps its content there, beside an app that scripts draw.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from turbohtml import Element

from crawlkit.parsing.tree import holds_only_text, in_html_namespace, parse_tree

TAGS = ("noscript", "noframes", "noembed", "iframe")

_MAX_TRIED = 20
_HAS_TEXT = re.compile(r"(?<!<style)>\s*+[^<\s]|^\s*+[^<\s]")
_MAX_NOTICE, _MAX_BARE_NOTICE = 400, 120
_JAVASCRIPT = re.compile(r"java\s?script", re.IGNORECASE)
_SCRIPTS = re.compile(r"script|browser|(?<![.\w])js\b", re.IGNORECASE)
_REQUEST = re.compile(r"enabl|disabl|turn|requir|a[ck]tiv|support|without", re.IGNORECASE)


class Fallbacks(NamedTuple):
    """The HTML that was taken out of a page's fallback elements, to be parsed for its links."""

    noscript: str
    """What a browser without scripts uses."""
    unused: str
    """What no browser of today uses."""


def take(found: dict[str, list[Element]]) -> Fallbacks:
    """Empties the elements."""
    used: list[str] = []
    unused: list[str] = []
    for tag in TAGS:
        for element in found[tag]:
            # In SVG they nest and their text is unescaped, so a small page could yield a huge one.
            if in_html_namespace(element) and holds_only_text(element):
                is_used = tag == "noscript" and not element.closest("template")
                (used if is_used else unused).append(element.text)
                element.clear()
    # An iframe that is left open would hide all that follows.
    return Fallbacks("</iframe>".join(used), "</iframe>".join(unused))


def show_content(
    root: Element, noscripts: list[Element], text_of: Callable[[Element], str]
) -> bool:
    """Parses each `noscript` that has at least half as much to read as the rest. Says if any did.

    Others repeat an image, count a visit, or stand in for a widget.
    """
    with_text = [element for element in noscripts if _HAS_TEXT.search(element.text)]
    with_text.sort(key=lambda element: -len(element.text))
    page_length, any_shown = None, False
    for element in with_text[:_MAX_TRIED]:
        if not in_html_namespace(element) or element.closest("head, template"):
            continue
        body = parse_tree(f"<body>{_source(element)}").select_one("body")
        text = text_of(body) if body else ""
        if not (body and text) or _is_notice(text):
            continue
        if page_length is None:
            page_length = len(text_of(root))
        if 2 * len(text) > page_length:
            element.insert_before(Element("div", children=body.children))
            any_shown = True
    return any_shown


def _is_notice(text: str) -> bool:
    """Whether it only asks the reader to turn JavaScript on."""
    if len(text) < _MAX_BARE_NOTICE and _JAVASCRIPT.search(text):  # In any language.
        return True
    return len(text) < _MAX_NOTICE and bool(_SCRIPTS.search(text) and _REQUEST.search(text))


def _source(noscript: Element) -> str:
    """In the trees of extractors, its content may already be parsed."""
    return noscript.text if noscript.select_one("*") is None else noscript.inner_html
