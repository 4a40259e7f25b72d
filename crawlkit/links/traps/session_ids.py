"""Tells a session id from an item's id, where both are in a parameter such as `sid`."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from crawlkit.links.traps.series import Series, SeriesPage, compare_numbers
from crawlkit.links.traps.variations import Variation

MOST_SCRIPTS = 3
"""An item's id may lead to its page, its comments and its print view. A session id is on all."""


class SessionIds:
    """Judges the links that give such a parameter a value other than the page's own."""

    def __init__(
        self, page: SeriesPage, own: str, links: Iterable[Variation], twins: Series
    ) -> None:
        """`own` is the page's value, and `twins` are the pages at its URL with any value."""
        self._values_of = values_of = defaultdict[str, set[str]](set)
        for link in links:
            if link.kind == "session":
                values_of[link.template].add(link.choice)
        script = page.url.partition("?")[0] + "?"
        self._stays_in_script = len(values_of) == 1 and min(values_of).startswith(script)
        self._in_sequence = _are_in_sequence({own}.union(*values_of.values()))
        single = Counter(min(values) for values in values_of.values() if len(values) == 1)
        # A random id may be made anew for each link.
        spread = max(single.values(), default=0) if self._in_sequence else single.total()
        self._is_everywhere = spread > MOST_SCRIPTS
        self._lists_items = any(
            len(values) > 1 and _are_in_sequence(values) for values in values_of.values()
        )
        self._is_named = page.summary.has_id_in_title

        first = twins.first(page)
        self._is_first, self._has_new_words = first.url == page.url, twins.has_new_words(page)
        if self._in_sequence:
            differs = (page.summary.words, page.summary.numbers) != (
                first.summary.words,
                first.summary.numbers,
            )
        else:  # A hit counter is too little to take a random id for an item's.
            differs = (
                page.summary.words != first.summary.words or compare_numbers(page, first).is_own
            )
        self._twins_differ = twins.flag("differ", set_now=differs)

    def is_session(self, link: Variation) -> bool:
        # A page has no reason to link to one URL in several sessions.
        has_several = len(self._values_of[link.template]) > 1
        if self._stays_in_script or (has_several and self._lists_items):
            return False  # If this is a loop, the budget for pages that show the same ends it.
        if self._is_everywhere:
            return True
        if self._lists_items:
            return False
        if self._in_sequence:
            return not (self._is_first or self._twins_differ or self._is_named)
        if has_several:
            return not (self._is_first or self._twins_differ)
        return self._is_first or not self._has_new_words

    @property
    def are_random(self) -> bool:
        return not (self._in_sequence or self._lists_items)

    @property
    def is_doubtful(self) -> bool:
        return self._twins_differ and (self._in_sequence or not self._is_everywhere)


def _are_in_sequence(ids: set[str]) -> bool:
    """Numbered items share the start of their ids, and random session ids do not."""
    length = min(map(len, ids)) // 2
    return len({value[:length] for value in ids}) == 1
