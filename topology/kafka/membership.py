"""A worker's place in the consumer group, and what it does at a rebalance.

Kafka first revokes the worker's partitions, which ends its lease and so its right to fetch. Then
`assignment` shares out the tasks again, and a new `generation` opens and starts them. The Faust
agents that read the partitions are here too.
"""

import asyncio
import getpass
import logging
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import faust
import msgspec
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)
from faust.assignor import PartitionAssignor

from topology.graph import Topology
from topology.kafka.assignment import Assignment, MemberMetadata, assign_tasks
from topology.kafka.topics import Topics
from topology.metrics import Counter

REBALANCES = Counter("fluxcrawl_kafka_rebalances_total", "Generations that a worker took part in.")

FAUST_PREFIX = "FLUXCRAWL_FAUST_"
HEARTBEAT_S = 0.5
LEASE_SHARE = 0.8


class PartitionLease:
    """The right to run the tasks of one assignment. Heartbeats renew it, unless it has run out.

    It runs out before the group's session does, so a worker that was frozen or cut off has stopped
    before its tasks can start elsewhere. It is written by Faust's consumer thread.
    """

    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self.until = 0.0
        self.revoked = False

    @property
    def valid(self) -> bool:
        return not self.revoked and time.monotonic() < self.until

    def outlived(self, session_s: float) -> bool:
        """Whether the group's time-out has passed too, so that our tasks may have successors."""
        return time.monotonic() > self.until + (1 - LEASE_SHARE) * session_s

    def renew(self, until: float) -> None:
        if not self.revoked and (self.valid or not self.until):
            self.until = until

    def revoke(self) -> None:
        self.revoked = True


