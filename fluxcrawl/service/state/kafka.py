"""The state store of a service on Kafka: a record for each entry, keyed `KIND/ID`."""

import contextlib

from fluxcrawl.service.replication import topics
from fluxcrawl.service.replication.compacted_topics import LogReader, LogWriter, Record
from fluxcrawl.service.state.encryption import KeySource
from fluxcrawl.service.state.store import StateStore, StateUnavailableError
from topology.graph import Topology


class KafkaStateStore(StateStore):
    def __init__(self, topology: Topology, patience_s: float, key_source: KeySource | None) -> None:
        """`patience_s` is how long `open` waits for a broker."""
        super().__init__(key_source)
        self._topology, self._patience_s = topology, patience_s

    async def _connect(self) -> None:
        settings, topic = self._topology.settings.kafka, topics.name_of(self._topology, "jobs")
        max_bytes = await topics.prepare(self._topology, "jobs", self._patience_s)
        async with contextlib.AsyncExitStack() as stack:
            self._writer = LogWriter(settings, topic, max_bytes)
            self._reader = LogReader(settings, topic, self._absorb)
            for client in (self._writer, self._reader):
                stack.push_async_callback(client.close)
                await client.open()
            await self._read_all()
            self._clients = stack.pop_all()

    async def close(self) -> None:
        await self._clients.aclose()

    async def sync(self) -> None:
        await self._reader.catch_up()

    async def _read_all(self) -> None:
        """Reads the whole topic, however long that takes, so long as it makes progress."""
        while True:
            before = self._reader.progress
            try:
                return await self.sync()
            except StateUnavailableError:
                if self._reader.progress == before:
                    raise

    async def _erase_old_versions(self) -> None:
        await topics.hasten_compaction(self._topology, self._patience_s)

    async def _write(self, kind: str, entry_id: str, body: bytes | None) -> None:
        await self._writer.append([(f"{kind}/{entry_id}", body)])

    async def _absorb(self, _partition: int, records: list[Record], _after: int) -> None:
        for key, body in records:
            kind, _, entry_id = key.partition("/")
            self._apply(kind, entry_id, body)
