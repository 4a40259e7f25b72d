"""Finds the blocks that are too short to score, and belong with blocks that stay."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest

from turbohtml import Element

from crawlkit.parsing.main_content.blocks import Block
from crawlkit.parsing.main_content.kinds import ASIDES
from crawlkit.parsing.main_content.nodes import link_size, size_of
from crawlkit.parsing.main_content.page import PageLayout

_LONGEST_LABELS = 200
_LONGEST_FACT = 100
_NO_FACTS = ASIDES | {"sharing", "form", "advert", "button", "shop controls", "overlay"}
_POSTS = frozenset(["thread", "comments", "story", "article"])

Shape = tuple[str, ...]


def related_blocks(
    page: PageLayout, parent: Block, kept: Mapping[Block, bool]
) -> list[list[Block]]:
    """The short posts, labels and product facts to keep, each as a path from a child of `parent`.

    `kept` says of each block whether its own text stays.
    """
    found = [*short_posts(parent, kept), *([label] for label in _labels(page, parent, kept))]
    if is_offer(page, parent):
        found += ([child] for child in parent.children if _is_fact(child))
    return found


def is_offer(page: PageLayout, block: Block) -> bool:
    """Whether a block has the headline and a price. Its short lines are a product's facts."""
    return block.element in page.with_headline and any(
        "price" in child.kinds and child.size < _LONGEST_FACT for child in block.children
    )


def _is_fact(block: Block) -> bool:
    is_short = block.size < _LONGEST_FACT and not block.children
    return is_short and block.links < 0.8 * block.size and block.kinds.isdisjoint(_NO_FACTS)


def _labels(page: PageLayout, parent: Block, kept: Mapping[Block, bool]) -> Iterator[Block]:
    """The buttons and rows of tabs that were dropped, though what follows them stays."""
    for child, following in zip_longest(parent.children, parent.children[1:]):
        if child not in kept and child.size < _LONGEST_LABELS:
            is_label = "tabs" in child.kinds or child.element in page.with_label
            if is_label and (following in kept or kept[parent]):
                yield child


def short_posts(parent: Block, kept: Mapping[Block, bool]) -> Iterator[list[Block]]:
    """For each such child, the way down to its text. `kept` says whose own text stays."""
    named = [child for child in parent.children if not child.kinds.isdisjoint(_POSTS)]
    if len(named) < 2:
        return
    by_shape: dict[Shape, list[Block]] = {}
    for child in named:
        by_shape.setdefault(_shape(child.outer), []).append(child)
    for posts in by_shape.values():
        if len(posts) < 2 or kept.keys().isdisjoint(posts):
            continue
        texts = {post: _longest_text(post, kept) for post in posts}
        if all(texts.values()):
            continue
        shapes = {_shape(_with_class(text)) for text in texts.values() if text}
        for post, text in texts.items():
            if shapes and not text and (path := _way_to(shapes, post)):
                yield path


def _shape(element: Element) -> Shape:
    """The tag and the first class. Later classes tell a post's number or state."""
    return element.tag, *(element.attr("class") or "").split(maxsplit=1)[:1]


def _longest_text(post: Block, kept: Mapping[Block, bool]) -> Block | None:
    blocks = [post] if post in kept else []
    for block in blocks:
        blocks.extend(filter(kept.__contains__, block.children))
    texts = (block for block in blocks if kept[block] and block.own_prose)
    return max(texts, key=lambda block: block.own_prose, default=None)


def _with_class(block: Block) -> Element:
    """The innermost of a block's wrappers that has a class."""
    element = block.element
    while element != block.outer and not element.attr("class"):
        if not isinstance(parent := element.parent, Element):
            break
        element = parent
    return element


def _way_to(shapes: set[Shape], block: Block) -> list[Block]:
    """The blocks down to the first that is, or holds undivided, a text of one of these shapes."""
    for child in block.children:
        if path := _way_to(shapes, child):
            return [block, *path]
    tags = {shape[0] for shape in shapes}
    elements = [_with_class(block)] if block.children else block.outer.iter_elements(tags, True)
    for element in elements:
        if _shape(element) in shapes and 2 * link_size(element) < size_of(element.text):
            return [block]
    return []
