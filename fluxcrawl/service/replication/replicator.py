"""Keeps a coordinator's job folders up with the pages topic, and removes deleted jobs from it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.replication.compacted_topics import LogReader, LogWriter, Record
from fluxcrawl.service.replication.page_batches import BatchKey
from fluxcrawl.service.replication.page_replica import PageReplica
from fluxcrawl.service.replication.topics import PagesTopic
from fluxcrawl.service.state.folder import ServiceFolder
from fluxcrawl.service.state.store import StateStore
from topology.graph import Topology

T = TypeVar("T")

DELETIONS_AT_ONCE = 2000
PURGE_EVERY_S = 2.0


class Replicator:
    """Follows the pages topic, and feeds a `PageReplica` on a thread of its own."""

    def __init__(self, topology: Topology, store: StateStore, topic: PagesTopic) -> None:
        settings = topology.settings.kafka
        self._partitions = topic.partitions
        self._store = store
        self._folder = ServiceFolder.of(topology.config)
        self._reader = LogReader(settings, topic.name, self._absorb)
        self._writer = LogWriter(settings, topic.name, topic.max_bytes)
        self._thread = ThreadPoolExecutor(1, "replica")
        self._without_folder = set(store.all(Job))

    @contextlib.asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._writer.close)
            stack.callback(self._thread.shutdown)
            self._replica = await self._off_loop(PageReplica, self._folder)
            stack.push_async_callback(self._off_loop, self._replica.close)
            stack.push_async_callback(self._reader.close)
            stack.callback(self._store.watch(self._changed))
            await self._writer.open()
            await self._reader.open(await self._off_loop(self._replica.positions, self._partitions))
            yield

    async def catch_up(self) -> None:
        """Afterwards, each job has a folder here, with every page that counts as done."""
        if job_ids := set(self._without_folder):
            await self._off_loop(self._replica.make_folders, self._alive(job_ids))
            self._without_folder -= job_ids
        await self._reader.catch_up()

    async def purge(self) -> None:
        """Writes tombstones for the records of deleted jobs. Only the leader calls it.

        It also finds what a worker published after the job had gone.
        """
        published = await self._off_loop(self._replica.jobs)
        await self._store.sync()
        for job_id in set(published).difference(self._store.all(Job)):
            while keys := await self._off_loop(self._replica.keys, job_id, DELETIONS_AT_ONCE):
                for partition, own in keys.items():
                    await self._writer.append(((key, None) for key in own), partition)
                await self._reader.catch_up()
        await asyncio.sleep(PURGE_EVERY_S)

    async def _absorb(self, partition: int, records: list[Record], position: int) -> None:
        job_ids = {BatchKey.read(key).job for key, body in records if body is not None}
        if job_ids != self._alive(job_ids):
            await self._store.sync()  # A job is stored before its first page is anywhere.
        await self._off_loop(
            self._replica.absorb, partition, records, position, self._alive(job_ids)
        )

    def _alive(self, job_ids: set[str]) -> set[str]:
        jobs = self._store.all(Job)
        return {
            job_id
            for job_id in job_ids
            if job_id in jobs and jobs[job_id].desired_state != "deleted"
        }

    def _changed(self, kind: str, entry_id: str) -> None:
        if kind == Job.kind:
            self._without_folder.add(entry_id)

    async def _off_loop(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)
