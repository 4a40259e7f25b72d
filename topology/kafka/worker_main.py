"""The main loop of a worker process on Kafka: join the group, and follow each assignment."""

import asyncio
import contextlib
import logging
import math
import os
import secrets
import socket
import time
from collections import defaultdict, deque

import msgspec
from aiokafka import errors

from topology import clock, metrics
from topology.kafka import admin, record_format
from topology.kafka.assignment import (
    Assignment,
    MemberMetadata,
    Participant,
    describe,
    difference,
    key_space,
    same_graph,
    shapes_of,
)
from topology.kafka.clients import BYTES, RECORDS, KafkaClients
from topology.kafka.control_messages import Holds, Stage, State, Summary
from topology.kafka.membership import Membership
from topology.kafka.reader import TupleReader
from topology.kafka.rebalancing import KafkaWorker
from topology.kafka.record_format import UndecodableError, Unpacker
from topology.kafka.state_exchange import LEADER, StateExchange
from topology.kafka.status import GroupStatus
from topology.kafka.topics import LAG, Topics
from topology.kafka.transport import KafkaTransport
from topology.local.control_messages import AskIfIdle, ControlMessage, Drain, Reset, Start
from topology.local.worker_main import RestartError, WorkerMain
from topology.records import FatalError, RefusedError
from topology.runtime.messages import Signal
from topology.runtime.run_id import name_run
from topology.runtime.worker import Activity

log = logging.getLogger(__name__)

STEP_S = 0.05
CLOSE_S = 3.0
MAX_EARLY_RECORDS = 10_000
_REFUSALS = (
    errors.GroupAuthorizationFailedError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidSessionTimeoutError,
    errors.TopicAuthorizationFailedError,
)


