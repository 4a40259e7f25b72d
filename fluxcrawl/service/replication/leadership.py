"""The coordinators form a Kafka consumer group, and the owner of the jobs partition leads."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncIterator

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.coordinator.assignors.range import RangePartitionAssignor

from fluxcrawl.service.replication import topics
from fluxcrawl.service.replication.compacted_topics import bounded, stop_client
from fluxcrawl.service.state.store import StateUnavailableError
from topology.graph import Topology
from topology.kafka.membership import LEASE_SHARE
from topology.kafka.topics import Topics

log = logging.getLogger(__name__)

_BEATS_PER_SESSION = 5


class Leadership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Tells whether this coordinator leads.

    Owning the partition is not enough, since a frozen process does not hear that it has lost it.
    Kafka accepts an offset commit only from a present member, and counts it as a heartbeat. So each
    commit proves that nobody else can be given the partition for one more session.
    """

    def __init__(self, topology: Topology, node_id: str) -> None:
        """Of the live coordinators, the one with the lowest `node_id` leads."""
        settings = topology.settings.kafka
        self._session_s = settings.session_s
        self._partition = TopicPartition(topics.name_of(topology, "jobs"), 0)
        self._lease_ends = -math.inf
        self._rebalances = 0
        self._assigned = asyncio.Event()
        session_ms = int(settings.session_s * 1000)
        self._consumer = AIOKafkaConsumer(
            **settings.client_options() | {"client_id": node_id},
            group_id=f"{Topics(topology).group}.coordinators",
            partition_assignment_strategy=[RangePartitionAssignor],  # It sorts by client id.
            enable_auto_commit=False,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=session_ms // _BEATS_PER_SESSION,
            # Longer than a lease, so that a rebalance drops no member that still holds one.
            rebalance_timeout_ms=2 * session_ms,
            max_poll_interval_ms=2**31 - 1,  # It reads no records.
        )

    def leads(self) -> bool:
        return time.monotonic() < self._lease_ends

    @contextlib.asynccontextmanager
    async def standing(self) -> AsyncIterator[None]:
        """Belong to the group. Leaving it hands over the lead at once."""
        try:
            async with bounded(self._partition.topic):
                await self._consumer.start()
            self._consumer.subscribe([self._partition.topic], listener=self)
            renewing = asyncio.create_task(self._keep_renewing())
            try:
                yield
            finally:
                renewing.cancel()
                await asyncio.wait([renewing])
        finally:
            self._lease_ends = -math.inf
            await stop_client(self._consumer)

    def on_partitions_revoked(self, revoked: object) -> None:
        self._assigned.clear()
        self._rebalances += 1
        self._lease_ends = -math.inf

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        if self._partition in assigned:
            self._assigned.set()

    async def _keep_renewing(self) -> None:
        complaint, led = "", False
        while True:
            if led != (led := self.leads()):
                log.info("This coordinator %s.", "leads" if led else "no longer leads")
            await self._assigned.wait()
            began, rebalances = time.monotonic(), self._rebalances
            try:
                async with bounded(self._partition.topic):
                    await self._consumer.commit({self._partition: 0})
            except StateUnavailableError as error:
                if rebalances == self._rebalances and complaint != (complaint := str(error)):
                    log.warning("Kafka does not confirm that this coordinator leads: %s", error)
            else:
                complaint = ""
                if rebalances == self._rebalances:
                    self._lease_ends = began + LEASE_SHARE * self._session_s
            await asyncio.sleep(self._session_s / _BEATS_PER_SESSION / 2)
