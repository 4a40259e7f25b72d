"""Tells a session id from an item's id, where both are in a parameter such as `sid`."""

from collections import Counter
from collections.abc import Iterable

from crawlkit.links.series import Sample, Series, Shows, compare_numbers
from crawlkit.links.variations import Variation

MOST_SCRIPTS = 3
"""An item's id may lead to its page, its comments and its print view. A session id is on all."""


class SessionIds:
    """Judges the links that give such a parameter a value other than the page's own."""

    def __init__(self, page: Sample, own: str, links: Iterable[Variation], twins: Series) -> None:
        """`own` is the page's value, and `twins` are the pages at its URL with any value."""
        ids = {(link.template, link.choice) for link in links if link.kind == "session"}
        script = page.url.partition("?")[0] + "?"
        self._values_of = Counter(template for template, _ in ids)
        self._stays_in_script = len(self._values_of) == 1 and min(ids)[0].startswith(script)
        self._in_sequence = all(_is_neighbour(own, value) for _, value in ids)
        single = Counter(value for template, value in ids if self._values_of[template] == 1)
        # A random id may be made anew for each link.
        spread = max(single.values(), default=0) if self._in_sequence else single.total()
        self._is_everywhere = spread > MOST_SCRIPTS

        first = twins.first(page)
        self._is_first = first.url == page.url
        if self._in_sequence:
            differs = page.gist != first.gist
        else:  # A hit counter is too little to take a random id for an item's.
            differs = page.gist.words != first.gist.words or (
                compare_numbers(page, first) is Shows.OWN
            )
        self._twins_differ = twins.flag("differ", set_now=differs)

    def is_session(self, link: Variation) -> bool:
        if self._stays_in_script:  # The budget for pages that show the same ends such a loop.
            return False
        if self._is_everywhere:
            return True
        if self._twins_differ:
            return False
        # A page has no reason to link to one URL in several sessions.
        if self._is_first:
            return not (self._in_sequence or self._values_of[link.template] > 1)
        return not (self._in_sequence and max(self._values_of.values()) > 1)

    @property
    def is_doubtful(self) -> bool:
        return self._in_sequence and self._twins_differ


def _is_neighbour(own: str, value: str) -> bool:
    """Numbered items share the start of their ids, and random session ids do not."""
    return own[: len(own) // 2] == value[: len(own) // 2]
