"""The one fetcher of all jobs, which keeps a host's delay across them."""

import contextlib
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from bolts.fetcher import FetcherBolt
from crawlkit.fetching.fetch_context import FetchContext
from crawlkit.records import CrawlUrl
from crawlstore.folder import FolderSettings
from crawlstore.hosts import HostLog
from fluxcrawl.service.jobs.job import Job, config_of
from fluxcrawl.service.jobs.job_state import is_changing, settings_in_force
from fluxcrawl.service.state.allowances import allowance_of, with_hosts
from fluxcrawl.service.worker.cache_key import IN_SESSION, LoginDetector, cache_key
from fluxcrawl.service.worker.job_bolt import JobBolt, reject
from fluxcrawl.service.worker.job_failures import report_failure
from topology import FatalError, Ticket

# Each job has a pool of its own, and all of them share one process's descriptors.
_DEFAULTS = {"http.pool.max.idle": 100}


@dataclass(slots=True)
class _JobFetchState:
    """What the fetcher holds for one job. `robots` is None if it shares the service's cache."""

    fetch_context: FetchContext
    robots: HostLog | None
    session: LoginDetector
    allowed_hosts: tuple[str, ...]
    settings_revision: int


class SharedFetcher(JobBolt):
    """Wraps the topology's `FetcherBolt`, and gives it a fetch context for each active job."""

    def __init__(self, fetcher: FetcherBolt) -> None:
        self.outputs, self.fatal_errors = fetcher.outputs, fetcher.fatal_errors
        self._fetcher = fetcher
        self._fetch_states: dict[str, _JobFetchState] = {}

    async def open(self) -> None:
        await super().open()
        fetcher, config = self._fetcher, self.context.config
        fetcher.context, fetcher.settings = self.context, type(fetcher.settings).read(config)
        self._cache_key = cache_key(config)
        self.opened.callback(self._close_logs)
        await fetcher.open()
        self.opened.push_async_callback(fetcher.close)

    def take(self, job: Job, record: CrawlUrl, ticket: Ticket) -> None:
        if (earlier := self._fetch_states.get(job.id)) and self._is_outdated(job, earlier):
            self._remove_job(job.id)
        try:
            fetch_state = self._fetch_states.get(job.id) or self._add_job(job)
        except Exception as error:
            self.spawn(report_failure(self.store, job.id, self._fetcher, error))
            reject(ticket)
            return
        self._apply_desired_state(job, fetch_state)
        # The mark goes with the response, so it holds even if the allowance changes meanwhile.
        if job.reuse_s and (fetch_state.session.is_open or fetch_state.allowed_hosts):
            record = record.replace(metadata=record.metadata | {IN_SESSION: ["true"]})
        self._fetcher.accept(record, ticket, fetch_state.fetch_context)

    def drain(self) -> None:
        self._fetcher.drain()

    def give_back(self, tickets: Collection[Ticket]) -> None:
        self._fetcher.give_back(tickets)

    def holds(self) -> dict[str, float]:
        return self._fetcher.holds()

    def hold(self, holds: Mapping[str, float]) -> None:
        self._fetcher.hold(holds)

    async def review(self) -> None:
        for job_id, fetch_state in list(self._fetch_states.items()):
            job = self.active_job(job_id)
            # After a pause, requests go on: they would otherwise be made twice.
            if (
                job
                and not job.is_overdue(time.time())
                and self._hosts_of(job) == fetch_state.allowed_hosts
            ):
                self._apply_desired_state(job, fetch_state)
            else:
                self._remove_job(job_id)

    def _is_outdated(self, job: Job, fetch_state: _JobFetchState) -> bool:
        """A URL can come before `review` has seen a change of the settings or the key's hosts."""
        if self._hosts_of(job) != fetch_state.allowed_hosts:
            return True
        return bool(job.settings_revision) and (
            fetch_state.settings_revision != settings_in_force(self.store, job)
        )

    def _remove_job(self, job_id: str) -> None:
        fetch_state = self._fetch_states.pop(job_id)
        self._fetcher.withdraw(fetch_state.fetch_context)
        self.spawn(self._release(fetch_state))

    def _hosts_of(self, job: Job) -> tuple[str, ...]:
        return allowance_of(self.store, job.owner).hosts

    def _add_job(self, job: Job) -> _JobFetchState:
        hosts = self._hosts_of(job)
        config = with_hosts(_DEFAULTS | config_of(job, self.context.config), hosts)
        with contextlib.ExitStack() as on_error:
            robots = None
            if not self._cache_key or cache_key(config) != self._cache_key:
                robots = HostLog(FolderSettings.read(config).folder.hosts)
                on_error.callback(robots.close)
            session = LoginDetector()
            secret = self.store.secret_key.derive("cookies").hex()
            fetch_context = self._fetcher.add_context(config, robots, session.observe, secret)
            fetch_context.responses.on_session_lost = lambda message: self.spawn(
                report_failure(self.store, job.id, self._fetcher, FatalError(message))
            )
            fetch_state = self._fetch_states[job.id] = _JobFetchState(
                fetch_context, robots, session, hosts, settings_in_force(self.store, job)
            )
            on_error.pop_all()
        return fetch_state

    def _apply_desired_state(self, job: Job, fetch_state: _JobFetchState) -> None:
        is_held = job.is_overdue(time.time()) or is_changing(self.store, job)
        if job.desired_state == "running" and not is_held:
            fetch_state.fetch_context.withdrawn = False
        elif not fetch_state.fetch_context.withdrawn:
            self._fetcher.withdraw(fetch_state.fetch_context)

    async def _release(self, fetch_state: _JobFetchState) -> None:
        try:
            await self._fetcher.remove_context(fetch_state.fetch_context)
        finally:
            if fetch_state.robots:
                fetch_state.robots.close()

    def _close_logs(self) -> None:
        for fetch_state in self._fetch_states.values():
            if fetch_state.robots:
                fetch_state.robots.close()
