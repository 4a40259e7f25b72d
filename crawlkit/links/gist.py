"""Sums up what a page shows beyond what its URL spells, for the trap guards to compare.

This runs for every page, so it only collects. `series` works out what the differences mean.
"""

import itertools
import re
import string
import zlib
from urllib.parse import unquote

from crawlkit.records import Document, Gist

MAX_BYTES = 1 << 18
MAX_NUMBERS = 200
"""More numbers than this are replaced by their hash."""
PAGER_REACH = 10
"""How far the numbers in a pager, or in a choice of years, stray from the page's own."""

_FOOTER_BYTES, _LONGEST_EMPTY_PAGE = 400, 16_000
_DAYS = frozenset(b"%d" % day for day in range(1, 29))
_DATE_NAMES = (
    "january february march april may june july august september october november december "
    "monday tuesday wednesday thursday friday saturday sunday"
)
_DATE_WORDS = frozenset(
    word.encode() for name in _DATE_NAMES.split() for word in (name, name[:3], "sept")
)
_ORDINALS = frozenset([b"st", b"nd", b"rd", b"th"])

_DAY = rb"\d\d?(?:st|nd|rd|th)?\b(?![.:]\d)"
# Each pattern starts with a digit or a literal, which is many times faster to search for.
_DAY_BEFORE_MONTH = re.compile(
    rb"\d(?<![\w.:]\d)\d?(?:st|nd|rd|th)?\.? (?:of )?(?=(?:%s)\b)" % b"|".join(sorted(_DATE_WORDS))
)
_DATE_FROM_WORD = {
    word: rb"%s\b(?<!\w%s)[.,]?(?: %s,?)?(?: \d{4}\b)?" % (word, word, _DAY) for word in _DATE_WORDS
}
_NUMERIC_DATE = re.compile(
    rb"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{2,4}|\d{4}[-/]\d\d?$|\d\d?[-/]\d{4}$"
)
_MONTH_GRID = re.compile(rb"\d(?<!\w\d)\d?\s+(?:\d\d?\s+){26,}\d\d?\b(?![.:]\d)")
_RESULT_RANGE = re.compile(rb"\d\d* ?(?:-|\xe2\x80\x93|to) ?\d+ of \d+")
_SERVER_STAMP = re.compile(
    rb"(?:generated|rendered|served|created|executed|loaded|took|load time)\b"
    rb"(?:\D{0,12}[\d.]+ ?(?:ms|s|secs?|(?:milli)?seconds)\b"
    rb"| (?:at|on) [\w ,./-]{0,30}?\d\d?:\d\d[\d:.]*(?: [ap]m\b)?)"
    rb"|\d+ (?:queries|(?:users?|guests?|members?|visitors?) online)"
    rb"|(?:request|trace|ray|session) id:? [\w-]{8,}"
)
_NUMBER = re.compile(rb"\d\d*(?:[-/.,:]\d+)*")
_URL_WORD = re.compile(rb"[a-z\x80-\xff]+")
_TOKEN = re.compile(r"(?<=[=/])(?=[\w-]*\d)[\w-]{8,}|(?<==)[a-z]{16,}", re.ASCII)
_TOKEN_PARAMETER = re.compile(r"[?&]([\w-]+=)[\w-]{8,}", re.ASCII)
_PATH_TOKEN_OR_YEAR = re.compile(
    r"(?<=/)(?=[a-z]*\d)[a-z\d]{16}|^[a-z\d]{16,}/|(?:1[89]|2[01])\d\d", re.IGNORECASE
)
_HAS_DIGIT = re.compile(r"\d")
_IMAGE = re.compile(rb"<img\s[^<>]*+")

_NOT_LETTERS = (string.digits + string.punctuation).encode()
_LETTERS_ONLY = bytes.maketrans(_NOT_LETTERS, b" " * len(_NOT_LETTERS))
_DIGITS = string.digits.encode()


def is_date_word(word: str) -> bool:
    return word.lower().encode(errors="replace") in _DATE_WORDS


def is_spelled(number: str, url_numbers: list[int]) -> bool:
    """Whether a number on a page only repeats one in its URL, or names a neighbouring page."""
    if not number.isdigit() or len(number) > 18:
        return False
    return any(abs(int(number) - own) <= (PAGER_REACH if own > 31 else 1) for own in url_numbers)


def numbers_in(url: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"[0-9]{1,18}", url.split("/", 3)[-1])]


