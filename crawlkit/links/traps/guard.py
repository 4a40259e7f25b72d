"""Stops a crawl from following a trap's links for ever.

A trap's pages all have the same links, apart from a date or number that moves on, and they show
nothing of their own. Such pages share a budget of links. A page that has other links, words, images
or figures does not draw on it.
"""

import functools
import hashlib
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from crawlkit.links.traps.content_summary import is_date_word
from crawlkit.links.traps.series import Novelty, Series, SeriesPage, TrapStore
from crawlkit.links.traps.session_ids import SessionIds
from crawlkit.links.traps.variations import SourcePage, Variation, pattern_of, year_of
from crawlkit.records import ContentSummary, Outlinks
from crawlkit.urls import host_of, normalize, origin_of
from topology.settings import Settings, setting

__all__ = ["TrapGuard", "TrapRefusal", "TrapSettings", "TrapStore"]

DEFAULT_LIMIT = 1000
# The budgets, as multiples of `traps.max.variations`.
SESSION_SHARE, FUTURE_SHARE = 1 / DEFAULT_LIMIT, 1 / 20
NUMBERS_SHARE, FIGURES_SHARE, WORDS_SHARE = 10, 20, 100
YEARS_AHEAD = 2
USUAL_REPEATS = 3
"""Times that a name may occur in a path before the page has to show that it is real."""
CHAIN_LINKS = 3
"""Previous, next and one more."""

_FILTERS = {
    "date": "calendar",
    "day": "calendar",
    "below": "repeating segments",
    "loop": "repeating segments",
    "parameter": "endless parameters",
    "nest": "endless parameters",
    "facet": "endless parameters",
    "token": "endless parameters",
    "number": "endless numbers",
    "session": "session id",
}


class TrapSettings(Settings):
    max_repeats: int = setting(
        "traps.max.segment.repeats",
        -1,
        "Times that one name may occur in a link's path, numbers aside; -1 has no fixed limit.",
        minimum=-1,
    )
    max_depth: int = setting(
        "traps.max.directory.depth",
        30,
        "Directories in a link's path; -1 has no limit.",
        minimum=-1,
    )
    max_directories: int = setting(
        "traps.max.directories.per.host",
        -1,
        "Subdirectories of a host that links may lead into; -1 has no limit.",
        minimum=-1,
    )
    max_files: int = setting(
        "traps.max.files.per.directory",
        -1,
        "Links followed into one directory; -1 has no limit.",
        minimum=-1,
    )
    max_variations: int = setting(
        "traps.max.variations",
        DEFAULT_LIMIT,
        "Links followed among pages that differ only in a date, a number, a parameter or a "
        "repeated directory, and show nothing of their own. The other trap budgets grow with it, "
        "and -1 switches them all off.",
        minimum=-1,
    )


class TrapRefusal(NamedTuple):
    """Why a trap guard stops a link."""

    rule: str
    pattern: str = ""
    """What such links look like, if the guard cannot tell whether they lead to real pages. They
    are then only held back, and the crawl is incomplete."""


class _Budget(NamedTuple):
    """A named allowance of links, whose size is `share` times `traps.max.variations`."""

    name: str
    share: float = 1
    is_doubtful: bool = False
    """Whether the links that it refuses may lead to real pages."""
    reserve: str = ""
    """A second budget that is charged alike, and counts in a series that has gaps."""


