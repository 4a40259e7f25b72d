"""Creates jobs and changes them. The API and the crawl requests are both built on this."""

import asyncio
import contextlib
import functools
import itertools
import logging
import secrets
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from crawlkit.extraction.stage import ExtractionSettings
from crawlkit.fetching.host_keys import PartitionSettings, key_of
from crawlkit.metadata import DEPTH
from crawlkit.records import Status
from crawlkit.seeds.lines import Seed
from crawlkit.urls import queue_key
from crawlstore.folder import CrawlFolder, CrawlManifest
from flux.loading.document import FluxDocument
from fluxcrawl.service.jobs import frontier
from fluxcrawl.service.jobs.job import DesiredState, Job, config_of
from fluxcrawl.service.jobs.job_state import State, idle_report_of, state_of
from fluxcrawl.service.jobs.known_seeds import make_seeds
from fluxcrawl.service.jobs.process_pool import ProcessPool
from fluxcrawl.service.jobs.progress import ProgressTracker
from fluxcrawl.service.jobs.quota import Quotas
from fluxcrawl.service.jobs.url_index import UrlIndex
from fluxcrawl.service.state.folder import ServiceFolder
from fluxcrawl.service.state.store import StateStore
from frontier_client import FrontierUrl, KnownUrl
from frontier_client.interface import StoredUrl
from frontier_server.access import FrontierSettings
from topology import clock

log = logging.getLogger(__name__)

T = TypeVar("T")

SEED_BATCH = 1000
LEADER_PAUSE_S = 0.25


class NoSuchJobError(LookupError):
    pass


def new_id() -> str:
    """A job id that sorts by age, cannot be guessed, and is safe in file names and frontiers."""
    return f"{int(time.time() * 1000):011x}{secrets.token_hex(6)}"