def gist_of(document: Document) -> Gist | None:
    """None for a page that cannot be part of an endless series."""
    address = document.url.split("/", 3)[-1]
    if not _may_go_on(document, address):
        return None
    text = document.text[:MAX_BYTES].encode(errors="replace")
    for token in _echoed_tokens(document, address):
        text, address = text.replace(token.encode(), b" "), address.replace(token, " ")
    # A page this long is hardly empty, so all but its footer is hashed as it stands.
    start = len(text) - _FOOTER_BYTES if len(text) > _LONGEST_EMPTY_PAGE else 0
    bulk, text = text[:start], text[start:].lower()
    text = text[:-_FOOTER_BYTES] + _SERVER_STAMP.sub(b" ", text[-_FOOTER_BYTES:])
    # With their numbers: the pages of a gallery may differ in nothing else.
    images = _IMAGE.findall(document.content, 0, MAX_BYTES)
    spelled = _URL_WORD.findall(unquote(address).encode(errors="replace").lower())
    ignored = _DATE_WORDS.union(_ORDINALS, spelled)
    words = text.translate(_LETTERS_ONLY).split()
    own_words = b" ".join(itertools.filterfalse(ignored.__contains__, words))
    numbers = _numbers(text, document.url, _DATE_WORDS.intersection(words))
    return Gist(zlib.crc32(b"".join([bulk, own_words, *images])), numbers)


def _may_go_on(document: Document, address: str) -> bool:
    path, _, query = address.partition("?")
    directories = path.split("/")[:-1]
    if len(set(directories)) < len(directories):
        return True
    if not (query or _HAS_DIGIT.search(path)):
        return False
    if _PATH_TOKEN_OR_YEAR.search(path) or not document.links:
        return True
    # A parameter or a number moves on only if another link has it too.
    links = "\n".join([*document.links, ""]).replace(f"{document.url}\n", "")
    if any(pair.partition("=")[0] + "=" in links for pair in query.split("&") if pair):
        return True
    head = _without_numbers(document.url.partition("?")[0])
    others = _without_numbers(links)
    return head + b"\n" in others or head + b"?" in others


def _without_numbers(urls: str) -> bytes:
    return urls.encode(errors="replace").translate(None, _DIGITS + b"-")


def _echoed_tokens(document: Document, address: str) -> list[str]:
    """Ids in the URL, and the values that its links give to the same parameters."""
    tokens = _TOKEN.findall(address)
    for name in _TOKEN_PARAMETER.findall(address)[:3]:
        tokens += re.findall(rf"[?&]{name}([\w-]{{8,}})", "\n".join(document.links), re.ASCII)
    return list(dict.fromkeys(tokens))[:50]


def _numbers(text: bytes, url: str, date_words: frozenset[bytes]) -> str:
    """The numbers in the text, without dates and without those that count search results."""
    if b"27" in text and b"28" in text:
        text = _MONTH_GRID.sub(_unless_days, text)
    if b" of " in text:
        text = _RESULT_RANGE.sub(b" ", text)
    if date_words:
        text = _DAY_BEFORE_MONTH.sub(b"", text)
    for word in sorted(date_words):
        text = re.sub(_DATE_FROM_WORD[word], b" ", text)
    numbers = [n for n in _NUMBER.findall(text) if len(n) < 6 or not _NUMERIC_DATE.match(n)]
    numbers = _without_weeks(numbers)
    if len(numbers) <= MAX_NUMBERS:
        return b" ".join([number[:24] for number in numbers]).decode()
    own = {b"%d" % (n + step) for n in numbers_in(url) for step in range(-1, 2)}
    return f"#{zlib.crc32(b' '.join([number for number in numbers if number not in own]))}"


def _unless_days(grid: re.Match[bytes]) -> bytes:
    """Six weeks with their week numbers fill 48 cells. A longer run also holds figures."""
    cells = grid[0].split()
    return b" " if len(cells) <= 48 and _DAYS.issubset(cells) else grid[0]


def _without_weeks(numbers: list[bytes]) -> list[bytes]:
    """Drops each run of seven or more days that follow one another."""
    kept: list[bytes] = []
    run: list[bytes] = []
    for number in numbers:
        if run and not _is_next_day(run[-1], number):
            kept += run if len(run) < 7 else ()
            run = []
        run.append(number)
    return kept + run if len(run) < 7 else kept


def _is_next_day(day: bytes, following: bytes) -> bool:
    if len(day) > 2 or len(following) > 2:
        return False
    return int(following) == int(day) + 1 <= 31 or (int(following) == 1 and 28 <= int(day) <= 31)
