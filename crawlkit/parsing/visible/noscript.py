"""Shows the content of pages that keep it in a `noscript`, beside an app that scripts draw."""

import re
from collections.abc import Callable

from turbohtml import Element

from crawlkit.parsing.tree import is_html, parse_tree

_MAX_NOTICE = 400
"""A shorter text that speaks of JavaScript only asks the reader to turn it on."""
_MAX_TRIED = 20

_NOTICE = re.compile(r"java\s?script|\bjs\b", re.IGNORECASE)
_HAS_TEXT = re.compile(r"(?<!<style)>\s*+[^<\s]|^\s*+[^<\s]")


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
        if not is_html(element) or element.closest("head, template"):
            continue
        body = parse_tree(f"<body>{_source(element)}").select_one("body")
        text = text_of(body) if body else ""
        if not (body and text) or (len(text) < _MAX_NOTICE and _NOTICE.search(text)):
            continue
        if page_length is None:
            page_length = len(text_of(root))
        if 2 * len(text) > page_length:
            element.insert_before(Element("div", children=body.children))
            any_shown = True
    return any_shown


def _source(noscript: Element) -> str:
    """In the trees of extractors, its content may already be parsed."""
    return noscript.text if noscript.select_one("*") is None else noscript.inner_html
