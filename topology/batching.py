"""Group commit, for bolts that write many items at the price of one."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from topology.components import Context
from topology.metrics import Counter, Gauge, Histogram

T = TypeVar("T")

FLUSHES = Counter(
    "fluxcrawl_batch_flushes_total",
    "Batches written, by cause: full, timer or asked.",
    "batch",
    "cause",
)
SIZES = Histogram(
    "fluxcrawl_batch_items", "Items in a batch.", "batch", buckets=(1, 3, 10, 30, 100, 300, 1000)
)
BACKLOG = Gauge(
    "fluxcrawl_batch_backlog_items", "Items in full batches that wait to be written.", "component"
)


@dataclass(eq=False)
class Batch(Generic[T]):
    """Items that are written together, and the callbacks to run once they are."""

    items: list[T] = field(default_factory=list)
    on_written: list[Callable[[], None]] = field(default_factory=list)


class Batcher(Generic[T]):
    """Collects items, and writes them when the batch is full, is `wait_s` old or is flushed.

    `write` should itself wait out any temporary outage. If it raises, the topology stops, and
    nothing in the batch is acked.
    """

    def __init__(
        self,
        name: str,
        write: Callable[[list[T]], Awaitable[object]],
        context: Context,
        *,
        size: int,
        wait_s: float = 1.0,
        concurrency: int = 1,
    ) -> None:
        self._name = name
        self._write = write
        self._context = context
        self._size = size
        self._wait_s = wait_s
        self._concurrency = concurrency
        self._slots = asyncio.Semaphore(concurrency)
        self._open: Batch[T] = Batch()
        self._timer: asyncio.Handle | None = None
        self._overdue: str | None = None
        self._writes: set[asyncio.Task[None]] = set()

    def add(self, item: T, on_written: Callable[[], None] | None = None) -> Batch[T]:
        batch = self._open
        batch.items.append(item)
        if on_written:
            batch.on_written.append(on_written)
        if len(batch.items) >= self._size:
            self._seal("full")
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(self._wait_s, self.flush, "timer")
        return batch

    def flush(self, cause: str = "asked") -> None:
        if not self._open.items:
            return
        if len(self._writes) < self._concurrency:
            self._seal(cause)
        else:
            self._overdue = cause  # No write can start now, so let the batch grow until one can.

    async def close(self, patience_s: float | None = 3.0) -> None:
        """Write what is left. A write that takes too long is cancelled, and its tuples replay."""
        if self._open.items:
            self._seal("asked")
        if self._writes:
            _, late = await asyncio.wait(self._writes, timeout=patience_s)
            for write in late:
                write.cancel()
            # The caller is about to close what they write to.
            await asyncio.gather(*late, return_exceptions=True)

    def _seal(self, cause: str) -> None:
        batch, self._open = self._open, Batch()
        if self._timer:
            self._timer.cancel()
        self._timer = self._overdue = None
        FLUSHES.inc(self._name, cause)
        SIZES.observe(len(batch.items), self._name)
        self._writes.add(asyncio.create_task(self._commit(batch)))

    async def _commit(self, batch: Batch[T]) -> None:
        try:
            await self._await_turn(len(batch.items))
            try:
                await self._write(batch.items)
            finally:
                self._slots.release()
            for callback in batch.on_written:
                callback()
        except Exception as error:
            self._context.abort(error)
        finally:
            self._writes.discard(asyncio.current_task())
        if self._overdue:
            self.flush(self._overdue)

    async def _await_turn(self, items: int) -> None:
        BACKLOG.inc(self._context.component, by=items)
        try:
            await self._slots.acquire()
        finally:
            BACKLOG.inc(self._context.component, by=-items)
