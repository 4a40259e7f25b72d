"""Adds up the weights of each block's signals, and removes the text that scores below zero."""

from turbohtml import Element, Node

from crawlkit.parsing.main_content.blocks import HEADINGS, LAYOUT, Block
from crawlkit.parsing.main_content.kinds import NO_KINDS, Kinds
from crawlkit.parsing.main_content.nodes import MAIN, nearest
from crawlkit.parsing.main_content.page import PageLayout
from crawlkit.parsing.main_content.related_blocks import is_offer, related_blocks
from crawlkit.parsing.main_content.signals import child_signals, own_signals
from crawlkit.parsing.main_content.weights import PAGE_TYPES, WEIGHTS

_BY_TYPE = {
    page_type: {signal: round(10 * weights[column]) for signal, weights in WEIGHTS.items()}
    for column, page_type in enumerate(PAGE_TYPES)
}
"""In tenths, since a sum of floats would depend on the order of a set."""
_HOPELESS = -60
"""Nothing inside a block makes up for a lower score, so its parts are not looked at."""


class BlockSelection:
    """Which blocks of a page stay. The tree is unchanged until `prune`."""

    def __init__(self, page: PageLayout) -> None:
        self._page = page
        self._weights = _BY_TYPE[page.type]
        self._kept: dict[Block, bool] = {}  # The value says whether its own text stays too.
        self._remove = _remove_with_heading if page.type == "article" else Element.extract
        self.size = 0
        """The number of letters that stay."""
        self._judge(page.top, 0, NO_KINDS)

    def prune(self) -> Element:
        """Returns the innermost element that holds all that stays."""
        for element in self._page.boilerplate:
            self._remove(element)
        block = self._page.top
        while not self._kept[block]:
            first, *others = filter(self._kept.__contains__, block.children)
            if others or first.outer.tag not in LAYOUT or self._has_picture(block, first):
                break
            block = first
        self._prune(block)
        return block.outer

    def _judge(self, block: Block, score: int, known: Kinds) -> None:
        page, weight, size = self._page, self._weights.__getitem__, self.size
        keeps_own = block.own > 0 and (
            sum(map(weight, own_signals(page, block)), score) > 0 or is_offer(page, block)
        )
        if keeps_own:
            self.size += block.own
        if block.children:
            for child, signals, kinds in child_signals(page, block, known):
                if (total := sum(map(weight, signals), score)) > _HOPELESS:
                    self._judge(child, total, kinds)
        if self.size > size:
            self._kept[block] = keeps_own
            if self.size - size < block.size and block.children:
                for path in related_blocks(page, block, self._kept):
                    self._keep(path)

    def _keep(self, path: list[Block]) -> None:
        """Keeps all of the last block. The others are the way down to it."""
        *above, last = path
        for block in above:
            self._kept.setdefault(block, False)
        if not self._kept.get(last):
            self._kept[last] = True
            self.size += last.own
        for child in last.children:
            self._keep([child])

    def _has_picture(self, block: Block, text: Block) -> bool:
        """Whether a picture beside the only child that stays belongs to the content too."""
        with_headline = self._page.with_headline
        is_in_main = block.element.closest(MAIN) is not None
        if not is_in_main and block.element not in with_headline:
            return False
        children = {child.outer for child in block.children}
        is_below_headline = False
        for node in block.element:
            if node == text.outer:
                is_below_headline = False
            elif node in with_headline:
                is_below_headline = True
            elif (is_in_main or is_below_headline) and node not in children and _is_picture(node):
                return True
        return False

    def _prune(self, block: Block) -> None:
        if block.own and not self._kept[block]:
            children = {child.outer for child in block.children}
            pictures = self._page.pictures
            for node in list(block.element):
                if node not in children and node.text.strip() and node not in pictures:
                    node.extract()
        for child in block.children:
            if child in self._kept:
                self._prune(child)
            else:
                self._remove(child.outer)


def _remove_with_heading(element: Element) -> None:
    """A heading goes too if nothing else lies under it, like "Related stories"."""
    before = nearest(element.previous_siblings)
    if isinstance(before, Element) and before.tag in HEADINGS and before.tag != "h1":
        after = nearest(element.next_siblings)
        if not after or (
            isinstance(after, Element) and after.tag in HEADINGS and after.tag <= before.tag
        ):
            before.extract()
    element.extract()


def _is_picture(node: Node) -> bool:
    return type(node) is Element and any(node.iter_elements("img", True))
