"""The routes that create and steer jobs."""

import asyncio
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from crawlkit.records import Status
from crawlkit.seeds.lines import Seed
from fluxcrawl.service.api import uploads
from fluxcrawl.service.api.access import Caller, Client, CoordinatorDep, OwnJob, sees
from fluxcrawl.service.api.admission import PREFIX
from fluxcrawl.service.api.idempotency import GONE, IdempotencyDep, gone
from fluxcrawl.service.api.paging import (
    DEFAULT_LIMIT,
    Cursor,
    Limit,
    ListPage,
    as_datetime,
    newest_first,
)
from fluxcrawl.service.api.problems import ApiError, error_responses
from fluxcrawl.service.api.streaming import Download
from fluxcrawl.service.crawl_requests.entries import CrawlRequest, RequestState
from fluxcrawl.service.jobs import skipped_seeds
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.field_errors import MAX_FIELD_PROBLEMS
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.job_state import State, idle_report_of, is_changing, state_of
from fluxcrawl.service.jobs.limits import LimitName
from fluxcrawl.service.jobs.url_index import FAILED
from fluxcrawl.service.state.api_keys import OPERATOR, ApiKey

router = APIRouter(tags=["Jobs"])
_one = APIRouter(prefix="/jobs/{job_id}", responses=error_responses(404))
_ACTIVE = State.RUNNING, State.PAUSED
_SEEDS_AS_CSV: dict[int | str, dict[str, Any]] = {
    200: {"description": "`line`, `seed` and `reason`.", "content": {"text/csv": {}}}
}


class Visited(BaseModel):
    fetched: int
    redirected: int
    failed: int = Field(description="Including those that will be tried again.")

    @staticmethod
    def fields_for(statuses: dict[str, int]) -> dict[str, Any]:
        return {
            "fetched": statuses[Status.FETCHED],
            "redirected": statuses[Status.REDIRECTION],
            "failed": sum(statuses[status] for status in FAILED),
        }


class Counts(Visited):
    """Each URL once, in its latest state. While a job runs they may lag by a moment."""

    waiting: int = Field(description="Found, and not yet tried.")


class ReachedLimit(BaseModel):
    name: LimitName = Field(description="Its field in `limits`. `PATCH` the job to raise it.")
    value: float

    @classmethod
    async def of(cls, coordinator: Coordinator, job: Job) -> Self | None:
        reached = await coordinator.limit_reached(job)
        return cls(name=reached[0], value=reached[1]) if reached else None


class JobView(BaseModel):
    id: str
    name: str
    owner: str = Field(description="The id of the client that made it.")
    owner_name: str | None = Field(description="Null if that client's key is revoked.")
    state: State
    changing: bool = Field(description="It fetches nothing while a change is being applied.")
    limit_reached: ReachedLimit | None = Field(description="Set if a limit has ended it.")
    error: str | None = Field(description="Why it failed.")
    paused_because: str | None = Field(
        description="Set while it is paused for its key's storage quota. It then resumes by itself."
    )
    created_at: datetime
    ended_at: datetime | None = Field(description="Null until nothing is in flight any more.")
    next_due_at: datetime | None = Field(
        description="Set if it ended with URLs left for much later, as when a host asks for a long "
        "pause: when the first is due. `/start` runs them."
    )
    counts: Counts
    seed_count: int = Field(description="How many `/seeds` lists.")
    skipped_seed_count: int = Field(description="How many `/skipped-seeds` lists.")
    extractors: list[str] = Field(description="The names under which it has records.")
    submitted: dict[str, Any] = Field(description="The job as given, without seeds or secrets.")


class Warnings(BaseModel):
    warnings: list[str] = Field(description="Such as lines of the seed file that are skipped.")


class NewJob(Warnings, JobView):
    pass


class Skipped(BaseModel):
    field: str
    line: int | None = Field(description="Null for a JSON body, where `field` says which it is.")
    detail: str


class Added(BaseModel):
    limit_reached: ReachedLimit | None = Field(description="Set if a limit keeps them waiting.")
    added: int = Field(description="How many the job did not have.")
    skipped: list[Skipped] = Field(
        description=f"The first {MAX_FIELD_PROBLEMS} that are not seeds."
    )
    skipped_count: int = Field(description="How many are not. `/skipped-seeds` lists them all.")


