"""Adds up the weights of each block's signals, and removes the text that scores below zero."""

from itertools import islice

from turbohtml import Element, Node, Text

from crawlkit.parsing.main_content.blocks import HEADINGS, LAYOUT, Block
from crawlkit.parsing.main_content.kinds import NO_KINDS, Kinds
from crawlkit.parsing.main_content.page import Page
from crawlkit.parsing.main_content.signals import child_signals, own_signals
from crawlkit.parsing.main_content.weights import PAGE_TYPES, WEIGHTS

_BY_TYPE = {
    page_type: {signal: weights[column] for signal, weights in WEIGHTS.items()}
    for column, page_type in enumerate(PAGE_TYPES)
}
_HOPELESS = -6
"""Nothing inside a block makes up for a lower score, so its parts are not looked at."""


class Verdict:
    """Which blocks of a page stay. The tree is unchanged until `prune`."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._weights = _BY_TYPE[page.type]
        self._kept: dict[Block, bool] = {}  # The value says whether its own text stays too.
        self._remove = _remove_with_heading if page.type == "article" else Element.extract
        self.size = 0
        """The number of letters that stay."""
        self._judge(page.top, 0, NO_KINDS)

    def prune(self) -> Element:
        """Returns the innermost element that holds all that stays."""
        for element in self._page.furniture:
            self._remove(element)
        block = self._page.top
        while not self._kept[block]:
            first, *others = filter(self._kept.__contains__, block.children)
            if others or first.outer.tag not in LAYOUT:
                break
            block = first
        self._prune(block)
        return block.outer

    def _judge(self, block: Block, score: float, known: Kinds) -> None:
        weight, size = self._weights.__getitem__, self.size
        keeps_own = block.own > 0 and sum(map(weight, own_signals(self._page, block)), score) > 0
        if keeps_own:
            self.size += block.own
        if block.children:
            for child, signals, kinds in child_signals(self._page, block, known):
                if (total := sum(map(weight, signals), score)) > _HOPELESS:
                    self._judge(child, total, kinds)
        if self.size > size:
            self._kept[block] = keeps_own

    def _prune(self, block: Block) -> None:
        if block.own and not self._kept[block]:
            children = {child.outer for child in block.children}
            for node in list(block.element):
                if node not in children and node.text.strip():
                    node.extract()
        for child in block.children:
            if child in self._kept:
                self._prune(child)
            else:
                self._remove(child.outer)


def _remove_with_heading(element: Element) -> None:
    """A heading goes too if nothing else lies under it, like "Related stories"."""
    before = next(filter(_has_content, islice(element.previous_siblings, 8)), None)
    if isinstance(before, Element) and before.tag in HEADINGS and before.tag != "h1":
        after = next(filter(_has_content, element.next_siblings), None)
        if not after or (
            isinstance(after, Element) and after.tag in HEADINGS and after.tag <= before.tag
        ):
            before.extract()
    element.extract()


def _has_content(node: Node) -> bool:
    return type(node) is Element or (type(node) is Text and not node.data.isspace())
