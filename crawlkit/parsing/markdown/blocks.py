"""Prepares paragraphs, lists, quotes and code for the library's Markdown."""

import itertools
import re

from turbohtml import Element, Node, Text

from crawlkit.parsing.headings import LEVELS
from crawlkit.parsing.text import without_inline_tags
from crawlkit.parsing.tree import BLOCKS, by_tag, parent_of
from crawlkit.parsing.visible import formulas

MAX_NESTING = 8
"""List items and quotes inside this many others are written as paragraphs."""

_UNKNOWN_BLOCKS = "form center fieldset legend dialog option textarea hgroup search"
_RENAMED = {"tt": "code", "listing": "pre", "xmp": "pre"}
_RENAMED |= dict.fromkeys(_UNKNOWN_BLOCKS.split(), "div")
_LISTS = ("ul", "ol", "menu")
_INDENTED = (*_LISTS, "li", "blockquote")
_INDENTING = ", ".join(_INDENTED)
_NOT_WHEN_EMPTY = (*LEVELS, "li", "blockquote", "pre")
_TAGS = {*_RENAMED, *_INDENTED, *_NOT_WHEN_EMPTY, "br", "button", "text"}
_BLOCK_TAGS = frozenset(BLOCKS.split(", ")) | {"body"}
_MARKED_UP = "a, img, em, i, b, strong, code, kbd, samp, s, del, strike, q, thead, tbody, tfoot"
_WITHOUT_MARKUP = f"span, button, :not({_MARKED_UP}, {BLOCKS}, {formulas.TAG})"
_NO_EMPHASIS = ":is(i, em, b, strong):is(:empty, li > :has(> p, > div))"
_LANGUAGE = re.compile(
    r"(?:^|\s)(?:(?:language|lang|highlight(?:-source)?)-|brush:\s?|sourceCode )"
    r"(?!default\b|none\b|plaintext\b|numberSource\b)([\w+#-]{1,30})(?![^\s;])"
)
_LIST_START = re.compile("[0-9]{1,6}")


def mend(root: Element) -> None:
    found = by_tag(root, _TAGS)
    for tag, new_tag in _RENAMED.items():
        for element in found.get(tag, ()):
            element.tag = new_tag
    for label in found["button"] + found["text"]:  # The second is SVG's.
        label.insert(0, Text(" "))
        label.append(Text(" "))
    for element in root.select("[style*=white-space], li[value]"):  # Each would be kept as HTML.
        element.attrs.clear()
    for ordered in found["ol"]:
        ordered.attrs.pop("reversed", None)
        if not _LIST_START.fullmatch(ordered.attr("start") or "1"):
            del ordered.attrs["start"]
    for block in found["pre"]:
        _name_language(block)
    # An item that starts with an empty inline element, or one around a block, would be left empty.
    without_inline_tags(root, _WITHOUT_MARKUP).strip_tags(_NO_EMPHASIS)
    for line_break in found["br"]:
        if _ends_paragraph(line_break) and not (found["pre"] and line_break.closest("pre")):
            line_break.tag = "p"
    for tag in _NOT_WHEN_EMPTY:
        for element in found[tag]:
            if is_empty(element):
                element.extract()
    if sum(len(found[tag]) for tag in _INDENTED) > MAX_NESTING:
        _limit_nesting(root)


def is_empty(element: Element) -> bool:
    return next(element.stripped_strings, None) is None and element.find("img") is None


def _name_language(block: Element) -> None:
    """Highlighters name it on the block, in it, or on a wrapper."""
    code = block.find("code")
    outer = block.closest(".highlighttable, .rouge-table, .lntable") or block
    around = itertools.islice(outer.ancestors, 2)
    holders = [holder for holder in (code, block, *around) if isinstance(holder, Element)]
    names = " ".join(map(_names, holders))
    named = _LANGUAGE.search(names[:1000])
    for element in filter(None, (code, block)):
        element.attrs["class"] = f"language-{named[1]}" if named else ""


def _names(element: Element) -> str:
    language = element.attr("data-language") or element.attr("data-lang")
    return f"{element.attr('class', '')} lang-{language or ''}"


def _ends_paragraph(line_break: Element) -> bool:
    """Markdown has a line break only between two lines of text."""
    parent = parent_of(line_break)
    if parent and parent.tag not in _BLOCK_TAGS:
        return False
    before = line_break.previous_sibling
    if before is not None and _is_space(before):
        before = before.previous_sibling
    after = line_break.next_sibling
    if after is not None and _is_space(after):
        after = after.next_sibling
    return _is_edge(before) or _is_edge(after)


def _is_space(node: Node) -> bool:
    return not isinstance(node, Element) and not node.text.strip()


def _is_edge(node: Node | None) -> bool:
    return node is None or (isinstance(node, Element) and node.tag in _BLOCK_TAGS)


def _limit_nesting(root: Element) -> None:
    """The library would keep what is nested deeper as HTML."""
    depths: dict[Element | None, int] = {}
    for element in root.iter_elements(_INDENTED):
        parent = parent_of(element)
        outer = parent and (parent if parent in depths else parent.closest(_INDENTING))
        # A list indents by its items, unless it stands directly in another list.
        indents = element.tag not in _LISTS or (outer is not None and outer.tag in _LISTS)
        depths[element] = depths.get(outer, 0) + indents
    for container, depth in depths.items():
        if container and depth > MAX_NESTING:
            container.tag = "div"
