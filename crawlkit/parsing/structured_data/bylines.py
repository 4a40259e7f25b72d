"""Finds where a page shows its own author and date to readers."""

import itertools
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from turbohtml import Element, Node, Text

from crawlkit.parsing.visible import UNSEEN, hidden

LONGEST_LINE = 150

_MOST_CANDIDATES = 30
_NODES_AFTER_HEADING, _LINES_AFTER_HEADING = 150, 12
_NO_BYLINE = f"script, style, noscript, svg, button, figcaption, {UNSEEN}"
_SITE_HEADER = (
    "[role=banner], header:not(article *, main *, section *, [class*=post i], [class*=entry i])"
)
_ABOUT_OTHER_THINGS = (
    "template, nav, aside, body > footer, figure, blockquote, [role=contentinfo], "
    "#comments, :is([class*=comment i], [id*=comment i], [class*=related i], [class*=review i], "
    f"[class*=testimonial i], [class*=card i], [class*=widget-area i], {_SITE_HEADER})"
    ":not(html, body, main, :has(h1))"
)
_SENTENCE_END = re.compile(r"[a-zà-ÿа-я\d)][.!?]$")
_SHORTEST_SENTENCE = 5


class Line(NamedTuple):
    """The text of one node, and the element that holds it."""

    text: str
    element: Element


class Bylines:
    """The places to look in when the page states nothing for machines."""

    def __init__(self, root: Element) -> None:
        self._root, self._visibility = root, hidden.Visibility(root)
        self.language = (root.attr("lang") or "").strip().lower().replace("_", "-")

    def elements(self, selector: str) -> Iterator[Element]:
        """The first matches that a reader sees, apart from those in comments and teasers."""
        return filter(self.is_about_page, self._root.select(selector)[:_MOST_CANDIDATES])

    def is_about_page(self, element: Element) -> bool:
        if element.tag in ("html", "body") or element.closest(_ABOUT_OTHER_THINGS):
            return False
        return not self._visibility.hides(element)

    @cached_property
    def below_heading(self) -> list[Line]:
        """The short pieces of text that follow the main heading."""
        heading = self._root.select_one("h1:not(template *)")
        nodes = itertools.islice(heading.following if heading else (), _NODES_AFTER_HEADING)
        lines = itertools.islice(self._lines(nodes), _LINES_AFTER_HEADING)
        return [line for line in lines if len(line.text) <= LONGEST_LINE]

    def texts_in(self, element: Element) -> list[str]:
        """The first pieces of text in an element, each from a node of its own."""
        return [line.text for line in self._lines(itertools.islice(element.descendants, 40))]

    def _lines(self, nodes: Iterator[Node]) -> Iterator[Line]:
        for node in nodes:
            if type(node) is Text and (words := node.data[: 10 * LONGEST_LINE].split()):
                parent = node.parent
                if isinstance(parent, Element) and self._is_read(parent):
                    yield Line(" ".join(words), parent)

    def _is_read(self, element: Element) -> bool:
        return not (element.closest(_NO_BYLINE) or self._visibility.hides(element))


def sentence_around(element: Element) -> str:
    """The text of its paragraph if that is running text, which a byline seldom is."""
    paragraph = element.closest("p")
    text = paragraph.text.strip() if paragraph else ""
    is_long = len(text.split(maxsplit=_SHORTEST_SENTENCE)) >= _SHORTEST_SENTENCE
    return text if is_long and _SENTENCE_END.search(text[-2:]) else ""
