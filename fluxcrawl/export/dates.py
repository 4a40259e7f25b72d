"""Dates as people type them."""

import contextlib
import re
from datetime import datetime, timedelta

from fluxcrawl.errors import UsageError

_UNITS = {
    "seconds": ("s", "sec", "secs", "second"),
    "minutes": ("min", "mins", "minute"),
    "hours": ("h", "hr", "hrs", "hour"),
    "days": ("d", "day"),
    "weeks": ("w", "week"),
}
_DAYS_BACK = {"today": 0, "yesterday": 1}
_MONTHS = "january february march april may june july august september october november december"
_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+)(?: ago)?")
_TIME = re.compile(
    r"(?:t| | at )(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)? ?(z|utc|gmt|[-+][\d:]{2,5})?$"
)
# As `date` and `git log` print it, with the time before the year.
_CTIME = re.compile(r"(.+)( \d\d:\d\d:\d\d(?: [ap]m)?(?: [a-z]+)?)( \d{4})( [-+]\d{4})?")
_FILLER = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b")


def parse_date(text: str, now: float) -> float:
    """A moment in the past, in Unix seconds. Without a zone it is local time."""
    words = " ".join(text.lower().split())
    try:
        moment = _ago(words, now) or _moment(words, now)
    except (ValueError, OverflowError):
        raise UsageError(
            f"cannot read {text!r} as a date. Write 2026-03-01, '2026-03-01 14:30', "
            "'1 March 2026', yesterday, or a span such as 90min, 12h or '7 days'."
        ) from None
    if moment > now:
        raise UsageError(f"{text!r} is in the future.")
    return max(moment, 0.0)  # No crawl is older, and a long span can end before the year 1.


def _ago(words: str, now: float) -> float | None:
    if span := _SPAN.fullmatch(words):
        for unit, spellings in _UNITS.items():
            if span[2] in (unit, *spellings):
                return now - timedelta(**{unit: float(span[1])}).total_seconds()
        if span[2] == "m":
            raise UsageError(f"{words!r} is ambiguous. Write {span[1]}min, or a number of days.")
    return None


def _moment(words: str, now: float) -> float:
    if parts := _CTIME.fullmatch(words):
        words = parts.expand(r"\1\3\2\4")
    clock = _TIME.search(words)
    day = _day(words[: clock.start()] if clock else words, now)
    if not clock:
        return day.timestamp()
    hour, minute, second, half, zone = clock.groups("")
    if half and not 1 <= int(hour) <= 12:
        raise ValueError(hour)
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    offset = "Z" if zone.isalpha() else zone
    iso = f"{day.date()}T{hours:02}:{minute}:{second or '00'}{offset}"
    return datetime.fromisoformat(iso).timestamp()


def _day(words: str, now: float) -> datetime:
    if words in _DAYS_BACK:
        today = datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0)
        return today - timedelta(_DAYS_BACK[words])
    if len(words) == 8 and words.isdecimal():
        return datetime.fromisoformat(words)
    first, second, third = re.findall(r"[^-/., ]+", _FILLER.sub("", words))
    if len(first) == 4 and first.isdecimal():
        return datetime(int(first), _month(second), int(third))
    if len(third) != 4:
        raise ValueError(words)
    readings = set()
    for day, month in (first, second), (second, first):
        with contextlib.suppress(ValueError):
            readings.add(datetime(int(third), _month(month), int(day)))
    if len(readings) > 1:
        both = " or ".join(str(day.date()) for day in sorted(readings))
        raise UsageError(f"{words!r} is ambiguous. Write {both}.")
    (only,) = readings
    return only


def _month(word: str) -> int:
    named = (
        n for n, name in enumerate(_MONTHS.split(), 1) if len(word) > 2 and name.startswith(word)
    )
    return next(named, None) or int(word)
