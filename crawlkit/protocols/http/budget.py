"""Bounds the memory of all bodies together. A body that waits is held back by TCP."""

import asyncio
import time
import weakref

from crawlkit.protocols.http.codings import BodyDecoder

LARGE_BYTES = 256 * 1024
READING_BYTES, FINISHED_BYTES = 32 << 20, 16 << 20
# By then the bolts after the fetcher have had their turn with a finished body.
SETTLE_S = 0.02


class BodyBudget:
    """Makes large bodies wait while too many bytes are being read or have just been read."""

    def __init__(self) -> None:
        self._large: dict[BodyDecoder, None] = {}  # In the order in which they grew large.
        self._finished_bytes = 0

    def must_wait(self, body: BodyDecoder, patient_until: float) -> bool:
        """A small page waits only a moment, and one large body always goes on."""
        if body.held_bytes > LARGE_BYTES:
            self._large.setdefault(body)
        elif self._large:  # It may have moved to disk.
            self._large.pop(body, None)
        if self._finished_bytes > FINISHED_BYTES:
            return True
        return (
            body in self._large
            and body is not next(iter(self._large))
            and sum(large.held_bytes for large in self._large) > READING_BYTES
            and time.monotonic() < patient_until
        )

    def finish(self, body: BodyDecoder) -> None:
        """To be called however the reading of a body ends."""
        self._large.pop(body, None)
        if body.held_bytes > LARGE_BYTES:
            self._finished_bytes += body.held_bytes
            asyncio.get_running_loop().call_later(SETTLE_S, self._release, body.held_bytes)

    def _release(self, size: int) -> None:
        self._finished_bytes -= size


_budgets = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, BodyBudget]()


def shared_budget() -> BodyBudget:
    """Return the budget that all HTTP clients of this worker share."""
    return _budgets.setdefault(asyncio.get_running_loop(), BodyBudget())