class Membership:
    """Joins the consumer group through Faust, and gets a new lease at each rebalance."""

    def __init__(
        self,
        topology: Topology,
        metadata: MemberMetadata,
        on_record: Callable[[str, int, int, bytes], None],
    ) -> None:
        self.lease: PartitionLease | None = None
        self._topology = topology
        self._topics = Topics(topology)
        self._metadata = metadata
        self._on_record = on_record
        self._read_up_to: dict[Any, int] = {}
        self._coordinator: Any = None
        self._app = self._make_app()
        # Faust joins no group without a topic, and a graph may have no edge.
        for name in {self._topics.control, *map(self._topics.of, topology.edges)}:
            self._app.agent(self._app.topic(name, value_type=bytes), name=name)(self._agent())

    async def start(self) -> None:
        await self._app.start()

    async def stop(self) -> None:
        await self._app.stop()

    @property
    def failure(self) -> BaseException | None:
        # Faust hears of a refusal to join only when it fetches, which it does not until it joins.
        refusal = self._coordinator and self._coordinator._pending_exception
        reason: BaseException | None = self._app.crash_reason or refusal
        return reason

    def current(self) -> PartitionLease | None:
        """The lease, once Faust reads its partitions and a heartbeat has confirmed it."""
        lease = self.lease
        confirmed = lease and lease.until and not lease.revoked
        return lease if confirmed and not self._app.rebalancing else None

    def lag(self) -> dict[str, int]:
        """Unread records by topic, as of the broker's last answer."""
        lag = dict.fromkeys(map(self._topics.of, self._topology.edges), 0)
        for partition, offset in self._read_up_to.items():
            end = self._app.monitor.tp_end_offsets.get(partition) or offset
            lag[partition.topic] += max(end - offset, 0)
        return lag

    def _agent(self) -> Callable[[Any], Any]:
        async def agent(stream: Any) -> None:
            # It never waits, and so each record is acked as it arrives.
            async for event in stream.events():
                message = event.message
                if message.offset >= self._read_up_to.get(message.tp, 0):  # Faust may seek back.
                    self._read_up_to[message.tp] = message.offset + 1
                    self._on_record(message.topic, message.partition, message.offset, message.value)

        return agent

    def _make_app(self) -> Any:
        settings, membership = self._topology.settings.kafka, self

        class Assignor(PartitionAssignor):  # type: ignore[misc]
            name = "fluxcrawl"

            def metadata(self, topics: Any) -> Any:
                metadata = msgspec.msgpack.encode(membership._metadata)
                return ConsumerProtocolMemberMetadata(0, sorted(topics), metadata)

            def assign(self, cluster: Any, members: Any) -> Any:
                return membership._assign(members)

            def on_assignment(self, assignment: Any) -> None:
                REBALANCES.inc()
                membership.lease = PartitionLease(
                    msgspec.msgpack.decode(assignment.user_data, type=Assignment)
                )

        class App(faust.App):  # type: ignore[misc]
            logger = logging.getLogger("faust.app")

            def _init_fixups(self) -> list[Any]:
                return []  # Or DJANGO_SETTINGS_MODULE would make it start Django.

            def on_rebalance_start(self) -> None:
                if membership.lease:
                    membership.lease.revoke()
                membership._follow_heartbeats(self.consumer._thread._consumer._coordinator)
                super().on_rebalance_start()

        return App(
            self._topics.group,
            broker=[f"kafka://{broker}" for broker in settings.brokers],
            broker_credentials=self._credentials(),
            # Faust lets variables such as BROKER_URL override these, and APP_ENV_PREFIX the prefix.
            env_prefix=FAUST_PREFIX,
            env={key: value for key, value in os.environ.items() if key.startswith(FAUST_PREFIX)},
            loop=asyncio.get_running_loop(),
            PartitionAssignor=Assignor,
            store="memory://",
            datadir=Path(tempfile.gettempdir(), f"fluxcrawl-{_user()}"),  # Only ever empty folders.
            web_enabled=False,
            topic_disable_leader=True,
            topic_allow_declare=False,
            autodiscover=False,
            key_serializer="raw",
            value_serializer="raw",
            broker_session_timeout=settings.session_s,
            broker_heartbeat_interval=HEARTBEAT_S,
            broker_rebalance_timeout=2 * settings.session_s,
            broker_request_timeout=2 * settings.session_s + 10,
            broker_max_poll_records=20,
            # A worker without partitions never polls, and the supervisor sees to one that hangs.
            broker_max_poll_interval=2_000_000,
            stream_recovery_delay=0,
        )

    def _credentials(self) -> Any:
        settings = self._topology.settings.kafka
        context = settings.ssl_context()
        if not settings.protocol.startswith("SASL"):
            return context and faust.SSLCredentials(context)
        return faust.SASLCredentials(
            username=settings.username,
            password=settings.password,
            mechanism=settings.mechanism,
            ssl_context=context,
        )

    def _assign(self, subscriptions: dict[str, Any]) -> dict[str, Any]:
        """Run by the group's leader: partition i of an edge goes with task i of its bolt."""
        members = {
            member: msgspec.msgpack.decode(subscription.user_data, type=MemberMetadata)
            for member, subscription in subscriptions.items()
        }
        assignment = assign_tasks(self._topology, list(members.values()))
        shares: dict[str, dict[str, list[int]]] = {
            metadata.worker: {} for metadata in members.values()
        }
        edges = {
            self._topics.of(edge): edge
            for edge in self._topology.edges
            if assignment.crosses_broker(edge)
        }
        for topic, edge in edges.items():
            hosts = assignment.hosts[edge.target]
            for partition in range(self._topics.partitions[topic]):
                worker = assignment.workers[hosts[partition % len(hosts)]]
                shares[worker].setdefault(topic, []).append(partition)
        packed = msgspec.msgpack.encode(assignment)
        return {
            member: ConsumerProtocolMemberAssignment(0, [*shares[metadata.worker].items()], packed)
            for member, metadata in members.items()
        }

    def _follow_heartbeats(self, coordinator: Any) -> None:
        """Renew the lease at each heartbeat that succeeds.

        aiokafka offers no hook for this, which is one reason that its version is pinned.
        """
        self._coordinator = coordinator
        heartbeat = type(coordinator)._do_heartbeat
        lease_s = LEASE_SHARE * self._topology.settings.kafka.session_s

        async def heartbeat_and_renew() -> bool:
            lease, sent = self.lease, time.monotonic()
            alive: bool = await heartbeat(coordinator)
            if alive and lease and not coordinator._rejoin_needed_fut.done():
                lease.renew(sent + lease_s)
            return alive

        coordinator._do_heartbeat = heartbeat_and_renew


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "nobody"
