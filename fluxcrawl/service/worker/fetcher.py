"""Stands in a topology for the one fetcher of all jobs, and gives it a profile for each."""

import contextlib
import time
from dataclasses import dataclass

from bolts.fetcher import FetcherBolt
from crawlkit.fetching.fetch_context import FetchContext
from crawlkit.records import CrawlUrl
from crawlstore.folder import FolderSettings
from crawlstore.hosts import HostLog
from fluxcrawl.service.jobs.job import Job, config_of
from fluxcrawl.service.worker.base import JobBolt, turn_away
from fluxcrawl.service.worker.cache_key import IN_SESSION, Session, viewpoint
from fluxcrawl.service.worker.job_failures import report_mishap
from topology import FatalError, Ticket

# Each job has a pool of its own, and all of them share one process's descriptors.
_DEFAULTS = {"http.pool.max.idle": 100}


@dataclass(slots=True)
class _Guest:
    fetch_context: FetchContext
    robots: HostLog | None
    session: Session


class SharedFetcher(JobBolt):
    def __init__(self, fetcher: FetcherBolt) -> None:
        self.outputs, self.fatal_errors = fetcher.outputs, fetcher.fatal_errors
        self._fetcher = fetcher
        self._guests: dict[str, _Guest] = {}

    async def open(self) -> None:
        await super().open()
        fetcher, config = self._fetcher, self.context.config
        fetcher.context, fetcher.settings = self.context, type(fetcher.settings).read(config)
        self._viewpoint = viewpoint(config)
        self.opened.callback(self._close_logs)
        await fetcher.open()
        self.opened.push_async_callback(fetcher.close)

    def take(self, job: Job, record: CrawlUrl, ticket: Ticket) -> None:
        try:
            guest = self._guests.get(job.id) or self._admit(job)
        except Exception as error:
            self.spawn(report_mishap(self.board, job.id, self._fetcher, error))
            turn_away(ticket)
            return
        self._follow_wish(job, guest)
        if job.reuse_s and guest.session.is_open:
            record = record.replace(metadata=record.metadata | {IN_SESSION: ["true"]})
        self._fetcher.accept(record, ticket, guest.fetch_context)

    def drain(self) -> None:
        self._fetcher.drain()

    async def review(self) -> None:
        for job_id, guest in list(self._guests.items()):
            job = self.active_job(job_id)
            # After a pause, requests go on: they would otherwise be made twice.
            if job and not job.is_overdue(time.time()):
                self._follow_wish(job, guest)
            else:
                del self._guests[job_id]
                self._fetcher.withdraw(guest.fetch_context)
                self.spawn(self._see_off(guest))

    def _admit(self, job: Job) -> _Guest:
        config = _DEFAULTS | config_of(job, self.context.config)
        with contextlib.ExitStack() as on_error:
            robots = None
            if not self._viewpoint or viewpoint(config) != self._viewpoint:
                robots = HostLog(FolderSettings.read(config).folder.hosts)
                on_error.callback(robots.close)
            session = Session()
            fetch_context = self._fetcher.add_context(config, robots, session.observe)
            fetch_context.responses.on_session_lost = lambda message: self.spawn(
                report_mishap(self.board, job.id, self._fetcher, FatalError(message))
            )
            guest = self._guests[job.id] = _Guest(fetch_context, robots, session)
            on_error.pop_all()
        return guest

    def _follow_wish(self, job: Job, guest: _Guest) -> None:
        if job.wish == "running" and not job.is_overdue(time.time()):
            guest.fetch_context.withdrawn = False
        elif not guest.fetch_context.withdrawn:
            self._fetcher.withdraw(guest.fetch_context)

    async def _see_off(self, guest: _Guest) -> None:
        try:
            await self._fetcher.remove_context(guest.fetch_context)
        finally:
            if guest.robots:
                guest.robots.close()

    def _close_logs(self) -> None:
        for guest in self._guests.values():
            if guest.robots:
                guest.robots.close()
