"""Holds a spout back while its trees fail through no fault of theirs. The time is passed in."""

import math

from topology.backoff import backoff_s

FIRST_PAUSE_S = 0.25
LONGEST_PAUSE_S = 30.0


class OutageBrake:
    """Pauses a spout for longer after each failure that was not the URL's fault.

    Without it, every page would be fetched over and over while a store is down.
    """

    def __init__(self) -> None:
        self._failures, self._pause_s = 0, 0.0
        self._since = -math.inf

    def failed(self, started: float, now: float) -> None:
        if started >= self._since:  # Trees that were in flight together count as one failure.
            self._pause_s = backoff_s(self._failures, FIRST_PAUSE_S, LONGEST_PAUSE_S)
            self._failures += 1
            self._since = now

    def succeeded(self) -> None:
        self._failures, self._pause_s = 0, 0.0

    def allow(self, room: int, in_flight: int, now: float) -> int:
        if now < self._since + self._pause_s:
            return 0
        # One failure may be a lost worker. After two, send one URL at a time until one succeeds.
        return room if self._pause_s <= FIRST_PAUSE_S else min(room, int(not in_flight))
