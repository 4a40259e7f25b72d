"""Creates jobs and changes them. The API and the crawl requests are both built on this."""

import asyncio
import contextlib
import functools
import itertools
import secrets
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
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
from fluxcrawl.crawling.rescheduling import due_anew
from fluxcrawl.service.jobs import frontier, results, stored_seeds
from fluxcrawl.service.jobs.job import DesiredState, Job, config_of
from fluxcrawl.service.jobs.job_state import State, idle_report_of, state_of
from fluxcrawl.service.jobs.known_seeds import make_seeds
from fluxcrawl.service.jobs.limits import LimitName, LimitsInForce
from fluxcrawl.service.jobs.process_pool import ProcessPool
from fluxcrawl.service.jobs.progress import ProgressTracker
from fluxcrawl.service.jobs.quota import Quotas
from fluxcrawl.service.jobs.url_index import UrlIndex
from fluxcrawl.service.state.background import repeat
from fluxcrawl.service.state.folder import ServiceFolder
from fluxcrawl.service.state.store import StateStore
from frontier_client import FrontierUrl, KnownUrl
from frontier_client.interface import StoredUrl
from frontier_server.access import FrontierSettings
from topology import clock

T = TypeVar("T")

SEED_BATCH = 1000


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
        self.is_in_cluster = catch_up is not None
        self._catch_up = catch_up
        self._extractors = ExtractionSettings.read(self.config).extractors
        self._creating: dict[str, Job] = {}
        self.mode = PartitionSettings.read(self.config).mode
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
        self.spawn(repeat(work, self.leads))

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
        """All jobs that are neither deleted nor trials, newest first."""
        jobs = self.store.all(Job).values()
        listed = (job for job in jobs if job.desired_state != "deleted" and not job.is_trial)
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

    def limits(self, job: Job) -> LimitsInForce:
        return LimitsInForce(job, config_of(job, self.config))

    async def limit_reached(self, job: Job) -> tuple[LimitName, float] | None:
        """The limit that has ended a job, and its value."""
        idle = idle_report_of(self.store, job)
        if not (idle and state_of(self.store, job) is State.FINISHED):
            return None
        progress = await self.progress.of(job)
        return (
            self.limits(job).reached(progress, idle)
            if progress.waiting or not idle.complete
            else None
        )

    async def look_up(self, job: Job, url: str) -> StoredUrl | None:
        return await self.frontier.lookup(url, key_of(url, self.mode), job.id)

    async def results(self, job: Job) -> CrawlFolder:
        """A crawl folder on this machine with all that the job has stored so far."""
        if self._catch_up:
            await self._catch_up()
        return self.folder.job(job.id)

    async def create(self, job: Job, seeds: Iterable[Seed]) -> Job:
        """Returns the job as it is stored. It reads `seeds` twice."""
        self.quotas.require_room(job.owner)
        # Seeds first: until the job is stored nobody crawls them, and then none is missing.
        self._creating[job.id] = job
        try:
            await asyncio.to_thread(self._make_folder, job.id)  # `cleanup` looks for it.
            *_, size = await self._discover(job.id, seeds)
            count, stored_size = await stored_seeds.add(self.store, job.id, seeds)
            size += stored_size + len(msgspec.json.encode(job))
            job = job.replace(seed_count=count, uploaded_bytes=size, has_seeds_and_links=True)
            await self.store.sync()
            if earlier := self.store.get(Job, job.id):  # Another coordinator had the same call.
                return earlier
            await self.store.put(job)
        finally:
            self._creating.pop(job.id, None)
        return job

    async def start(self, job: Job, *, retry: bool = False) -> Job:
        """Runs what is left, without waiting for retries. A spent time limit starts anew.

        With `retry`, every URL that has failed gets all its tries again. A job stays as it is if
        its page limits let it fetch nothing.
        """
        state = await self.state(job)
        if state is State.RUNNING:
            return job
        self.quotas.require_room(job.owner)
        if state is not State.PAUSED and idle_report_of(self.store, job):
            await self._make_due(job, Status.FETCH_ERROR, anew=retry)
            # If nothing was answered, the operator may have removed the cause.
            if retry or not (await self.progress.of(job)).totals.answered:
                await self._make_due(job, Status.ERROR, anew=True)
        if not await self._has_room(job):
            return job
        ends_at, seconds = job.ends_at, job.submitted.get("limits", {}).get("seconds")
        if ends_at and seconds and ends_at <= time.time():
            ends_at = time.time() + seconds
        return await self.set_desired_state(job.id, "running", ends_at=ends_at)

    async def add_seeds(self, job_id: str, seeds: Iterable[Seed]) -> int:
        """Returns how many were new. A job that had finished runs again, if its limits allow."""
        job = await self.job(job_id)
        self.quotas.require_room(job.owner)
        new, known, size = await self._discover(job_id, seeds)
        if known:
            config = config_of(job, self.config)
            await self.bulk_pool.run(make_seeds, known, config, self.document.folders)
        count, stored_size = await stored_seeds.add(self.store, job_id, seeds)
        size += stored_size + (await self.job(job_id)).uploaded_bytes
        job = await self.revise(job_id, {"seed_count": count, "uploaded_bytes": size}, wakes=False)
        is_spent = job.is_overdue(time.time()) and state_of(self.store, job) is State.FINISHED
        if not is_spent and await self._has_room(job):
            await self.revise(job_id, {})
        return new

    async def set_desired_state(
        self, job_id: str, desired_state: DesiredState, **changes: Any
    ) -> Job:
        return await self.revise(job_id, {"desired_state": desired_state, **changes})

    async def revise(
        self,
        job_id: str,
        changes: Mapping[str, Any],
        stamps: Sequence[str] = (),
        *,
        wakes: bool = True,
        if_revision: int | None = None,
    ) -> Job:
        """Stores changes. If that `wakes` the job, the fields `stamps` get its new revision.

        With `if_revision`, a job that has another revision by now stays as it is.
        """
        await self.job(job_id)
        async with self._changing[job_id]:
            job = await self.job(job_id)
            if if_revision not in (None, job.revision):
                return job
            # From the clock, so that two coordinators never give one number to two changes.
            revision = max(job.revision + 1, time.time_ns() // 1000) if wakes else job.revision
            job = job.replace(**dict.fromkeys(["revision", *stamps], revision), **changes)
            await self.store.put(job)
        if job.desired_state == "deleted":
            self._changing.pop(job_id, None)
        return job

    async def _has_room(self, job: Job) -> bool:
        if state_of(self.store, job) is not State.FINISHED:
            return True
        return await self.limits(job).leave_room(await self.progress.of(job), self.frontier)

    async def _make_due(self, job: Job, status: Status, *, anew: bool) -> None:
        """Makes all of a job's URLs that have this status due now."""
        after, folder, config = "", self.folder.job(job.id), config_of(job, self.config)
        while urls := await self.progress.read(
            job, functools.partial(UrlIndex.urls, after=after, limit=SEED_BATCH, statuses=[status])
        ):
            found = [stored.known for url in urls if (stored := await self.look_up(job, url))]
            infos = [known.info for known in found if known.due is not None]
            if done := [known.info for known in found if known.due is None]:
                names = [info.url for info in done]
                kept = await self.quick_pool.run(results.stored_metadata, folder, names, config)
                infos += (FrontierUrl(info.url, info.key, job.id, kept[info.url]) for info in done)
            await self.frontier.update(
                [due_anew(info) if anew else KnownUrl(info, clock.now()) for info in infos]
            )
            after = urls[-1]

    async def _discover(
        self, job_id: str, seeds: Iterable[Seed]
    ) -> tuple[int, list[FrontierUrl], int]:
        """Adds seeds to the frontier.

        Returns how many were new, those that it already had, and the bytes of the new ones.
        """
        urls = (
            FrontierUrl(url, queue_key(url, self.mode), job_id, {DEPTH: ["0"]} | metadata)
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
