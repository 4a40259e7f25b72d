"""Parts the words of inline elements that a page lays out as boxes, with no space between them."""

import re

from turbohtml import Element, Text

_BOX = re.compile(r"display\s*:\s*(?:(block|list-item|table)|(?:inline-)?(flex|grid))", re.I)


def separate(root: Element, styled: list[Element]) -> None:
    """Style sheets are not read, but links or labels that touch are nearly always two items."""
    for element in styled:
        if (box := _BOX.search(element.attr("style") or "")) and not element.closest("pre"):
            children = [child for child in element if isinstance(child, Element)] if box[2] else []
            for item in (element, *children):
                item.insert_before(Text(" "))
                item.insert_after(Text(" "))
    for second in root.select("a + a, label + label, del + ins"):
        first = second.previous_sibling
        if isinstance(first, Element) and _are_two_items(first, second):
            second.insert_before(Text(" "))


def _are_two_items(first: Element, second: Element) -> bool:
    """Editors split one link in two, and wikis line up footnote marks."""
    if second.closest("pre") or (second.tag == "a" and first.attr("href") == second.attr("href")):
        return False
    return first.text[-1:].isalnum() and (second.tag == "ins" or second.text[:1].isalnum())
