"""Creates jobs and changes them. The API and the crawl requests are both built on this."""

import asyncio
import contextlib
import itertools
import logging
import secrets
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from crawlkit.metadata import DEPTH
from crawlkit.partition import PartitionSettings
from crawlkit.seeds import Seed
from crawlkit.urls import queue_key
from crawlstore.folder import CrawlFolder, Manifest
from flux import FluxDocument
from fluxcrawl.service import frontier
from fluxcrawl.service.board import Board
from fluxcrawl.service.folder import ServiceFolder
from fluxcrawl.service.jobs import Job, Wish
from frontier_client import FrontierUrl
from frontier_server.access import FrontierSettings

log = logging.getLogger(__name__)

SEED_BATCH = 1000
DUTY_PAUSE_S = 0.25


class NoSuchJobError(LookupError):
    pass


def new_id() -> str:
    """Sorts by age, cannot be guessed, and is safe as a file name and in any frontier."""
    return f"{int(time.time() * 1000):011x}{secrets.token_hex(6)}"


class Coordinator:
    def __init__(self, document: FluxDocument, board: Board, leads: Callable[[], bool]) -> None:
        """Of several coordinators, `leads` is true for one."""
        self.document = document
        self.config = document.config
        self.board = board
        self.leads = leads
        self.folder = ServiceFolder.of(self.config)
        self.frontier = frontier.connect(FrontierSettings.read(self.config))
        self._mode = PartitionSettings.read(self.config).mode
        self._changing = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._duties: list[asyncio.Task[None]] = []

    async def close(self) -> None:
        for duty in self._duties:
            duty.cancel()
        await asyncio.gather(*self._duties, return_exceptions=True)
        await self.frontier.close()

    def keep_doing(self, duty: Callable[[], Awaitable[object]]) -> None:
        """Call `duty` again and again while this coordinator leads, whatever it raises."""

        async def repeat() -> None:
            while True:
                try:
                    if self.leads():
                        await duty()
                except Exception as error:
                    log.warning(
                        "%s; trying again.", error, exc_info=log.isEnabledFor(logging.DEBUG)
                    )
                    await asyncio.sleep(5)
                await asyncio.sleep(DUTY_PAUSE_S)

        self._duties.append(asyncio.create_task(repeat()))

    def jobs(self) -> list[Job]:
        """Newest first."""
        listed = (job for job in self.board.all(Job).values() if job.wish != "deleted")
        return sorted(listed, key=lambda job: job.id, reverse=True)

    async def job(self, job_id: str) -> Job:
        await self.board.sync()
        job = self.board.get(Job, job_id)
        if job is None or job.wish == "deleted":
            raise NoSuchJobError(job_id)
        return job

    async def results(self, job: Job) -> CrawlFolder:
        """A crawl folder on this machine with all that the job has stored so far."""
        return self.folder.job(job.id)

    async def create(self, job: Job, seeds: Iterable[Seed]) -> None:
        # Seeds first: until the job is on the board nobody crawls them, and then none is missing.
        await self._discover(job.id, seeds)
        await asyncio.to_thread(self._make_folder, job.id)
        await self.board.put(job)

    async def add_seeds(self, job_id: str, seeds: Iterable[Seed]) -> int:
        """Returns how many were new. A job that had finished runs again."""
        await self.job(job_id)
        new = await self._discover(job_id, seeds)
        await self._revise(job_id, {})
        return new

    async def wish(self, job_id: str, wish: Wish, **changes: Any) -> Job:
        return await self._revise(job_id, {"wish": wish, **changes})

    async def _revise(self, job_id: str, changes: Mapping[str, Any]) -> Job:
        await self.job(job_id)
        async with self._changing[job_id]:
            job = await self.job(job_id)
            # From the clock, so that two coordinators never give one number to two changes.
            job = job.replace(revision=max(job.revision + 1, time.time_ns() // 1000), **changes)
            await self.board.put(job)
        if job.wish == "deleted":
            self._changing.pop(job_id, None)
        return job

    async def _discover(self, job_id: str, seeds: Iterable[Seed]) -> int:
        urls = (
            FrontierUrl(url, queue_key(url, self._mode), job_id, {DEPTH: ["0"]} | metadata)
            for url, metadata in seeds
        )
        new = 0
        while batch := list(itertools.islice(urls, SEED_BATCH)):
            new += sum(await self.frontier.discover(batch))
        return new

    def _make_folder(self, job_id: str) -> None:
        folder = self.folder.job(job_id)
        with contextlib.suppress(FileExistsError):
            folder.path.mkdir(parents=True)
        folder.write_manifest(Manifest())
