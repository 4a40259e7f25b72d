"""Measures how much of a node's disk each client's jobs take."""

import asyncio
import contextlib
import heapq
import logging
import math
import os
import time
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple

from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.job_state import idle_report_of
from fluxcrawl.service.state.api_keys import OPERATOR
from fluxcrawl.service.state.folder import ServiceFolder
from fluxcrawl.service.state.store import StateStore

log = logging.getLogger(__name__)

PAUSE_S = 1.0
# An idle job's folder changes as its files close, and later only by indexing and retention.
CLOSING_S, IDLE_PAUSE_S, IDLE_AT_ONCE = 10, 60, 50
# SQLite's logs are small, and go when a job pauses. Counting them would resume it at once.
_PASSING = "-wal", "-shm"


class _Size(NamedTuple):
    bytes: int = 0
    measured: float = -math.inf


class StorageMeter:
    """Keeps the size of each job's folder up to date, for the node's heartbeats."""

    def __init__(self, folder: ServiceFolder, store: StateStore) -> None:
        self._folder, self._store = folder, store
        self._sizes: dict[str, _Size] = {}

    def by_client(self) -> dict[str, int]:
        totals = Counter[str]()
        for job in self._jobs():
            totals[job.owner] += self._sizes.get(job.id, _Size()).bytes
        return dict(+totals)

    @contextlib.asynccontextmanager
    async def measuring(self) -> AsyncIterator[None]:
        await self._measure()  # A first heartbeat without sizes would resume jobs.
        task = asyncio.create_task(self._keep_measuring())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _keep_measuring(self) -> None:
        while True:
            await asyncio.sleep(PAUSE_S)
            try:
                await self._measure()
            except Exception:  # Without sizes, no quota would hold.
                log.exception("The jobs' folders could not be measured.")

    async def _measure(self) -> None:
        now, jobs = time.monotonic(), self._jobs()
        sizes = {job.id: self._sizes.get(job.id, _Size()) for job in jobs}
        due = {job.id for job in jobs if job.id not in self._sizes or self._is_written_to(job)}
        stale = (job_id for job_id, size in sizes.items() if now > size.measured + IDLE_PAUSE_S)
        due.update(heapq.nsmallest(IDLE_AT_ONCE, stale, key=lambda job_id: sizes[job_id].measured))
        self._sizes = sizes | await asyncio.to_thread(
            lambda: {job_id: _Size(_bytes_in(self._folder.jobs / job_id), now) for job_id in due}
        )

    def _is_written_to(self, job: Job) -> bool:
        idle = idle_report_of(self._store, job)
        return idle is None or time.time() < idle.since + CLOSING_S

    def _jobs(self) -> list[Job]:
        jobs = self._store.all(Job).values()
        return [job for job in jobs if job.owner != OPERATOR and job.desired_state != "deleted"]


def _bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):  # It was renamed or removed just now.
                total += 0 if name.endswith(_PASSING) else Path(parent, name).lstat().st_size
    return total