@router.post(
    "/jobs", status_code=201, responses=error_responses(403) | GONE, openapi_extra=uploads.JOB_BODY
)
async def create_job(
    request: Request,
    response: Response,
    client: Caller,
    coordinator: CoordinatorDep,
    idempotency: IdempotencyDep,
) -> NewJob:
    """Create a job and start it. Once this answers, the job and its seeds survive a crash."""
    validated, now = await uploads.read_job(request), time.time()
    async with idempotency.new_id(Job, validated.digest) as job_id:
        job = Job(
            id=job_id,
            name=validated.name,
            owner=client.id,
            created=now,
            config=validated.config,
            left_out=validated.left_out,
            submitted=validated.submitted,
            ends_at=validated.seconds and now + validated.seconds,
        )
        job = await create_once(request, client, job, validated.seeds)
        await skipped_seeds.add(coordinator.store, job.id, validated.seeds.skipped_packs)
    response.headers["Location"] = f"{PREFIX}/jobs/{job.id}"
    return NewJob(**dict(await view_of(coordinator, job)), warnings=validated.warnings)


@router.post("/jobs/check", openapi_extra=uploads.JOB_BODY)
async def check_job(request: Request) -> Warnings:
    """Find what is wrong with a job, without creating it."""
    return Warnings(warnings=(await uploads.read_job(request)).warnings)


@router.post(
    "/jobs/check-seeds",
    response_class=Response,
    responses=_SEEDS_AS_CSV,
    openapi_extra=uploads.JOB_BODY,
)
async def check_seeds(request: Request, client: Caller, coordinator: CoordinatorDep) -> Response:
    """List all of a job's seeds that cannot be taken, as CSV, without creating it."""
    made = coordinator.bulk_pool.stream(skipped_seeds.as_csv, await uploads.read_bad_seeds(request))
    return await Download.begin(request, client.id, made, "bad seeds", "csv")


@router.get("/jobs")
async def list_jobs(
    client: Caller,
    coordinator: CoordinatorDep,
    state: Annotated[State | None, Query(description="Only those in this state.")] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = "",
) -> ListPage[JobView]:
    """Your jobs, newest first. The operator gets everyone's."""
    await coordinator.store.sync()
    jobs = [job for job in coordinator.jobs() if sees(client, job.owner)]
    if state:
        jobs = [job for job in jobs if await coordinator.state(job) is state]
    page, more = newest_first(jobs, lambda job: job.id, limit, cursor)
    return ListPage(
        items=await asyncio.gather(*(view_of(coordinator, job) for job in page)), next=more
    )


@_one.get("")
async def show_job(job: OwnJob, coordinator: CoordinatorDep) -> JobView:
    """Its state and counts. One that ends with no URL answered is `failed`."""
    return await view_of(coordinator, job)


@_one.post("/start", responses=error_responses(403))
async def start_job(
    request: Request, job: OwnJob, client: Caller, coordinator: CoordinatorDep
) -> JobView:
    """Resume a paused job, or run what is left of one that is stopped, failed or finished.

    One that is at a page limit stays finished. One that ran out of time gets the same time again.
    """
    require_room(request, client, job)
    return await view_of(coordinator, await coordinator.start(job))


@_one.post("/retry", responses=error_responses(403, 409))
async def retry_job(
    request: Request, job: OwnJob, client: Caller, coordinator: CoordinatorDep
) -> JobView:
    """Start a job that has ended, and try all its failed URLs again, even those that got a 404."""
    if not (await coordinator.progress.of(job)).ended:
        raise ApiError(409, "Not ended", "Wait until this job has ended, or stop it first.")
    limit = await ReachedLimit.of(coordinator, job)
    if limit and limit.name != "seconds":
        raise ApiError(409, "At its limit", f"Raise this job's `limits.{limit.name}` first.")
    require_room(request, client, job)
    return await view_of(coordinator, await coordinator.start(job, retry=True))


@_one.post("/pause", responses={409: {"description": "The job has ended."}})
async def pause_job(job: OwnJob, coordinator: CoordinatorDep) -> JobView:
    """Take no more URLs until `/start`. Those in flight are finished."""
    state = await coordinator.state(job)
    if state not in _ACTIVE:
        raise ApiError(
            409, "Not running", f"Only a running job can pause, and this one is {state}."
        )
    if job.desired_state != "paused":
        job = await coordinator.set_desired_state(job.id, "paused")
    return await view_of(coordinator, job)


