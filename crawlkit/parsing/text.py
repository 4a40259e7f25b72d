"""Text as it is stored: on one line, with single spaces and no control characters."""

import copy
import re

from turbohtml import Element

from crawlkit.parsing.tree import BLOCKS, holds_only_text

INVISIBLE_CHARACTERS = "\xad\u200b\u2060\ufeff"
"""Hints for breaking lines. They show nothing, and would keep a search from finding a word."""

_CONTROLS_TO_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)
_PLAIN_FORMS = {"\xa0": b" "} | dict.fromkeys(INVISIBLE_CHARACTERS, b"")
# A selector is tried from its start, so the commonest inline tags are named first.
_INLINE = f"span, code, a, :not({BLOCKS})"
_SPACES = re.compile(b"   *+")


def text_of(element: Element) -> str:
    """The text of an element from which `make_visible` has removed what no reader sees."""
    if holds_only_text(element):  # Much quicker, and common.
        return tidy(element.text)
    return joined(without_inline_tags(copy.copy(element)))


def without_inline_tags(element: Element, selector: str = "") -> Element:
    """Makes each run of text one node, so that `<b>W</b>ord` is one word. A comment ends a run."""
    element.strip_tags(selector or _INLINE).normalize()
    return element


def joined(element: Element) -> str:
    """The text of an element that has no inline tags left."""
    return tidy(" ".join(element.stripped_strings))


def tidy(text: str) -> str:
    # Splitting into words is slower, and takes ten times the text's memory.
    utf8 = text.encode(errors="replace").translate(_CONTROLS_TO_SPACES)
    for character, plain in () if text.isascii() else _PLAIN_FORMS.items():
        if character in text:
            utf8 = utf8.replace(character.encode(), plain)
    while len(utf8) > 1 << 20 and b"  " in utf8:  # A pattern needs 100 bytes for each match.
        utf8 = utf8.replace(b"  ", b" ")
    return _SPACES.sub(b" ", utf8).decode().strip()


def label(text: str, length: int) -> str:
    """The start of a text, tidied. Faster than `tidy` on titles, headings and anchors."""
    short = " ".join(text[: 8 * length].split())
    return (short if short.isprintable() else tidy(short))[:length].rstrip()


def exceeds(text: str, length: int) -> bool:
    """Whether a `label` of this length leaves some of the text out."""
    return len(text) > length and (len(text) >= 8 * length or len(tidy(text)) > length)
