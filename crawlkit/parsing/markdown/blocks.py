"""Prepares paragraphs, lists, quotes and code for the library's Markdown."""

import itertools
import re

from turbohtml import Element, Text

from crawlkit.parsing.headings import LEVELS
from crawlkit.parsing.markdown import line_breaks
from crawlkit.parsing.text import without_inline_tags
from crawlkit.parsing.tree import BLOCKS, by_tag, parent_of
from crawlkit.parsing.visible import formulas

MAX_NESTING = 8
"""Lists and quotes inside this many others are written as paragraphs."""

_UNKNOWN_BLOCKS = "form center fieldset legend dialog option textarea hgroup search"
_RENAMED = {"tt": "code", "listing": "pre", "xmp": "pre"}
_RENAMED |= dict.fromkeys(_UNKNOWN_BLOCKS.split(), "div")
_LISTS = ("ul", "ol", "menu")
_INDENTED = (*_LISTS, "li", "blockquote")
_INDENTING = ", ".join(_INDENTED)
_NOT_WHEN_EMPTY = (*LEVELS, "li", "blockquote", "pre")
_SAME_EMPHASIS = {
    tag: tags for tags in ("i, em", "b, strong", "s, del, strike") for tag in tags.split(", ")
}
_TAGS = {*_RENAMED, *_SAME_EMPHASIS, *_INDENTED, *_NOT_WHEN_EMPTY, "br", "hr", "button", "text"}
_MARKED_UP = "a, img, em, i, b, strong, code, kbd, samp, s, del, strike, thead, tbody, tfoot"
_WITHOUT_MARKUP = f"span, button, :not({_MARKED_UP}, {BLOCKS}, {formulas.TAG})"
_LANGUAGE = re.compile(
    r"(?:^|\s)(?:(?:language|lang|highlight(?:-source)?)-|brush:\s?|sourceCode )"
    r"(?!default\b|none\b|plaintext\b|numberSource\b)([\w+#-]{1,30})(?![^\s;])"
)
_LIST_START = re.compile("[0-9]{1,6}")


def mend(root: Element) -> None:
    found = by_tag(root, _TAGS)
    _rename(found)
    _drop_attributes_kept_as_html(root, found["ol"])
    for block in found["pre"]:
        _name_language(block)
    _simplify_inline_markup(root, found)
    for tag in _NOT_WHEN_EMPTY:
        for element in filter(is_empty, found[tag]):
            element.extract()
    if sum(len(found[tag]) for tag in _INDENTED) > MAX_NESTING:
        _limit_nesting(root)


def is_empty(element: Element) -> bool:
    return next(element.stripped_strings, None) is None and element.find("img") is None


def _rename(found: dict[str, list[Element]]) -> None:
    for tag, new_tag in _RENAMED.items():
        for element in found.get(tag, ()):
            element.tag = new_tag
    for rule in found["hr"]:
        if rule.closest("ul, ol, li"):  # There it would make a heading of the line above.
            rule.tag = "p"


def _drop_attributes_kept_as_html(root: Element, ordered_lists: list[Element]) -> None:
    for element in root.select("[style*=white-space], li[value]"):
        element.attrs.pop("style", None)
        number, parent = element.attrs.pop("value", None), parent_of(element)
        if number and parent and parent.find("li") == element:
            parent.attrs["start"] = number
    for ordered in ordered_lists:
        ordered.attrs.pop("reversed", None)
        if not _LIST_START.fullmatch(ordered.attr("start") or "1"):
            del ordered.attrs["start"]


def _simplify_inline_markup(root: Element, found: dict[str, list[Element]]) -> None:
    """An item that starts with an empty inline element, or one around a block, comes out empty."""
    for label in found["button"] + found["text"]:  # The second is SVG's.
        label.insert(0, Text(" "))
        label.append(Text(" "))
    breaks = [element for element in found["br"] if not (found["pre"] and element.closest("pre"))]
    without_inline_tags(root, _WITHOUT_MARKUP)
    line_breaks.move_out_of_inline_edges(breaks)
    for tag, same in _SAME_EMPHASIS.items():
        for element in reversed(found[tag]):
            if _is_needless_emphasis(element, same):
                element.unwrap()
    line_breaks.end_paragraphs(breaks)


def _is_needless_emphasis(element: Element, same: str) -> bool:
    """It is empty, lies in the same emphasis, or is around the blocks of a list item."""
    if (parent := parent_of(element)) is None:
        return False
    if len(element) == 0 or parent.closest(same):
        return True
    return parent.tag == "li" and element.select_one("p, div") is not None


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


def _limit_nesting(root: Element) -> None:
    """The library would keep what is nested deeper as HTML."""
    depths: dict[Element | None, int] = {}
    for element in root.iter_elements(_INDENTED):
        parent = parent_of(element)
        outer = parent and (parent if parent in depths else parent.closest(_INDENTING))
        is_item_of_list = element.tag == "li" and parent is not None and parent.tag in _LISTS
        depths[element] = depths.get(outer, 0) + (not is_item_of_list)
    for container, depth in depths.items():
        if container and depth > MAX_NESTING:
            container.tag = "div"