@_one.post("/stop")
async def stop_job(job: OwnJob, coordinator: CoordinatorDep) -> JobView:
    """End a job, and keep its results. One that has ended stays as it is."""
    if state_of(coordinator.store, job) in _ACTIVE:
        job = await coordinator.set_desired_state(job.id, "stopped")
    return await view_of(coordinator, job)


@_one.delete("", status_code=204)
async def delete_job(job: OwnJob, coordinator: CoordinatorDep) -> None:
    """Stop a job and delete its results, except those in external stores."""
    await coordinator.set_desired_state(job.id, "deleted")


@_one.post("/seeds", responses=error_responses(403), openapi_extra=uploads.SEEDS_BODY)
async def add_seeds(
    request: Request, job: OwnJob, client: Caller, coordinator: CoordinatorDep
) -> Added:
    """A job that has finished or failed runs again.

    One that is paused, stopped or at a limit keeps them.
    """
    seeds = await uploads.read_seeds(request, job)
    if job.desired_state == "running":
        require_room(request, client, job)
    added = await coordinator.add_seeds(job.id, seeds)
    await skipped_seeds.add(coordinator.store, job.id, seeds.skipped_packs)
    limit = await ReachedLimit.of(coordinator, await coordinator.job(job.id))
    return Added(
        limit_reached=limit,
        added=added,
        skipped=[Skipped(**fault._asdict()) for fault in seeds.skipped],
        skipped_count=seeds.skipped_count,
    )


@_one.get("/skipped-seeds", response_class=Response, responses=_SEEDS_AS_CSV)
async def download_skipped_seeds(
    request: Request, job: OwnJob, coordinator: CoordinatorDep
) -> Response:
    """All that it was given as seeds and could not take, as CSV."""
    packs = skipped_seeds.packs_of_job(coordinator.store, job.id)
    made = coordinator.bulk_pool.stream(skipped_seeds.as_csv, packs)
    return await Download.begin(request, job.owner, made, f"{job.name[:60]} skipped seeds", "csv")


router.include_router(_one)


async def view_of(coordinator: Coordinator, job: Job) -> JobView:
    changing = is_changing(coordinator.store, job)
    idle, progress = idle_report_of(coordinator.store, job), await coordinator.progress.of(job)
    key = coordinator.store.get(ApiKey, job.owner)
    return JobView(
        id=job.id,
        name=job.name,
        owner=job.owner,
        owner_name=OPERATOR if job.owner == OPERATOR else key.name if key else None,
        state=progress.state,
        changing=changing and not progress.error,
        limit_reached=await ReachedLimit.of(coordinator, job),
        seed_count=job.seed_count,
        error=progress.error,
        paused_because=coordinator.quotas.explanation(job.owner)
        if job.desired_state == "over quota" and progress.state is State.PAUSED
        else None,
        created_at=as_datetime(job.created),
        ended_at=as_datetime(progress.ended) if progress.ended else None,
        next_due_at=as_datetime(idle.due_at) if idle and idle.due_at else None,
        counts=Counts(**Visited.fields_for(progress.totals.statuses), waiting=progress.waiting),
        skipped_seed_count=skipped_seeds.count(coordinator.store, job.id),
        extractors=list(coordinator.extractors(job)),
        submitted=job.submitted,
    )


async def create_once(request: Request, client: Client, job: Job, seeds: Iterable[Seed]) -> Job:
    """Creates the job, unless an earlier call with the same idempotency key has done so."""
    coordinator: Coordinator = request.app.state.coordinator
    if (stored := coordinator.store.get(Job, job.id)) is None:
        require_room(request, client, job)
        return await coordinator.create(job, seeds)
    if stored.desired_state == "deleted":
        raise gone()
    return stored


def require_room(request: Request, client: Client, job: Job) -> None:
    limit = request.app.state.settings.max_jobs
    coordinator: Coordinator = request.app.state.coordinator
    if client.is_operator:
        return
    # A crawl request is followed until it is settled, even if its job is stopped.
    waiting = {
        crawl_request.id
        for crawl_request in coordinator.store.all(CrawlRequest).values()
        if crawl_request.owner == client.id and crawl_request.state is RequestState.RUNNING
    }
    if len((coordinator.active(client.id) | waiting) - {job.id}) >= limit:
        detail = (
            f"You may have {limit:,} jobs that are running, paused or part of an open crawl "
            "request. End one, or wait until one ends."
        )
        raise ApiError(429, "Too many jobs", detail, retry_after_s=30)
