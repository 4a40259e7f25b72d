"""Puts jobs on a running service's state store, with fields that no route lets a test choose."""

import asyncio
import contextlib
import time

import flux
from crawlkit.seeds.lines import Seed
from flux.files import resource
from fluxcrawl.service.jobs.coordinator import Coordinator, new_id
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.job_state import idle_report_of
from fluxcrawl.service.state.backends import make_state_store
from tests.service.serving import eventually


@contextlib.asynccontextmanager
async def _coordinator(service):
    config = {
        "crawl.dir": str(service.directory),
        "urlfrontier.embedded.path": str(service.directory / "frontier"),
    }
    document = flux.read_flux(resource("crawler.flux")).with_config(config)
    store = make_state_store("test", {"crawl.dir": str(service.directory)})
    await store.open()
    coordinator = Coordinator(document, store, leads=lambda: False)
    try:
        yield coordinator
    finally:
        await coordinator.close()
        await store.close()


def submit(service, *seeds, owner="one", **fields):
    """Returns the job's id. A seed is a URL or a `Seed`."""
    job = Job(id=new_id(), name="a job", owner=owner, created=time.time(), **fields)

    async def create():
        async with _coordinator(service) as coordinator:
            await coordinator.create(
                job, [Seed(seed, {}) if type(seed) is str else seed for seed in seeds]
            )

    asyncio.run(create())
    return job.id


def wait_until_idle(service, job_id, timeout=60):
    """Waits until nothing of the job is in flight."""

    async def read():
        store = make_state_store("test", {"crawl.dir": str(service.directory)})
        await store.open()
        await store.close()
        return idle_report_of(store, store.get(Job, job_id))

    return eventually(lambda: asyncio.run(read()), timeout)


def crawl(service, *seeds, **fields):
    """Runs a job to its end, and returns its id."""
    job_id = submit(service, *seeds, **fields)
    wait_until_idle(service, job_id)
    return job_id


def statuses(service, job_id):
    return {url: row["status"] for url, row in service.api.export(job_id).items()}
