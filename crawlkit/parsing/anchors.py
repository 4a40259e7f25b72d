"""Collects the links of a page with their texts. URLs are still as the page spells them."""

from collections.abc import Iterable

from turbohtml import Element

from crawlkit.parsing.links import MAX_ANCHOR
from crawlkit.parsing.tree import has_rel

# A tree repeats an unclosed link in each block, and nested links share one text.
_CHARACTERS_TO_COPY = 64_000_000


class Anchors:
    """Collects a page's links. It drops fragments early, since most links differ only in those."""

    def __init__(self, *, fragments: bool) -> None:
        self.texts: dict[str, str] = {}
        """Each reference of a link or frame, with its first anchor text."""
        self.followed: set[str] = set()
        """The references that occur without `rel=nofollow`."""
        self.surplus = 0
        """How many links were beyond the limit, and not looked at."""
        self._settled: set[str] = set()  # References of which a further link can tell no more.
        self._fragments = fragments
        self._room = _CHARACTERS_TO_COPY

    def add(self, href: str) -> None:
        """Adds a reference that has no text, such as a frame's."""
        reference = href if self._fragments else href.partition("#")[0]
        self.texts.setdefault(reference, "")
        self.followed.add(reference)

    def read(self, elements: Iterable[Element], attribute: str = "href") -> None:
        """The elements must have no inline tags left in them."""
        texts, followed, settled = self.texts, self.followed, self._settled
        room, fragments = self._room, self._fragments
        for element in elements:
            if room < 0:
                self.surplus += 1
            elif (href := element.attr(attribute)) is not None:
                room -= len(href)
                reference = href if fragments else href.partition("#")[0]
                if reference in settled:
                    continue
                if not (anchor := texts.get(reference)):
                    room -= len(text := " ".join(element.stripped_strings))
                    anchor = texts[reference] = text[: 8 * MAX_ANCHOR]
                if reference not in followed:
                    if rel := element.attr("rel"):
                        room -= len(rel)
                        if has_rel(element, "nofollow"):
                            continue
                    followed.add(reference)
                if anchor:
                    settled.add(reference)
        self._room = room