class Coordinator:
    """Holds what the API works with: the state store, the frontier and the process pools."""

    def __init__(
        self,
        document: FluxDocument,
        store: StateStore,
        leads: Callable[[], bool],
        catch_up: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`leads` tells whether this is the one coordinator that does the background work.

        `catch_up` brings this machine's folder up to date with what other nodes have stored.
        """
        self.document = document
        self.config = document.config
        self.store = store
        self.leads = leads
        self.folder = ServiceFolder.of(self.config)
        self.frontier = frontier.connect(FrontierSettings.read(self.config))
        self.quotas = Quotas(store, self.config)
        self.progress = ProgressTracker(store, self.frontier, self.results)
        # Separate pools, so that downloads and indexing never keep a job from being made or read.
        # A client's share of uploads or downloads is well under the whole.
        self.quick_pool, self.bulk_pool = ProcessPool(4), ProcessPool(8, niceness=5)
        self.indexing_pool = ProcessPool(2, niceness=5)
        self._catch_up = catch_up
        self._extractors = ExtractionSettings.read(self.config).extractors
        self._creating: dict[str, Job] = {}
        self._mode = PartitionSettings.read(self.config).mode
        self._changing = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._tasks: set[asyncio.Task[Any]] = set()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        pools = self.quick_pool, self.bulk_pool, self.indexing_pool
        for part in (*pools, self.progress, self.frontier):
            await part.close()

    def repeat_while_leading(self, work: Callable[[], Awaitable[object]]) -> None:
        """Calls `work` again and again while this coordinator leads, whatever it raises."""

        async def repeat() -> None:
            while True:
                try:
                    if self.leads():
                        await work()
                except Exception as error:
                    log.warning(
                        "%s; trying again.",
                        str(error).rstrip("."),
                        exc_info=log.isEnabledFor(logging.DEBUG),
                    )
                    await asyncio.sleep(5)
                await asyncio.sleep(LEADER_PAUSE_S)

        self.spawn(repeat())

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts a task that may outlast the API call that wants it, but not this coordinator."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(
            lambda done: done.cancelled() or done.exception()
        )  # Marks it as seen.
        return task

    def jobs(self) -> list[Job]:
        """All jobs that are not deleted, newest first."""
        listed = (job for job in self.store.all(Job).values() if job.desired_state != "deleted")
        return sorted(listed, key=lambda job: job.id, reverse=True)

    async def job(self, job_id: str) -> Job:
        await self.store.sync()
        job = self.store.get(Job, job_id)
        if job is None or job.desired_state == "deleted":
            raise NoSuchJobError(job_id)
        return job

    def active(self, owner: str) -> set[str]:
        """The ids of a client's jobs that are running, paused or being made."""
        return {
            job.id
            for job in (*self.store.all(Job).values(), *self._creating.values())
            if job.owner == owner and state_of(self.store, job) in (State.RUNNING, State.PAUSED)
        }

    async def state(self, job: Job) -> State:
        """Unlike `state_of`, it knows that a job has failed if no URL was answered."""
        state = state_of(self.store, job)
        return (await self.progress.of(job)).state if state is State.FINISHED else state

    def extractors(self, job: Job) -> dict[str, Any]:
        own = any(key.lower() == "extractors" for key in job.config)
        return ExtractionSettings.read(job.config).extractors if own else self._extractors

    async def look_up(self, job: Job, url: str) -> StoredUrl | None:
        return await self.frontier.lookup(url, key_of(url, self._mode), job.id)

    async def results(self, job: Job) -> CrawlFolder:
        """A crawl folder on this machine with all that the job has stored so far."""
        if self._catch_up:
            await self._catch_up()
        return self.folder.job(job.id)

    async def create(self, job: Job, seeds: Iterable[Seed]) -> None:
        self.quotas.require_room(job.owner)
        # Seeds first: until the job is stored nobody crawls them, and then none is missing.
        self._creating[job.id] = job
        try:
            await asyncio.to_thread(self._make_folder, job.id)  # `cleanup` looks for it.
            *_, size = await self._discover(job.id, seeds)
            await self.store.put(job.replace(uploaded_bytes=size + len(msgspec.json.encode(job))))
        finally:
            self._creating.pop(job.id, None)

    async def start(self, job: Job) -> Job:
        """Runs what is left, without waiting for retries. A spent time limit starts anew."""
        state = await self.state(job)
        if state is State.RUNNING:
            return job
        self.quotas.require_room(job.owner)
        if state is not State.PAUSED and idle_report_of(self.store, job):
            await self._make_due(job, Status.FETCH_ERROR)
            if not (await self.progress.of(job)).totals.answered:
                await self._make_due(job, Status.ERROR)  # The operator may have removed the cause.
        ends_at, seconds = job.ends_at, job.submitted.get("limits", {}).get("seconds")
        if ends_at and seconds and ends_at <= time.time():
            ends_at = time.time() + seconds
        return await self.set_desired_state(job.id, "running", ends_at=ends_at)

    async def add_seeds(self, job_id: str, seeds: Iterable[Seed]) -> int:
        """Returns how many were new. A job that had finished runs again."""
        job = await self.job(job_id)
        self.quotas.require_room(job.owner)
        new, known, size = await self._discover(job_id, seeds)
        if known:
            config = config_of(job, self.config)
            await self.bulk_pool.run(make_seeds, known, config, self.document.folders)
        size += (await self.job(job_id)).uploaded_bytes
        await self._revise(job_id, {"uploaded_bytes": size})
        return new

    async def set_desired_state(
        self, job_id: str, desired_state: DesiredState, **changes: Any
    ) -> Job:
        return await self._revise(job_id, {"desired_state": desired_state, **changes})

    async def _revise(self, job_id: str, changes: Mapping[str, Any]) -> Job:
        await self.job(job_id)
        async with self._changing[job_id]:
            job = await self.job(job_id)
            # From the clock, so that two coordinators never give one number to two changes.
            job = job.replace(revision=max(job.revision + 1, time.time_ns() // 1000), **changes)
            await self.store.put(job)
        if job.desired_state == "deleted":
            self._changing.pop(job_id, None)
        return job

    async def _make_due(self, job: Job, status: Status) -> None:
        """Makes all of a job's URLs that have this status due now."""
        after = ""
        while urls := await self.progress.read(
            job, functools.partial(UrlIndex.urls, after=after, limit=SEED_BATCH, status=status)
        ):
            found = [stored for url in urls if (stored := await self.look_up(job, url))]
            await self.frontier.update(
                [KnownUrl(stored.known.info, clock.now()) for stored in found]
            )
            after = urls[-1]

    async def _discover(
        self, job_id: str, seeds: Iterable[Seed]
    ) -> tuple[int, list[FrontierUrl], int]:
        """Adds seeds to the frontier.

        Returns how many were new, those that it already had, and the bytes of the new ones.
        """
        urls = (
            FrontierUrl(url, queue_key(url, self._mode), job_id, {DEPTH: ["0"]} | metadata)
            for url, metadata in seeds
        )
        new, known, size = 0, list[FrontierUrl](), 0
        while batch := list(itertools.islice(urls, SEED_BATCH)):
            answers = await self.frontier.discover(batch)
            new += sum(answers)
            size += len(msgspec.msgpack.encode(list(itertools.compress(batch, answers))))
            known += (url for url, is_new in zip(batch, answers, strict=True) if not is_new)
        return new, known, size

    def _make_folder(self, job_id: str) -> None:
        folder = self.folder.job(job_id)
        with contextlib.suppress(FileExistsError):
            folder.path.mkdir(parents=True)
        folder.write_manifest(CrawlManifest())
