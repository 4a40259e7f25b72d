"""The life of a worker process on Kafka."""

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
from topology.kafka.assignment import Seat, describe, difference
from topology.kafka.clients import BYTES, RECORDS, Bus
from topology.kafka.control_messages import ANNOUNCE_EVERY_S, Presence, Roll
from topology.kafka.generation import Shift
from topology.kafka.membership import Membership, Tenure
from topology.kafka.record_format import Header, UndecodableError, Unpacker
from topology.kafka.topics import LAG
from topology.kafka.transport import KafkaTransport
from topology.local.control_messages import AskIfIdle, Drain, Order, Reset, Start
from topology.local.worker_main import Life, RestartError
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


class KafkaLife(Life):
    """When the link to Kafka breaks, the process ends and its supervisor starts a fresh one."""

    async def open(self) -> bool:
        topology = self.topology
        for link in self.posting.links.values():
            link.close()
        components = topology.settings.kafka.only or [node.id for node in topology.nodes]
        self._seat = Seat(secrets.token_hex(8), clock.now(), components, describe(topology))
        self._presence = Presence(self._seat.worker, joining=True, feeding=self.posting.until_idle)
        self._announced: tuple[Presence | None, float] = None, 0.0
        self._join_by = math.inf
        self._roll = Roll()
        self._presences = Unpacker(Presence)
        self._bus: Bus | None = None
        self._membership: Membership | None = None
        self._shift: Shift | None = None
        self._epoch_served = -1
        self._round: int | None = None
        self._finished = False
        return True

    @property
    def ready(self) -> bool:
        shift = self._shift
        return shift is not None and shift.started and not shift.draining

    def activity(self) -> Activity:
        """To its supervisor, a worker is idle when the topology is, and drained when that is."""
        may_go = self._finished or self._roll.clear_for_change(time.monotonic())
        return Activity(int(not may_go), 0, self._round if self._finished else None)

    async def obey(self, order: Order) -> None:
        match order:
            case Start(suspects):
                self._change(suspects=self._presence.suspects | suspects)
            case Reset(epoch, _, link):
                link.close()
                self.epoch = epoch  # A sibling's loss reaches us through the group.
            case AskIfIdle(round_):
                self._round = round_
                self._change(may_end=True, feeding=False)
            case Drain():
                self._change(leaving=True, joining=False)
                self._step()

    async def work(self) -> None:
        try:
            self._bus = bus = await self._connect()
            if self.posting.epoch and await self._missed_the_end(bus):
                self._finished = True
                return
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_stepping())
                # A rebalance fails all that is in flight, so have the others finish it first.
                await asyncio.sleep(2 * ANNOUNCE_EVERY_S if self._others else 0)
                await self._until_clear()
                self._join_by = time.monotonic() + 3 * self.topology.settings.kafka.session_s
                self._membership = Membership(self.topology, self._seat, self._receive)
                tasks.create_task(self._membership.start())
                while True:
                    await self._serve(bus, await self._next_tenure(self._membership))
                    # The closed tasks and their caches hang in cycles, and a crawl makes so few
                    # others that the collector may not come by itself for hours.
                    gc.collect()
        except* (KafkaError, OSError) as errors:
            if self._bus is None and not self.posting.epoch:
                raise FatalError(admin.explain(errors.exceptions[0])) from None
            raise RestartError(f"Kafka failed: {errors.exceptions[0]!r}") from None

    async def close(self) -> None:
        await self._end_shift()
        with contextlib.suppress(Exception):  # The broker may be gone; then our session runs out.
            async with asyncio.timeout(3):
                if self._bus:
                    self._change(joining=False)
                    self._announce(time.monotonic())
                    await self._bus.flush()
                if self._membership:
                    await self._membership.stop()

    async def _connect(self) -> Bus:
        patience_s = math.inf if self.posting.epoch else self.topology.settings.kafka.connect_s
        async with admin.connect(self.topology, patience_s) as broker:
            self._others = await broker.seats()
            for seat in self._others:
                self._require_graph(seat.graph)
            max_bytes = await broker.prepare()
            name_run(await broker.group_name())
        bus = Bus(self.topology, self._seat.worker, max_bytes)
        await bus.start(self._receive)
        return bus

    async def _missed_the_end(self, bus: Bus) -> bool:
        """The others may have finished while the process that we replace was cut off."""
        for record in await bus.last_words(self.posting.began) if self.posting.until_idle else ():
            with contextlib.suppress(UndecodableError):
                presence = self._presences.add(0, record_format.read_header(record), record)
                if presence and presence.finished and not self._others:
                    return True
        return False

    def _require_graph(self, running: list[str]) -> None:
        if complaint := difference(self._seat.graph, running):
            raise RefusedError(complaint)

    async def _until_clear(self) -> None:
        give_up = time.monotonic() + self.topology.settings.drain_s
        while (now := time.monotonic()) < give_up and not self._roll.clear_for_change(now):
            await asyncio.sleep(STEP_S)

    async def _next_tenure(self, membership: Membership) -> Tenure:
        while self._finished or (tenure := membership.current()) is None:
            await asyncio.sleep(STEP_S)
        return tenure

    async def _serve(self, bus: Bus, tenure: Tenure) -> None:
        layout = tenure.layout
        self._require_graph(layout.graph)
        self._change(joining=False)
        transport = KafkaTransport(bus, tenure, self._seat.worker)
        MEMBERS.set(0 if transport.address else len(layout.workers))
        if layout.unhosted:
            log.warning("Waiting for a worker that runs %s.", ", ".join(layout.unhosted))
        elif len(layout.workers) >= self.topology.settings.workers:  # Or a sibling is on its way.
            tasks = [name for name, hosts in layout.hosts.items() if transport.address in hosts]
            position = f"Worker {transport.address + 1} of {len(layout.workers)}"
            log.info("%s runs %s.", position, ", ".join(tasks) or "nothing")
            under_way = self._epoch_served >= 0 or bool(self._others)
            self._worker = self.make_worker(transport, under_way=under_way)
            if await self._worker.open():
                self._epoch_served = layout.epoch
                self._shift = Shift(tenure, transport.address, self._worker)
        while tenure.valid:
            await asyncio.sleep(STEP_S)
        if not tenure.revoked or self._superseded:
            raise RestartError("its place in the Kafka group ran out")
        await self._end_shift()

    @property
    def _superseded(self) -> bool:
        shift, session_s = self._shift, self.topology.settings.kafka.session_s
        return shift is not None and shift.started and shift.tenure.outlived(session_s)

    async def _end_shift(self) -> None:
        if self._worker and self._superseded:
            self._worker.disown_spouts()
        worker, self._worker, self._shift = self._worker, None, None
        if worker:
            await asyncio.shield(worker.close())

    async def _keep_stepping(self) -> None:
        while True:
            self._step()
            await asyncio.sleep(STEP_S)
            for part in (self._bus, self._membership):
                if part and isinstance(part.failure, _REFUSALS):
                    raise FatalError(admin.explain(part.failure))
                if part and part.failure:
                    raise RestartError(f"Kafka failed: {part.failure!r}")
            if self._presence.joining and time.monotonic() > self._join_by:
                self._change(joining=False)  # The others must not stay drained for ever.
            if self._shift and not self._shift.address and self._shift.stranded(time.monotonic()):
                raise RestartError("a worker announced a change that never came")

    def _step(self) -> None:
        now = time.monotonic()
        if shift := self._shift:
            shift.step(self._roll, now)
            crew = self._presence.suspects and self._roll.crew(shift.tenure.layout, now)
            if crew and all(it.busy for it in crew):  # Only then has the spout's worker seen them.
                self._change(suspects={})
            if shift.finished:
                self._change(finished=self._epoch_served)
        self._announce(now)
        over = any(it.finished == self._epoch_served for it in self._roll.present(now))
        if over and self._presence.may_end and not self._finished:
            self._finished = True
            self.report()

    def _change(self, **fields: object) -> None:
        self._presence = msgspec.structs.replace(self._presence, **fields)

    def _announce(self, now: float) -> None:
        presence = self._shift.describe(self._presence) if self._shift else self._presence
        self._roll.hear(presence, now)
        last, when = self._announced
        due = now > when + ANNOUNCE_EVERY_S
        if self._bus and not self._bus.congested and (due or presence != last):
            self._announced = presence, now
            self._bus.send(self._bus.topics.control, 0, Header(0, 0, 0), presence)
        if due and self._membership:
            for topic, records in self._membership.lag().items():
                LAG.set(records, topic)

    def _receive(self, topic: str, partition: int, offset: int, record: bytes | None) -> None:
        bus, shift, record = self._bus, self._shift, record or b""
        if bus is None:
            return
        RECORDS.inc("received")
        BYTES.inc("received", by=len(record))
        try:
            header = record_format.read_header(record)
            if topic == bus.topics.control:
                presence = self._presences.add(partition, header, record)
                if presence and presence.worker != self._seat.worker:
                    self._roll.hear(presence, time.monotonic())
            elif shift and (header.epoch, header.receiver) == (
                shift.tenure.layout.epoch,
                shift.address,
            ):
                for signal in shift.unpacker.add((topic, partition), header, record) or ():
                    shift.worker.receive(signal)
        except UndecodableError as error:
            bus.bury(topic, partition, offset, record, str(error))
