"""Prepares paragraphs, lists, quotes and code for the library's Markdown."""

import re

from turbohtml import Element, Node, Text

from crawlkit.parsing.headings import LEVELS
from crawlkit.parsing.tree import BLOCKS, by_tag, parent_of

MAX_NESTING = 8
"""List items and quotes inside this many others are written as paragraphs."""

_UNKNOWN_BLOCKS = "form center fieldset legend dialog option textarea hgroup search text"
_RENAMED = {"tt": "code", "listing": "pre", "xmp": "pre"}
_RENAMED |= dict.fromkeys(_UNKNOWN_BLOCKS.split(), "div")
_LISTS = ("ul", "ol", "menu")
_INDENTED = (*_LISTS, "li", "blockquote")
_INDENTING = ", ".join(_INDENTED)
_NOT_WHEN_EMPTY = (*LEVELS, "li", "blockquote", "pre")
_TAGS = {*_RENAMED, *_INDENTED, *_NOT_WHEN_EMPTY, "br", "button"}
_BLOCK_TAGS = frozenset(BLOCKS.split(", ")) | {"body"}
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
    for button in found["button"]:
        button.insert(0, Text(" "))
        button.append(Text(" "))
    for element in root.select("[style*=white-space], li[value]"):  # Each would be kept as HTML.
        element.attrs.clear()
    for ordered in found["ol"]:
        ordered.attrs.pop("reversed", None)
        if not _LIST_START.fullmatch(ordered.attr("start") or "1"):
            del ordered.attrs["start"]
    for block in found["pre"]:
        _name_language(block)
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
    """Highlighters name it on the block, in it, or on one of two wrappers."""
    code, wrapper = block.find("code"), parent_of(block)
    holders = filter(None, (code, block, wrapper, wrapper and parent_of(wrapper)))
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
