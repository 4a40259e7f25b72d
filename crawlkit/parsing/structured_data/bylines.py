"""Finds where a page shows its own author and date to readers."""

import itertools
from collections.abc import Iterator
from functools import cached_property

import turbohtml
from turbohtml import Element, Node, Text

_MOST_CANDIDATES = 30
_NODES_AFTER_HEADING, _LINES_AFTER_HEADING = 150, 12
_LONGEST_LINE = 150
_UNSEEN = "script, style, noscript, template, svg, button, figcaption"
_OF_OTHER_PAGES = (
    "template, nav, aside, body > footer, figure, blockquote, [role=contentinfo], #comments, "
    ":is([class*=comment i], [class*=related i], [class*=review i], [class*=testimonial i], "
    "[class*=card i], [class*=widget-area i]):not(html, body, main, :has(h1))"
)


class Bylines:
    """The places to look in when the page states nothing for machines."""

    def __init__(self, tree: turbohtml.Document) -> None:
        self._tree = tree

    def elements(self, selector: str) -> Iterator[Element]:
        """The first matches, apart from those in comments, quotations and other pages' teasers."""
        for element in self._tree.select(selector)[:_MOST_CANDIDATES]:
            if element.tag not in ("html", "body") and not element.closest(_OF_OTHER_PAGES):
                yield element

    @cached_property
    def below_heading(self) -> list[str]:
        """The short pieces of text that follow the main heading."""
        heading = self._tree.select_one("h1:not(template *)")
        nodes = itertools.islice(heading.following if heading else (), _NODES_AFTER_HEADING)
        lines = itertools.islice(_lines(nodes), _LINES_AFTER_HEADING)
        return [line for line in lines if len(line) <= _LONGEST_LINE]


def lines_in(element: Element) -> list[str]:
    """The first pieces of text in an element, each from a node of its own."""
    return list(_lines(itertools.islice(element.descendants, 40)))


def _lines(nodes: Iterator[Node]) -> Iterator[str]:
    for node in nodes:
        if type(node) is Text and (words := node.data[: 10 * _LONGEST_LINE].split()):
            parent = node.parent
            if isinstance(parent, Element) and not parent.closest(_UNSEEN):
                yield " ".join(words)
