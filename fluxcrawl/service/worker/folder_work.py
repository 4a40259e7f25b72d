"""What coordinators need done in a worker node's own folder, which only that node can reach.

It applies a job's changed rules there, and says what its link log knows of a URL.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator

from flux.loading.document import FluxDocument
from fluxcrawl.cli.not_fetched import dropped_by_rule
from fluxcrawl.service.jobs.dropped_links import LinkAnswer, LinkQuestion
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.job_state import (
    AppliedRules,
    FailureReport,
    failure_report_of,
    idle_report_of,
    is_changing,
)
from fluxcrawl.service.jobs.process_pool import ProcessPool
from fluxcrawl.service.state.background import repeat
from fluxcrawl.service.state.folder import ServiceFolder
from fluxcrawl.service.state.store import StateStore
from fluxcrawl.service.worker import reapplying

log = logging.getLogger(__name__)

JOBS_AT_ONCE = 2
# A bolt closes an idle job's archive at once. One that stays open for longer is a dead process's.
CLOSING_S = 15


class FolderWork:
    """Watches the state store for such work, and does it in other processes."""

    def __init__(
        self, document: FluxDocument, store: StateStore, node_id: str, *, alone: bool
    ) -> None:
        self._document, self._store, self._node_id, self._alone = document, store, node_id, alone
        self._folder = ServiceFolder.of(document.config)
        self._applying_pool = ProcessPool(JOBS_AT_ONCE, niceness=5)
        self._answering_pool = ProcessPool(1)
        self._left_open = set(self._folder.jobs.glob("*/warc/*.open"))  # By an earlier run.
        self._applied: dict[str, int] = {}
        self._applying: dict[str, asyncio.Task[None]] = {}

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async def work() -> None:
            async with asyncio.TaskGroup() as self._tasks:
                self._tasks.create_task(repeat(self._follow_changes))
                self._tasks.create_task(repeat(self._answer_questions))

        task = asyncio.create_task(work())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])
            await self._applying_pool.close()
            await self._answering_pool.close()

    async def _follow_changes(self) -> None:
        store = self._store
        changed = {
            job.id: job
            for job in store.all(Job).values()
            if job.rules_revision and job.desired_state != "deleted"
        }
        self._applied = {name: done for name, done in self._applied.items() if name in changed}
        for job_id in self._applying.keys() - changed.keys():  # Its folder is about to go.
            self._applying[job_id].cancel()
        self._applying = {name: task for name, task in self._applying.items() if not task.done()}
        for job in changed.values():
            if job.id in self._applying:
                continue
            name = f"{job.id}-{self._node_id}"
            if self._applied.get(job.id) == job.rules_revision:
                report = AppliedRules(id=name, rules_revision=job.rules_revision)
                if is_changing(store, job) and store.get(AppliedRules, name) != report:
                    await store.put(report)
            elif len(self._applying) < JOBS_AT_ONCE and self._may_apply(job):
                self._applying[job.id] = self._tasks.create_task(self._apply(job))

    def _may_apply(self, job: Job) -> bool:
        if failure_report_of(self._store, job):
            return False
        if not is_changing(self._store, job):  # This node may have been away during the change.
            return not self._alone
        if not (idle := idle_report_of(self._store, job)):
            return False
        is_writing = not self._left_open.issuperset(self._folder.job(job.id).warc.glob("*.open"))
        return not is_writing or time.time() > idle.since + CLOSING_S

    async def _apply(self, job: Job) -> None:
        try:
            if self._alone or self._folder.job(job.id).link_log.exists():
                await self._applying_pool.run(
                    reapplying.apply_rules, self._document, job, alone=self._alone
                )
            self._applied[job.id] = job.rules_revision
        except Exception as error:
            log.error("Job %s: its change could not be applied: %s", job.id, error)
            reason = "Its change could not be applied. The service's log says why."
            with contextlib.suppress(Exception):  # Without the report, it is tried again.
                await self._store.put(
                    FailureReport(id=job.id, revision=job.revision, reason=reason)
                )

    async def _answer_questions(self) -> None:
        store = self._store
        for question in list(store.all(LinkQuestion).values()):
            name = f"{question.id}-{self._node_id}"
            if store.get(LinkQuestion, question.id) and not store.get(LinkAnswer, name):
                folder = self._folder.job(question.job_id)
                found = await self._answering_pool.run(dropped_by_rule, [folder], question.urls)
                await store.put(LinkAnswer(id=name, dropped=found))
