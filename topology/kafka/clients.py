"""A worker's producer, and its reader of acks, states and control records."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaTimeoutError

from topology.graph import Topology
from topology.kafka import record_format
from topology.kafka.record_format import Header
from topology.kafka.topics import Topics
from topology.metrics import Counter

log = logging.getLogger(__name__)

RECORDS = Counter("fluxcrawl_kafka_records_total", "Records sent and received.", "direction")
BYTES = Counter("fluxcrawl_kafka_bytes_total", "Bytes of those records.", "direction")
DEAD_LETTERS = Counter("fluxcrawl_kafka_dead_letters_total", "Records that could not be decoded.")

OnRecord = Callable[[str, int, int, bytes | None], None]
"""Takes a record's topic, partition, offset and value."""

# A partition that is left out of a fetch while its last records are unread waits this long.
FETCH_WAIT_MS = 200


class KafkaClients:
    """Sends all of a worker's records, and reads the control topic and its acks."""

    def __init__(self, topology: Topology, max_bytes: int) -> None:
        self._options = options = topology.settings.kafka.client_options()
        self.topics = Topics(topology)
        self.failure: BaseException | None = None
        self._max_bytes = max_bytes
        # Idempotent, since a retry that delivered a tuple twice would fetch its URL twice.
        self._producer = AIOKafkaProducer(
            **options, enable_idempotence=True, max_batch_size=min(max_bytes, 1 << 16)
        )
        self._consumer = AIOKafkaConsumer(
            **options, enable_auto_commit=False, check_crcs=False, fetch_max_wait_ms=FETCH_WAIT_MS
        )
        self._outbox: asyncio.Queue[tuple[str, int, bytes, Any]] = asyncio.Queue()
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def congested(self) -> bool:
        return self._outbox.qsize() > 100

    async def start(self, inbox: int, on_record: OnRecord) -> None:
        try:
            await self._producer.start()
            await self._consumer.start()
            # A broker may not have heard yet of a topic or a partition that is new.
            for topic, count in self.topics.partitions.items():
                while len(await self._producer.partitions_for(topic)) < count:
                    await asyncio.sleep(0.1)
                    await self._producer.client.force_metadata_update()
            topics = self.topics
            self._consumer.assign(
                [TopicPartition(topics.control, 0), TopicPartition(topics.acks, inbox)]
            )
            await self._consumer.seek_to_end()
        except Exception:
            await self.stop()
            raise
        self._tasks = [asyncio.create_task(work) for work in (self._write(), self._read(on_record))]
        for task in self._tasks:
            task.add_done_callback(self._note_failure)

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(self._producer.stop(), self._consumer.stop())

    async def recent_control_records(self, since: float) -> list[bytes]:
        """The latest control records, if they were sent after `since`."""
        control = TopicPartition(self.topics.control, 0)
        async with AIOKafkaConsumer(**self._options, auto_offset_reset="earliest") as consumer:
            consumer.assign([control])
            consumer.seek(control, max((await consumer.end_offsets([control]))[control] - 50, 0))
            records = (await consumer.getmany(timeout_ms=2000)).get(control, [])
        return [record.value or b"" for record in records if record.timestamp > since * 1000]

    async def flush(self) -> None:
        await self._outbox.join()
        await self._producer.flush()

    def send(self, topic: str, partition: int, header: Header, value: object) -> None:
        for record in record_format.pack(header, value, self._max_bytes):
            self._outbox.put_nowait((topic, partition, record, None))

    async def deliver(self, topic: str, partition: int, header: Header, value: object) -> None:
        """Send a value, and return once the broker has it."""
        for record in record_format.pack(header, value, self._max_bytes):
            await (await self._produce(topic, partition, record, None))

    def dead_letter(
        self, topic: str, partition: int, offset: int, record: bytes, reason: str
    ) -> None:
        """Move a record that cannot be decoded to the dead-letter topic."""
        source = f"{topic}:{partition}:{offset}"
        log.warning("The record at %s goes to %s: %s.", source, self.topics.dead_letters, reason)
        DEAD_LETTERS.inc()
        headers = [("source", source.encode()), ("reason", reason[:100].encode())]
        kept = record[: self._max_bytes - 400]
        self._outbox.put_nowait((self.topics.dead_letters, 0, kept, headers))

    async def _write(self) -> None:
        while True:
            await self._produce(*await self._outbox.get())
            self._outbox.task_done()

    async def _produce(self, topic: str, partition: int, record: bytes, headers: Any) -> Any:
        RECORDS.inc("sent")
        BYTES.inc("sent", by=len(record))
        while True:
            with contextlib.suppress(KafkaTimeoutError):  # It has no room until a leader is chosen.
                sent = await self._producer.send(
                    topic, record, partition=partition, headers=headers
                )
                sent.add_done_callback(self._note_failure)
                return sent

    async def _read(self, on_record: OnRecord) -> None:
        while True:
            for records in (await self._consumer.getmany(timeout_ms=1000)).values():
                for record in records:
                    on_record(record.topic, record.partition, record.offset, record.value)

    def _note_failure(self, future: asyncio.Future[Any]) -> None:
        if not future.cancelled():
            self.failure = self.failure or future.exception()
