"""Wraps any bolt of the topology, and gives each tuple to the instance of its job."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.worker.job_bolt import JobBolt, reject
from fluxcrawl.service.worker.job_components import JobComponents
from fluxcrawl.service.worker.pending_acks import RevocableTicket
from topology import Bolt, ManualBolt, Ticket, clock
from topology.components import is_async
from topology.records import Output
from topology.runtime.bolt_tasks import finish, finish_async


@dataclass(slots=True)
class _Instance:
    bolt: Bolt
    slots: asyncio.Semaphore | None
    """For an async `process`. Each job has its own, so that a slow one holds up no other."""
    tickets: set[RevocableTicket] = field(default_factory=set)


class PerJobBolt(JobBolt):
    """Opens a bolt for a job at its first tuple, and closes it when the job is inactive."""

    def __init__(self, make: Callable[[], Bolt], sample: Bolt) -> None:
        self.outputs, self.tick_s = sample.outputs, sample.tick_s
        self._make = make
        self._instances: dict[str, _Instance] = {}
        self._waiting: dict[str, list[tuple[Any, Ticket]]] = {}

    async def open(self) -> None:
        await super().open()
        self._components = JobComponents(self._make, self.context, self.store, self._retire)
        self.opened.push_async_callback(self._components.close)

    def take(self, job: Job, record: Any, ticket: Ticket) -> None:
        if instance := self._instances.get(job.id):
            self._deliver(instance, record, ticket)
        elif self.context.component in job.left_out:
            ticket.ack()
        elif job.id in self._waiting:
            self._waiting[job.id].append((record, ticket))
        else:
            self._waiting[job.id] = [(record, ticket)]
            self.spawn(self._open_for(job.id))

    async def review(self) -> None:
        for job_id, instance in list(self._instances.items()):
            if self.active_job(job_id):  # A bolt need not end a ticket that has expired.
                instance.tickets -= {pending for pending in instance.tickets if pending.expired}
            else:
                self._retire(job_id)

    def flush(self) -> None:
        self._each_manual(lambda bolt: bolt.flush())

    def drain(self) -> None:
        self._each_manual(lambda bolt: bolt.drain())

    def tick(self) -> Iterator[Output]:
        for _, bolt in self._components:
            try:
                yield from bolt.tick() or ()
            except Exception as error:
                bolt.context.abort(error)

    def _each_manual(self, action: Callable[[ManualBolt], None]) -> None:
        for _, bolt in self._components:
            if isinstance(bolt, ManualBolt):
                try:
                    action(bolt)
                except Exception as error:
                    bolt.context.abort(error)

    async def _open_for(self, job_id: str) -> None:
        await self._components.closed(job_id)
        job = self.active_job(job_id)
        if bolt := await self._components.open(job) if job else None:
            slots = asyncio.Semaphore(bolt.concurrency) if is_async(bolt.process) else None
            self._instances[job_id] = _Instance(bolt, slots)
        for record, ticket in self._waiting.pop(job_id):
            if instance := self._instances.get(job_id):
                self._deliver(instance, record, ticket)
            else:
                reject(ticket)

    def _retire(self, job_id: str) -> None:
        for pending in list(self._instances.pop(job_id).tickets):
            pending.revoke()
        self._components.retire(job_id)

    def _deliver(self, instance: _Instance, record: Any, ticket: Ticket) -> None:
        bolt = instance.bolt
        pending = RevocableTicket(ticket, bolt, instance.tickets)
        try:
            if instance.slots:
                self.spawn(_await_process(instance.slots, bolt, record, pending))
            elif isinstance(bolt, ManualBolt):
                bolt.accept(record, pending)
            else:
                finish(pending, bolt.process(record))
        except Exception as error:
            pending.crash(error)


async def _await_process(
    slots: asyncio.Semaphore, bolt: Bolt, record: Any, pending: RevocableTicket
) -> None:
    try:
        async with asyncio.timeout(pending.deadline - clock.now()), slots:
            if pending.expired:
                return
            await finish_async(pending, bolt.process(record))
    except Exception as error:
        if not pending.expired and clock.now() < pending.deadline:
            pending.crash(error)
