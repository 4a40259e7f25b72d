"""Keeps a coordinator's job folders up with the pages topic, and removes deleted jobs from it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fluxcrawl.service.folder import ServiceFolder
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.replication import topics
from fluxcrawl.service.replication.compacted_topics import LogReader, LogWriter, Record
from fluxcrawl.service.replication.page_batches import Label
from fluxcrawl.service.replication.page_replica import Shelf
from fluxcrawl.service.state.store import Board
from topology.graph import Topology

T = TypeVar("T")

DELETIONS_AT_ONCE = 2000
PURGE_EVERY_S = 2.0


class Replica:
    def __init__(self, topology: Topology, board: Board, max_bytes: int) -> None:
        settings, topic = topology.settings.kafka, topics.name_of(topology, "pages")
        self._board = board
        self._folder = ServiceFolder.of(topology.config)
        self._reader = LogReader(settings, topic, self._absorb)
        self._writer = LogWriter(settings, topic, max_bytes)
        self._thread = ThreadPoolExecutor(1, "replica")
        self._unhoused = set(board.all(Job))

    @contextlib.asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._writer.close)
            stack.callback(self._thread.shutdown)
            self._shelf = await self._off_loop(Shelf, self._folder)
            stack.push_async_callback(self._off_loop, self._shelf.close)
            stack.push_async_callback(self._reader.close)
            stack.callback(self._board.watch(self._changed))
            await self._writer.open()
            await self._reader.open(await self._off_loop(self._shelf.position))
            yield

    async def catch_up(self) -> None:
        """Afterwards each job on the board has a folder, with every page that counts as done."""
        if job_ids := set(self._unhoused):
            await self._off_loop(self._shelf.make_folders, self._alive(job_ids))
            self._unhoused -= job_ids
        await self._reader.catch_up()

    async def purge(self) -> None:
        """A leader's duty. It also finds what a worker shipped after the job had gone."""
        shipped = await self._off_loop(self._shelf.jobs)
        await self._board.sync()
        for job_id in set(shipped).difference(self._board.all(Job)):
            while keys := await self._off_loop(self._shelf.keys, job_id, DELETIONS_AT_ONCE):
                await self._writer.append((key, None) for key in keys)
                await self._reader.catch_up()
        await asyncio.sleep(PURGE_EVERY_S)

    async def _absorb(self, records: list[Record], position: int) -> None:
        job_ids = {Label.read(key).job for key, body in records if body is not None}
        if job_ids != self._alive(job_ids):
            await self._board.sync()  # A job is on the board before its first page is anywhere.
        await self._off_loop(self._shelf.absorb, records, position, self._alive(job_ids))

    def _alive(self, job_ids: set[str]) -> set[str]:
        jobs = self._board.all(Job)
        return {it for it in job_ids if it in jobs and jobs[it].wish != "deleted"}

    def _changed(self, kind: str, entry_id: str) -> None:
        if kind == Job.kind:
            self._unhoused.add(entry_id)

    async def _off_loop(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)
