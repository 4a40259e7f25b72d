"""Tells the operator how a frontier is doing, without flooding the log."""

import logging
import math
import time

from topology.backoff import backoff_s
from topology.metrics import Counter, Gauge

REMINDER_S = 30.0

UP = Gauge("fluxcrawl_frontier_up", "1 while the frontier can be reached, else 0.", "address")
ERRORS = Counter(
    "fluxcrawl_frontier_errors_total",
    "Failed connections, and writes that the frontier put off or refused.",
    "address",
    "kind",
)

log = logging.getLogger("frontier_client")


def pause_s(failures: int) -> float:
    """How long to wait before trying again."""
    return backoff_s(failures, first_s=0.05, longest_s=2.0)


class ConnectionHealth:
    """Tracks whether a server is reachable, and reports trouble in metrics and in the log."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.down_since: float | None = None
        self._logged_at: dict[str, float] = {}

    def connected(self) -> None:
        UP.set(1, self.address)
        if self.down_since is not None:
            away_s = time.monotonic() - self.down_since
            log.warning("The frontier at %s is back after %.1f s.", self.address, away_s)
        self.down_since = None
        self._logged_at.pop("connection", None)

    def lost(self, reason: str) -> None:
        UP.set(0, self.address)
        if self.down_since is None:
            self.down_since = time.monotonic()
            self.note("connection", f"cannot be reached: {reason.rstrip('.')}. Waiting for it")
        else:
            away_s = time.monotonic() - self.down_since
            self.note("connection", f"is still out of reach after {away_s:.0f} s: {reason}")

    def moved(self, left: str, address: str) -> None:
        ERRORS.inc(self.address, "failover")
        log.warning("Using the frontier server at %s in place of %s.", address, left)

    def note(self, kind: str, message: str) -> None:
        """Count an error, and log it unless one of its kind was logged recently."""
        ERRORS.inc(self.address, kind)
        if time.monotonic() - self._logged_at.get(kind, -math.inf) >= REMINDER_S:
            self._logged_at[kind] = time.monotonic()
            log.warning("The frontier at %s %s.", self.address, message)
