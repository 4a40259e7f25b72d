"""Reads the one number in a text such as `1.299,00 €`. What could mean two things is not read."""

import re
from collections.abc import Callable
from decimal import Decimal

_CURRENCY = (
    r"(?:[A-Z]{0,2}[$¢-¥₠-⃀]|\b(?:USD|EUR|GBP|JPY|CHF|CNY|CAD|AUD|NZD|HKD|SGD|INR|BRL|MXN|ZAR|SEK"
    r"|NOK|DKK|PLN|CZK|HUF|RON|RUB|UAH|TRY|KRW|kr|Fr|Rs|zł|Kč|Ft|\u0440\u0443\u0431)\b\.?)"
)
_SPELLINGS = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212\uff0d", "-")
    | dict.fromkeys("\u2019\u02bc\u066c", "'")
    | {"\u066b": ".", "\uff0e": ".", "\uff0c": ",", "\u200e": "", "\u200f": ""}
)
_NUMBER = re.compile(r"(?:(?<![\w.,])[.,])?\d+(?:[.,']\d+| \d{3}(?!\d)| \d\d(?= \d{3}))*")
_GROUPED = re.compile(r"(?!0)\d{1,3}([., '])(?:(?:\d{3}\1)*|(?:\d\d\1)+)\d{3}")
_EITHER = re.compile(r"(?!0)\d{1,3}[.,]\d{3}")
_NO_CENTS = re.compile(r"[.,] ?-+")
_MINUS = re.compile(rf"(?:^(?:{_CURRENCY})? ?- ?|(?:[ :(=]|{_CURRENCY})-)(?:{_CURRENCY} ?)?$")
_DASH_BEFORE = re.compile(rf"- ?(?:{_CURRENCY} ?)?$")
_MINUS_AFTER = re.compile(rf"(?: ?{_CURRENCY})? ?- ?(?:{_CURRENCY})?")
_BRACKETED = re.compile(rf"(?:{_CURRENCY} ?)?\( ?(?:{_CURRENCY} ?)?# ?(?:{_CURRENCY})?\).{{0,4}}")
_MULTIPLIER = re.compile(
    r" ?(?:[百千万萬亿億兆천만억]|(?:[kKMBT]|(?i:bn|mn|mio|mrd|mld|mln|mds?|tsd|tys|mil|mille|cr"
    r"|lakhs?|crores?|hundred|thousands?|tausend|(?:[mb]|tr)il+[ijh]\w+|тыс\w*|млн|млрд))\b)|m\b"
)
_PRICE = re.compile(rf"{_CURRENCY}\s?[\d.,']*\d([.,])\d\d(?![.,]?\d)|\d([.,])\d\d\s?{_CURRENCY}")

# The languages that write a half as 0.5, and those that write 0,5 and a thousand as 1.000.
_POINT = frozenset(re.findall(r"\S+", "en ja ko zh he hi bn ta te th ms fil ga cy mt sw ur"))
_COMMA = frozenset(re.findall(r"\S+", "de es it pt nl da el tr id ro hr sl sr bs ca eu gl is vi"))
# These write 0,5 too, but 1 000. On their pages 1.000 may be either.
_COMMA_AND_SPACE = frozenset(re.findall(r"\S+", "fr ru uk pl cs sk hu sv no nb nn fi et lv lt bg"))
_POINT_REGIONS = frozenset(re.findall(r"\S+", "mx us pr do gt hn ni pa sv pe"))
_MIXED_REGIONS = frozenset({"ch", "li", "za", "419"})


def number_in(text: str, is_decimal_mark: Callable[[str], bool | None]) -> Decimal | None:
    """`is_decimal_mark` is asked about the sign in a number like `1,299`. It may not know."""
    text = " ".join(text.translate(_SPELLINGS).split())
    if not (match := _NUMBER.search(text)):
        return None
    before, written, after = text[: match.start()], match[0], text[match.end() :]
    if no_cents := _NO_CENTS.match(after):  # In `1.299,-` the dash stands for 00.
        written, after = f"{written}{after[0]}00", after[no_cents.end() :]
    if _is_more_than_a_number(before, after):
        return None
    is_negative = bool(_MINUS.search(before))
    if not is_negative and _DASH_BEFORE.search(before):
        return None  # `Kettle - 19.90` and `SKU-19` may have no minus.
    digits = _plain(written, is_decimal_mark)
    return Decimal("-" * is_negative + digits) if digits else None


def is_decimal_mark_in(language: str, mark: str) -> bool | None:
    """Whether a language, given as a lower-case tag, has decimals after `mark`; None if unsure."""
    name, *regions = language.split("-")
    if not _MIXED_REGIONS.isdisjoint(regions):
        return None
    if name in _POINT or (name == "es" and not _POINT_REGIONS.isdisjoint(regions)):
        return mark == "."
    if name in _COMMA or (name in _COMMA_AND_SPACE and mark == ","):
        return mark == ","
    return None


def marks_of_prices(text: str) -> set[str]:
    """The decimal marks in those of a text's prices that have cents."""
    return {first or second for first, second in _PRICE.findall(text)}


def _is_more_than_a_number(before: str, after: str) -> bool:
    """True of `10 to 20`, `1½`, `1.2k`, and what bookkeepers write for a minus: `(5)` and `5-`."""
    return bool(
        any(map(str.isdecimal, after))
        or before[-1:].isnumeric()
        or after.lstrip()[:1].isnumeric()
        or _MULTIPLIER.match(after)
        or (after.startswith(" m") and not after[2:3].isalpha() and re.search(_CURRENCY, before))
        or _MINUS_AFTER.fullmatch(after)
        or _BRACKETED.fullmatch(f"{before}#{after}")
    )


def _plain(written: str, is_decimal_mark: Callable[[str], bool | None]) -> str | None:
    """The digits, with a point before any decimals."""
    marks = re.findall(r"\D", written)
    if not marks:
        return written
    mark = marks[-1]
    has_decimals: bool | None = mark in ".," and marks.count(mark) == 1
    if _EITHER.fullmatch(written) and (has_decimals := is_decimal_mark(mark)) is None:
        return None
    whole, _, decimals = written.rpartition(mark) if has_decimals else (written, "", "")
    if whole and not (whole.isdecimal() or _GROUPED.fullmatch(whole)):
        return None
    return re.sub(r"\D", "", whole) + (decimals and f".{decimals}")
