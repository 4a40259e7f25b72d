"""Writes items to an external store in batches, and acks or fails their tuples."""

import asyncio
import logging
import math
import time
from dataclasses import dataclass

from crawlstore.database import StoreError
from crawlstore.external.connection import StoreConnection
from crawlstore.external.interface import OutageError
from crawlstore.external.items import StoreItem
from topology import Ticket, clock
from topology.backoff import backoff_s
from topology.batching import Batcher
from topology.components import Context
from topology.metrics import Counter, Gauge

log = logging.getLogger(__name__)

ITEMS = Counter(
    "fluxcrawl_store_items_total",
    "Items for an external store, by outcome: written, deleted, refused or returned.",
    "store",
    "outcome",
)
OUTAGES = Gauge("fluxcrawl_store_outages", "Tasks that wait for an external store.", "store")

BATCH_ITEMS = 1000
STALLED_S, STALLED_BYTES = 5.0, 64 << 20
"""Once a write has taken `STALLED_S`, no more than `STALLED_BYTES` of items are held."""
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.1, 2.0
WARN_EVERY_S = 30.0
WAITING_SHARE = 0.8
"""The share of its remaining time for which a tuple waits for the store. The spout would count a
time-out against the URL, so the tuple is handed back before that.
"""


@dataclass(eq=False, slots=True)
class _PendingWrite:
    item: StoreItem | None
    """None once its tuple is finished."""
    ticket: Ticket
    timer: asyncio.TimerHandle | None = None


class StoreWriter:
    """Retries writes while the store is down, and hands back the tuples that cannot wait."""

    def __init__(self, connection: StoreConnection, context: Context, wait_s: float) -> None:
        self._connection = connection
        self._store = connection.store
        self._batcher = Batcher(
            self._store.name, self._write, context, size=BATCH_ITEMS, wait_s=wait_s
        )
        self._held_bytes = 0
        self._writing_since = math.inf
        self._warned: float | None = None

    def add(self, item: StoreItem, ticket: Ticket) -> None:
        write = _PendingWrite(item, ticket)
        self._held_bytes += item.size
        stalled = time.monotonic() - self._writing_since > STALLED_S
        if item.size > self._store.largest_item:
            limit = self._store.largest_item
            self._confirm(write, f"it has {item.size:,} bytes, and the limit is {limit:,}")
        elif stalled and self._held_bytes > STALLED_BYTES:
            self._hand_back(write)
        else:
            wait_s = (ticket.deadline - clock.now()) * WAITING_SHARE
            loop = asyncio.get_running_loop()
            write.timer = loop.call_later(wait_s, self._hand_back, write)
            self._batcher.add(write)

    def flush(self) -> None:
        self._batcher.flush()

    async def close(self) -> None:
        await self._batcher.close()
        self._end_outage()
        await self._connection.close()

    async def _write(self, writes: list[_PendingWrite]) -> None:
        retries = 0
        while request := self._next_request(writes):
            self._writing_since = min(self._writing_since, time.monotonic())
            try:
                refused = await self._connection.write(
                    [write.item for write in request if write.item]
                )
            except OutageError as error:
                self._note_outage(error)
                await asyncio.sleep(backoff_s(retries, FIRST_PAUSE_S, LONGEST_PAUSE_S))
                retries += 1
                continue
            except StoreError as error:
                raise StoreError(f"cannot write to {error}") from None
            self._writing_since = math.inf
            if self._end_outage():
                log.info("%s is back.", self._store.name)
            for write in request:
                if write.item:
                    self._confirm(write, refused.get(write.item.key))

    def _next_request(self, writes: list[_PendingWrite]) -> list[_PendingWrite]:
        """As many of the writes that are still wanted as fit in one request."""
        request: list[_PendingWrite] = []
        room = self._store.largest_write
        for write in writes:
            if write.ticket.expired:  # Its page will come again.
                self._hand_back(write)
            if write.item and (write.item.size <= room or not request):
                request.append(write)
                room -= write.item.size
        return request

    def _confirm(self, write: _PendingWrite, refusal: str | None) -> None:
        if item := self._release(write):
            name = self._store.name
            if refusal:
                log.warning("%s will not take %.300s: %s.", name, item.url, refusal.rstrip("."))
            ITEMS.inc(name, "refused" if refusal else "written" if item.value else "deleted")
            write.ticket.ack()

    def _hand_back(self, write: _PendingWrite) -> None:
        if self._release(write):
            ITEMS.inc(self._store.name, "returned")
            write.ticket.fail(f"{self._store.name} is not taking writes", own_fault=False)

    def _release(self, write: _PendingWrite) -> StoreItem | None:
        item, write.item = write.item, None
        if write.timer:
            write.timer.cancel()
        self._held_bytes -= item.size if item else 0
        return item

    def _note_outage(self, error: OutageError) -> None:
        now = time.monotonic()
        if self._warned is None:
            OUTAGES.inc(self._store.name)
        if self._warned is None or now > self._warned + WARN_EVERY_S:
            self._warned = now
            log.warning("Waiting for %s", error)

    def _end_outage(self) -> bool:
        was_out, self._warned = self._warned is not None, None
        OUTAGES.inc(self._store.name, by=-was_out)
        return was_out