class KafkaWorkerMain(WorkerMain):
    """A worker on Kafka. If the group expels it, it exits and the supervisor starts another."""

    async def open(self) -> bool:
        topology, settings = self.topology, self.topology.settings
        for link in self.spec.links.values():
            link.close()
        self._metadata = MemberMetadata(
            secrets.token_hex(8),
            clock.now(),
            settings.kafka.only or [node.id for node in topology.nodes],
            describe(topology),
            name=f"{socket.gethostname()}:{os.getppid()}",
            shapes=shapes_of(topology),
            key_space=key_space(topology),
            settings=dict(topology.fingerprint),
            processes=settings.workers,
            upgrade=settings.kafka.upgrade,
        )
        self._status = GroupStatus(self._metadata, speaks=not self.spec.address)
        self._clients: KafkaClients | None = None
        self._reader: TupleReader | None = None
        self._membership: Membership | None = None
        self._worker: KafkaWorker | None = None
        self._closing: asyncio.Future[None] | None = None
        self._assignment: Assignment | None = None
        self._summary: Summary | None = None
        self._first_epoch = math.inf
        self._unpacker = Unpacker(list[Signal])
        self._early: deque[tuple[str, int, int, bytes]] = deque(maxlen=MAX_EARLY_RECORDS)
        self._holds: defaultdict[str, dict[str, float]] = defaultdict(dict)
        self._suspects: dict[int, str] = {}
        self._round: int | None = None
        self._finished = False
        self._changed = asyncio.Event()
        self._publishing = asyncio.Lock()
        return True

    @property
    def ready(self) -> bool:
        """A worker that waits to take over is ready, or nobody would dare stop the old ones."""
        if self._worker:
            return self._worker.is_ready
        return self._metadata.upgrade and bool(self._assignment) and not self._metadata.leaving

    def activity(self) -> Activity:
        """To the supervisor, a worker is idle when all are, and drained when it has no part."""
        membership = self._membership
        takes_part = (
            membership is not None
            and membership.lease.valid
            and not (
                membership.accepted is membership.metadata and not self._takes_part(membership)
            )
        )
        pending = takes_part and not self._finished
        return Activity(int(pending), 0, self._round if self._finished else None)

    def totals(self) -> metrics.Snapshot:
        return metrics.of_figures(self._summary.figures if self._summary else [])

    async def handle(self, command: ControlMessage) -> None:
        match command:
            case Start(suspects):
                self._suspects = self._suspects | suspects
            case Reset(epoch, _, link):
                link.close()
                self.epoch = epoch  # The consumer group tells us when a sibling is lost.
            case AskIfIdle(round_):
                self._round = round_
            case Drain():
                self._metadata = msgspec.structs.replace(self._metadata, leaving=True)
                if self._membership:
                    self._membership.change(leaving=True)

    async def work(self) -> None:
        try:
            clients = await self._connect()
            if self.spec.epoch and await self._missed_the_end(clients):
                self._finished = True
                return
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_watching())
                await self._start_reading(clients.topics)
                self._membership = membership = Membership(
                    self.topology.settings.kafka, clients.topics, self._metadata, self._wake
                )
                tasks.create_task(self._keep_announcing())
                await self._serve(clients, membership)
        except* (errors.KafkaError, OSError) as raised:
            error = raised.exceptions[0]
            if isinstance(error, _REFUSALS) or (self._clients is None and not self.spec.epoch):
                raise FatalError(admin.explain(error)) from None
            if isinstance(error, errors.UnknownMemberIdError):
                raise RestartError("its place in the Kafka group ran out") from None
            raise RestartError(f"Kafka failed: {error!r}") from None

    async def close(self) -> None:
        await self._close_worker()
        # The broker may be gone; then our session runs out.
        leaving = [self._membership.leave(CLOSE_S)] if self._membership else []
        stopping = [self._reader.stop()] if self._reader else []
        with contextlib.suppress(Exception):
            await asyncio.wait_for(asyncio.gather(*leaving, *stopping), CLOSE_S)

    async def _connect(self) -> KafkaClients:
        patience_s = math.inf if self.spec.epoch else self.topology.settings.kafka.connect_s
        clients = await admin.persistently(self.topology, patience_s, self._prepare)
        self._exchange = StateExchange(clients)
        self._clients = clients
        return clients

    async def _prepare(self, broker: admin.Admin) -> KafkaClients:
        ours, topics = self._metadata, Topics(self.topology)
        self._others = others = await broker.members()
        await broker.members(topics.reader_group(ours.worker))  # Faust would not report a refusal.
        if others and not any(same_graph(ours.graph, other.graph) for other in others):
            running = min(others, key=lambda other: other.upgrade).graph
            if not (ours.upgrade and ours.graph[0] in running):
                raise RefusedError(difference(ours.graph, running))
        max_bytes = await broker.prepare()
        name_run(await broker.group_name())
        # The processes of one machine choose at the same moment, and should not choose alike.
        turn = int(self.spec.began * 1000) + self.spec.address
        ours.inbox = self._metadata.inbox = topics.free_inbox([m.inbox for m in others], turn)
        clients = KafkaClients(self.topology, max_bytes)
        await clients.start(ours.inbox, self._receive)
        return clients

    async def _start_reading(self, topics: Topics) -> None:
        ours = self._metadata
        names = {topics.of(edge) for edge in self.topology.edges if edge.target in ours.components}
        group = topics.reader_group(ours.worker)
        self._reader = TupleReader(
            self.topology.settings.kafka, group, names, ours.inbox, self._receive
        )
        await self._reader.start()

    async def _missed_the_end(self, clients: KafkaClients) -> bool:
        """Whether the other workers finished while the process that we replace was cut off."""
        if self._others or not self.spec.until_idle:
            return False
        for record in await clients.recent_control_records(self.spec.began):
            with contextlib.suppress(UndecodableError):
                value = self._exchange.read_control(record_format.read_header(record), record)
                if isinstance(value, Summary) and value.finished:
                    return True
        return False

    def _takes_part(self, membership: Membership) -> bool:
        assignment = membership.assignment
        return bool(assignment and assignment.participant(self._metadata.worker))

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def _next_step(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(STEP_S):
                await self._changed.wait()

    async def _serve(self, clients: KafkaClients, membership: Membership) -> None:
        """Adopt each assignment, and open and close tasks, until this worker is done."""
        while not self._finished:
            assignment = membership.assignment
            if assignment and assignment != self._assignment:
                self._adopt(clients, membership, assignment)
            if (worker := self._worker) and membership.lease.valid:
                summary = self._summary
                summary = summary if summary and summary.epoch == worker.assignment.epoch else None
                if not await worker.reconcile(summary, self._holds):
                    return  # The supervisor has been told why.
                if summary and worker.may_leave(summary):
                    await self._publish_holds(worker, worker.state())
                    await self._close_worker()
                    worker.transport.send_all()
                    await clients.flush()
                    membership.change(done=True)
                    return
            await self._next_step()

    def _adopt(self, clients: KafkaClients, membership: Membership, assignment: Assignment) -> None:
        self._assignment = assignment
        ours = assignment.participant(self._metadata.worker)
        is_stranger = assignment.staying and not same_graph(self._metadata.graph, assignment.graph)
        if is_stranger and not (ours or self._metadata.upgrade or self._metadata.leaving):
            raise RefusedError(difference(self._metadata.graph, assignment.graph))
        self._status.show(assignment)
        if ours:
            worker = self._worker or self._start_worker(clients, membership, assignment, ours)
            worker.adopt(assignment, ours)
        early, self._early = self._early, deque(maxlen=MAX_EARLY_RECORDS)
        for record in early:
            self._dispatch(clients, *record)
        self._wake()

    def _start_worker(
        self,
        clients: KafkaClients,
        membership: Membership,
        assignment: Assignment,
        ours: Participant,
    ) -> KafkaWorker:
        # Workers must agree on the time, also if the system's clock was set between their starts.
        clock.set_epoch(clock.epoch() + clock.skew() - assignment.clock_skew)
        self._first_epoch = assignment.epoch
        transport = KafkaTransport(clients, membership.lease, ours.address)
        options = self.worker_options(under_way=bool(self._others))
        self._worker = KafkaWorker(self.topology, transport, **options)
        return self._worker

    async def _close_worker(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            if not worker.transport.owns_tasks():
                worker.disown_spouts()
            self._closing = asyncio.ensure_future(worker.close())
        if self._closing:
            await asyncio.shield(self._closing)

    async def _keep_watching(self) -> None:
        while True:
            await asyncio.sleep(STEP_S)
            for part in (self._membership, self._clients, self._reader):
                if part and isinstance(part.failure, errors.KafkaError):
                    raise part.failure
                if part and part.failure:
                    raise RestartError(f"Kafka failed: {part.failure!r}")
            if self._worker:
                self._status.note_lease(valid=self._worker.transport.owns_tasks())
                self._worker.step()
            for topic, records in self._reader.lag().items() if self._reader else ():
                LAG.set(records, topic)

    async def _keep_announcing(self) -> None:
        while True:
            if (worker := self._worker) and worker.transport.owns_tasks():
                assignment, may_end = worker.assignment, self._round is not None
                state = msgspec.structs.replace(
                    worker.state(),
                    may_end=may_end,
                    feeding=self.spec.until_idle and not may_end,
                    suspects=self._suspects,
                    figures=metrics.shared_figures(),
                )
                if self._exchange.is_new(state):
                    await self._publish_holds(worker, state)
                address = worker.transport.address
                self._exchange.announce(assignment, address, state, time.monotonic())
            await self._next_step()

    async def _publish_holds(self, worker: KafkaWorker, state: State) -> None:
        holds = worker.new_holds(state).shifted(-clock.now())
        async with self._publishing:  # Earlier ones may still be on their way.
            if holds.until:
                await self._exchange.publish(worker.transport.address, holds)

    def _receive(self, topic: str, partition: int, offset: int, record: bytes | None) -> None:
        RECORDS.inc("received")
        BYTES.inc("received", by=len(record or b""))
        if self._clients:
            self._dispatch(self._clients, topic, partition, offset, record or b"")

    def _dispatch(
        self, clients: KafkaClients, topic: str, partition: int, offset: int, record: bytes
    ) -> None:
        assignment, worker = self._assignment, self._worker
        try:
            header = record_format.read_header(record)
            if topic == clients.topics.control:
                self._follow(self._exchange.read_control(header, record))
            elif header.receiver == LEADER:
                self._exchange.receive_state(header, record)
                self._wake()
            elif assignment is None or header.epoch > assignment.epoch:
                if self._membership:  # Its sender has heard of a rebalance before we have.
                    self._early.append((topic, partition, offset, record))
            elif (
                worker
                and header.receiver == worker.transport.address
                and header.epoch >= assignment.era
            ):
                for signal in self._unpacker.add(topic, header, record) or ():
                    worker.receive_from(header.sender, topic, signal)
        except UndecodableError as error:
            clients.dead_letter(topic, partition, offset, record, str(error))

    def _follow(self, value: Summary | Holds | None) -> None:
        if isinstance(value, Holds):
            self._remember(holds := value.shifted(clock.now()))
            if self._worker:
                self._worker.hold(holds)
        elif value:
            # A former leader's last summary may come after its successor's first.
            if not (self._worker and self._summary and value.epoch < self._worker.assignment.epoch):
                self._summary = value
            if value.stage is Stage.RUNNING:  # Every spout has now seen these suspects.
                self._suspects = dict(self._suspects.items() - value.suspects.items())
            if value.finished and value.epoch >= self._first_epoch and self._round is not None:
                self._finished = True
                self.report()
            self._wake()

    def _remember(self, holds: Holds) -> None:
        """Keep the holds for tasks that have yet to open, and drop those that are over."""
        now = clock.now()
        for component, added in holds.until.items():
            known = self._holds[component]
            for key in [key for key, until in known.items() if until <= now]:
                del known[key]
            known |= {key: max(until, known.get(key, until)) for key, until in added.items()}
