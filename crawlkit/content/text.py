"""Text as it is stored: on one line, with single spaces and no control characters."""

import re

_CONTROLS_TO_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)
_SPACES = re.compile(b"  +")


def tidy(text: str) -> str:
    return tidy_utf8(text.encode(errors="replace"))


def label(text: str, length: int) -> str:
    """The start of a text, tidied. Faster than `tidy` on titles, headings and anchors."""
    short = " ".join(text[: 8 * length].split())
    return (short if short.isprintable() else tidy(short))[:length]


def tidy_utf8(text: bytes) -> str:
    # Splitting into words is slower, and takes ten times the text's memory.
    if b"\xa0" in text:  # One byte is found much faster than the two of a no-break space.
        text = text.replace(b"\xc2\xa0", b" ")
    text = text.translate(_CONTROLS_TO_SPACES)
    while len(text) > 1 << 20 and b"  " in text:  # A pattern needs 100 bytes for each match.
        text = text.replace(b"  ", b" ")
    return _SPACES.sub(b" ", text).decode().strip()
