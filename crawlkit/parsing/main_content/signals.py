"""Describes each block of a page by signals, the names of which are the keys of the weights."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import repeat

from crawlkit.parsing.main_content.blocks import Block
from crawlkit.parsing.main_content.kinds import NO_KINDS, Kinds
from crawlkit.parsing.main_content.page import PageLayout

_LINK_SHARES = 0.1, 0.4, 0.8
_LINKS = NO_KINDS, *(frozenset([f"{amount} links"]) for amount in ("some", "many", "only"))
_LEAD_SHARES = 0.3, 0.6, 0.85
_LEADS = "a minor lead", "a fair lead", "a major lead", "the only lead"
_OWN_SIZES = 20, 50, 120, 400, 1500
_OWN = "own word", "own phrase", "own line", "own paragraph", "own paragraphs", "own pages"
_CORE_EDGE = 100
_SMALLEST_MAIN = 200


def child_signals(
    page: PageLayout, parent: Block, known: Kinds
) -> Iterator[tuple[Block, list[str], Kinds]]:
    """Each child, the signals for all that is in it, and the kinds that have counted so far.

    A kind counts once on the way down, since a `comment-body` lies in a `comment`.
    """
    lead = parent.lead if parent in page.leads else None
    places: Iterable[list[str]] = repeat([])
    if parent is page.core:
        places = _places_in_core(parent)
    elif lead:
        places = _places_beside(lead, parent, page)
    is_above_headline = parent.element in page.with_headline and any(
        child.outer in page.with_headline for child in parent.children
    )
    has_main = parent.element in page.with_main and any(
        child.size > _SMALLEST_MAIN and child.outer in page.with_main for child in parent.children
    )
    for child, place in zip(parent.children, places, strict=False):
        if has_headline := child.outer in page.with_headline:
            is_above_headline = False
        if (child is lead or has_headline) and _is_major(child, page):
            yield child, [], known  # The names of a page's wrappers say nothing of its parts.
            continue
        kinds = child.kinds
        if child.links:
            kinds |= _LINKS[bisect(_LINK_SHARES, child.links / child.size)]
        if known:
            kinds -= known
        signals = [*kinds, *place]
        if has_main and child.outer not in page.with_main:
            signals.append("beside main")
        if is_above_headline:
            signals.append("above the headline")
        yield child, signals, known | kinds if kinds else known


def own_signals(page: PageLayout, block: Block) -> list[str]:
    """The signals for a block's own text alone."""
    signals = [_OWN[bisect(_OWN_SIZES, block.own)]]
    if 2 * block.own_links > block.own:
        signals.append("own links")
    elif block.element.tag == "table" and block.element.find("th"):
        signals.append("own table")
    if block.children:
        signals.append("own text among blocks")
    elif block.element in page.with_code:
        signals.append("own code")
    if block is page.core:
        signals.append("own core")
    return signals


def _places_in_core(core: Block) -> Iterator[list[str]]:
    total, passed = core.own + core.prose - core.own_prose, 0
    for child in core.children:
        before = child.offset + passed
        passed += child.prose
        if before < _CORE_EDGE:
            yield ["at the core's start"]
        elif total - before - child.prose > _CORE_EDGE:
            yield ["amid the core"]
        else:
            yield ["at the core's end"]


def _places_beside(lead: Block, parent: Block, page: PageLayout) -> Iterator[list[str]]:
    """The more of their parent's prose the lead has, the less its siblings are likely to matter."""
    strength = _LEADS[bisect(_LEAD_SHARES, lead.prose / (parent.prose + 1))]
    place = [f"before {strength}"]
    for child in parent.children:
        if child is lead:
            yield []
            place = [f"after {strength}"]
            if lead.outer in page.with_headline and _is_major(lead, page):
                place.append("after the story")
        elif "article" in lead.kinds and "article" not in child.kinds:
            yield [*place, "beside an article"]
        else:
            yield place


def _is_major(block: Block, page: PageLayout) -> bool:
    return 3 * block.prose > page.top.prose
