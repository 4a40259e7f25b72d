"""Finds the part of a page that is its own. `docs/main-content.md` describes the method."""

from turbohtml import Element

from crawlkit.parsing.main_content.cleaning import (
    declared_main,
    remove_furniture,
    remove_permalinks,
)
from crawlkit.parsing.main_content.controls import remove_controls
from crawlkit.parsing.main_content.headline import Headline
from crawlkit.parsing.main_content.page import Page
from crawlkit.parsing.main_content.scoring import Verdict

__all__ = ["main_content"]

_ENOUGH = 150
"""With fewer letters than this left, the scores had too little to go by."""


def main_content(body: Element, title: str, root: Element | None = None) -> Element:
    """Prunes the tree in place, and returns the element that holds the content.

    `root` is an element that the user chose. It is only cleaned, and then returned.
    """
    remove_controls(root or body)
    if root:
        remove_furniture(root, is_content=True)
        remove_permalinks(root)
        return root
    headline = Headline(body, title)
    verdict = None if is_reference(body) else Verdict(Page(body, title, headline.element))
    if verdict and verdict.size >= _ENOUGH:
        content = verdict.prune()
    else:
        content = declared_main(body) or body
        remove_furniture(content, is_content=content != body)
    remove_permalinks(content)
    headline.restore(content)
    return content


def is_reference(body: Element) -> bool:
    """Whether the page belongs to a manual, in which lists of links are content too.

    A manual is made to be read from any folder, so it links to its other pages by relative paths.
    """
    head = body.parent[0] if body.parent else body
    if head.find("base", href=True):
        return False
    for link in head.select("link[rel=next], link[rel=prev], link[rel=index]"):
        if _is_relative(link.attr("href") or "/"):
            return True
    relative = others = 0
    for link in body.iter_elements("a"):
        if (target := link.attr("href")) and target[0] != "#":
            if _is_relative(target):
                relative += 1
            else:
                others += 1
            if abs(relative - others) > 10:
                break
    return relative > others


def _is_relative(target: str) -> bool:
    return target[0] != "/" and ":" not in target[:11] and "?" not in target
