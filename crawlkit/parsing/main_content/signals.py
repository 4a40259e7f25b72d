"""Describes each block of a page by signals, the names of which are the keys of the weights."""

from bisect import bisect
from collections.abc import Iterator

from turbohtml import Element, Node

from crawlkit.parsing.main_content.blocks import Block, Divider, ancestors_of, link_size, size_of
from crawlkit.parsing.main_content.controls import labelled_panels
from crawlkit.parsing.main_content.kinds import NO_KINDS, Kinds, kinds_of

_LINK_SHARES = 0.1, 0.4, 0.8
_LINKS = NO_KINDS, *(frozenset([f"{amount} links"]) for amount in ("some", "many", "only"))
_LEAD_SHARES = 0.3, 0.6, 0.85
_LEADS = "a minor lead", "a fair lead", "a major lead", "the only lead"
_BEFORE = [f"before {lead}" for lead in _LEADS]
_AFTER = [f"after {lead}" for lead in _LEADS]
_OWN_SIZES = 20, 50, 120, 400, 1500
_OWN = "own word", "own phrase", "own line", "own paragraph", "own paragraphs", "own pages"


class Page:
    """The blocks of a page, and its type: `article`, `thread`, `listing` or `other`."""

    def __init__(self, body: Element, title: str, headline: Element | None) -> None:
        self._with_headline: set[Node] = {headline, *headline.ancestors} if headline else set()
        mains = list(body.iter_elements("main")) or body.select("[role=main]")
        self._with_main = ancestors_of(mains).union(mains)
        landmarks = self._with_headline | self._with_main
        units = labelled_panels(body)
        divider = Divider(body, landmarks, units, NO_KINDS)
        if misnamed := _misnamed(divider):
            landmarks |= {misnamed, *misnamed.ancestors}
            divider = Divider(body, landmarks, units, NO_KINDS)
        is_thread = _is_thread(body, title, divider)
        if is_thread and divider.comments:
            divider = Divider(body, landmarks, units, frozenset(["comments"]))
        self.furniture = divider.furniture
        self.top = top = divider.top or Block(body, NO_KINDS, 0, 0, 0)
        self._with_code = ancestors_of(body.iter_elements("pre"))
        self._leads = {top}
        block = top
        while block.lead:
            self._leads.add(block := block.lead)
        self._core = block
        self.type = "thread" if is_thread else _type_of(top, divider.has_price)

    def children(self, parent: Block, known: Kinds) -> Iterator[tuple[Block, list[str], Kinds]]:
        """Each child, the signals for all that is in it, and the kinds that have counted so far.

        A kind counts once on the way down, since a `comment-body` lies in a `comment`.
        """
        lead = parent.lead if parent in self._leads else None
        with_headline = self._with_headline
        is_above = parent.element in with_headline and any(
            child.outer in with_headline for child in parent.children
        )
        has_main = parent.element in self._with_main and any(
            child.size > 200 and child.outer in self._with_main for child in parent.children
        )
        place: list[str] = []
        is_core, passed = parent is self._core, 0
        if lead:
            strength = bisect(_LEAD_SHARES, lead.prose / (parent.prose + 1))
            place = [_BEFORE[strength]]
        for child in parent.children:
            has_headline = child.outer in with_headline
            is_above = is_above and not has_headline
            if is_core:
                before = child.offset + passed
                passed += child.prose
                after = parent.own - child.offset + parent.prose - parent.own_prose - passed
                place = [
                    "at the core's start"
                    if before < 100
                    else "amid the core"
                    if after > 100
                    else "at the core's end"
                ]
            if child is lead:
                place = [_AFTER[strength]]
                if has_headline and 3 * child.prose > self.top.prose:
                    place.append("after the story")
            if (child is lead or has_headline) and 3 * child.prose > self.top.prose:
                yield child, [], known  # The names of a page's wrappers say nothing of its parts.
                continue
            kinds = (child.kinds | _LINKS[bisect(_LINK_SHARES, child.links / child.size)]) - known
            signals = [*kinds]
            if child is lead:
                signals.append("lead")
            else:
                signals += place
                if lead and "article" in lead.kinds and "article" not in child.kinds:
                    signals.append("beside an article")
            if has_main and child.outer not in self._with_main:
                signals.append("beside main")
            if has_headline:
                signals.append("with the headline")
            elif is_above:
                signals.append("above the headline")
            yield child, signals, known | kinds if kinds else known

    def own_signals(self, block: Block) -> list[str]:
        """The signals for a block's own text alone."""
        signals = [_OWN[bisect(_OWN_SIZES, block.own)]]
        if 2 * block.own_links > block.own:
            signals.append("own links")
        elif block.element.tag == "table" and block.element.find("th"):
            signals.append("own table")
        if block.children:
            signals.append("own text among blocks")
        if block.element in self._with_code and not block.children:
            signals.append("own code")
        if block is self._core:
            signals.append("own core")
        return signals


def _misnamed(divider: Divider) -> Element | None:
    """Furniture with most of the prose of a page that has little else, like a `text-with-menu`."""
    found, most = None, max(600, 3 * divider.top.prose if divider.top else 0)
    if most < 2000:
        for element in divider.furniture:
            if element.tag == "div" and (size := size_of(element.text)) > most:
                prose = size - 3 * link_size(element)
                if prose > most and kinds_of(element, "div").isdisjoint(["consent", "popup"]):
                    found, most = element, prose
    return found


def _type_of(top: Block, has_price: bool) -> str:
    is_long_article = top.run > max(1200, top.prose / 3)
    if is_long_article or (top.run > max(400, top.prose * 0.6) and not has_price):
        return "article"
    return "listing" if 4 * top.prose < top.size else "other"


def _is_thread(body: Element, title: str, divider: Divider) -> bool:
    """Whether the page is a discussion, in which comments are the content."""
    if divider.posts >= 4:
        return True
    if not (divider.top and divider.comments):
        return False
    if divider.top.run < 600 and divider.comments > 2 * divider.top.prose:
        return not (body.parent or body).select_one('meta[property="og:type"][content=article]')
    return "forum" in title.lower() or "thread" in kinds_of(body, "body")
