"""The main loop of a worker process on Kafka: join the group, and serve each generation."""

import asyncio
import contextlib
import gc
import logging
import math
import secrets
import time

import msgspec
from aiokafka.errors import (
    GroupAuthorizationFailedError,
    InconsistentGroupProtocolError,
    InvalidSessionTimeoutError,
    KafkaError,
    TopicAuthorizationFailedError,
)

from topology import clock
from topology.kafka import admin, record_format
from topology.kafka.assignment import MemberMetadata, describe, difference
from topology.kafka.clients import BYTES, RECORDS, KafkaClients
from topology.kafka.control_messages import ANNOUNCE_EVERY_S, Presence, PresenceTable
from topology.kafka.generation import Generation
from topology.kafka.membership import Membership, PartitionLease
from topology.kafka.record_format import Header, UndecodableError, Unpacker
from topology.kafka.topics import LAG
from topology.kafka.transport import KafkaTransport
from topology.local.control_messages import AskIfIdle, ControlMessage, Drain, Reset, Start
from topology.local.worker_main import RestartError, WorkerMain
from topology.metrics import Gauge
from topology.records import FatalError, RefusedError
from topology.runtime.run_id import name_run
from topology.runtime.worker import Activity

log = logging.getLogger(__name__)

MEMBERS = Gauge("fluxcrawl_kafka_members", "Workers in the group, as the first of them counts.")

STEP_S = 0.05
_REFUSALS = (
    GroupAuthorizationFailedError,
    InconsistentGroupProtocolError,
    InvalidSessionTimeoutError,
    TopicAuthorizationFailedError,
)


