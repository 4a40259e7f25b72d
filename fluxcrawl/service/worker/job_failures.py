"""Fails one job for an error that would stop a whole crawl, such as a store that refuses us."""

import asyncio
import contextlib
import logging
import time

from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.job_state import FailureReport, failure_report_of
from fluxcrawl.service.state.store import StateStore, StateUnavailableError
from topology import FatalError
from topology.components import Component
from topology.settings import SettingsError

log = logging.getLogger(__name__)

PATIENCE_S = 60


def is_fatal(component: Component, error: Exception) -> bool:
    return isinstance(error, (FatalError, SettingsError, *component.fatal_errors))


async def report_failure(
    store: StateStore, job_id: str, component: Component, error: Exception
) -> None:
    job = store.get(Job, job_id)
    if job is None or failure_report_of(store, job):
        return
    expected = is_fatal(component, error)
    cause = str(error) if expected else f"{type(error).__name__}: {error}"
    reason = f"{component.context.component}: {cause}"[:1000].encode(errors="replace").decode()
    log.error("Job %s failed in %s", job_id, reason, exc_info=None if expected else error)
    give_up = time.monotonic() + PATIENCE_S
    while time.monotonic() < give_up:
        with contextlib.suppress(StateUnavailableError):
            await store.put(FailureReport(id=job_id, revision=job.revision, reason=reason))
            return
        await asyncio.sleep(1)
