"""Builds trees of HTML that stay within limits of size and depth, and lose none of its content."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import turbohtml
from turbohtml import Element, Node, Text

TAGS_AT_ONCE = 500_000
"""A tree takes some 200 bytes a tag, so a page with more is read in parts."""

# These part words. The commonest come first, because a selector is tried from its start.
BLOCKS = (
    "p, div, td, li, tr, dt, dd, ul, dl, br, th, pre, h1, h2, h3, h4, h5, h6, ol, hr, table, "
    "caption, section, article, aside, nav, main, header, footer, address, blockquote, figure, "
    "figcaption, form, fieldset, legend, option, button, textarea, details, summary, center, "
    "menu, hgroup, dialog, search, text, listing, xmp"
)

# Like a browser, the parser leaves elements empty from a depth of 512, and puts their text outside.
# The short selector spares most pages the time to compile the long one.
_TOO_DEEP = ["* > " * depth + ":last-child:empty" for depth in (40, 300)]
_FLATTENED = "data-fluxcrawl-flattened"
_STARTS_WITH_TEXT = re.compile(r"\s*+[^<]{1000}")
_MEANINGFUL = (
    "a|area|base|frame|frameset|h[1-6]|iframe|link|meta|noembed|noframes|noscript|script|style|"
    "svg|template|textarea|title"
)


def parts(html: str) -> Iterator[str]:
    """The page in pieces of at most `TAGS_AT_ONCE` tags. Nearly every page is one piece."""
    if len(html) > 3 * TAGS_AT_ONCE and html.count("<") > TAGS_AT_ONCE:
        cut = html.find("<", len(html) // 2)
        cut = cut if cut > 0 else html.rindex("<")
        yield from parts(html[:cut])
        yield from parts(html[cut:])
    else:
        yield html


def parse_tree(html: str, *, scripting: bool = True) -> turbohtml.Document:
    """The tree that a browser builds. With `scripting`, a `noscript` holds one unparsed text."""
    parse = functools.partial(
        turbohtml.parse, scripting=scripting, allow_declarative_shadow_roots=False
    )
    if _STARTS_WITH_TEXT.match(html):
        html = "<body>" + html  # Else each implied tag copies that text, at 4 bytes a character.
    tree = parse(html)
    if any(tree.select_one(selector) is None for selector in _TOO_DEEP):
        return tree
    del tree
    return parse(f"<html {_FLATTENED}>{_without_nesting(html)}")


def is_flattened(tree: turbohtml.Document) -> bool:
    """Whether the page nested too deeply, so that the tree has its text without its structure."""
    return bool(tree.root and _FLATTENED in tree.root.attrs)


def by_tag(root: Node, tags: Iterable[str]) -> defaultdict[str, list[Element]]:
    """The elements of each of these names, found in one pass through the tree."""
    found = defaultdict(list)
    for element in root.iter_elements(tags):
        found[element.tag].append(element)
    return found


def is_selector(selector: str) -> bool:
    try:
        Element("p").select(selector)
    except ValueError:
        return False
    return True


def parent_of(node: Node) -> Element | None:
    parent = node.parent
    return parent if isinstance(parent, Element) else None


def holds_only_text(element: Element) -> bool:
    """Whether its one child is a text node."""
    return len(element) == 1 and type(element[0]) is Text


def in_html_namespace(element: Element) -> bool:
    """SVG and MathML have elements of the same names as HTML's."""
    return element.namespace is turbohtml.Namespace.HTML


def has_rel(element: Element, word: str) -> bool:
    return word in (element.attr("rel") or "").lower().split()


def _without_nesting(html: str) -> str:
    """Tags that only part words, or do nothing, are renamed to the like that cannot nest."""
    name = rf"(?i)</?+(?!(?:{_MEANINGFUL})[\s/>]){{}}(?=[\s/>])"
    html = re.sub(name.format(f"(?:{BLOCKS.replace(', ', '|')})"), "<br", html)
    return re.sub(name.format(r"(?!br\b)[a-z][\w:-]*+"), "<wbr", html)
