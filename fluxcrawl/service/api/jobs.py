"""The routes that create and steer jobs."""

import asyncio
import time
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from crawlkit.records import Status
from fluxcrawl.service.api import uploads
from fluxcrawl.service.api.access import Caller, Client, Coordinating, OwnJob, sees
from fluxcrawl.service.api.admission import PREFIX
from fluxcrawl.service.api.paging import DEFAULT_LIMIT, Cursor, Limit, Page, moment, newest_first
from fluxcrawl.service.api.problems import Problem, answers
from fluxcrawl.service.crawl_requests.entries import CrawlRequest, RequestState
from fluxcrawl.service.field_errors import MAX_FAULTS
from fluxcrawl.service.jobs.coordinator import Coordinator, new_id
from fluxcrawl.service.jobs.job import Job, State, rest_of, state_of
from fluxcrawl.service.jobs.url_index import FAILED

router = APIRouter(tags=["Jobs"])
_one = APIRouter(prefix="/jobs/{job_id}", responses=answers(404))
_ACTIVE = State.RUNNING, State.PAUSED


class Visited(BaseModel):
    fetched: int
    redirected: int
    failed: int = Field(description="Including those that will be tried again.")

    @staticmethod
    def fields_for(statuses: dict[str, int]) -> dict[str, Any]:
        return {
            "fetched": statuses[Status.FETCHED],
            "redirected": statuses[Status.REDIRECTION],
            "failed": sum(statuses[it] for it in FAILED),
        }


class Counts(Visited):
    """Each URL once, in its latest state. While a job runs they may lag by a moment."""

    waiting: int = Field(description="Found, and not yet tried.")


class JobView(BaseModel):
    id: str
    name: str
    owner: str = Field(description="The id of the client that made it.")
    state: State
    error: str | None = Field(description="Why it failed.")
    created_at: datetime
    ended_at: datetime | None = Field(description="Null until nothing is in flight any more.")
    next_due_at: datetime | None = Field(
        description="Set if it ended with URLs left for much later, as when a host asks for a long "
        "pause: when the first is due. `/start` runs them."
    )
    counts: Counts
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
    added: int = Field(description="How many the job did not have.")
    skipped: list[Skipped] = Field(description=f"The first {MAX_FAULTS} that are not seeds.")


@router.post("/jobs", status_code=201, openapi_extra=uploads.JOB_BODY)
async def create_job(
    request: Request, response: Response, client: Caller, coordinator: Coordinating
) -> NewJob:
    """Create a job and start it. Once this answers, the job and its seeds survive a crash."""
    draft, now = await uploads.read_job(request), time.time()
    job = Job(
        id=new_id(),
        name=draft.name,
        owner=client.id,
        created=now,
        config=draft.config,
        left_out=draft.left_out,
        submitted=draft.submitted,
        ends_at=draft.seconds and now + draft.seconds,
    )
    require_room(request, client, job)
    await coordinator.create(job, draft.seeds)
    response.headers["Location"] = f"{PREFIX}/jobs/{job.id}"
    return NewJob(**dict(await _view(coordinator, job)), warnings=draft.warnings)


@router.post("/jobs/check", openapi_extra=uploads.JOB_BODY)
async def check_job(request: Request) -> Warnings:
    """Find what is wrong with a job, without creating it."""
    return Warnings(warnings=(await uploads.read_job(request)).warnings)


@router.get("/jobs")
async def list_jobs(
    client: Caller,
    coordinator: Coordinating,
    state: Annotated[State | None, Query(description="Only those in this state.")] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = "",
) -> Page[JobView]:
    """Your jobs, newest first. The operator gets everyone's."""
    await coordinator.board.sync()
    jobs = [job for job in coordinator.jobs() if sees(client, job.owner)]
    if state:
        jobs = [job for job in jobs if await coordinator.state(job) is state]
    page, more = newest_first(jobs, lambda job: job.id, limit, cursor)
    return Page(items=await asyncio.gather(*(_view(coordinator, it) for it in page)), next=more)


@_one.get("")
async def show_job(job: OwnJob, coordinator: Coordinating) -> JobView:
    """Its state and counts. One that ends with no URL answered is `failed`."""
    return await _view(coordinator, job)


@_one.post("/start")
async def start_job(
    request: Request, job: OwnJob, client: Caller, coordinator: Coordinating
) -> JobView:
    """Resume a paused job, or run what is left of one that is stopped, failed or finished."""
    require_room(request, client, job)
    return await _view(coordinator, await coordinator.start(job))


@_one.post("/pause", responses={409: {"description": "The job has ended."}})
async def pause_job(job: OwnJob, coordinator: Coordinating) -> JobView:
    """Take no more URLs until `/start`. Those in flight are finished."""
    state = await coordinator.state(job)
    if state not in _ACTIVE:
        raise Problem(409, "Not running", f"Only a running job can pause, and this one is {state}.")
    if state is State.RUNNING:
        job = await coordinator.wish(job.id, "paused")
    return await _view(coordinator, job)


@_one.post("/stop")
async def stop_job(job: OwnJob, coordinator: Coordinating) -> JobView:
    """End a job, and keep its results. One that has ended stays as it is."""
    if state_of(coordinator.board, job) in _ACTIVE:
        job = await coordinator.wish(job.id, "stopped")
    return await _view(coordinator, job)


@_one.delete("", status_code=204)
async def delete_job(job: OwnJob, coordinator: Coordinating) -> None:
    """Stop a job and delete its results, except those in external stores."""
    await coordinator.wish(job.id, "deleted")


@_one.post("/seeds", openapi_extra=uploads.SEEDS_BODY)
async def add_seeds(
    request: Request, job: OwnJob, client: Caller, coordinator: Coordinating
) -> Added:
    """A job that has finished or failed runs again. One that is paused or stopped keeps them."""
    seeds = await uploads.read_seeds(request, job)
    if job.wish == "running":
        require_room(request, client, job)
    added = await coordinator.add_seeds(job.id, seeds)
    return Added(added=added, skipped=[Skipped(**it._asdict()) for it in seeds.skipped])


router.include_router(_one)


async def _view(coordinator: Coordinator, job: Job) -> JobView:
    rest, standing = rest_of(coordinator.board, job), await coordinator.standings.of(job)
    return JobView(
        id=job.id,
        name=job.name,
        owner=job.owner,
        state=standing.state,
        error=standing.error,
        created_at=moment(job.created),
        ended_at=moment(standing.ended) if standing.ended else None,
        next_due_at=moment(rest.due_at) if rest and rest.due_at else None,
        counts=Counts(**Visited.fields_for(standing.totals.statuses), waiting=standing.waiting),
        extractors=list(coordinator.extractors(job)),
        submitted=job.submitted,
    )


def require_room(request: Request, client: Client, job: Job) -> None:
    limit = request.app.state.settings.max_jobs
    coordinator: Coordinator = request.app.state.coordinator
    if client.is_operator:
        return
    # A crawl request is followed until it is settled, even if its job is stopped.
    waiting = {
        it.id
        for it in coordinator.board.all(CrawlRequest).values()
        if it.owner == client.id and it.state is RequestState.RUNNING
    }
    if len((coordinator.active(client.id) | waiting) - {job.id}) >= limit:
        detail = (
            f"You may have {limit:,} jobs that are running, paused or part of an open crawl "
            "request. End one, or wait until one ends."
        )
        raise Problem(429, "Too many jobs", detail, retry_after_s=30)