class TrapGuard:
    """Refuses the links that lead into a trap.

    All URLs are in normal form. Without a store, no budget ever runs out.
    """

    def __init__(self, settings: TrapSettings, store: TrapStore | None = None) -> None:
        self._settings = settings
        self._store = store

    def refusal(self, link: str) -> str | None:
        """What is wrong with a link by itself."""
        settings = self._settings
        if 0 <= settings.max_depth < link.partition("?")[0].count("/") - 3:
            return "directory depth"
        if settings.max_repeats >= 0 and _repeats(link) > settings.max_repeats:
            return "repeating segments"
        return None

    def endless(
        self, crawl_id: str, page: Outlinks, new: list[str], year: int
    ) -> dict[str, TrapRefusal]:
        """Return those of the page's `new` links that exceed a budget. A repeat spends nothing."""
        if not self._store or self._settings.max_variations < 0:
            return {}
        source = SourcePage(page.url, page.links)
        if not source.can_vary:
            return {}
        judge = _PageJudge(self._store, crawl_id, self._settings.max_variations, page, source)
        return judge.nested(new) | judge.varied(new, year)

    def nested_requisites(self, crawl_id: str, links: list[str]) -> dict[str, TrapRefusal]:
        """Those of these deeply nested requisites that their host's budget has no room for.

        A limit on depth is not enough, since each style sheet or frame may name many new ones.
        """
        limit, refused = self._settings.max_variations, dict[str, TrapRefusal]()
        if self._store and limit >= 0:
            for origin, group in itertools.groupby(sorted(links), origin_of):
                budget, members = f"{crawl_id} requisites {host_of(origin + '/')}", list(group)
                admitted = self._store.admit(budget, members, limit, whole=False)
                refusal = TrapRefusal("nested requisites", f"{origin}/*")
                refused |= {link: refusal for link in members if link not in admitted}
        return refused

    def links_over_limit(self, crawl_id: str, links: list[str]) -> dict[str, str]:
        """The links that a host or a directory has no room for, each with its filter's name."""
        settings, refused = self._settings, dict[str, str]()
        if not self._store or max(settings.max_directories, settings.max_files) < 0:
            return refused
        by_directory = defaultdict(list)
        for link in links:
            by_directory[link.partition("?")[0].rpartition("/")[0]].append(link)
        admit = functools.partial(self._store.admit, whole=False)
        for directory, members in by_directory.items():
            host, below = f"{crawl_id} {host_of(directory)}", directory.split("/", 3)[3:]
            limit = settings.max_directories
            if limit >= 0 and below and not admit(f"{host} directories", below, limit):
                refused |= dict.fromkeys(members, "directories per host")
            elif settings.max_files >= 0:
                admitted = admit(f"{host} /{''.join(below)}", members, settings.max_files)
                refused |= {link: "files per directory" for link in members if link not in admitted}
        return refused


