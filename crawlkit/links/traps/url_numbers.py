"""Works out which numbers on a page follow from its URL, and so are nothing of its own."""

import contextlib
import math
import re
from datetime import date, timedelta

PAGER_REACH = 10
"""How far the numbers in a pager, or in a choice of years, stray from the page's own."""

_PAGE_SIZES = range(5, 201)
_OFFSET = re.compile(r"\b(?:offset|start|skip|from|first)[=/](\d{1,18})", re.IGNORECASE)
_NUMBER = re.compile(r"[0-9]{1,18}")
_YEAR = r"(?<!\d)([12]\d{3})"
_YEAR_FIRST = re.compile(rf"{_YEAR}(?:\D{{1,9}}(\d\d?)(?:\D{{1,9}}(\d\d?))?|(\d\d)(\d\d)?)(?!\d)")
_ISO_WEEK = re.compile(rf"{_YEAR}\W(?:w|week|kw)\W?(\d\d?)(?!\d)", re.IGNORECASE)
_UNIX_TIME = re.compile(r"(?<!\d)([12]\d{9})(?:000)?(?!\d)")


def numbers_in(url: str) -> list[int]:
    return [int(digits) for digits in _NUMBER.findall(url.split("/", 3)[-1])]


def date_in(url: str) -> date | None:
    """The first day of the period that the URL names."""
    address = url.split("/", 3)[-1]
    with contextlib.suppress(ValueError):
        if week := _ISO_WEEK.search(address):
            return date.fromisocalendar(int(week[1]), int(week[2]), 1)
        if seconds := _UNIX_TIME.search(address):
            return date(1970, 1, 1) + timedelta(seconds=int(seconds[1]))
        if day := _YEAR_FIRST.search(address):
            return date(int(day[1]), int(day[2] or day[4]), int(day[3] or day[5] or 1))
    return None


def is_page_range(first: int, last: int, url_numbers: list[int]) -> bool:
    """Whether a range such as 41 to 50 is that of the URL's page number or offset."""
    size = max(last - first + 1, 1)
    starts = (start for own in url_numbers for start in (own, own * size, (own - 1) * size))
    return any(0 <= first - start <= 1 for start in starts)


class UrlNumbers:
    """The numbers that follow from `url`. A `neighbour` shows what one step in the series is."""

    def __init__(self, url: str, neighbour: str) -> None:
        own = numbers_in(url)
        # A pager shows page numbers. Those around an offset number the rows.
        offsets = set(map(int, _OFFSET.findall(url)))
        self._reach_of = {n: PAGER_REACH if n > 31 and n not in offsets else 1 for n in own}
        self._dates: set[tuple[int, ...]] = set()
        self.days_later = 0
        """How far the URL's date is after the neighbour's."""
        if (day := date_in(url)) and (other := date_in(neighbour)):
            self.days_later = (day - other).days
            self._reach_of[day.year] = PAGER_REACH
            self._dates = _calendar_numbers(day, abs(self.days_later))
        else:
            for pair in zip(own, numbers_in(neighbour), strict=False):
                self._reach_of |= dict.fromkeys(_page_numbers(*pair), PAGER_REACH)

    def __contains__(self, number: str) -> bool:
        parts = tuple(map(int, _NUMBER.findall(number)))
        if ":" not in number and parts in self._dates:
            return True
        if not (digits := number.replace(",", "")).isdigit():
            return False
        return any(abs(int(digits) - own) <= reach for own, reach in self._reach_of.items())


def _page_numbers(offset: int, other: int) -> list[int]:
    """The pages that a number stands for if it is an offset, by each page size that fits."""
    step = math.gcd(offset, other) if offset != other else 1
    return [offset // size + 1 for size in _PAGE_SIZES if step % size == 0]


def _calendar_numbers(day: date, period_days: int) -> set[tuple[int, ...]]:
    """What a calendar prints for a period and its neighbours: days, weeks and short dates."""
    day_of_year = day.timetuple().tm_yday
    days_left = (date(day.year, 12, 31) - day).days
    numbers: set[tuple[int, ...]] = {(day_of_year,), (days_left,)}
    reach = 2 * period_days if period_days in (7, 28, 29, 30, 31) else 1
    for near in (day + timedelta(days=offset) for offset in range(-reach, reach + 1)):
        numbers |= {(near.day,), (near.isocalendar().week,)}
        numbers |= {(near.day, near.month), (near.month, near.day)}
    return numbers
