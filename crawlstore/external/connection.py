"""Connects to an external store when needed, and puts a timeout on every request."""

import asyncio
import contextlib
import logging
import time
from typing import Any

from crawlstore.database import StoreError
from crawlstore.external.interface import REQUEST_S, ExternalStore, OutageError, RefusalError
from crawlstore.external.items import StoreItem

log = logging.getLogger(__name__)

CLOSE_S = 2.0


class StoreConnection:
    """Wraps an `ExternalStore` with timeouts, reconnection and the search for a refused item."""

    def __init__(self, store: ExternalStore[Any], *, writing: bool) -> None:
        self.store = store
        self._writing = writing
        self._connected = False

    async def open(self) -> None:
        """Connect, trying only for a limited time.

        A store that does not answer at start-up is more often mistyped than down.
        """
        give_up, warned = time.monotonic() + self.store.settings.connect_s, False
        while True:
            try:
                return await self._connect()
            except StoreError as error:
                await self.close()
                fix = f"check the {self.store.name}.* settings."
                if not isinstance(error, OutageError):
                    raise StoreError(f"cannot use {error} To go on, {fix}") from None
                if time.monotonic() >= give_up:
                    raise StoreError(f"cannot reach {error} Start it, or {fix}") from None
                if not warned:
                    warned = True
                    log.warning("Waiting for %s", error)
            await asyncio.sleep(0.25)

    async def write(self, items: list[StoreItem]) -> dict[str, str]:
        """Try once to write the items. Returns the reason for each refused one, by its key."""
        try:
            if not self._connected:
                await self._connect()
            refused = await self._write_bisecting(items)
            if refused and not any(item.value and item.key not in refused for item in items):
                await self._require_a_page_to_fit()
            return refused
        except OutageError:
            await self.close()  # A new client has no back-off to wait for, and nothing queued.
            raise

    async def close(self) -> None:
        self._connected = False
        with contextlib.suppress(StoreError), self.store.explained():
            await asyncio.wait_for(self.store.close(), CLOSE_S)

    async def _connect(self) -> None:
        with self.store.explained():
            async with asyncio.timeout(REQUEST_S):
                await self.store.connect()
                if self._writing:
                    await self.store.prepare()
        self._connected = True

    async def _require_a_page_to_fit(self) -> None:
        """A page may be blamed for a refusal only if the store takes other pages."""
        probe = self.store.probe()
        if probe and (refused := await self._write_bisecting(probe)):
            cause = refused.popitem()[1].rstrip(".")
            raise StoreError(f"{self.store.name}: it refuses every page: {cause}.")

    async def _write_bisecting(self, items: list[StoreItem]) -> dict[str, str]:
        """Write the items. If the store refuses the whole request, halve it to find the bad one."""
        try:
            with self.store.explained():
                # A slow link is not an outage: allow for 256 kB a second.
                async with asyncio.timeout(
                    REQUEST_S + sum(item.size for item in items) / (1 << 18)
                ):
                    refused = await self.store.write(items)
            return {key: self.store.without_secrets(why)[:400] for key, why in refused.items()}
        except RefusalError as error:
            if len(items) == 1:
                return {items[0].key: str(error).removeprefix(f"{self.store.name}: ")}
        half = len(items) // 2
        return await self._write_bisecting(items[:half]) | await self._write_bisecting(items[half:])
