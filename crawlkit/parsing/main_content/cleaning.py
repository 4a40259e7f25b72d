"""Removes what is plainly no content, by fixed rules that hold on any page."""

import functools

from turbohtml import Element

from crawlkit.parsing.main_content.blocks import LAYOUT, ancestors_of, size_of
from crawlkit.parsing.main_content.kinds import FURNITURE, Kinds, kinds_of

_NAMED = (*LAYOUT, "ul", "ol", "table", "dialog")
_PERMALINKS = frozenset(["¶", "#", "§", "🔗", "\u200b"])
_SMALL = 1000
"""Larger furniture that holds most of the page is a misnamed wrapper, and stays."""
_MAX_WRAPPERS = 10
"""Names that mislead more often than this are not trusted further."""


def remove_permalinks(root: Element) -> None:
    """Removes the marks beside headings, and links that skip to the content."""
    for link in root.select('a[href^="#"]'):
        if link.text.strip() in _PERMALINKS or "skip" in (link.attr("class") or ""):
            link.extract()


def declared_main(body: Element) -> Element | None:
    for main in body.select("main, [role=main i]")[:10]:
        if main.text.strip():
            return main
    articles = body.select("article")
    # Several are a list of teasers, and a small one is a teaser beside the content.
    if len(articles) == 1 and 3 * len(articles[0].text) > len(body.text):
        return articles[0]
    return None


def remove_furniture(root: Element, is_content: bool) -> None:
    """Inside the content, a header has its title and an aside its footnotes, so these stay."""
    half_page = functools.cache(lambda: size_of(root.text) // 2)
    with_code = functools.cache(lambda: ancestors_of(root.iter_elements("pre")))
    removed: set[Element] = set()
    wrappers = 0
    for element in list(root.iter_elements(_NAMED)):
        if element in removed or not (kinds := kinds_of(element, element.tag)):
            continue
        if kinds.isdisjoint(FURNITURE) and (is_content or not _is_margin(element, kinds)):
            continue
        if is_content and _is_table_of_contents(element):
            continue
        if "tabs" in kinds and element.parent in with_code():
            continue
        if (size := size_of(element.text)) <= _SMALL or size <= half_page():
            removed.update(element.extract().iter_elements(_NAMED))
        elif (wrappers := wrappers + 1) > _MAX_WRAPPERS:
            return


def _is_table_of_contents(element: Element) -> bool:
    return bool(element.select_one("li a")) and not element.select_one('a:not([href^="#"])')


def _is_margin(element: Element, kinds: Kinds) -> bool:
    if ("sidebar" not in kinds and element.tag != "header") or element.closest("article, section"):
        return False
    return not element.select_one("h1") or bool(element.select_one("nav, ul"))
