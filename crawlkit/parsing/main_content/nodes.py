"""Measures the text of nodes, and tells how they lie among their neighbours."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from turbohtml import Element, Node, Text

from crawlkit.parsing.text import tidy

MAIN = "main, article, [role=main]"
"""A selector of the elements that declare content."""

_CJK = re.compile("[\u2e80-\ud7af]")
_NEIGHBOURS = 8


def size_of(text: str) -> int:
    """About the length without indentation. A CJK character says as much as three letters."""
    size = len(text := text.strip())
    if "\n" in text:  # Quicker than collapsing the spaces, which are a sixth of ordinary text.
        size = (size - text.count(" ") - text.count("\n") - text.count("\t")) * 6 // 5
    if not text.isascii() and _CJK.search(text, 0, 20):
        size += len(text.encode(errors="replace")) - len(text)
    return size


def link_size(element: Element) -> int:
    if links := element.select("a[href]"):
        return size_of("".join([link.text.strip() for link in links]))
    return size_of(element.text) if element.tag == "a" and element.matches("[href]") else 0


def has_few_links(element: Element, size: int) -> bool:
    """Whether less than a third of the text is links. A long menu is not read to its end."""
    room = size // 3
    for link in element.iter_elements("a"):
        room -= size_of(link.text)
        if room < 0:
            return False
    return True


def ancestors_of(nodes: Iterable[Node]) -> set[Node]:
    ancestors: set[Node] = set()
    for node in nodes:
        parent = node.parent
        while parent is not None and parent not in ancestors:
            ancestors.add(parent)
            parent = parent.parent
    return ancestors


def nearest(siblings: Iterator[Node]) -> Node | None:
    """The first that is neither white space nor a comment."""
    for node in islice(siblings, _NEIGHBOURS):
        if type(node) is Element or (type(node) is Text and not node.data.isspace()):
            return node
    return None


def is_in_sentence(element: Element) -> bool:
    before, after = _plain_text(element.previous_sibling), _plain_text(element.next_sibling)
    if before and after:
        return True
    is_joined = bool(after) or before[-1:].isalpha()
    return is_joined and element.parent is not None and element.parent.matches("p, li, td, dd")


def _plain_text(node: Node | None) -> str:
    return node.data.strip() if type(node) is Text else ""


def remove_unless_all(root: Element, elements: list[Element]) -> None:
    """Removes the elements, unless no text would be left."""
    removed = set(elements)
    open_elements = [iter(root)] if removed else []
    while open_elements:
        node = next(open_elements[-1], None)
        if node is None:
            open_elements.pop()
        elif type(node) is Element and node not in removed:
            open_elements.append(iter(node))
        elif type(node) is Text and _is_visible(node.data):
            for element in elements:
                element.extract()
            return


def has_text(element: Element) -> bool:
    return any(map(_is_visible, element.stripped_strings))


def _is_visible(text: str) -> bool:
    return not text.isspace() and bool(tidy(text))
