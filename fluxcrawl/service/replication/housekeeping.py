"""Checks that a node's folder belongs to this service, and removes deleted jobs from it."""

import asyncio
import contextlib
import json
import secrets
import shutil
import time
from collections.abc import AsyncIterator
from pathlib import Path

from crawlstore.database import StoreError, explained, require_version
from crawlstore.folder import write_json
from fluxcrawl.errors import UsageError
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.state.folder import ServiceFolder
from fluxcrawl.service.state.store import StateEntry, StateStore, StateUnavailableError

FORMAT_VERSION = 1
SWEEP_EVERY_S = 2.0
# Twice the wait in `jobs.cleanup`, which needs the folder to find the seeds of a half-made job.
ORPHAN_S = 7200
_JOB_ID = "[0-9a-f]" * 23


class ServiceId(StateEntry, frozen=True, kw_only=True):
    """A random id that tells this service from others. Nodes that start together each add one."""

    kind = "origin"


async def claim(folder: ServiceFolder, store: StateStore) -> None:
    """Marks the folder as this service's, or refuses it if it is another's.

    In another service's folder, every job would look deleted, and would be removed.
    """
    known = _read_origin(folder.origin) if folder.origin.exists() else ""
    if known and known not in store.all(ServiceId):
        raise UsageError(
            f"{folder.root.path} belongs to another service: one with another name or other "
            "brokers, or whose topics were deleted. Choose another --dir."
        )
    if not store.all(ServiceId):
        await store.put(ServiceId(id=secrets.token_hex(8)))
    if not known:
        _write_origin(folder.origin, min(store.all(ServiceId)))


def _read_origin(path: Path) -> str:
    try:
        with explained(path):
            stored = json.loads(path.read_bytes())
        require_version(path, int(stored["format"]), FORMAT_VERSION)
        return str(stored["origin"])
    except (ValueError, KeyError, TypeError):
        raise StoreError(f"{path} does not name a service. Choose another --dir.") from None


def _write_origin(path: Path, origin: str) -> None:
    write_json(path, {"format": FORMAT_VERSION, "origin": origin})


@contextlib.asynccontextmanager
async def removing_deleted_jobs(folder: ServiceFolder, store: StateStore) -> AsyncIterator[None]:
    async def sweep() -> None:
        while True:
            with contextlib.suppress(StateUnavailableError, OSError):
                paths = await asyncio.to_thread(list, folder.jobs.glob(_JOB_ID))
                await store.sync()
                for path in paths:
                    if path.name in store.all(Job):
                        seen.add(path.name)
                    elif path.name in seen or not _may_be_new(path):
                        await asyncio.to_thread(shutil.rmtree, path, True)
                        seen.discard(path.name)
            await asyncio.sleep(SWEEP_EVERY_S)

    seen: set[str] = set()
    task = asyncio.create_task(sweep())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


def _may_be_new(path: Path) -> bool:
    """Whether a folder may be that of a job which is still being created.

    A job's folder and manifest are written before its seeds, and those before its entry.
    """
    only_files = path.is_dir() and not any(child.is_dir() for child in path.iterdir())
    return only_files and time.time() < path.stat().st_mtime + ORPHAN_S
