"""How much may be extracted from one page."""

from collections.abc import Iterable

MAX_RECORDS = 10_000
MAX_VALUES = 10_000
MAX_VALUE_LENGTH = 1_000_000
MAX_TOTAL_LENGTH = 4_000_000
_OVERHEAD = 8  # So that a great many tiny values run out too.


class Allowance:
    """What is left for one extractor or filter on one page. `exceeded` says if it lost any."""

    def __init__(self) -> None:
        self.exceeded = False
        self._left = MAX_TOTAL_LENGTH

    @property
    def spent(self) -> bool:
        return self._left <= 0

    def charge(self, length: int) -> None:
        self._left -= length + _OVERHEAD

    def take(self, values: Iterable[str]) -> list[str]:
        taken: list[str] = []
        for value in values:
            if self.spent or len(taken) == MAX_VALUES:
                self.exceeded = True
                break
            self.exceeded |= len(value) > MAX_VALUE_LENGTH
            taken.append(value[:MAX_VALUE_LENGTH])
            self.charge(len(taken[-1]))
        return taken
