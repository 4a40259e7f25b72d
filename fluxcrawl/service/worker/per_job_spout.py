"""Runs a frontier spout for each running job, and reports when a job has become idle."""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from crawlkit.ack_notes import AckNote
from crawlkit.records import Status
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.job_state import (
    ChangeReport,
    IdleReport,
    idle_report_of,
    is_changing,
    wants_urls,
)
from fluxcrawl.service.state.backends import SharedStateStore
from fluxcrawl.service.state.store import StateUnavailableError
from fluxcrawl.service.worker.job_components import JobComponents
from spouts.frontier import FrontierSpout
from topology import Failure, Message, Spout, clock

MAX_FAILED = 100_000


@dataclass
class _JobSpout:
    """One job's frontier spout, with its count of pending tuples and what their acks have told."""

    spout: FrontierSpout
    pending: int = 0
    ask_at: float = 0.0
    broken: bool = False
    answered: bool = False
    failed: set[int] = field(default_factory=set)
    """Hashes of the URLs that were tried in vain, and that wait for another day."""

    def record_outcome(self, message_id: str, outcome: AckNote) -> None:
        if outcome.status is Status.FETCH_ERROR and len(self.failed) < MAX_FAILED:
            self.failed.add(hash(message_id))
        elif outcome.is_final:
            self.failed.discard(hash(message_id))
            self.answered = True

    async def stalled_until(self) -> float | None:
        """When the next URL is due, or None if the job is complete.

        A job can be complete although a few of its pages always fail.
        """
        count, due = await self.spout.left_over() or (0, None)
        if due is None or (self.answered and count <= len(self.failed)):
            return None
        return clock.to_system(due)


class PerJobSpout(Spout):
    """Polls the spouts of all running jobs, and routes each ack and failure back to its own."""

    def __init__(
        self, make: Callable[[], FrontierSpout], sample: Spout, shared: SharedStateStore
    ) -> None:
        self.outputs = sample.outputs
        self._make = make
        self._shared = shared
        self._sources: dict[str, _JobSpout] = {}
        self._reporting: set[str] = set()

    async def open(self) -> None:
        self._stack = contextlib.AsyncExitStack()
        self._store = await self._stack.enter_async_context(self._shared.use())
        self._components = JobComponents(self._make, self.context, self._store, self._broke)
        self._stack.push_async_callback(self._components.close)
        self._unsettled = set(self._store.all(Job))
        self._stack.callback(self._store.watch(self._changed))

    async def close(self) -> None:
        await self._stack.aclose()

    async def poll(self, room: int) -> list[Message]:
        jobs = [job for job_id in list(self._unsettled) if (job := self._active_job(job_id))]
        # Each job has an equal share of what may be in flight, so that none can crowd out another.
        share = max(
            (room + sum(source.pending for source in self._sources.values())) // max(len(jobs), 1),
            1,
        )
        messages: list[Message] = []
        for job in random.sample(jobs, len(jobs)):
            messages += await self._serve(job, share, room - len(messages))
        return messages

    def ack(self, message_id: str, note: str) -> None:
        source, own_id = self._ended(message_id)
        if outcome := AckNote.from_text(note):
            source.record_outcome(own_id, outcome)
        source.spout.ack(own_id, note)

    def fail(self, message_id: str, failure: Failure) -> None:
        source, own_id = self._ended(message_id)
        source.spout.fail(own_id, failure)

    def _changed(self, kind: str, entry_id: str) -> None:
        if kind in (Job.kind, ChangeReport.kind):
            self._unsettled.add(entry_id)

    def _broke(self, job_id: str) -> None:
        self._sources[job_id].broken = True

    def _active_job(self, job_id: str) -> Job | None:
        job = self._store.get(Job, job_id)
        if job and not idle_report_of(self._store, job):
            return job
        source = self._sources.get(job_id)
        if not (source and source.pending):
            self._close_spout(job_id)
            self._unsettled.discard(job_id)
        return None

    async def _serve(self, job: Job, share: int, room: int) -> list[Message]:
        source = self._sources.get(job.id)
        if job.id in self._reporting:
            return []
        if not wants_urls(self._store, job, time.time()):
            if not (source and source.pending):
                self._report_idle(job, complete=False)
            return []
        if source and source.broken:  # If the job has been started again, it gets a new one.
            if not source.pending:
                self._close_spout(job.id)
            return []
        if source is None:
            await self._components.closed(job.id)
            if not wants_urls(self._store, job, time.time()):
                return []
            if (spout := await self._components.open(job)) is None:
                return []
            source = self._sources[job.id] = _JobSpout(spout)
        room = min(room, share - source.pending)
        if room <= 0 or time.monotonic() < source.ask_at:
            return []
        source.ask_at = time.monotonic() + self.pause_s / 2
        try:
            taken = list(await source.spout.poll(room))
            if not (taken or source.pending) and await source.spout.exhausted():
                due_at = await source.stalled_until()
                self._report_idle(job, complete=due_at is None, due_at=due_at)
        except Exception as error:
            source.spout.context.abort(error)
            return []
        if taken:
            source.pending, source.ask_at = source.pending + len(taken), 0.0
        return [message._replace(id=f"{job.id} {message.id}") for message in taken]

    def _ended(self, message_id: str) -> tuple[_JobSpout, str]:
        job_id, _, own_id = message_id.partition(" ")
        source = self._sources[job_id]
        source.pending, source.ask_at = source.pending - 1, 0.0
        return source, own_id

    def _report_idle(self, job: Job, *, complete: bool, due_at: float | None = None) -> None:
        is_for_change = is_changing(self._store, job)

        async def report() -> None:
            try:
                # Closing puts URLs back, which must not follow a deletion of the crawl.
                await self._components.closed(job.id)
                await self._store.put(
                    IdleReport(
                        id=job.id,
                        revision=job.revision,
                        since=time.time(),
                        complete=complete,
                        due_at=due_at,
                        is_for_change=is_for_change,
                    )
                )
            except StateUnavailableError:
                await asyncio.sleep(1)
            finally:
                self._reporting.discard(job.id)

        self._close_spout(job.id)
        self._reporting.add(job.id)
        self._components.spawn(report())

    def _close_spout(self, job_id: str) -> None:
        self._sources.pop(job_id, None)
        self._components.retire(job_id)
