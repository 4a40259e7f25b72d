"""Ends the parts of a site that never end.

A real listing leads to something else on each of its pages. A trap's pages all have the same
links, apart from the date or number that moves on. So pages that are alike in that way share a
budget of links, and a page that has anything of its own starts a new one. A web comic has nothing
but its picture, so the budget is far larger among pages that at least show different things.
"""

import functools
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol

from crawlkit.links.gist import is_date_word
from crawlkit.links.variations import Origin, Variation, year_of
from crawlkit.records import Outlinks
from crawlkit.urls import host_of, normalize
from topology.settings import Settings, setting

log = logging.getLogger(__name__)

YEARS_AHEAD, FUTURE_LINKS = 2, 50
SERIES_FACTOR = 10
CHAIN_LINKS = 3
"""Previous, next and one more."""

_FILTERS = {
    "date": "calendar",
    "day": "calendar",
    "below": "repeating segments",
    "loop": "repeating segments",
    "parameter": "endless parameters",
    "facet": "endless parameters",
    "token": "endless parameters",
    "number": "endless numbers",
    "session": "session id",
}


class TrapSettings(Settings):
    max_repeats: int = setting(
        "traps.max.segment.repeats",
        3,
        "Times that one name may occur in a link's path, numbers aside; -1 has no limit.",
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
        1000,
        "Links followed among pages that differ only in a date, a number, a parameter or a "
        "repeated directory; ten times as many if their words or images differ. -1 switches off "
        "this guard, and the one against changing session ids.",
        minimum=-1,
    )


class Ledger(Protocol):
    def admit(self, budget: str, members: list[str], limit: int, *, whole: bool) -> Collection[str]:
        """Those that were admitted before, and others while the budget has under `limit`.

        With `whole`, a budget that has any room takes them all.
        """


class Trapped(NamedTuple):
    """Why a trap guard stops a link."""

    rule: str
    pattern: str = ""
    """What such links look like, if the guard cannot tell whether they lead to real pages. They
    are then only held back, and the crawl is incomplete."""


class _Budget(NamedTuple):
    filter: str
    name: str
    limit: int


class Traps:
    """All URLs are in normal form. Without a ledger, no budget ever runs out."""

    def __init__(self, settings: TrapSettings, ledger: Ledger | None = None) -> None:
        self._settings = settings
        self._ledger = ledger

    def refusal(self, link: str) -> str | None:
        """What is wrong with a link by itself."""
        settings, segments = self._settings, link.partition("?")[0].split("/")[3:]
        if 0 <= settings.max_depth < len(segments) - 1:
            return "directory depth"
        if 0 <= settings.max_repeats <= len(segments) - len(set(segments)):
            names = Counter(it for it in segments if it and not it.isdigit())
            if max(names.values(), default=0) > settings.max_repeats:
                return "repeating segments"
        return None

    def endless(
        self, crawl_id: str, page: Outlinks, new: list[str], year: int
    ) -> dict[str, Trapped]:
        """Of the page's `new` links, those past a budget."""
        if not self._ledger or self._settings.max_variations < 0:
            return {}
        origin = Origin(page.url, page.links)
        if not origin.can_vary:
            return {}
        varied = {link: origin.variation(link) for link in new}
        claims, refused = defaultdict(list), dict[str, str]()
        for link, budget in self._budgets(page, origin, varied, year):
            claims[budget].append(link)
        for (name, key, limit), members in claims.items():
            admitted = self._ledger.admit(f"{crawl_id} {key}", members, limit, whole=True)
            refused |= {link: name for link in members if link not in admitted}
        # Combinations use the same few values again, and a catalogue has a new one for each item.
        for link in [it for it in refused if varied[it].choice]:
            key = f"{crawl_id} choice {varied[link].template} {varied[link].choice}"
            if self._ledger.admit(key, [link], 1, whole=True):
                del refused[link]
        for name in set(refused.values()):
            _explain(host_of(page.url), name)
        return {link: Trapped(name) for link, name in refused.items()}

    def crowded(self, crawl_id: str, links: list[str]) -> dict[str, str]:
        """The links that a host or a directory has no room for, each with its filter's name."""
        settings, refused = self._settings, dict[str, str]()
        if not self._ledger or max(settings.max_directories, settings.max_files) < 0:
            return refused
        by_directory = defaultdict(list)
        for link in links:
            by_directory[link.partition("?")[0].rpartition("/")[0]].append(link)
        admit = functools.partial(self._ledger.admit, whole=False)
        for directory, members in by_directory.items():
            host, below = f"{crawl_id} {host_of(directory)}", directory.split("/", 3)[3:]
            limit = settings.max_directories
            if limit >= 0 and below and not admit(f"{host} directories", below, limit):
                refused |= dict.fromkeys(members, "directories per host")
            elif settings.max_files >= 0:
                admitted = admit(f"{host} /{''.join(below)}", members, settings.max_files)
                refused |= {it: "files per directory" for it in members if it not in admitted}
        return refused

    def _budgets(
        self, page: Outlinks, origin: Origin, varied: dict[str, Variation], year: int
    ) -> Iterator[tuple[str, _Budget]]:
        limit, kinds = self._settings.max_variations, {it.kind for it in varied.values()}
        # Going down from a month to its days ends by itself, unless the months go on as well.
        free = {""} if kinds & {"date", "loop"} else {"", "day", "below"}
        if kinds <= free:
            return
        links = [
            (varied.get(url) or origin.variation(url), page.anchors.get(link, ""))
            for link in page.links
            if (url := normalize(link))
        ]
        likeness = f"{host_of(page.url)} {_likeness(links)}"
        # A value that leads only to the same script may well name what that shows.
        script = page.url.partition("?")[0] + "?"
        sessions = {it.template for it, _ in links if it.kind == "session"}
        in_session = len(sessions) > 1 or not all(it.startswith(script) for it in sessions)
        is_chain = sum(it.kind == "number" for it, _ in links) <= CHAIN_LINKS
        for link, (template, kind, _) in varied.items():
            if kind in free:
                continue
            name = _FILTERS[kind]
            if kind == "session" and in_session:
                yield link, _Budget(name, f"session {template}", 1)
            elif kind == "facet":
                yield link, _Budget(name, f"facet {template}", limit)
            elif kind == "date" and year_of(link) > year + YEARS_AHEAD:
                yield link, _Budget(name, f"future {template}", min(limit, FUTURE_LINKS))
            elif kind in ("loop", "below"):
                yield link, _Budget(name, likeness, limit)
            else:
                # Most numbers in paths are real, so it takes more to doubt them.
                if kind != "number" or (is_chain and page.gist):
                    yield link, _Budget(name, f"{page.gist} {likeness}", limit)
                if kind != "token":  # Unless the pages show the same, a token names each.
                    yield link, _Budget(name, f"series {likeness}", limit * SERIES_FACTOR)


def _likeness(links: list[tuple[Variation, str]]) -> str:
    """What is left of a page's links without all that moves on. Names set a catalogue apart."""
    named = ("parameter", "number", "token", "session")
    parts = {f"{it.template} {_words(anchor) if it.kind in named else ''}" for it, anchor in links}
    return "\n".join(sorted(parts))


def _words(anchor: str) -> str:
    return " ".join(
        it for it in anchor.split() if not (re.search(r"[\d=]", it) or is_date_word(it))
    )


@functools.lru_cache(maxsize=1000)  # So that it is said once.
def _explain(host: str, name: str) -> None:
    log.warning(
        "%s seems to have a trap (%s), so some of its links are dropped. If its pages are real, "
        "raise traps.max.variations, or set it to -1.",
        host,
        name,
    )
