"""Prepares `br` elements. Markdown has a line break only between two lines of text."""

from collections.abc import Iterator

from turbohtml import Element, Node

from crawlkit.parsing.tree import BLOCKS, parent_of

_BLOCK_TAGS = frozenset(BLOCKS.split(", ")) | {"body"}


def move_out_of_inline_edges(line_breaks: list[Element]) -> None:
    """Makes `<b>a<br></b>` into `<b>a</b><br>`, and likewise at the start."""
    for line_break in reversed(line_breaks):
        while (parent := _inline_parent(line_break)) and not _first(line_break.next_siblings):
            parent.insert_after(line_break)
    for line_break in line_breaks:
        while (parent := _inline_parent(line_break)) and not _first(line_break.previous_siblings):
            parent.insert_before(line_break)


def end_paragraphs(line_breaks: list[Element]) -> None:
    """One that has no text on one side becomes the end of a paragraph."""
    for line_break in line_breaks:
        before, after = _first(line_break.previous_siblings), _first(line_break.next_siblings)
        while isinstance(after, Element) and not (_is_block(after) or after.tag == "img"):
            after = _first(iter(after))
        if any(side is None or _is_block(side) for side in (before, after)):
            line_break.tag = "p"


def _inline_parent(node: Node) -> Element | None:
    parent = parent_of(node)
    return None if parent is None or _is_block(parent) or parent.parent is None else parent


def _first(siblings: Iterator[Node]) -> Node | None:
    return next((node for node in siblings if isinstance(node, Element) or node.text.strip()), None)


def _is_block(node: Node) -> bool:
    return isinstance(node, Element) and node.tag in _BLOCK_TAGS
