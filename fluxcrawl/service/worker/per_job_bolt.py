"""Wraps any bolt of the topology, and gives each tuple to the instance of its job."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.job_state import settings_in_force
from fluxcrawl.service.worker.job_bolt import JobBolt, reject
from fluxcrawl.service.worker.job_components import JobComponents
from fluxcrawl.service.worker.pending_acks import RevocableTicket
from topology import Bolt, ManualBolt, Ticket
from topology.config import EngineSettings
from topology.records import Output
from topology.runtime.bolt_runners import BoltRunner, RunnerTicket, runner_for


@dataclass(slots=True)
class _Instance:
    """A job's own bolt, and the tickets that it holds."""

    runner: BoltRunner
    """Each job has its own, so that a slow async `process` holds up no other job."""
    settings_revision: int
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
        self._timeout_s = EngineSettings.read(self.context.config).timeout_s
        self.opened.push_async_callback(self._components.close)
        self.opened.push_async_callback(self._cancel_runners)

    def take(self, job: Job, record: Any, ticket: Ticket) -> None:
        instance = self._instances.get(job.id)
        # A busy process can miss the moment in which a changed job is idle.
        if instance and instance.settings_revision != settings_in_force(self.store, job):
            self._retire(job.id)
            instance = None
        if instance:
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
        revision = settings_in_force(self.store, job) if job else 0
        if bolt := await self._components.open(job) if job else None:
            self._instances[job_id] = _Instance(runner_for(bolt, self._timeout_s), revision)
        for record, ticket in self._waiting.pop(job_id):
            if instance := self._instances.get(job_id):
                self._deliver(instance, record, ticket)
            else:
                reject(ticket)

    async def _cancel_runners(self) -> None:
        await asyncio.gather(*(instance.runner.cancel() for instance in self._instances.values()))

    def _retire(self, job_id: str) -> None:
        instance = self._instances.pop(job_id)
        for pending in list(instance.tickets):
            pending.revoke()
        self._components.retire(job_id, instance.runner.cancel())

    def _deliver(self, instance: _Instance, record: Any, ticket: Ticket) -> None:
        from_engine = cast(RunnerTicket, ticket)  # A runner of the engine has called `accept`.
        pending = RevocableTicket(from_engine, instance.runner.bolt, instance.tickets)
        instance.runner.run(record, pending)
