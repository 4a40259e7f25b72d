"""What each revisit finds, and what that says about how fresh the crawl's copies are.

Freshness and age are those of Cho and Garcia-Molina, "Synchronizing a database to improve
freshness" (2000): whether a copy equals the live page, and for how long it has not.
"""

import enum
import math
from typing import NamedTuple, Self

from crawlkit import metadata as keys
from crawlkit.metadata import Metadata, first
from crawlkit.records import StatusUpdate
from topology.metrics import Counter

REVISITS = Counter(
    "fluxcrawl_revisits_total", "Revisits by result: changed, unchanged or not modified.", "result"
)
HELD = Counter("fluxcrawl_copy_seconds_total", "Time between the visits to revisited pages.")
FRESH = Counter(
    "fluxcrawl_copy_fresh_seconds_total",
    "How much of that time a copy is estimated to have been fresh. Their ratio is the freshness.",
)
AGE = Counter(
    "fluxcrawl_copy_age_square_seconds_total",
    "A copy's estimated age, integrated over that time. Their ratio is the mean age in seconds.",
)


class RevisitResult(enum.StrEnum):
    CHANGED = "changed"
    UNCHANGED = "unchanged"
    NOT_MODIFIED = "not modified"


class VisitHistory(NamedTuple):
    """What a URL's metadata remembers of its visits."""

    visited_at: float
    signature: str = ""
    revisits: int = 0
    changes: int = 0

    @classmethod
    def of(cls, metadata: Metadata) -> Self | None:
        try:
            visited_at, revisits, changes, *signature = metadata[keys.TRACK]
            history = cls(float(visited_at), "".join(signature), int(revisits), int(changes))
        except (KeyError, ValueError):
            return None
        return (
            history
            if math.isfinite(history.visited_at) and 0 <= history.changes <= history.revisits
            else None
        )

    def stamp(self, metadata: Metadata) -> Metadata:
        values = [f"{self.visited_at:.3f}", str(self.revisits), str(self.changes), self.signature]
        return metadata | {keys.TRACK: list(filter(None, values))}


def observe(update: StatusUpdate, now: float) -> tuple[RevisitResult | None, VisitHistory]:
    """Compares a fetch with the one before. There is no result unless both can be told apart."""
    metadata, before = update.metadata, VisitHistory.of(update.metadata)
    old = before.signature if before else first(metadata, keys.OLD_SIGNATURE)
    new = first(metadata, keys.FOUND_SIGNATURE) or first(metadata, keys.SIGNATURE)
    if update.http_status == 304:
        result, new = RevisitResult.NOT_MODIFIED, old
    elif old and new:
        result = RevisitResult.UNCHANGED if old == new else RevisitResult.CHANGED
    else:
        return None, VisitHistory(now, new)
    REVISITS.inc(result)
    if before is None:
        return result, VisitHistory(now, new)
    changed = result is RevisitResult.CHANGED
    history = VisitHistory(now, new, before.revisits + 1, before.changes + changed)
    held_s = max(now - before.visited_at, 0)
    fresh_share, age_share = shares(history.revisits, history.changes) if changed else (1, 0)
    HELD.inc(by=held_s)
    FRESH.inc(by=held_s * fresh_share)
    AGE.inc(by=held_s * held_s * age_share)
    return result, history


def shares(revisits: int, changes: int) -> tuple[float, float]:
    """The expected freshness, and mean age over length, of an interval that ended in a change.

    Changes are taken to be a Poisson process. Its rate for one interval is estimated so as to
    allow for the changes that a later one hid from us.
    """
    rate = -math.log((revisits - changes + 0.5) / (revisits + 0.5))
    chance = -math.expm1(-rate)
    return 1 / rate - (1 - chance) / chance, (0.5 - 1 / rate + chance / rate**2) / chance
