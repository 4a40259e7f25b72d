"""Stands in a topology for any bolt, and gives each tuple to the instance of its job."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.worker.base import JobBolt, turn_away
from fluxcrawl.service.worker.job_components import JobParts
from fluxcrawl.service.worker.pending_acks import Loan
from topology import Bolt, ManualBolt, Ticket, clock
from topology.components import is_async
from topology.records import Output
from topology.runtime.bolt_tasks import finish, finish_async


@dataclass(slots=True)
class _Instance:
    part: Bolt
    slots: asyncio.Semaphore | None
    """For an async `process`. Each job has its own, so that a slow one holds up no other."""
    loans: set[Loan] = field(default_factory=set)


class PerJobBolt(JobBolt):
    def __init__(self, make: Callable[[], Bolt], sample: Bolt) -> None:
        self.outputs, self.tick_s = sample.outputs, sample.tick_s
        self._make = make
        self._instances: dict[str, _Instance] = {}
        self._waiting: dict[str, list[tuple[Any, Ticket]]] = {}

    async def open(self) -> None:
        await super().open()
        self._parts = JobParts(self._make, self.context, self.board, self._retire)
        self.opened.push_async_callback(self._parts.close)

    def take(self, job: Job, record: Any, ticket: Ticket) -> None:
        if instance := self._instances.get(job.id):
            self._hand(instance, record, ticket)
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
                instance.loans -= {loan for loan in instance.loans if loan.expired}
            else:
                self._retire(job_id)

    def flush(self) -> None:
        self._each_manual(lambda part: part.flush())

    def drain(self) -> None:
        self._each_manual(lambda part: part.drain())

    def tick(self) -> Iterator[Output]:
        for _, part in self._parts:
            try:
                yield from part.tick() or ()
            except Exception as error:
                part.context.abort(error)

    def _each_manual(self, action: Callable[[ManualBolt], None]) -> None:
        for _, part in self._parts:
            if isinstance(part, ManualBolt):
                try:
                    action(part)
                except Exception as error:
                    part.context.abort(error)

    async def _open_for(self, job_id: str) -> None:
        await self._parts.closed(job_id)
        job = self.active_job(job_id)
        if part := await self._parts.open(job) if job else None:
            slots = asyncio.Semaphore(part.concurrency) if is_async(part.process) else None
            self._instances[job_id] = _Instance(part, slots)
        for record, ticket in self._waiting.pop(job_id):
            if instance := self._instances.get(job_id):
                self._hand(instance, record, ticket)
            else:
                turn_away(ticket)

    def _retire(self, job_id: str) -> None:
        for loan in list(self._instances.pop(job_id).loans):
            loan.recall()
        self._parts.retire(job_id)

    def _hand(self, instance: _Instance, record: Any, ticket: Ticket) -> None:
        part = instance.part
        loan = Loan(ticket, part, instance.loans)
        try:
            if instance.slots:
                self.spawn(_await_process(instance.slots, part, record, loan))
            elif isinstance(part, ManualBolt):
                part.accept(record, loan)
            else:
                finish(loan, part.process(record))
        except Exception as error:
            loan.crash(error)


async def _await_process(slots: asyncio.Semaphore, part: Bolt, record: Any, loan: Loan) -> None:
    try:
        async with asyncio.timeout(loan.deadline - clock.now()), slots:
            if loan.expired:
                return
            await finish_async(loan, part.process(record))
    except Exception as error:
        if not loan.expired and clock.now() < loan.deadline:
            loan.crash(error)
