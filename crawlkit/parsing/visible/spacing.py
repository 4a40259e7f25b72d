"""Parts the words of inline elements that a page lays out as boxes, with no space between them."""

import re

from turbohtml import Element, Text

_BOX = re.compile(r"display\s*:\s*(?:(block|list-item|table)|(?:inline-)?(flex|grid))", re.I)


def separate(root: Element, styled: list[Element]) -> None:
    """Style sheets are not read, but two links that touch are nearly always two items of a menu."""
    for element in styled:
        if box := _BOX.search(element.attr("style") or ""):
            children = [child for child in element if isinstance(child, Element)] if box[2] else []
            for item in (element, *children):
                item.insert_before(Text(" "))
                item.insert_after(Text(" "))
    for link in root.select("a + a"):
        before = link.previous_sibling
        if isinstance(before, Element) and _are_two_items(before, link):
            link.insert_before(Text(" "))


def _are_two_items(first: Element, second: Element) -> bool:
    """Editors split one link in two, and wikis line up footnote marks."""
    if first.attr("href") == second.attr("href"):
        return False
    return first.text[-1:].isalnum() and second.text[:1].isalnum()
