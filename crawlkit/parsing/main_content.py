"""Finds the part of a page that is its own, without the site's navigation around it."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborNode

_NEVER_CONTENT = frozenset(
    [
        "script",
        "style",
        "template",
        "noscript",
        "noembed",
        "noframes",
        "svg",
        "canvas",
        "iframe",
        "object",
        "nav",
        "dialog",
        "button",
        "select",
        "input",
        "textarea",
    ]
)
_SITE_ROLES = frozenset(
    ["navigation", "banner", "contentinfo", "search", "complementary", "dialog", "menu"]
)
_SITE_TAGS = frozenset(["header", "footer", "aside"])
_NAMED_TAGS = frozenset(["div", "ul", "ol", "table", "a", "span", "p", "form"])
_SITE_NAME = re.compile(
    r"((site|page|main|top|bottom|left|right|global|sub|sphinx)[-_]?)?"
    r"(nav|navbar|navigation|navheader|navfooter|menu|sidebar|breadcrumbs?|footer|masthead|"
    r"headerlink|hash-link|skip-link|nosearch|noprint|cookie-(banner|notice|consent))"
)


def main_content(body: LexborNode, root: LexborNode | None = None) -> LexborNode:
    """The element that holds the content, or `root`. What is not content is removed from it."""
    root = root or _declared_main(body)
    declared, root = root is not None, root or body
    size = len(root.text())
    for node in list(_furniture(root, declared, size)):
        node.decompose()
    return root


def _declared_main(body: LexborNode) -> LexborNode | None:
    for main in body.css("main, [role=main i]")[:10]:
        if "hidden" not in main.attributes and main.text().strip():
            return main
    articles = body.css("article")
    # Several are a list of teasers, and a small one is a teaser beside the content.
    if len(articles) == 1 and 3 * len(articles[0].text()) > len(body.text()):
        return articles[0]
    return None


def _furniture(root: LexborNode, declared: bool, size: int) -> Iterator[LexborNode]:
    """Only the outermost elements, since removing one frees all that is in it."""
    stack = [(root, declared)]
    while stack:
        parent, in_content = stack.pop()
        for node in parent.iter():
            if not node.is_element_node:
                continue
            if node.tag in _NEVER_CONTENT or (
                _belongs_to_site(node, in_content) and 2 * len(node.text()) <= max(size, 2000)
            ):
                yield node
            elif node.first_child is not None:
                stack.append((node, in_content or node.tag in ("article", "section")))


def _belongs_to_site(node: LexborNode, in_content: bool) -> bool:
    tag, attributes = node.tag, node.attributes
    # Inside the content, a header has its title and an aside its footnotes.
    if tag in _SITE_TAGS and (tag == "footer" or not in_content):
        return not (tag == "header" and node.css_first("h1") and not node.css_first("nav, ul"))
    if not attributes:
        return False
    if "hidden" in attributes or (attributes.get("role") or "").lower() in _SITE_ROLES:
        return True
    # An id in the content is often made from a heading, which may well be "Navigation".
    names = f"{attributes.get('class') or ''} {'' if in_content else attributes.get('id') or ''}"
    return tag in _NAMED_TAGS and any(map(_SITE_NAME.fullmatch, names.lower().split()))
