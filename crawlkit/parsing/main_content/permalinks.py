"""Removes the links that serve a place in the page, and are no part of its text."""

from turbohtml import Element

from crawlkit.parsing.headings import PERMALINK_MARKS
from crawlkit.parsing.main_content.nodes import is_in_sentence, remove_unless_all

_MARKS = frozenset(PERMALINK_MARKS)
_RUNNING_TEXT = "p, li, td, dt, dd, h1, h2, h3, h4, h5, h6"


def remove_permalinks(root: Element) -> None:
    """Removes the marks beside headings, and links that skip to the content."""
    links = [
        link
        for link in root.select('a[href^="#"]')
        if (link.text.strip() in _MARKS or _skips(link)) and not is_in_sentence(link)
    ]
    remove_unless_all(root, links)


def _skips(link: Element) -> bool:
    return "skip" in (link.attr("class") or "") and not link.closest(_RUNNING_TEXT)
