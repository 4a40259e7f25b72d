"""Builds trees of HTML that stay within limits of size and depth, and lose none of its content."""

import functools
import re
from collections.abc import Iterator

import turbohtml

TAGS_AT_ONCE = 500_000
"""A tree takes some 200 bytes a tag, so a page with more is read in parts."""

# These part words. The commonest come first, because a selector is tried from its start.
BLOCKS = (
    "p, div, td, li, tr, dt, dd, ul, dl, br, th, pre, h1, h2, h3, h4, h5, h6, ol, hr, table, "
    "caption, section, article, aside, nav, main, header, footer, address, blockquote, figure, "
    "figcaption, form, fieldset, legend, option, button, textarea, details, summary, center"
)

# Like a browser, the parser leaves elements empty from a depth of 512, and puts their text outside.
# The short selector spares most pages the time to compile the long one.
_TOO_DEEP = ["* > " * depth + ":last-child:empty" for depth in (40, 300)]
_STARTS_WITH_TEXT = re.compile(r"\s*+[^<]{1000}")
_MEANINGFUL = (
    "a|area|base|frame|frameset|h[1-6]|iframe|link|meta|noembed|noframes|noscript|script|style|"
    "svg|template|textarea|title"
)


def parts(html: str) -> Iterator[str]:
    if len(html) > TAGS_AT_ONCE and html.count("<") > TAGS_AT_ONCE:
        cut = html.find("<", len(html) // 2)
        cut = cut if cut > 0 else html.rindex("<")
        yield from parts(html[:cut])
        yield from parts(html[cut:])
    else:
        yield html


def tree_of(html: str, *, scripting: bool) -> turbohtml.Document:
    """With `scripting`, what is in a `noscript` is one text, as yet unparsed."""
    parse = functools.partial(
        turbohtml.parse, positions=False, scripting=scripting, allow_declarative_shadow_roots=False
    )
    if _STARTS_WITH_TEXT.match(html):
        html = "<body>" + html  # Else each implied tag copies that text, at 4 bytes a character.
    tree = parse(html)
    if any(tree.select_one(it) is None for it in _TOO_DEEP):
        return tree
    del tree
    return parse(_flattened(html))


def _flattened(html: str) -> str:
    """Tags that only part words, or do nothing, are renamed to the like that cannot nest."""
    name = rf"(?i)</?+(?!(?:{_MEANINGFUL})[\s/>]){{}}(?=[\s/>])"
    html = re.sub(name.format(f"(?:{BLOCKS.replace(', ', '|')})"), "<br", html)
    return re.sub(name.format(r"(?!br\b)[a-z][\w:-]*+"), "<wbr", html)