class KafkaWorkerMain(WorkerMain):
    """A worker on Kafka. If its connection breaks, it exits and the supervisor starts another."""

    async def open(self) -> bool:
        topology = self.topology
        for link in self.spec.links.values():
            link.close()
        components = topology.settings.kafka.only or [node.id for node in topology.nodes]
        self._metadata = MemberMetadata(
            secrets.token_hex(8), clock.now(), components, describe(topology)
        )
        self._presence = Presence(self._metadata.worker, joining=True, feeding=self.spec.until_idle)
        self._announced: tuple[Presence | None, float] = None, 0.0
        self._join_by = math.inf
        self._presences = PresenceTable()
        self._presence_unpacker = Unpacker(Presence)
        self._clients: KafkaClients | None = None
        self._membership: Membership | None = None
        self._generation: Generation | None = None
        self._epoch_served = -1
        self._round: int | None = None
        self._finished = False
        return True

    @property
    def ready(self) -> bool:
        generation = self._generation
        return generation is not None and generation.started and not generation.draining

    def activity(self) -> Activity:
        """To the supervisor, a worker is idle or drained only when the whole topology is."""
        may_go = self._finished or self._presences.clear_for_change(time.monotonic())
        return Activity(int(not may_go), 0, self._round if self._finished else None)

    async def handle(self, command: ControlMessage) -> None:
        match command:
            case Start(suspects):
                self._change(suspects=self._presence.suspects | suspects)
            case Reset(epoch, _, link):
                link.close()
                self.epoch = epoch  # The consumer group tells us when a sibling is lost.
            case AskIfIdle(round_):
                self._round = round_
                self._change(may_end=True, feeding=False)
            case Drain():
                self._change(leaving=True, joining=False)
                self._step()

    async def work(self) -> None:
        try:
            self._clients = clients = await self._connect()
            if self.spec.epoch and await self._missed_the_end(clients):
                self._finished = True
                return
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_stepping())
                # A rebalance fails all that is in flight, so have the others finish it first.
                await asyncio.sleep(2 * ANNOUNCE_EVERY_S if self._others else 0)
                await self._until_clear()
                self._join_by = time.monotonic() + 3 * self.topology.settings.kafka.session_s
                self._membership = Membership(self.topology, self._metadata, self._receive)
                tasks.create_task(self._membership.start())
                while True:
                    await self._serve(clients, await self._next_lease(self._membership))
                    # The closed tasks and their caches are in reference cycles. A crawl makes so
                    # few other cycles that the collector might not run by itself for hours.
                    gc.collect()
        except* (KafkaError, OSError) as errors:
            if self._clients is None and not self.spec.epoch:
                raise FatalError(admin.explain(errors.exceptions[0])) from None
            raise RestartError(f"Kafka failed: {errors.exceptions[0]!r}") from None

    async def close(self) -> None:
        await self._close_generation()
        with contextlib.suppress(Exception):  # The broker may be gone; then our session runs out.
            async with asyncio.timeout(3):
                if self._clients:
                    self._change(joining=False)
                    self._announce(time.monotonic())
                    await self._clients.flush()
                if self._membership:
                    await self._membership.stop()

    async def _connect(self) -> KafkaClients:
        patience_s = math.inf if self.spec.epoch else self.topology.settings.kafka.connect_s
        async with admin.connect(self.topology, patience_s) as broker:
            self._others = await broker.members()
            for member in self._others:
                self._require_graph(member.graph)
            max_bytes = await broker.prepare()
            name_run(await broker.group_name())
        clients = KafkaClients(self.topology, self._metadata.worker, max_bytes)
        await clients.start(self._receive)
        return clients

    async def _missed_the_end(self, clients: KafkaClients) -> bool:
        """Whether the other workers finished while the process that we replace was cut off."""
        if not self.spec.until_idle:
            return False
        for record in await clients.recent_control_records(self.spec.began):
            with contextlib.suppress(UndecodableError):
                presence = self._presence_unpacker.add(0, record_format.read_header(record), record)
                if presence and presence.finished and not self._others:
                    return True
        return False

    def _require_graph(self, running: list[str]) -> None:
        if complaint := difference(self._metadata.graph, running):
            raise RefusedError(complaint)

    async def _until_clear(self) -> None:
        give_up = time.monotonic() + self.topology.settings.drain_s
        while (now := time.monotonic()) < give_up and not self._presences.clear_for_change(now):
            await asyncio.sleep(STEP_S)

    async def _next_lease(self, membership: Membership) -> PartitionLease:
        while self._finished or (lease := membership.current()) is None:
            await asyncio.sleep(STEP_S)
        return lease

    async def _serve(self, clients: KafkaClients, lease: PartitionLease) -> None:
        assignment = lease.assignment
        self._require_graph(assignment.graph)
        self._change(joining=False)
        transport = KafkaTransport(clients, lease, self._metadata.worker)
        MEMBERS.set(0 if transport.address else len(assignment.workers))
        if assignment.unhosted:
            log.warning("Waiting for a worker that runs %s.", ", ".join(assignment.unhosted))
        # With fewer, another worker of this machine is about to join, so wait for that rebalance.
        elif len(assignment.workers) >= self.topology.settings.workers:
            tasks = [name for name, hosts in assignment.hosts.items() if transport.address in hosts]
            position = f"Worker {transport.address + 1} of {len(assignment.workers)}"
            log.info("%s runs %s.", position, ", ".join(tasks) or "nothing")
            under_way = self._epoch_served >= 0 or bool(self._others)
            self._worker = self.make_worker(transport, under_way=under_way)
            if await self._worker.open():
                self._epoch_served = assignment.epoch
                self._generation = Generation(lease, transport.address, self._worker)
        while lease.valid:
            await asyncio.sleep(STEP_S)
        if not lease.revoked or self._superseded:
            raise RestartError("its place in the Kafka group ran out")
        await self._close_generation()

    @property
    def _superseded(self) -> bool:
        """Whether this worker's tasks may already be running on another."""
        generation, session_s = self._generation, self.topology.settings.kafka.session_s
        return (
            generation is not None and generation.started and generation.lease.outlived(session_s)
        )

    async def _close_generation(self) -> None:
        if self._worker and self._superseded:
            self._worker.disown_spouts()
        worker, self._worker, self._generation = self._worker, None, None
        if worker:
            await asyncio.shield(worker.close())

    async def _keep_stepping(self) -> None:
        while True:
            self._step()
            await asyncio.sleep(STEP_S)
            for part in (self._clients, self._membership):
                if part and isinstance(part.failure, _REFUSALS):
                    raise FatalError(admin.explain(part.failure))
                if part and part.failure:
                    raise RestartError(f"Kafka failed: {part.failure!r}")
            if self._presence.joining and time.monotonic() > self._join_by:
                self._change(joining=False)  # The others must not stay drained for ever.
            if (
                self._generation
                and not self._generation.address
                and self._generation.stranded(time.monotonic())
            ):
                raise RestartError("a worker announced a change that never came")

    def _step(self) -> None:
        now = time.monotonic()
        if generation := self._generation:
            generation.step(self._presences, now)
            peers = self._presence.suspects and self._presences.peers(
                generation.lease.assignment, now
            )
            # Only when all have started has the spout's worker seen the suspects.
            if peers and all(peer.busy for peer in peers):
                self._change(suspects={})
            if generation.finished:
                self._change(finished=self._epoch_served)
        self._announce(now)
        over = any(peer.finished == self._epoch_served for peer in self._presences.present(now))
        if over and self._presence.may_end and not self._finished:
            self._finished = True
            self.report()

    def _change(self, **fields: object) -> None:
        self._presence = msgspec.structs.replace(self._presence, **fields)

    def _announce(self, now: float) -> None:
        presence = self._generation.describe(self._presence) if self._generation else self._presence
        self._presences.update(presence, now)
        last, when = self._announced
        due = now > when + ANNOUNCE_EVERY_S
        if self._clients and not self._clients.congested and (due or presence != last):
            self._announced = presence, now
            self._clients.send(self._clients.topics.control, 0, Header(0, 0, 0), presence)
        if due and self._membership:
            for topic, records in self._membership.lag().items():
                LAG.set(records, topic)

    def _receive(self, topic: str, partition: int, offset: int, record: bytes | None) -> None:
        clients, generation, record = self._clients, self._generation, record or b""
        if clients is None:
            return
        RECORDS.inc("received")
        BYTES.inc("received", by=len(record))
        try:
            header = record_format.read_header(record)
            if topic == clients.topics.control:
                presence = self._presence_unpacker.add(partition, header, record)
                if presence and presence.worker != self._metadata.worker:
                    self._presences.update(presence, time.monotonic())
            elif generation and (header.epoch, header.receiver) == (
                generation.lease.assignment.epoch,
                generation.address,
            ):
                for signal in generation.unpacker.add((topic, partition), header, record) or ():
                    generation.worker.receive(signal)
        except UndecodableError as error:
            clients.dead_letter(topic, partition, offset, record, str(error))
