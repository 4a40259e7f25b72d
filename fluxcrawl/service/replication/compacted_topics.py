"""Appends to a compacted topic, and follows one. All readers see a partition in one order."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError

from crawlstore.database import StoreError
from fluxcrawl.service.state.store import StateUnavailableError
from topology.kafka.admin import BATCH_OVERHEAD
from topology.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
PATIENCE_S = 5.0
_FORMAT = "fluxcrawl-format"

Record = tuple[str, bytes | None]
"""A key and its value. The value None is a tombstone, which deletes the key."""


@contextlib.contextmanager
def _own_cancellations_only() -> Iterator[None]:
    """Turns a cancellation that is not meant for this task into a `ConnectionError`.

    aiokafka's callers share futures, so one that is cancelled would end their tasks in silence.
    """
    try:
        yield
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise ConnectionError("a call was broken off") from None


@contextlib.asynccontextmanager
async def bounded(topic: str) -> AsyncIterator[None]:
    """Whatever keeps the calls inside from ending in time raises `StateUnavailableError`."""
    try:
        async with asyncio.timeout(PATIENCE_S):
            with _own_cancellations_only():
                yield
    except (KafkaError, OSError) as error:
        cause = f"no answer in {PATIENCE_S:g} s" if isinstance(error, TimeoutError) else error
        raise StateUnavailableError(f"Kafka's topic {topic} cannot be used: {cause}.") from error


def _options(settings: KafkaSettings) -> dict[str, Any]:
    return settings.client_options() | {"request_timeout_ms": int(PATIENCE_S * 1000)}


async def stop_client(client: Any) -> None:
    """Without a broker, aiokafka's `stop` may wait for long, or raise a stray CancelledError."""
    await asyncio.gather(asyncio.wait_for(client.stop(), 2), return_exceptions=True)


class LogWriter:
    """A producer for a compacted topic."""

    def __init__(self, settings: KafkaSettings, topic: str, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._topic = topic
        # Not idempotent: such a producer never gives up, and a stale write would undo later ones.
        self._producer = AIOKafkaProducer(
            **_options(settings), acks="all", max_request_size=max_bytes + BATCH_OVERHEAD
        )

    async def open(self) -> None:
        async with bounded(self._topic):
            await self._producer.start()

    async def close(self) -> None:
        await stop_client(self._producer)

    async def append(self, records: Iterable[Record], partition: int = 0) -> None:
        """Writes records. When it returns, all in-sync replicas have them."""
        headers, receipts = [(_FORMAT, b"%d" % FORMAT_VERSION)], []
        try:
            for key, value in records:
                async with bounded(self._topic):
                    receipts.append(
                        await self._producer.send(
                            self._topic, value, key.encode(), partition=partition, headers=headers
                        )
                    )
            for receipt in receipts:
                async with bounded(self._topic):
                    await receipt
        finally:
            for receipt in receipts:
                if not (receipt.cancel() or receipt.cancelled()):
                    receipt.exception()  # The first has said it all.


class LogReader:
    """A consumer that follows a compacted topic in the background, and hands on each batch."""

    def __init__(
        self,
        settings: KafkaSettings,
        topic: str,
        absorb: Callable[[int, list[Record], int], Awaitable[None]],
    ) -> None:
        """`absorb` gets a partition, records of it, and the offset after them.

        If it fails, it gets them again.
        """
        self._topic = topic
        self._positions: dict[TopicPartition, int] = {}
        self._ends: dict[TopicPartition, int] = {}
        self._absorb = absorb
        options = _options(settings) | {"auto_offset_reset": "earliest"}
        # Two, since a question would wait on its connection behind a fetch that waits for news.
        self._consumer, self._prober = AIOKafkaConsumer(**options), AIOKafkaConsumer(**options)
        self._probing = asyncio.Lock()
        self._probes = self._answered_probe = 0
        self._moved = asyncio.Event()
        self._failure = ""
        self._following: asyncio.Task[None] | None = None

    @property
    def progress(self) -> int:
        """A number that grows with each record that is absorbed."""
        return sum(self._positions.values())

    async def open(self, positions: Sequence[int] = (0,)) -> None:
        """Follows as many partitions as there are `positions`, each from its own."""
        for number, position in enumerate(positions):
            self._positions[TopicPartition(self._topic, number)] = position
        async with bounded(self._topic):
            await self._consumer.start()
            await self._prober.start()
            for partition, end in (await self._latest_ends()).items():
                if self._positions[partition] > end:
                    self._positions[partition] = 0
        self._consumer.assign(list(self._positions))
        self._rewind()
        self._following = asyncio.create_task(self._follow())

    async def close(self) -> None:
        if self._following:
            self._following.cancel()
            await asyncio.wait([self._following])
        await asyncio.gather(stop_client(self._consumer), stop_client(self._prober))

    async def catch_up(self) -> None:
        """Wait until all that anyone had appended before this call is absorbed."""
        async with bounded(self._topic):
            ends = await self._latest_ends()

        def left() -> int:
            return sum(max(end - self._positions[partition], 0) for partition, end in ends.items())

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_S):
                while left() and not self._failure:
                    await self._moved.wait()
        if left():
            behind = f"This node is still {left():,} records behind in {self._topic}."
            raise StateUnavailableError(self._failure or behind)

    async def _latest_ends(self) -> dict[TopicPartition, int]:
        """Asks for the end offsets. Callers that come during a request share the next one."""
        too_early = self._probes
        async with self._probing:
            if self._answered_probe <= too_early:
                self._probes += 1
                self._ends = await self._prober.end_offsets(list(self._positions))
                self._answered_probe = self._probes
            return self._ends

    def _rewind(self) -> None:
        for partition, position in self._positions.items():
            self._consumer.seek(partition, position)

    async def _absorb_next(self) -> None:
        with _own_cancellations_only():
            fetched = await self._consumer.getmany(timeout_ms=1000)
            # Not from the last record: compaction leaves gaps, also at the end.
            reached = {each: await self._consumer.position(each) for each in self._positions}
        for partition, after in reached.items():
            if after != self._positions[partition]:
                records = self._checked(fetched.get(partition, ()))
                await self._absorb(partition.partition, records, after)
                self._positions[partition] = after

    async def _follow(self) -> None:
        while True:
            failure = ""
            try:
                await self._absorb_next()
            except Exception as error:
                expected = isinstance(
                    error, KafkaError | OSError | StoreError | StateUnavailableError
                )
                failure = f"{self._topic} cannot be followed: {error}"
                if failure != self._failure:
                    log.warning("%s", failure, exc_info=not expected)
                self._rewind()
            self._failure = failure
            self._moved.set()
            self._moved.clear()
            if failure:
                await asyncio.sleep(1)

    def _checked(self, fetched: Iterable[Any]) -> list[Record]:
        records = []
        for record in fetched:
            version = dict(record.headers).get(_FORMAT) or b""
            if not (version.isdigit() and record.key):
                log.warning("Skipping record %d of %s: it is not ours.", record.offset, self._topic)
            elif int(version) > FORMAT_VERSION:
                raise StoreError(
                    f"a record has format {int(version)}, and this fluxcrawl reads up to "
                    f"{FORMAT_VERSION}. Upgrade fluxcrawl."
                )
            else:
                records.append((record.key.decode(), record.value))
        return records
