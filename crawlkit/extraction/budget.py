"""How much may be extracted from one page."""

from collections.abc import Iterable

# Only a selector that takes the same text again and again gets this far.
BASE_CHARACTERS, PAGE_MULTIPLE = 32_000_000, 4
_OVERHEAD = 8  # So that a great many tiny values run out too.


class ExtractionBudget:
    """What is left for one extractor or filter on one page. `exceeded` says if it lost any."""

    def __init__(self, page_characters: int = 0) -> None:
        self.exceeded = False
        self._left = BASE_CHARACTERS + PAGE_MULTIPLE * page_characters

    def charge(self, length: int) -> None:
        self._left -= length + _OVERHEAD

    def take(self, values: Iterable[str]) -> list[str]:
        """Each value is taken whole or not at all."""
        taken: list[str] = []
        for value in values:
            if self._left <= 0:
                self.exceeded = True
                break
            taken.append(value)
            self.charge(len(value))
        return taken
