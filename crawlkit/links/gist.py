"""What a page shows, apart from numbers and dates. A trap's pages all show the same."""

import re
import zlib

from crawlkit.records import Document

MAX_BYTES = 1 << 18

_CAN_VARY = re.compile(r"//[^/]*+/[^\d?]*+[\d?]")
_DATED = re.compile(r"(?:1[89]|2[01])\d\d")
_DATE_WORD = re.compile(
    rb"\b(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\b"
)
_IMAGE = re.compile(rb"<img\s[^<>]*+")
_DIGITS = b"0123456789"


def is_date_word(word: str) -> bool:
    return bool(_DATE_WORD.fullmatch(word.lower().encode(errors="replace")))


def gist_of(document: Document) -> int:
    """A hash of the words and images; 0 where nothing in the URL could move on."""
    if not (place := _CAN_VARY.search(document.url)):
        return 0
    words = document.text[:MAX_BYTES].encode(errors="replace")
    if _DATED.search(document.url, place.end() - 1):
        words = _DATE_WORD.sub(b"", words.translate(None, _DIGITS).lower())
    # With their numbers: the pages of a gallery may differ in nothing else.
    images = _IMAGE.findall(document.content, 0, MAX_BYTES)
    return zlib.crc32(b"".join([words.translate(None, _DIGITS + b" \n-"), *images])) + 1
