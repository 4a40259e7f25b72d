"""Changes a tree so that its text is what a reader of the page sees.

`mend` runs the steps, and each module of this package holds one kind of them.
"""

import copy

from turbohtml import Document, Element, Text
from turbohtml.clean import strip_comments_node

from crawlkit.parsing.text import joined, tidy, without_inline_tags
from crawlkit.parsing.tree import by_tag, holds_only_text
from crawlkit.parsing.visible import (
    code_blocks,
    fallbacks,
    formulas,
    hidden,
    spacing,
    streaming,
    superscripts,
)
from crawlkit.parsing.visible.fallbacks import Fallbacks

_NEVER_TEXT = ", ".join((*fallbacks.TAGS, "template"))
UNSEEN = f"{_NEVER_TEXT}, {hidden.TAG}, title, desc, rt, rtc, rp, video, audio, canvas, datalist"
"""After `mend`, these elements hold all the text that no reader sees. Their links still count."""
_UNSEEN_TAGS = UNSEEN.split(", ")

_MENDED = (
    *fallbacks.TAGS,
    *("script", "style", "template", "svg", "math", "sup", "sub", "q", "pre", "table"),
)
_STYLED = "[hidden], [style*=display i], [style*=visibility i], dialog"


def mend(root: Element) -> Fallbacks:
    """Removes scripts, styles and comments, rewrites what text garbles, and marks the hidden."""
    found = by_tag(root, _MENDED)
    if fallbacks.show_content(root, found["noscript"], _text_without_noscript):
        found = by_tag(root, _MENDED)
    return _mend(root, found)


def without_unseen(root: Element) -> Element:
    """Removes the `UNSEEN` elements. Finding them by name takes half as long as by selector."""
    for element in list(root.iter_elements(_UNSEEN_TAGS)):
        element.extract()
    return root


def show_noscript(root: Element) -> bool:
    """Takes only the first step of `mend`, and says whether it found content to show."""
    return fallbacks.show_content(root, root.select("noscript"), _text_without_noscript)


def make_visible(root: Document | Element) -> None:
    """Leaves only what a reader sees."""
    if element := root.root if isinstance(root, Document) else root:
        mend(element)
        without_unseen(element)


def visible_text(element: Element) -> str:
    """What a reader sees of an element, on one line. The tree is not changed."""
    if holds_only_text(element):  # Much quicker, and common.
        return tidy(element.text)
    make_visible(element := copy.copy(element))
    return joined(without_inline_tags(element))


def selected_text(element: Element) -> str:
    """As `visible_text`. But if that is empty, the element was selected for the text it hides."""
    if (text := visible_text(element)) or not len(element):
        return text
    strip_comments_node(element := copy.copy(element))
    return joined(without_inline_tags(element.remove(f"script, style, {_NEVER_TEXT}")))


def _text_without_noscript(element: Element) -> str:
    element = copy.copy(element)
    _mend(element, by_tag(element, _MENDED))
    return joined(without_inline_tags(without_unseen(element)))


def _mend(root: Element, found: dict[str, list[Element]]) -> Fallbacks:
    unparsed = fallbacks.take(found)
    formulas.write_as_tex(root, found["math"], found["script"])
    for element in found["script"] + found["style"]:
        element.extract()
    if found["svg"]:
        root.remove("svg:not(:has(title, text, a, foreignObject))")
    if found["template"]:
        streaming.assemble(root, found["template"])
    strip_comments_node(root)
    superscripts.mark(found["sup"], found["sub"])
    for quotation in found["q"]:  # A browser adds the marks.
        quotation.insert(0, Text("\u201c"))
        quotation.append(Text("\u201d"))
    code_blocks.replace_tables_of_code(found["table"])
    for block in found["pre"]:
        code_blocks.mend(block)
    styled = root.select(_STYLED)
    spacing.separate(root, styled)
    hidden.mark(root, styled)
    return unparsed
