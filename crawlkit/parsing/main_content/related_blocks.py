"""Finds the blocks that are too short to score, and belong with blocks that stay."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest

from crawlkit.parsing.main_content.blocks import Block
from crawlkit.parsing.main_content.kinds import ASIDES
from crawlkit.parsing.main_content.page import PageLayout
from crawlkit.parsing.main_content.posts import short_posts

_LONGEST_LABELS = 200
_LONGEST_FACT = 100
_NO_FACTS = ASIDES | {"sharing", "form", "advert", "button", "shop controls", "overlay"}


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
