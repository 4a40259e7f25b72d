"""The workers that have announced themselves to this server, for Prometheus to find."""

import time
from collections.abc import Callable
from typing import Any

from frontier_client.grpc import wire

MISSED_FOR_S = 900.0
"""How long a worker that vanishes stays listed, so that an alert can tell of it."""
MAX_WORKERS = 10_000


class WorkerList:
    """Maps each worker's metrics address to its topology. Any thread may call `targets`."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._complete_at = clock() + 3 * wire.ANNOUNCE_EVERY_S
        self._workers: dict[str, tuple[str, float]] = {}

    def announce(self, address: str, topology: str) -> None:
        self._workers.pop(address, None)
        self._workers[address] = topology, self._clock()
        if len(self._workers) > MAX_WORKERS:
            del self._workers[next(iter(self._workers))]

    def withdraw(self, address: str) -> None:
        self._workers.pop(address, None)

    def targets(self) -> list[dict[str, Any]] | None:
        """The list for HTTP service discovery, or None until all workers have had time to call."""
        if (now := self._clock()) < self._complete_at:
            return None
        return [
            {"targets": [address], "labels": {"__meta_fluxcrawl_topology": topology}}
            for address, (topology, heard) in sorted(self._workers.copy().items())
            if now - heard < MISSED_FOR_S
        ]
