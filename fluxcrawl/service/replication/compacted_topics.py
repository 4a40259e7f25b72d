"""Appends to a compacted topic, and follows one. One partition gives all readers one order."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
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
    """A producer for the one partition of a compacted topic."""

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

    async def append(self, records: Iterable[Record]) -> None:
        """Writes records. When it returns, all in-sync replicas have them."""
        headers, receipts = [(_FORMAT, b"%d" % FORMAT_VERSION)], []
        try:
            for key, value in records:
                async with bounded(self._topic):
                    receipts.append(
                        await self._producer.send(
                            self._topic, value, key.encode(), partition=0, headers=headers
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
        absorb: Callable[[list[Record], int], Awaitable[None]],
    ) -> None:
        """`absorb` gets records and the offset after them. If it fails, it gets them again."""
        self.position = 0
        self._topic, self._partition = topic, TopicPartition(topic, 0)
        self._absorb = absorb
        options = _options(settings) | {"auto_offset_reset": "earliest"}
        # Two, since a question would wait on its connection behind a fetch that waits for news.
        self._consumer, self._prober = AIOKafkaConsumer(**options), AIOKafkaConsumer(**options)
        self._probing = asyncio.Lock()
        self._probes = self._answered_probe = self._end = 0
        self._moved = asyncio.Event()
        self._failure = ""
        self._following: asyncio.Task[None] | None = None

    async def open(self, position: int = 0) -> None:
        async with bounded(self._topic):
            await self._consumer.start()
            await self._prober.start()
            self.position = position if position <= await self._latest_end() else 0
        self._consumer.assign([self._partition])
        self._consumer.seek(self._partition, self.position)
        self._following = asyncio.create_task(self._follow())

    async def close(self) -> None:
        if self._following:
            self._following.cancel()
            await asyncio.wait([self._following])
        await asyncio.gather(stop_client(self._consumer), stop_client(self._prober))

    async def catch_up(self) -> None:
        """Wait until all that anyone had appended before this call is absorbed."""
        async with bounded(self._topic):
            end = await self._latest_end()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_S):
                while self.position < end and not self._failure:
                    await self._moved.wait()
        if self.position < end:
            behind = f"This node is still {end - self.position:,} records behind in {self._topic}."
            raise StateUnavailableError(self._failure or behind)

    async def _latest_end(self) -> int:
        """Asks for the end offset. Callers that come during a request share the next one."""
        too_early = self._probes
        async with self._probing:
            if self._answered_probe <= too_early:
                self._probes += 1
                self._end = (await self._prober.end_offsets([self._partition]))[self._partition]
                self._answered_probe = self._probes
            return self._end

    async def _follow(self) -> None:
        while True:
            failure = ""
            try:
                with _own_cancellations_only():
                    fetched = await self._consumer.getmany(timeout_ms=1000)
                    # Not from the last record: compaction leaves gaps, also at the end.
                    after = await self._consumer.position(self._partition)
                if after != self.position:
                    await self._absorb(self._checked(fetched.get(self._partition, ())), after)
                    self.position = after
            except Exception as error:
                expected = isinstance(
                    error, KafkaError | OSError | StoreError | StateUnavailableError
                )
                failure = f"{self._topic} cannot be followed: {error}"
                if failure != self._failure:
                    log.warning("%s", failure, exc_info=not expected)
                self._consumer.seek(self._partition, self.position)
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
