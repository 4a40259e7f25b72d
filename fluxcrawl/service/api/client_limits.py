"""Keeps one client from taking all of something that is scarce."""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator

from fluxcrawl.service.process_pool import QUEUE_S, BusyError


class Turns:
    def __init__(self, each: int, what: str) -> None:
        self._each, self._what = each, what
        self._slots = weakref.WeakValueDictionary[str, asyncio.Semaphore]()

    @contextlib.asynccontextmanager
    async def take(self, client_id: str) -> AsyncIterator[None]:
        """Waits for one of the client's others to end, and raises `BusyError` if none does."""
        slots = self._slots.setdefault(client_id, asyncio.Semaphore(self._each))
        try:
            await asyncio.wait_for(slots.acquire(), QUEUE_S)
        except TimeoutError:
            raise BusyError(f"You may have {self._each} {self._what} at once.") from None
        try:
            yield
        finally:
            slots.release()
