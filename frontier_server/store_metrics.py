"""A frontier's size and state, as metrics."""

import contextlib
import threading
import time

from frontier_client import FrontierError
from frontier_server.backends import StoreLocation, read_store
from topology.metrics import REGISTRY, Gauge, Snapshot, total

URLS = Gauge(
    "fluxcrawl_frontier_server_urls", "URLs held. Leased ones are also scheduled.", "state"
)
QUEUES = Gauge("fluxcrawl_frontier_server_queues", "Queues, all and active.", "state")
BLOCKED = Gauge("fluxcrawl_frontier_server_blocked_queues", "Blocks in force.", "set_by")
PAUSED = Gauge("fluxcrawl_frontier_server_paused", "1 while the frontier is paused.")
STORE_UP = Gauge("fluxcrawl_frontier_server_store_up", "1 if the server can read its store.")

COUNTING_SHARE = 0.02
"""Counting the crawlers' blocks reads every queue, and may take this share of the time."""


class StoreMetrics:
    """Reads the store on connections of its own, so that any thread may call `snapshot`."""

    def __init__(self, location: StoreLocation) -> None:
        self._location = location
        self._counting = threading.Lock()
        self._count_at = 0.0

    def snapshot(self) -> Snapshot:
        """This process's metrics. While the store is out of reach, its last figures stand."""
        try:
            with read_store(self._location) as store:
                stats = store.stats()
                PAUSED.set(store.paused())
                BLOCKED.set(len(store.operator_blocks()), "operator")
        except FrontierError:
            STORE_UP.set(0)
            return total([REGISTRY])
        STORE_UP.set(1)
        for state in ("scheduled", "leased", "completed"):
            URLS.set(getattr(stats, state), state)
        QUEUES.set(stats.queues, "all")
        QUEUES.set(stats.active_queues, "active")
        if time.monotonic() >= self._count_at and self._counting.acquire(blocking=False):
            counting = threading.Thread(target=self._count_blocks, daemon=True)
            counting.start()
            counting.join(1)  # If it takes longer, a later scrape has the count.
        return total([REGISTRY])

    def _count_blocks(self) -> None:
        began = time.monotonic()
        try:
            with contextlib.suppress(FrontierError), read_store(self._location) as store:
                BLOCKED.set(sum(map(len, store.crawler_blocks())), "crawler")
        finally:
            self._count_at = began + (time.monotonic() - began) / COUNTING_SHARE
            self._counting.release()
