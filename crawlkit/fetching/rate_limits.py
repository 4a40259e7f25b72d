"""Limits on pages and bytes a second. No I/O, and the time is passed in."""

import math
import sys

from topology.settings import Settings, setting

# Unused allowance is kept this long, so that a caller who asks only now and then loses none.
CATCH_UP_S = 1.0
FIRST_GUESS_BYTES = 50_000


class WorkerRateSettings(Settings):
    pages: float = setting(
        "fetcher.max.pages.per.sec", 0.0, "For each fetcher task; 0 is no limit.", minimum=0
    )
    bytes: float = setting(
        "fetcher.max.bytes.per.sec", 0.0, "Likewise, counted as they arrive on the wire.", minimum=0
    )


class CrawlRateSettings(Settings):
    pages: float = setting(
        "crawl.max.pages.per.sec", 0.0, "For all workers together; 0 is no limit.", minimum=0
    )
    bytes: float = setting(
        "crawl.max.bytes.per.sec", 0.0, "Likewise, counted as they arrive on the wire.", minimum=0
    )


class RateLimit:
    """Spaces fetches so that neither limit is exceeded.

    Each fetch delays the next by its cost in seconds. Its size is estimated when it starts, and
    corrected when it ends.
    """

    def __init__(self, pages_per_s: float, bytes_per_s: float) -> None:
        self._page_s = 1 / pages_per_s if pages_per_s else 0.0
        self._byte_s = 1 / bytes_per_s if bytes_per_s else 0.0
        self._pages_paid = self._bytes_paid = -math.inf
        self._usual_bytes = float(FIRST_GUESS_BYTES)
        self._ended = self._in_flight = 0
        self._guessed_bytes = 0.0

    @property
    def ready_at(self) -> float:
        pages_paid = self._pages_paid if self._page_s else -math.inf
        return max(pages_paid, self._bytes_paid if self._byte_s else -math.inf)

    def allowance(self, now: float) -> int:
        """How many fetches may start now."""
        cost_s = max(self._page_s, self._byte_s * self._usual_bytes)
        if not cost_s:
            return sys.maxsize
        if now < self.ready_at:
            return 0
        return 1 + int(min(now - self.ready_at, CATCH_UP_S * bool(self._ended)) / cost_s)

    def start(self, now: float) -> None:
        earliest = now - CATCH_UP_S * bool(self._ended)
        self._pages_paid = max(self._pages_paid, earliest) + self._page_s
        self._bytes_paid = max(self._bytes_paid, earliest) + self._byte_s * self._usual_bytes
        self._guessed_bytes += self._usual_bytes
        self._in_flight += 1

    def finish(self, received: int | None) -> None:
        """`received` is None if it came to no request."""
        guess = self._guessed_bytes / self._in_flight
        self._guessed_bytes -= guess
        self._in_flight -= 1
        self._bytes_paid += ((received or 0) - guess) * self._byte_s
        if received is None:
            self._pages_paid -= self._page_s
        else:
            self._ended += 1
            self._usual_bytes += (max(received, 1) - self._usual_bytes) / min(self._ended, 20)