class _PageJudge:
    """Charges one page's links to the budgets that apply to them."""

    def __init__(
        self, store: TrapStore, crawl_id: str, limit: int, page: Outlinks, source: SourcePage
    ) -> None:
        self._store, self._crawl_id, self._limit = store, crawl_id, limit
        self._page, self._source = page, source
        self._variation = functools.cache(source.variation)

    def nested(self, new: list[str]) -> dict[str, TrapRefusal]:
        """Refuses the links that repeat a directory too often, unless the page looks real."""
        page, host = self._page, host_of(self._page.url)
        if _repeats(page.url) < 2:
            return {}
        if self._shows_new_words():
            budget = _Budget(f"nested {host}", is_doubtful=True)
        else:  # A plain loop gets only what the limit has been raised by.
            budget = _Budget(f"loop {host}", share=max(0, 1 - DEFAULT_LIMIT / (self._limit or 1)))
        links = [link for link in new if _repeats(link) > USUAL_REPEATS]
        return {link: _trapped(link, "loop", budget) for link in self._refused(budget, links)}

    def varied(self, new: list[str], year: int) -> dict[str, TrapRefusal]:
        """Refuses the links that step on from the page, once their budget is spent."""
        kinds = {self._variation(link).kind for link in new}
        # Going down from a month to its days ends by itself, unless the months go on as well.
        free = {""} if kinds & {"date", "loop"} else {"", "day", "below"}
        steps = [link for link in new if self._variation(link).kind not in free]
        claims, refused = defaultdict(list), dict[str, TrapRefusal]()
        for link, budget in self._budgets(steps, year) if steps else ():
            claims[budget].append(link)
        for budget, links in claims.items():
            for link in self._refused(budget, links):
                if not self._is_new_choice(link):
                    refused.setdefault(link, _trapped(link, self._variation(link).kind, budget))
        return refused

    def _budgets(self, steps: list[str], year: int) -> Iterator[tuple[str, _Budget]]:
        series = self._series_name
        novelty, last_own = self._series.add(self._page.url, self._page.gist, steps)
        has_id_in_title = bool(self._page.gist and self._page.gist.has_id_in_title)
        is_chain = sum(link.kind == "number" for link, _ in self._links) <= CHAIN_LINKS
        for link in steps:
            template, kind, _ = variation = self._variation(link)
            is_doubtful = novelty is not Novelty.SAME or (kind == "session" and has_id_in_title)
            if kind == "session" and self._sessions.is_session(variation):
                doubtful = self._sessions.is_doubtful
                yield link, _Budget(f"session {template}", SESSION_SHARE, doubtful)
            elif kind == "facet":
                yield link, _Budget(f"facet {template}", is_doubtful=True)
            elif kind in ("loop", "below"):
                yield link, _Budget(f"loop {series}", is_doubtful=novelty.is_own)
            elif novelty is Novelty.WORDS:
                # Made-up text has to end somewhere too. A random token names each such page.
                if kind != "token":
                    yield link, _Budget(f"series {series}", WORDS_SHARE, is_doubtful=True)
            elif novelty is Novelty.FIGURES and self._may_name_figures(kind):
                # Figures can be computed for any day, as the time of sunrise is.
                if kind == "date" and year_of(link) > year + YEARS_AHEAD:
                    yield link, _Budget(f"forecast {template}", is_doubtful=True)
                else:
                    yield link, _Budget(f"figures {series}", FIGURES_SHARE, is_doubtful=True)
            elif kind == "date" and year_of(link) > year + YEARS_AHEAD:
                yield link, _Budget(f"future {template}", FUTURE_SHARE, is_doubtful)
            elif kind == "number" and not (is_chain and self._page.gist):
                # Most numbers in paths are real, so it takes more to doubt them.
                yield link, _Budget(f"numbers {series}", NUMBERS_SHARE, is_doubtful)
            else:
                reserve = f"after {last_own} {series}" if self._may_name_figures(kind) else ""
                yield link, _Budget(f"same {series}", 1, is_doubtful, reserve)

    def _may_name_figures(self, kind: str) -> bool:
        """Figures that change with a random id, or with a page to come back to, are chance."""
        return kind != "nest" and not (kind == "session" and self._sessions.are_random)

    def _refused(self, budget: _Budget, links: list[str]) -> list[str]:
        if not links:
            return []
        limit = math.ceil(self._limit * budget.share)
        admitted = self._admit(budget.name, links, limit)
        if budget.reserve:
            reserved = self._admit(budget.reserve, links, limit)
            if not reserved <= admitted and self._series.has_gaps():
                admitted |= reserved
        return [link for link in links if link not in admitted]

    def _admit(self, budget: str, links: list[str], limit: int) -> set[str]:
        return set(self._store.admit(f"{self._crawl_id} {budget}", links, limit, whole=True))

    def _is_new_choice(self, link: str) -> bool:
        """Whether a facet link has a value that was not seen before.

        Combinations of facets use the same few values again, but a catalogue has a new one for each
        item.
        """
        template, kind, choice = self._variation(link)
        is_choice = kind == "facet" and bool(choice)
        return is_choice and bool(self._admit(f"choice {template} {choice}", [link], 1))

    def _shows_new_words(self) -> bool:
        url, summary = self._page.url, self._page.gist
        if summary is None:
            return False
        nested = Series(self._store, f"{self._crawl_id} {host_of(url)} nested")
        return nested.has_new_words(SeriesPage(url, summary))

    @functools.cached_property
    def _links(self) -> list[tuple[Variation, str]]:
        """All the page's links, with their anchors."""
        return [
            (self._variation(url), self._page.anchors.get(link, ""))
            for link in self._page.links
            if (url := normalize(link))
        ]

    @functools.cached_property
    def _series_name(self) -> str:
        likeness = f"{host_of(self._page.url)} {_shared_links(self._links)}"
        return hashlib.blake2b(likeness.encode(errors="replace"), digest_size=16).hexdigest()

    @functools.cached_property
    def _series(self) -> Series:
        return Series(self._store, f"{self._crawl_id} {self._series_name}")

    @functools.cached_property
    def _sessions(self) -> SessionIds:
        page = SeriesPage(self._page.url, self._page.gist or ContentSummary(0, ""))
        address, own = self._source.session()
        twins = Series(self._store, f"{self._crawl_id} {address}")
        return SessionIds(page, own, (link for link, _ in self._links), twins)


def _trapped(link: str, kind: str, budget: _Budget) -> TrapRefusal:
    return TrapRefusal(_FILTERS[kind], pattern_of(link, kind) if budget.is_doubtful else "")


def _repeats(link: str) -> int:
    """How often the most frequent name occurs in the path, numbers aside."""
    segments = link.partition("?")[0].split("/")[3:]
    names = [name for name in segments if name and not name.isdigit()]
    return max(Counter(names).values()) if len(set(names)) < len(names) else min(len(names), 1)


def _shared_links(links: list[tuple[Variation, str]]) -> str:
    """Return the page's links without the parts that vary, which is what a series has in common.

    Anchor texts are included, because the names in them set a catalogue's pages apart.
    """
    named = ("parameter", "nest", "number", "token", "session")
    parts = {
        f"{link.template} {_words(anchor) if link.kind in named else ''}" for link, anchor in links
    }
    return "\n".join(sorted(parts))


def _words(anchor: str) -> str:
    return " ".join(
        word for word in anchor.split() if not (re.search(r"[\d=]", word) or is_date_word(word))
    )
