"""Tells UTF-8 from UTF-16 by the first bytes of a file or a response."""

import codecs

UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# These names are known both to Python and to the WHATWG Encoding Standard.
_CHARSETS = {
    codecs.BOM_UTF8: "UTF-8",
    codecs.BOM_UTF16_LE: "UTF-16LE",
    codecs.BOM_UTF16_BE: "UTF-16BE",
}


def split_mark(data: bytes) -> tuple[str, bytes]:
    """Return the charset that a byte-order mark names, or "" without one, and what follows it."""
    mark = next(filter(data.startswith, _CHARSETS), b"")
    return _CHARSETS.get(mark, ""), data[len(mark) :]


def encoding_of(head: bytes) -> str:
    """Return the codec that reads text which starts with `head`, and drops any mark.

    UTF-16 without a mark is known by the zero byte in its first character.
    """
    if head.startswith(UTF_16_MARKS):
        return "utf-16"
    if b"\0" in head[:2]:
        return "utf-16-le" if head[0] else "utf-16-be"
    return "utf-8-sig"
