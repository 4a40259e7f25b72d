"""What would stop a topology, such as a store that refuses us, fails only the job."""

import asyncio
import contextlib
import logging
import time

from fluxcrawl.service.jobs.job import Job, Mishap, mishap_of
from fluxcrawl.service.state.store import Board, BoardUnavailableError
from topology import FatalError
from topology.components import Component
from topology.settings import SettingsError

log = logging.getLogger(__name__)

PATIENCE_S = 60


def is_fatal(part: Component, error: Exception) -> bool:
    return isinstance(error, (FatalError, SettingsError, *part.fatal_errors))


async def report_mishap(board: Board, job_id: str, part: Component, error: Exception) -> None:
    job = board.get(Job, job_id)
    if job is None or mishap_of(board, job):
        return
    expected = is_fatal(part, error)
    cause = str(error) if expected else f"{type(error).__name__}: {error}"
    reason = f"{part.context.component}: {cause}"[:1000].encode(errors="replace").decode()
    log.error("Job %s failed in %s", job_id, reason, exc_info=None if expected else error)
    give_up = time.monotonic() + PATIENCE_S
    while time.monotonic() < give_up:
        with contextlib.suppress(BoardUnavailableError):
            await board.put(Mishap(id=job_id, revision=job.revision, reason=reason))
            return
        await asyncio.sleep(1)
