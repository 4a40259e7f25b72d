"""Takes each crawl request through its steps. Only the leading coordinator does this.

A step acts first and is recorded last, so after a crash it is repeated and never skipped.
"""

import asyncio
import contextlib
import logging
import math
import time

from crawlkit.records import Status
from fluxcrawl.service.crawl_requests import files, plan
from fluxcrawl.service.crawl_requests.entries import CrawlRequest, RequestState
from fluxcrawl.service.crawl_requests.notifier import Notifier
from fluxcrawl.service.crawl_requests.plan import CrawlStatus, RequestStep, SettledRequestPolicy
from fluxcrawl.service.crawl_requests.publishing import Publisher
from fluxcrawl.service.crawl_requests.sending import SendError
from fluxcrawl.service.crawl_requests.settings import RequestSettings
from fluxcrawl.service.jobs.coordinator import Coordinator, NoSuchJobError
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.job_state import failure_report_of, idle_report_of

log = logging.getLogger(__name__)

POLL_S, MEASURE_S = 0.1, 2.0
PAUSE_S, LONG_PAUSE_S = 2.0, 60.0


class RequestRunner:
    """Each call starts a task for every request that needs work and has no task yet."""

    def __init__(self, coordinator: Coordinator) -> None:
        settings = RequestSettings.read(coordinator.config)
        self._coordinator = coordinator
        self._store = coordinator.store
        self._policy = SettledRequestPolicy(settings)
        self._publisher = Publisher(coordinator, settings)
        self._notifier = Notifier(coordinator, settings)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._closed = False

    async def __call__(self) -> None:
        now = time.time()
        for request in () if self._closed else self._store.all(CrawlRequest).values():
            if self._policy.needs_work(request, now) and request.id not in self._tasks:
                self._tasks[request.id] = asyncio.create_task(self._advance(request.id))

    async def aclose(self) -> None:
        self._closed = True
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        await self._publisher.close()
        await self._notifier.close()

    async def _advance(self, request_id: str) -> None:
        pause_s = PAUSE_S
        try:
            while request := await self._if_due(request_id):
                if request.state is RequestState.RUNNING:
                    is_late = time.time() > request.deadline + LONG_PAUSE_S
                    pause_s = LONG_PAUSE_S if is_late else PAUSE_S
                    await self._settle(request)
                elif request.notice and request.notice.due is not None:
                    await self._notify(request)
                else:
                    pause_s = LONG_PAUSE_S
                    await self._remove(request)
        except Exception as error:
            log.warning(
                "Crawl request %s is held up, and will be tried again: %s",
                *(request_id, error),
                exc_info=log.isEnabledFor(logging.DEBUG),
            )
            await asyncio.sleep(pause_s)
        finally:
            del self._tasks[request_id]

    async def _if_due(self, request_id: str) -> CrawlRequest | None:
        await self._store.sync()
        request = self._store.get(CrawlRequest, request_id)
        is_due = request and self._policy.needs_work(request, time.time())
        return request if is_due and self._coordinator.leads() else None

    async def _record(self, before: CrawlRequest, after: CrawlRequest) -> None:
        """Stores a step's outcome, unless another leader has changed the request meanwhile.

        This node need not lead any more. The lead lapses whenever a coordinator joins, and a
        notification that was sent just then must not be sent again.
        """
        await self._store.sync()
        if self._store.get(CrawlRequest, before.id) == before:
            await self._store.put(after)

    async def _settle(self, request: CrawlRequest) -> None:
        try:
            settled = await self._follow(request)
        except NoSuchJobError:
            settled = plan.cancelled(request, time.time())
        if settled:
            quotas = self._coordinator.quotas
            if settled.reason and request.owner in quotas.exhausted():
                reason = f"{settled.reason} {quotas.explanation(request.owner)}"
                settled = settled.replace(reason=reason)
            await self._record(request, settled)

    async def _follow(self, request: CrawlRequest) -> CrawlRequest | None:
        """Watches the job. Returns the settled request, or None if this node stops leading."""
        coordinator, size, measured = self._coordinator, 0, -math.inf
        while coordinator.leads():
            job = self._store.get(Job, request.id)
            if job is None or job.desired_state == "deleted":
                job = await coordinator.job(request.id)  # Our copy may lag.
            if request.partially and time.monotonic() > measured + MEASURE_S:
                size, measured = await self._size(job), time.monotonic()
            crawl = await self._crawl(job, size)
            match plan.next_step(request, crawl, time.time()):
                case RequestStep.WAIT:
                    await asyncio.sleep(POLL_S)
                case RequestStep.RESUME:
                    await coordinator.set_desired_state(job.id, "running")
                case RequestStep.STOP:
                    await coordinator.set_desired_state(job.id, "stopped")
                case RequestStep.EXPIRE:
                    await coordinator.set_desired_state(job.id, "stopped")
                    return plan.expired(request, time.time())
                case RequestStep.DELIVER:
                    return await self._deliver(request, job, crawl)
        return None

    async def _crawl(self, job: Job, size: int) -> CrawlStatus:
        failure = failure_report_of(self._store, job)
        reason = failure.reason if failure else None
        crawl = CrawlStatus(
            job.desired_state == "stopped", idle_report_of(self._store, job), reason, size
        )
        if crawl.paused_until:
            progress = await self._coordinator.progress.of(job)
            return crawl._replace(is_empty=not progress.totals.statuses[Status.FETCHED])
        return crawl

    async def _size(self, job: Job) -> int:
        return await asyncio.to_thread(files.stored_bytes, await self._coordinator.results(job))

    async def _deliver(self, request: CrawlRequest, job: Job, crawl: CrawlStatus) -> CrawlRequest:
        size, folder = await self._size(job), await self._coordinator.results(job)
        contents = await self._publisher.contents(folder, size)
        if not plan.has_result(request, crawl, contents):
            return plan.failed(request, crawl, contents, time.time())
        result = await self._publisher.publish(
            *(request, folder, contents),
            upload_s=plan.upload_s(request, size, time.time()),
            link_s=self._policy.link_s(),
        )
        return plan.delivered(request, crawl, result, time.time())

    async def _notify(self, request: CrawlRequest) -> None:
        try:
            await self._notifier.send(request)
        except SendError as error:
            cause = f"{error} {error.detail[:300]}".strip()
            log.warning("The notification of crawl request %s failed. %s", request.id, cause)
            after = self._policy.attempted(request, time.time(), str(error), lasting=error.lasting)
        else:
            after = self._policy.attempted(request, time.time())
        await self._record(request, after)

    async def _remove(self, request: CrawlRequest) -> None:
        with contextlib.suppress(NoSuchJobError):
            await self._coordinator.set_desired_state(request.id, "deleted")
        await self._publisher.withdraw(request)
        await self._store.delete(CrawlRequest, request.id)
