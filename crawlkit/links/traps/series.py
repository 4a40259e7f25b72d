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
from crawlkit.records import ContentSummary

COUNTER_STEP = 4
"""How far a hit counter may rise between two pages of a series by our own requests."""

_UNIX_TIME = re.compile(r"[12]\d{9}(?:\d{3}|\.\d+)?")


class TrapStore(Protocol):
    """Stores the trap guard's budgets and sample pages."""

    def admit(self, budget: str, members: list[str], limit: int, *, whole: bool) -> Collection[str]:
        """Return the members that were admitted before, and new ones while under `limit`.

        With `whole`, a budget that has any room takes them all.
        """

    def remember(self, values: Mapping[str, bytes]) -> Mapping[str, bytes]:
        """Store the value of each key that has none yet. Returns what each key holds."""


class Novelty(enum.Enum):
    """What a page shows that the pages before it in its series did not."""

    SAME = enum.auto()
    UNCLEAR = enum.auto()
    """It differs, but only as a hit counter, a clock or a rotating banner would make it."""
    FIGURES = enum.auto()
    WORDS = enum.auto()

    @property
    def is_own(self) -> bool:
        return self in (Novelty.FIGURES, Novelty.WORDS)


class SeriesPage(NamedTuple):
    """A page of a series, as it is stored."""

    url: str
    summary: ContentSummary
    last_own: str = ""
    """The last page with content of its own on the way here, which may be this one."""


class SeriesVerdict(NamedTuple):
    """What a page shows, and the last page on the way to it that had content of its own."""

    novelty: Novelty
    last_own: str = ""


class Series:
    """The pages that share a `name`, because their links or their URLs are alike."""

    def __init__(self, store: TrapStore, name: str) -> None:
        self._store, self._name = store, name

    def add(self, url: str, summary: ContentSummary | None, links: Iterable[str]) -> SeriesVerdict:
        """Judge a page, and note that it leads to `links`. Doing so again changes nothing."""
        if summary is None:
            return SeriesVerdict(Novelty.UNCLEAR)
        page = SeriesPage(url, summary)
        first, parent = self._remember(page, f"words {summary.words}", f"parent {url}")
        # A page that a listing or a sitemap led to has no parent in the series.
        earlier = first if parent.url == url else parent
        novelty = Novelty.WORDS if first.url == url else self._compared(page, earlier)
        last_own = url if novelty.is_own else parent.last_own
        if novelty.is_own and parent.last_own not in ("", parent.url):
            self.flag("gaps", set_now=True)
        self._remember(SeriesPage(url, summary, last_own), *(f"parent {link}" for link in links))
        return SeriesVerdict(novelty, last_own)

    def has_gaps(self) -> bool:
        """Whether real pages have come after empty ones, as in an archive without weekends."""
        return self.flag("gaps")

    def flag(self, name: str, *, set_now: bool = False) -> bool:
        """Whether the flag has ever been set for the series."""
        return bool(self._store.admit(f"{name} {self._name}", [name], int(set_now), whole=True))

    def first(self, page: SeriesPage) -> SeriesPage:
        """The first page that was offered here."""
        return self._remember(page, "first")[0]

    def has_new_words(self, page: SeriesPage) -> bool:
        return self._remember(page, f"words {page.summary.words}")[0].url == page.url

    def _compared(self, page: SeriesPage, earlier: SeriesPage) -> Novelty:
        novelty = compare_numbers(page, earlier)
        if page.summary.words == earlier.summary.words:
            return novelty
        if novelty is not Novelty.FIGURES:
            return Novelty.UNCLEAR
        # The words were seen before. A rotating banner would bring the same numbers again too.
        numbers = " ".join(_only_in(page, earlier))
        [first] = self._remember(page, f"numbers {page.summary.words} {numbers}")
        return Novelty.FIGURES if first.url == page.url else Novelty.UNCLEAR

    def _remember(self, page: SeriesPage, *keys: str) -> list[SeriesPage]:
        encoded = msgspec.msgpack.encode(page)
        held = self._store.remember({f"{key} {self._name}": encoded for key in keys})
        return [msgspec.msgpack.decode(value, type=SeriesPage) for value in held.values()]


def compare_numbers(page: SeriesPage, earlier: SeriesPage) -> Novelty:
    """What a page's numbers show, given those of a page that was fetched before it."""
    added, removed = _only_in(page, earlier), _only_in(earlier, page)
    if not added:
        from_url = UrlNumbers(page.url, earlier.url)
        in_footer = _unexplained(
            page.summary.footer_numbers, earlier.summary.footer_numbers, from_url
        )
        return Novelty.UNCLEAR if in_footer else Novelty.SAME
    # A clock moves forward from one page to the next.
    times = [number for number in added if _is_time(number)]
    if len(times) == 1 and any(_is_time(old) and _value(old) < _value(times[0]) for old in removed):
        added.remove(times[0])
        removed = [number for number in removed if not _is_time(number)]
    if len(added) != 1 or len(removed) > 1 or added[0].startswith("#"):
        return Novelty.FIGURES if added else Novelty.UNCLEAR
    if not removed:  # A lone small number is the day in a link to the month before.
        return Novelty.UNCLEAR if _value(added[0]) <= 31 else Novelty.FIGURES
    # A running total creeps up like a hit counter. Going forward in time, the calendar ends both.
    is_counter = -1 <= _value(added[0]) - _value(removed[0]) <= COUNTER_STEP
    is_later = UrlNumbers(page.url, earlier.url).days_later > 0
    return Novelty.UNCLEAR if is_counter and not is_later else Novelty.FIGURES


def _only_in(page: SeriesPage, other: SeriesPage) -> list[str]:
    """The numbers that `page` has and `other` lacks, unless they follow from the page's URL."""
    return _unexplained(
        page.summary.numbers, other.summary.numbers, UrlNumbers(page.url, other.url)
    )


def _unexplained(numbers: str, others: str, from_url: UrlNumbers) -> list[str]:
    added = Counter(numbers.split()) - Counter(others.split())
    return [number for number in added.elements() if number not in from_url]


def _is_time(number: str) -> bool:
    return ":" in number or bool(_UNIX_TIME.fullmatch(number))


def _value(number: str) -> float:
    """Ignores all separators but one decimal point."""
    whole, _, fraction = number.partition(".")
    return float(".".join("".join(filter(str.isdigit, part)) or "0" for part in (whole, fraction)))
