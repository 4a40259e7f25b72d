"""Revisits a page about as often as it changes, with StormCrawler's arithmetic."""

import math
from collections.abc import Iterator

from crawlkit import metadata as keys
from crawlkit.metadata import Metadata, first
from topology.settings import Problem, Settings, setting

_KEY = "scheduler.adaptive.fetchInterval"
_FIRST_MINS = 1440.0


class AdaptiveSettings(Settings):
    min_mins: float = setting(f"{_KEY}.min", 60.0, "The shortest interval, in minutes.", minimum=0)
    max_mins: float = setting(
        f"{_KEY}.max", 20160.0, "The longest interval, in minutes.", minimum=0
    )
    increase: float = setting(
        f"{_KEY}.rate.incr",
        0.5,
        "The share by which the interval of an unchanged page grows.",
        minimum=0,
        maximum=1000,
    )
    decrease: float = setting(
        f"{_KEY}.rate.decr",
        0.5,
        "The share of the way to the shortest interval that a changed page goes.",
        minimum=0,
        maximum=1,
    )
    set_last_modified: bool = setting(
        "scheduler.adaptive.setLastModified",
        False,
        "Send If-Modified-Since, with the time of the last visit, even if a page gave no date.",
    )

    def problems(self) -> Iterator[Problem]:
        if self.min_mins > self.max_mins:
            message = (
                f"{_KEY}.min ({self.min_mins:g}) must not exceed {_KEY}.max ({self.max_mins:g})."
            )
            yield Problem(message, key=f"{_KEY}.min")

    @property
    def first_mins(self) -> float:
        """Where to start if no interval is configured."""
        return min(max(_FIRST_MINS, self.min_mins), self.max_mins)

    def next_mins(self, minutes: float, *, changed: bool) -> float:
        if changed:
            exact = (1 - self.decrease) * minutes + self.decrease * self.min_mins
        else:
            exact = min(minutes * (1 + self.increase), self.max_mins)
        # Rounded down, an interval of one minute could never grow.
        return math.floor(exact) if exact >= 2 else exact


def learnt_mins(metadata: Metadata) -> float | None:
    try:
        minutes = float(first(metadata, keys.INTERVAL))
    except ValueError:
        return None
    return minutes if 0 <= minutes < math.inf else None
