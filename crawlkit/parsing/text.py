"""Text as it is stored: on one line, with single spaces and no control characters."""

import re

_CONTROLS_TO_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)
_SPACES = re.compile(b"   *+")


def tidy(text: str) -> str:
    # Splitting into words is slower, and takes ten times the text's memory.
    utf8 = text.replace("\xa0", " ").encode(errors="replace").translate(_CONTROLS_TO_SPACES)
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
