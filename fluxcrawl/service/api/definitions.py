"""The routes that show a job's seeds, change its definition, and run it again."""

import asyncio
import itertools
import time
from collections.abc import Iterable
from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from crawlkit.seeds.lines import Seed
from flux.secret_masking import Secrets
from fluxcrawl.service.api import uploads
from fluxcrawl.service.api.access import Caller, CoordinatorDep, OwnJob
from fluxcrawl.service.api.admission import PREFIX
from fluxcrawl.service.api.idempotency import GONE, IdempotencyDep
from fluxcrawl.service.api.jobs import JobView, Warnings, create_once, require_room, view_of
from fluxcrawl.service.api.paging import (
    DEFAULT_LIMIT,
    Cursor,
    Limit,
    ListPage,
    Offset,
    cursor_for,
    position_of,
)
from fluxcrawl.service.api.problems import ApiError, error_responses
from fluxcrawl.service.crawl_requests.entries import CrawlRequest
from fluxcrawl.service.jobs import changes, stored_seeds
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.field_errors import InvalidError
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.submitted_seeds import seed_list, sitemap

router = APIRouter(prefix="/jobs/{job_id}", tags=["Jobs"], responses=error_responses(404))

_Field = Literal["seeds", "seed_lists", "sitemaps"]
_MARKS: dict[_Field, dict[str, list[str]]] = {
    "seed_lists": seed_list("").metadata,
    "sitemaps": sitemap("").metadata,
    "seeds": {},
}


class SeedView(BaseModel):
    url: str
    field: _Field = Field(description="The field of a job that gives such a seed.")
    metadata: dict[str, list[str]]


class ChangedJob(Warnings, JobView):
    pass


@router.get("/seeds")
async def list_seeds(
    job: OwnJob, coordinator: CoordinatorDep, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = ""
) -> ListPage[SeedView]:
    """Its seeds in the order given, without secrets. Version 0.1.0 kept none."""
    start, secrets = position_of(cursor, Offset, 0), Secrets(coordinator.document)
    seeds = stored_seeds.read(stored_seeds.batches_of(coordinator.store, job.id), start)
    shown = (_shown(seed, secrets) for seed in itertools.islice(seeds, limit + 1))
    items = await asyncio.to_thread(list, shown)
    return ListPage(items=items[:limit], next=cursor_for(start + limit if items[limit:] else None))


@router.patch("", openapi_extra=uploads.CHANGE_BODY, responses=error_responses(403, 409))
async def change_job(
    request: Request, job: OwnJob, client: Caller, coordinator: CoordinatorDep
) -> ChangedJob:
    """Change its limits, scope, filters or extractors. What is left out stays, and null removes.

    The change also applies to what the job has found, and one that has finished runs again. A new
    time limit counts from now.
    """
    _require_plain_job(coordinator, job)
    coordinator.quotas.require_room(job.owner)  # Parsing its pages again may store more.
    wanted = await uploads.read_change(request, job)
    if (await coordinator.job(job.id)).settings_revision != job.settings_revision:
        raise ApiError(409, "Changed meanwhile", "Another call has just changed this job.")
    if job.desired_state == "running":
        require_room(request, client, job)
    warnings = wanted.warnings + await changes.change(coordinator, job, wanted)
    view = await view_of(coordinator, await coordinator.job(job.id))
    return ChangedJob(**dict(view), warnings=warnings)


@router.post("/rerun", status_code=201, responses=error_responses(403, 409) | GONE)
async def rerun_job(
    request: Request,
    response: Response,
    job: OwnJob,
    client: Caller,
    coordinator: CoordinatorDep,
    idempotency: IdempotencyDep,
) -> JobView:
    """Start a new job with the same owner, seeds, settings and secrets. This one stays as it is.

    It must keep to the service's limits as they are now.
    """
    _require_plain_job(coordinator, job)
    if not job.has_seeds_and_links:
        detail = "Version 0.1.0 made this job, and kept no seeds. Create a new job with them."
        raise ApiError(409, "No seeds", detail)
    now, seconds = time.time(), job.submitted.get("limits", {}).get("seconds")
    again = job.replace(
        created=now,
        ends_at=seconds and now + seconds,
        desired_state="running",
        revision=1,
        settings_revision=0,
        rules_revision=0,
    )
    batches = stored_seeds.batches_of(coordinator.store, job.id)
    seeds = await asyncio.to_thread(_latest_of_each, stored_seeds.read(batches))
    async with idempotency.new_id(Job, None) as job_id:
        if coordinator.store.get(Job, job_id) is None:
            again = await _within_limits(request, again, batches)
        again = await create_once(request, client, again.replace(id=job_id), seeds)
    response.headers["Location"] = f"{PREFIX}/jobs/{again.id}"
    return await view_of(coordinator, again)


async def _within_limits(request: Request, job: Job, batches: list[stored_seeds.SeedBatch]) -> Job:
    try:
        return await uploads.check_rerun(request, job, batches)
    except InvalidError as error:
        detail = f"The service no longer takes this job. {error.faults[0].detail} Start a copy."
        raise ApiError(409, "No longer allowed", detail, faults=error.faults) from None


def _require_plain_job(coordinator: Coordinator, job: Job) -> None:
    if coordinator.store.get(CrawlRequest, job.id):
        detail = "This job serves a crawl request. Make a new request instead."
        raise ApiError(409, "Part of a crawl request", detail)


def _latest_of_each(seeds: Iterable[Seed]) -> list[Seed]:
    """A seed that was given again has the metadata that it got last."""
    return list({seed.url: seed for seed in seeds}.values())


def _shown(seed: Seed, secrets: Secrets) -> SeedView:
    field = next(name for name, marks in _MARKS.items() if marks.items() <= seed.metadata.items())
    metadata = {
        key: [secrets.mask(key, value) for value in values]
        for key, values in seed.metadata.items()
        if key not in _MARKS[field]
    }
    return SeedView(url=secrets.mask("", seed.url), field=field, metadata=metadata)
