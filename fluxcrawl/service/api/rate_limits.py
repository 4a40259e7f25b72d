"""How often each caller may call. The time is passed in."""

from collections import OrderedDict

MAX_CALLERS = 10_000


class Allowances:
    """Each caller may spend a minute's calls at once, and earns them back evenly."""

    def __init__(self, per_min: int) -> None:
        self._cost_s = 60 / per_min
        self._paid_until: OrderedDict[str, float] = OrderedDict()

    def wait_s(self, caller: str, now: float) -> float:
        """0 if it may call now."""
        owed_s = self._paid_until.get(caller, now) - now
        return max(round(owed_s + self._cost_s - 60, 6), 0)

    def spend(self, caller: str, now: float) -> None:
        self._paid_until[caller] = max(self._paid_until.pop(caller, now), now) + self._cost_s
        if len(self._paid_until) > MAX_CALLERS:
            self._paid_until.popitem(last=False)
