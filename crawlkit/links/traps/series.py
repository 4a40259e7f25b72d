"""Tells whether a page shows something of its own, compared with the pages that are like it.

A page is compared with the page that led to it, and that one is always fetched first. So the
answer does not change with the order in which other responses arrive.
"""

import enum
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, Protocol

import msgspec

from crawlkit.links.traps.url_numbers import UrlNumbers
from crawlkit.records import Gist

COUNTER_STEP = 4
"""How far a hit counter may rise between two pages of a series by our own requests."""

_UNIX_TIME = re.compile(r"[12]\d{9}(?:\d{3}|\.\d+)?")


class Ledger(Protocol):
    """Stores the trap guard's budgets and sample pages."""

    def admit(self, budget: str, members: list[str], limit: int, *, whole: bool) -> Collection[str]:
        """Return the members that were admitted before, and new ones while under `limit`.

        With `whole`, a budget that has any room takes them all.
        """

    def remember(self, values: Mapping[str, bytes]) -> Mapping[str, bytes]:
        """Store the value of each key that has none yet. Returns what each key holds."""


class Shows(enum.Enum):
    """What a page shows that the pages before it in its series did not."""

    SAME = enum.auto()
    UNCLEAR = enum.auto()
    """It differs, but only as a hit counter, a clock or a rotating banner would make it."""
    FIGURES = enum.auto()
    WORDS = enum.auto()

    @property
    def is_own(self) -> bool:
        return self in (Shows.FIGURES, Shows.WORDS)


class Sample(NamedTuple):
    """A page of a series, as it is stored."""

    url: str
    gist: Gist
    last_own: str = ""
    """The last page with content of its own on the way here, which may be this one."""


class Standing(NamedTuple):
    """What a page shows, and the last page on the way to it that had content of its own."""

    shows: Shows
    last_own: str = ""


class Series:
    """The pages that share a `name`, because their links or their URLs are alike."""

    def __init__(self, ledger: Ledger, name: str) -> None:
        self._ledger, self._name = ledger, name

    def add(self, url: str, gist: Gist | None, links: Iterable[str]) -> Standing:
        """Judge a page, and note that it leads to `links`. Doing so again changes nothing."""
        if gist is None:
            return Standing(Shows.UNCLEAR)
        page = Sample(url, gist)
        first, parent = self._remember(page, f"words {gist.words}", f"parent {url}")
        # A page that a listing or a sitemap led to has no parent in the series.
        earlier = first if parent.url == url else parent
        shows = Shows.WORDS if first.url == url else self._compared(page, earlier)
        last_own = url if shows.is_own else parent.last_own
        if shows.is_own and parent.last_own not in ("", parent.url):
            self.flag("gaps", set_now=True)
        self._remember(Sample(url, gist, last_own), *(f"parent {link}" for link in links))
        return Standing(shows, last_own)

    def has_gaps(self) -> bool:
        """Whether real pages have come after empty ones, as in an archive without weekends."""
        return self.flag("gaps")

    def flag(self, name: str, *, set_now: bool = False) -> bool:
        """Whether the flag has ever been set for the series."""
        return bool(self._ledger.admit(f"{name} {self._name}", [name], int(set_now), whole=True))

    def first(self, page: Sample) -> Sample:
        """The first page that was offered here."""
        return self._remember(page, "first")[0]

    def has_new_words(self, page: Sample) -> bool:
        return self._remember(page, f"words {page.gist.words}")[0].url == page.url

    def _compared(self, page: Sample, earlier: Sample) -> Shows:
        shows = compare_numbers(page, earlier)
        if page.gist.words == earlier.gist.words:
            return shows
        if shows is not Shows.FIGURES:
            return Shows.UNCLEAR
        # The words were seen before. A rotating banner would bring the same numbers again too.
        numbers = " ".join(_only_in(page, earlier))
        [first] = self._remember(page, f"numbers {page.gist.words} {numbers}")
        return Shows.FIGURES if first.url == page.url else Shows.UNCLEAR

    def _remember(self, page: Sample, *keys: str) -> list[Sample]:
        encoded = msgspec.msgpack.encode(page)
        held = self._ledger.remember({f"{key} {self._name}": encoded for key in keys})
        return [msgspec.msgpack.decode(value, type=Sample) for value in held.values()]


def compare_numbers(page: Sample, earlier: Sample) -> Shows:
    """What a page's numbers show, given those of a page that was fetched before it."""
    added, removed = _only_in(page, earlier), _only_in(earlier, page)
    if not added:
        from_url = UrlNumbers(page.url, earlier.url)
        in_footer = _unexplained(page.gist.footer_numbers, earlier.gist.footer_numbers, from_url)
        return Shows.UNCLEAR if in_footer else Shows.SAME
    # A clock moves forward from one page to the next.
    times = [number for number in added if _is_time(number)]
    if len(times) == 1 and any(_is_time(old) and _value(old) < _value(times[0]) for old in removed):
        added.remove(times[0])
        removed = [number for number in removed if not _is_time(number)]
    if len(added) != 1 or len(removed) > 1 or added[0].startswith("#"):
        return Shows.FIGURES if added else Shows.UNCLEAR
    if not removed:  # A lone small number is the day in a link to the month before.
        return Shows.UNCLEAR if _value(added[0]) <= 31 else Shows.FIGURES
    # A running total creeps up like a hit counter. Going forward in time, the calendar ends both.
    is_counter = -1 <= _value(added[0]) - _value(removed[0]) <= COUNTER_STEP
    is_later = UrlNumbers(page.url, earlier.url).days_later > 0
    return Shows.UNCLEAR if is_counter and not is_later else Shows.FIGURES


def _only_in(page: Sample, other: Sample) -> list[str]:
    """The numbers that `page` has and `other` lacks, unless they follow from the page's URL."""
    return _unexplained(page.gist.numbers, other.gist.numbers, UrlNumbers(page.url, other.url))


def _unexplained(numbers: str, others: str, from_url: UrlNumbers) -> list[str]:
    added = Counter(numbers.split()) - Counter(others.split())
    return [number for number in added.elements() if number not in from_url]


def _is_time(number: str) -> bool:
    return ":" in number or bool(_UNIX_TIME.fullmatch(number))


def _value(number: str) -> float:
    """Ignores all separators but one decimal point."""
    whole, _, fraction = number.partition(".")
    return float(".".join("".join(filter(str.isdigit, part)) or "0" for part in (whole, fraction)))
