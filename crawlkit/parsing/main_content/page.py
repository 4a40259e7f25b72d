"""Finds a page's blocks, the way to its longest run of prose, and the type of page that it is."""

from turbohtml import Element, Node

from crawlkit.parsing.main_content.blocks import Divider
from crawlkit.parsing.main_content.boilerplate import Names
from crawlkit.parsing.main_content.controls import labelled_panels
from crawlkit.parsing.main_content.headline import Headline
from crawlkit.parsing.main_content.kinds import NO_KINDS, kinds_of
from crawlkit.parsing.main_content.nodes import ancestors_of, link_size, size_of

_SHORT_ARTICLE = 400
_LONG_ARTICLE = 1200
_LITTLE_PROSE = 600
_POSTS = 4
_SIDEBARS = 5


class PageLayout:
    """What the signals of all blocks refer to. Making one does not change the tree."""

    def __init__(self, body: Element, title: str, headline: Headline) -> None:
        found: dict[str, list[Element]] = {"main": [], "pre": [], "button": []}
        for element in body.iter_elements(found):
            found[element.tag].append(element)
        mains, buttons = found["main"] or body.select("[role=main]"), found["button"]
        self.with_main = ancestors_of(mains).union(mains)
        heading = headline.element
        self.with_headline: set[Node] = {heading, *heading.ancestors} if heading else set()
        self.with_code = ancestors_of(found["pre"])
        self.with_label = ancestors_of(buttons).union(buttons)
        """The buttons that are left label a panel."""

        landmarks = self.with_headline | self.with_main
        names = Names(headline.subject)
        units = labelled_panels(body, buttons, self.with_code)
        divider = Divider(body, names, landmarks, units, NO_KINDS)
        if misnamed := _misnamed(divider):
            landmarks |= {misnamed, *misnamed.ancestors}
            divider = Divider(body, names, landmarks, units, NO_KINDS)
        self.type = "thread" if _is_thread(body, title, divider) else _type_of(divider)
        if self.type == "thread" and divider.comments:
            divider = Divider(body, names, landmarks, units, frozenset(["comments"]))
        self.boilerplate = divider.boilerplate
        self.pictures = divider.pictures
        self.top = block = divider.top

        self.leads = {block}
        while block.lead:
            self.leads.add(block := block.lead)
        self.core = block
        """The block with the longest run of prose. The `leads` are the way down to it."""


def _misnamed(divider: Divider) -> Element | None:
    """A margin with most of the prose of a page that has little else, like a `text-and-menu`."""
    if divider.top.prose > _LITTLE_PROSE:
        return None
    found, most = None, max(_LITTLE_PROSE, 3 * divider.top.prose)
    for element in divider.boilerplate + divider.sidebars[-_SIDEBARS:]:
        if element.tag == "div" and (size := size_of(element.text)) > most:
            prose = size - 3 * link_size(element)
            if prose > most and kinds_of(element, "div").isdisjoint(["consent", "popup"]):
                found, most = element, prose
    return found


def _is_thread(body: Element, title: str, divider: Divider) -> bool:
    """Whether the page is a discussion, in which comments are the content."""
    if divider.posts < _POSTS and not divider.comments:
        return False
    if "forum" in title.lower() or "thread" in kinds_of(body, "body"):
        return True
    is_short = divider.top.run < _LONG_ARTICLE
    if (body.parent or body).select_one('meta[property="og:type"][content=article]'):
        return is_short and divider.posts >= _POSTS
    return divider.posts >= _POSTS or (is_short and divider.comments > 2 * divider.top.prose)


def _type_of(divider: Divider) -> str:
    top = divider.top
    if top.run > max(_LONG_ARTICLE, top.prose / 3):
        return "article"
    if top.run > max(_SHORT_ARTICLE, top.prose * 0.6) and not divider.has_price:
        return "article"
    return "listing" if 4 * top.prose < top.size else "other"
