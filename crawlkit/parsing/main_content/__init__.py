"""Finds the part of a page that is its own. `docs/main-content.md` describes the method."""

from turbohtml import Element

from crawlkit.parsing.main_content.boilerplate import Names, remove_boilerplate
from crawlkit.parsing.main_content.controls import remove_controls
from crawlkit.parsing.main_content.headline import Headline
from crawlkit.parsing.main_content.manuals import is_manual
from crawlkit.parsing.main_content.nodes import has_text, size_of
from crawlkit.parsing.main_content.page import PageLayout
from crawlkit.parsing.main_content.permalinks import remove_permalinks
from crawlkit.parsing.main_content.scoring import BlockSelection

__all__ = ["main_content"]

_ENOUGH = 150
"""With fewer letters than this left, the scores had too little to go by."""
_MAX_MAINS = 10


def main_content(body: Element, title: str, root: Element | None = None) -> Element:
    """Prunes the tree in place, and returns the element that holds the content.

    `root` is an element that the user chose. It is only cleaned, and then returned.
    """
    remove_controls(root or body)
    if root:
        remove_boilerplate(root, Names(title), is_content=True)
        remove_permalinks(root)
        return root
    headline = Headline(body, title)
    selection = None if is_manual(body) else BlockSelection(PageLayout(body, title, headline))
    if selection and selection.size >= _ENOUGH:
        content = selection.prune()
    else:
        content = _declared_main(body, headline.element) or body
        remove_boilerplate(content, Names(headline.subject), is_content=content != body)
    remove_permalinks(content)
    headline.restore(content)
    return content


def _declared_main(body: Element, headline: Element | None) -> Element | None:
    if mains := list(filter(has_text, body.select("main, [role=main i]")[:_MAX_MAINS])):
        main = max(mains, key=lambda main: len(main.text)) if mains[1:] else mains[0]
        # A short one is not all, if the page's own text begins outside it.
        is_late = headline and not headline.closest("main, [role=main i], header, nav")
        return None if is_late and size_of(main.text) < _ENOUGH else main
    articles = body.select("article")
    # Several are a list of teasers, and a small one is a teaser beside the content.
    if len(articles) == 1 and 3 * len(articles[0].text) > len(body.text) and has_text(articles[0]):
        return articles[0]
    return None
