"""A worker's producer, and its reader of acks and control records.

These stay outside the group: Faust stops every topic for a rebalance, and they must not stop.
"""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from topology.graph import Topology
from topology.kafka import record_format
from topology.kafka.record_format import Header
from topology.kafka.topics import Topics
from topology.metrics import Counter

log = logging.getLogger(__name__)

RECORDS = Counter("fluxcrawl_kafka_records_total", "Records sent and received.", "direction")
BYTES = Counter("fluxcrawl_kafka_bytes_total", "Bytes of those records.", "direction")
DEAD_LETTERS = Counter("fluxcrawl_kafka_dead_letters_total", "Records that could not be decoded.")


class KafkaClients:
    """Sends all of a worker's records, and reads the control topic and its acks."""

    def __init__(self, topology: Topology, worker: str, max_bytes: int) -> None:
        self._options = options = topology.settings.kafka.client_options()
        self.topics = Topics(topology)
        self.failure: BaseException | None = None
        self._worker = worker
        self._max_bytes = max_bytes
        # Idempotent, since a retry that delivered a tuple twice would fetch its URL twice.
        self._producer = AIOKafkaProducer(
            **options, enable_idempotence=True, max_batch_size=min(max_bytes, 1 << 16)
        )
        self._consumer = AIOKafkaConsumer(**options, enable_auto_commit=False, check_crcs=False)
        self._outbox: asyncio.Queue[tuple[str, int, bytes, Any]] = asyncio.Queue()
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def congested(self) -> bool:
        return self._outbox.qsize() > 100

    async def start(self, on_record: Callable[[str, int, int, bytes], None]) -> None:
        await asyncio.gather(self._producer.start(), self._consumer.start())
        ours = TopicPartition(self.topics.acks, self.topics.ack_partition(self._worker))
        self._consumer.assign([TopicPartition(self.topics.control, 0), ours])
        await self._consumer.seek_to_end()
        self._tasks = [asyncio.create_task(work) for work in (self._write(), self._read(on_record))]
        for task in self._tasks:
            task.add_done_callback(self._note_failure)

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
            topic, partition, record, headers = await self._outbox.get()
            sent = await self._producer.send(topic, record, partition=partition, headers=headers)
            sent.add_done_callback(self._note_failure)
            self._outbox.task_done()
            RECORDS.inc("sent")
            BYTES.inc("sent", by=len(record))

    async def _read(self, on_record: Callable[[str, int, int, bytes], None]) -> None:
        while True:
            for records in (await self._consumer.getmany(timeout_ms=1000)).values():
                for record in records:
                    on_record(record.topic, record.partition, record.offset, record.value)

    def _note_failure(self, future: asyncio.Future[Any]) -> None:
        if not future.cancelled():
            self.failure = self.failure or future.exception()
