"""Limits on each client: how often it may call, and how much it may have running at once."""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator

from fluxcrawl.service.jobs.process_pool import QUEUE_S, BusyError
from topology.lru import LruCache

MAX_CALLERS = 10_000


class ConcurrencyLimiter:
    """Lets each client have only a few operations of one kind, such as downloads, at once."""

    def __init__(self, each: int, what: str) -> None:
        self._each, self._what = each, what
        self._slots = weakref.WeakValueDictionary[str, asyncio.Semaphore]()

    @contextlib.asynccontextmanager
    async def take(self, client_id: str) -> AsyncIterator[None]:
        """Waits until the client has a free slot. Raises `BusyError` if that takes too long."""
        slots = self._slots.setdefault(client_id, asyncio.Semaphore(self._each))
        try:
            await asyncio.wait_for(slots.acquire(), QUEUE_S)
        except TimeoutError:
            raise BusyError(f"You may have {self._each} {self._what} at once.") from None
        try:
            yield
        finally:
            slots.release()


class RateLimiter:
    """A token bucket for each caller. The time is passed in.

    A caller may spend a minute's calls at once, and earns them back evenly.
    """

    def __init__(self, per_min: int) -> None:
        self._cost_s = 60 / per_min
        self._paid_until = LruCache[str, float](MAX_CALLERS)

    def wait_s(self, caller: str, now: float) -> float:
        """How long the caller must wait before its next call, or 0 if it may call now."""
        owed_s = self._paid_until.get(caller, now) - now
        return max(round(owed_s + self._cost_s - 60, 6), 0)

    def spend(self, caller: str, now: float) -> None:
        self._paid_until.put(caller, max(self._paid_until.get(caller, now), now) + self._cost_s)
