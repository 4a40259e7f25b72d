"""Summarises what a page shows beyond the words of its URL, for the trap guard to compare.

This runs for every page, so it only collects. `series` works out what the differences mean.
"""

import functools
import itertools
import re
import string
import zlib
from collections import Counter
from urllib.parse import unquote

from crawlkit.links.traps.url_numbers import is_page_range, numbers_in
from crawlkit.records import ContentSummary, Document

MAX_BYTES = 1 << 18
MAX_NUMBERS = 200
"""More numbers than this are replaced by their hash."""

_FOOTER_BYTES = 400
# Of a longer text, only some passages are taken apart. The others are hashed as they stand.
_LONG_TEXT_BYTES, _MOST_PASSAGES, _FOOTER_WORDS = 16_000, 20, 60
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
_RESULT_RANGE = re.compile(rb"\d[\d,]{0,17} ?(?:-|\xe2\x80\x93|to) ?[\d,]+ of \d+")
_RANGE = re.compile(rb"(\d[\d,]{0,17}) ?(?:-|\xe2\x80\x93|to|through|bis) ?(\d[\d,]{0,17})")
_WEEK_NUMBER = re.compile(rb"w(?:(?<!\ww)|(?<=\b[ck]w))(?:eek|k)?\.? ?\d\d?\b(?![.:]\d)")
# Not "visitors" or "views" alone, which may be a day's figures.
_HIT_COUNTER = re.compile(rb"(?:are visitor|visitor (?:number|no|#)|counter)[ :.#]*(\d[\d,.]*)")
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
_PASSAGE = re.compile(rb"(?:\d\S{0,40}+\s?(?:[^\s\d]{1,40}+\s?){0,3}+){1,60}")
_TAG = re.compile(rb"<[^<>]*+>")
_IMAGE = re.compile(rb"<img\s[^<>]*+")

_NOT_LETTERS = (string.digits + string.punctuation).encode()
_LETTERS_ONLY = bytes.maketrans(_NOT_LETTERS, b" " * len(_NOT_LETTERS))
_DIGITS = string.digits.encode()
_DIGITS_TO_ZERO = bytes.maketrans(_DIGITS, b"0" * 10)


def is_date_word(word: str) -> bool:
    return word.lower().encode(errors="replace") in _DATE_WORDS


def summary_of(document: Document) -> ContentSummary | None:
    """None for a page that cannot be part of an endless series."""
    address = document.url.split("/", 3)[-1]
    if not _may_go_on(document, address):
        return None
    text = document.text[:MAX_BYTES].encode(errors="replace")
    tokens = _echoed_tokens(document, address)
    for token in tokens:
        text, address = text.replace(token.encode(), b" "), address.replace(token, " ")
    bulk, text = _split_long_text(text) if len(text) > _LONG_TEXT_BYTES else (b"", text)
    text = _WEEK_NUMBER.sub(b" ", text.lower())
    text, end = text[:-_FOOTER_BYTES], _SERVER_STAMP.sub(b" ", text[-_FOOTER_BYTES:])
    text += end
    # With their numbers: the pages of a gallery may differ in nothing else.
    images = _IMAGE.findall(document.content, 0, MAX_BYTES)
    spelled = _URL_WORD.findall(unquote(address).encode(errors="replace").lower())
    ignored = _DATE_WORDS.union(_ORDINALS, spelled)
    words = text.translate(_LETTERS_ONLY).split()
    own_words = b" ".join(itertools.filterfalse(ignored.__contains__, words))
    numbers = Counter(_numbers(text, document.url, _DATE_WORDS.intersection(words)))
    footer = _footer_numbers(document.content, end) & numbers
    return ContentSummary(
        words=zlib.crc32(b"".join([bulk, own_words, *images])),
        numbers=_joined(list((numbers - footer).elements()), document.url),
        footer_numbers=_joined(list(footer.elements()), document.url),
        has_id_in_title=any(token in document.title for token in tokens),
    )


def _split_long_text(text: bytes) -> tuple[bytes, bytes]:
    """Returns the bulk of the text, and its first passages with digits followed by its end.

    It cuts by words, so that a longer number or name of a month leaves the bulk the same.
    """
    body = text.rsplit(b" ", _FOOTER_WORDS)[0]
    digits, position = body.translate(_DIGITS_TO_ZERO), 0
    bulk, passages = [], list[bytes]()
    while len(passages) < _MOST_PASSAGES and (
        passage := _PASSAGE.match(body, max(digits.find(b"0", position), position))
    ):
        before = body[position : passage.start()]
        kept = before.rsplit(b" ", 3)[0]  # The words before a number may name its day and month.
        bulk.append(kept)
        passages.append(before[len(kept) :] + passage[0])
        position = passage.end()
    return b"".join([*bulk, body[position:]]), b" ".join([*passages, text[len(body) :]])


def _footer_numbers(html: bytes, end_of_text: bytes) -> Counter[bytes]:
    """The numbers in a footer element, and those that count hits."""
    end_of_html = html[-10 * _FOOTER_BYTES :]
    start = max(end_of_html.rfind(b"<footer"), end_of_html.rfind(b'="footer"'))
    footer = end_of_html[start:].partition(b"</footer")[0] if start >= 0 else b""
    footer = _SERVER_STAMP.sub(b" ", _TAG.sub(b" ", footer).lower())
    counters = b" ".join(_HIT_COUNTER.findall(end_of_text))
    return Counter(_NUMBER.findall(footer)) | Counter(_NUMBER.findall(counters))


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


def _numbers(text: bytes, url: str, date_words: frozenset[bytes]) -> list[bytes]:
    """The numbers in the text, without dates and without those that count search results."""
    if b"27" in text and b"28" in text:
        text = _MONTH_GRID.sub(_unless_days, text)
    if b" of " in text:
        text = _RESULT_RANGE.sub(b" ", text)
    text = _RANGE.sub(functools.partial(_unless_page_range, numbers_in(url)), text)
    if date_words:
        text = _DAY_BEFORE_MONTH.sub(b"", text)
    for word in sorted(date_words):
        text = re.sub(_DATE_FROM_WORD[word], b" ", text)
    numbers = [n for n in _NUMBER.findall(text) if len(n) < 6 or not _NUMERIC_DATE.match(n)]
    return _without_weeks(numbers)


def _joined(numbers: list[bytes], url: str) -> str:
    if len(numbers) <= MAX_NUMBERS:
        return b" ".join([number[:24] for number in numbers]).decode()
    own = {b"%d" % (n + step) for n in numbers_in(url) for step in range(-1, 2)}
    return f"#{zlib.crc32(b' '.join([number for number in numbers if number not in own]))}"


def _unless_page_range(url_numbers: list[int], found: re.Match[bytes]) -> bytes:
    first, last = (int(number.replace(b",", b"")) for number in found.groups())
    is_date = found[2].startswith(b"0") or last <= first
    return b" " if not is_date and is_page_range(first, last, url_numbers) else found[0]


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
