"""Finds the part of a page that is its own, without the site's navigation around it."""

import re

from turbohtml import Element, Text

from crawlkit.parsing.text import text_of, tidy

_SITE_ROLES = ("navigation", "banner", "contentinfo", "search", "complementary", "dialog", "menu")
_SITE_NAME = re.compile(
    r"((site|page|main|top|bottom|left|right|global|sub|sphinx)[-_]?)?"
    r"(nav|navbar|navigation|navheader|navfooter|menu|sidebar|breadcrumbs?|footer|masthead|"
    r"headerlink|hash-link|skip-link|nosearch|noprint|cookie-(banner|notice|consent))"
)


def main_content(body: Element, title: str, root: Element | None = None) -> Element:
    """The element that holds the content, or `root`. What is not content is removed from it."""
    shows_title = not root and bool(title) and title in map(tidy, body.stripped_strings)
    root = root or body.select_one("main, [role=main i]") or body
    root.remove("svg, nav, dialog, select, input, textarea, footer")
    size = max(len(root.text), 2000)
    for element in root.select("header, aside, [role], [class], [id]"):
        if _belongs_to_site(element) and 2 * len(element.text) <= size:
            element.extract()
    heading = root.select_one("h1, h2, h3, h4, h5, h6")
    if shows_title and title not in text_of(heading or root)[: None if heading else len(title)]:
        root.insert(0, Element("h1", children=[Text(title)]))
    return root


def _belongs_to_site(element: Element) -> bool:
    in_content = element.closest("main, [role=main i], article, section") is not None
    if element.tag in ("header", "aside"):
        return not (in_content or element.find("h1"))
    names = f"{element.attr('class', '')} {'' if in_content else element.attr('id', '')}"
    is_named = any(map(_SITE_NAME.fullmatch, names.lower().split()))
    return is_named or element.attr("role") in _SITE_ROLES
