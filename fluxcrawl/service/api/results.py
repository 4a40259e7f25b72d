"""The routes that show what a job has found, and how it is getting on."""

import functools
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from crawlkit.links.canonical import Canonicalizer, CanonicalSettings
from crawlkit.records import Status
from crawlstore.link_log import DroppedLink
from crawlstore.retention.record import Deleted
from fluxcrawl.cli.not_fetched import describe, dropped_by_rule
from fluxcrawl.export.table import Row
from fluxcrawl.service.api.access import CoordinatorDep, OwnJob
from fluxcrawl.service.api.jobs import Counts, Visited
from fluxcrawl.service.api.paging import (
    DEFAULT_LIMIT,
    Cursor,
    Limit,
    ListPage,
    Offset,
    as_datetime,
    cursor_for,
    position_of,
    sliced,
)
from fluxcrawl.service.api.problems import ApiError, error_responses
from fluxcrawl.service.jobs import results
from fluxcrawl.service.jobs.coordinator import Coordinator, new_id
from fluxcrawl.service.jobs.delays import delays
from fluxcrawl.service.jobs.dropped_links import LinkQuestion, ask_workers
from fluxcrawl.service.jobs.job import Job, config_of
from fluxcrawl.service.jobs.job_state import State
from fluxcrawl.service.jobs.progress import untried
from fluxcrawl.service.jobs.typed_urls import url_parts, whole_urls
from fluxcrawl.service.jobs.url_index import FAILED, MAX_SAMPLES, UrlIndex
from frontier_server.access import FrontierSettings
from topology import clock
from topology.graph_checks import suggest

router = APIRouter(prefix="/jobs/{job_id}", tags=["Results"], responses=error_responses(404))
MAX_HITS = 10_000
MAX_ORIGINS = 10
"""A bare path is looked for on so many of a job's largest sites."""


class PageRow(BaseModel):
    """A row of `fluxcrawl export`, which has further columns."""

    model_config = ConfigDict(extra="allow")
    url: str
    status: Status
    http_status: int | None
    title: str | None
    text: str | None
    error: str | None = Field(description="Why it was not fetched.")


class PastVisit(BaseModel):
    at: datetime
    status: Status
    http_status: int | None
    detail: str | None


class NotFollowed(BaseModel):
    rule: str | None = Field(description="Such as `scope` or `depth`. Null if it is not recorded.")
    linked_from: str | None = Field(description="A page that links or redirects to the URL.")
    trap_pattern: str | None = Field(description="Set if it is held back as a possible trap.")


class UrlHistory(PageRow):
    not_followed: list[NotFollowed] = Field(description="Why links to it were dropped, if it was.")
    history: list[PastVisit] = Field(description=f"The last {results.MAX_HISTORY}, oldest first.")
    history_deleted_before: datetime | None = Field(
        description="Set if retention has deleted visits of this job from before then."
    )
    next_due_at: datetime | None = Field(
        description="Null if it is not to be fetched again, or if the job has ended."
    )


class ProgressSample(Visited):
    at: datetime


class ProgressView(BaseModel):
    samples: list[ProgressSample] = Field(
        description=f"Totals so far, at up to {MAX_SAMPLES} moments."
    )


class Failures(BaseModel):
    reason: str
    count: int


class HostView(BaseModel):
    host: str
    counts: Counts = Field(description="Its share of the job's `counts`.")
    done: int = Field(description="URLs that the frontier is done with.")
    waiting: int = Field(description="The others, with retries and revisits.")
    delay_s: float = Field(description="Between requests, by the job's settings and robots.txt.")
    blocked_until: datetime | None = Field(
        description="Set while it has asked us to back off, or the operator blocks it."
    )
    blocked_by_operator: bool


class HitView(BaseModel):
    url: str
    title: str
    score: float
    snippet: str
    highlights: list[tuple[int, int]] = Field(
        description="Where the query's words start and end in `snippet`, in code points."
    )
    similar: list[str] = Field(description="The first URLs of the duplicates that are folded in.")
    similar_count: int = Field(description="How many are folded in. `unfold` lists them all.")


class HitsPage(ListPage[HitView]):
    total: int = Field(
        description=f"How many results there are. The best {MAX_HITS:,} can be listed."
    )
    indexing: bool = Field(description="Some pages are not yet indexed. Ask again for all matches.")


@router.get("/url")
async def look_up_url(
    request: Request,
    job: OwnJob,
    coordinator: CoordinatorDep,
    url: Annotated[
        str,
        Query(
            min_length=1,
            max_length=8000,
            description="In any spelling, also without a scheme, or only a path.",
        ),
    ],
) -> UrlHistory:
    """What became of one URL: its export row, its visits, and when it is due or why it is not."""
    folder, pool = await coordinator.results(job), coordinator.quick_pool
    spellings = await _spellings(coordinator, job, url)
    found = await pool.run(results.first_visited, folder, spellings)
    stored, dropped = None, list[DroppedLink]()
    for spelling in [found] if found else spellings:
        if stored := await coordinator.look_up(job, spelling):
            found = spelling
            break
    due = stored.known.due if stored else None
    row, history = await pool.run(results.url_history, folder, found, job.id) if found else ({}, [])
    is_left_out = not history and due is None  # A server shows a withdrawn URL as completed.
    if is_left_out and (why := await _why_dropped(request, job, [found] if found else spellings)):
        found, dropped = why
        row, _ = await pool.run(results.url_history, folder, found, job.id)
        row["error"] = describe(dropped[0])
    if not found:
        detail = "That URL is no seed of this job, and none of its pages links there."
        raise ApiError(404, "No such URL", detail, field="url")
    until = Deleted.read_or_empty(folder).visits_until
    has_ended = await coordinator.state(job) not in (State.RUNNING, State.PAUSED)
    return UrlHistory(
        **row,
        not_followed=[
            NotFollowed(rule=rule or None, linked_from=source or None, trap_pattern=pattern or None)
            for rule, source, pattern in dropped
        ],
        history=[PastVisit(**visit) for visit in history],
        history_deleted_before=_date(until) if until else None,
        next_due_at=None if due is None or has_ended else _date(due),
    )


async def _spellings(coordinator: Coordinator, job: Job, typed: str) -> list[str]:
    origins = await coordinator.progress.read(job, lambda index: index.origins(MAX_ORIGINS))
    settings = CanonicalSettings.read(config_of(job, coordinator.config))
    return whole_urls(typed, origins, Canonicalizer(settings).canonical)


async def _why_dropped(
    request: Request, job: Job, urls: list[str]
) -> tuple[str, list[DroppedLink]] | None:
    coordinator: Coordinator = request.app.state.coordinator
    folder, pool = coordinator.folder.job(job.id), coordinator.bulk_pool
    async with request.app.state.look_ups.take(request.state.client.id):
        if coordinator.is_in_cluster:
            question = LinkQuestion(id=new_id(), job_id=job.id, urls=urls)
            logged = await ask_workers(coordinator.store, question)
        else:
            logged = await pool.run(dropped_by_rule, [folder], urls)
            if job.has_seeds_and_links and not logged:
                return None
        return await pool.run(results.first_dropped, folder, urls, logged)


@router.get("/pages", responses=error_responses(409))
async def list_pages(
    request: Request,
    job: OwnJob,
    coordinator: CoordinatorDep,
    status: Annotated[
        Literal["FETCHED", "REDIRECTION", "FETCH_ERROR", "ERROR", "FAILED", "DISCOVERED"] | None,
        Query(
            description="`FAILED` is both kinds of error, as `counts.failed` is. `DISCOVERED` "
            "lists the URLs of `counts.waiting`, which are otherwise left out."
        ),
    ] = None,
    host: Annotated[str, Query(description="Exactly one of those in `/hosts`.")] = "",
    reason: Annotated[str, Query(description="One of those in `/errors`.")] = "",
    contains: Annotated[str, Query(description="Part of the URL, in any case or encoding.")] = "",
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = "",
) -> ListPage[PageRow]:
    """The export rows of the URLs that were tried, by URL, with texts cut to 500 characters."""
    after, parts = position_of(cursor, str, ""), url_parts(contains) if contains else []
    if status == "DISCOVERED":
        rows = [] if reason else await _waiting(request, job, host, parts, after, limit + 1)
        more = cursor_for(rows[-2]["url"] if rows[limit:] else None)
        return ListPage(items=[PageRow(**row) for row in rows[:limit]], next=more)
    question = functools.partial(
        UrlIndex.urls,
        after=after,
        limit=limit + 1,
        statuses=FAILED if status == "FAILED" else [status] if status else [],
        reason=reason,
        parts=parts,
        queue=(host, coordinator.mode) if host else None,
    )
    urls, folder = await coordinator.progress.read(job, question), await coordinator.results(job)
    rows = await coordinator.quick_pool.run(results.page_rows, folder, urls[:limit])
    more = cursor_for(urls[-2] if urls[limit:] else None)
    return ListPage(items=[PageRow(**row) for row in rows], next=more)


async def _waiting(
    request: Request, job: Job, host: str, parts: list[str], after: str, limit: int
) -> list[Row]:
    coordinator: Coordinator = request.app.state.coordinator
    if not (frontier := FrontierSettings.read(coordinator.config).directory):
        detail = "With a frontier server, the URLs that wait are only counted. Look one up instead."
        raise ApiError(409, "Not listed", detail)
    async with request.app.state.look_ups.take(request.state.client.id):
        await coordinator.progress.of(job, exact=True)
        wanted = coordinator.folder.job(job.id), frontier, job.id, host, parts, after, limit
        return await coordinator.bulk_pool.run(results.waiting_rows, *wanted)


@router.get("/records/{name}")
async def list_records(
    job: OwnJob,
    coordinator: CoordinatorDep,
    name: Annotated[str, Path(description="One of the job's `extractors`.")],
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = "",
) -> ListPage[dict[str, Any]]:
    """What an extractor found. Where that is rare, a page may be short and still have a `next`."""
    extractor_fields(coordinator, job, name, "name")
    start = position_of(cursor, tuple[str, Offset], ("", 0))
    await coordinator.progress.of(job, exact=True)
    folder = await coordinator.results(job)
    rows, more = await coordinator.quick_pool.run(results.record_rows, folder, name, start, limit)
    return ListPage(items=rows, next=cursor_for(more))


@router.get("/search", responses=error_responses(409))
async def search_pages(
    request: Request,
    job: OwnJob,
    q: Annotated[
        str,
        Query(
            min_length=1,
            description='A page must have all the words. Also: `"a phrase"`, `one OR other`, '
            "`-unwanted`, `title:word`, `host:example.com`, `lang:en`.",
        ),
    ],
    limit: Limit = 10,
    cursor: Cursor = "",
    unfold: Annotated[bool, Query(description="List duplicates as results of their own.")] = False,
) -> HitsPage:
    """The best matches first. It waits for new pages to be indexed, but only for 10 s."""
    start = min(position_of(cursor, Offset, 0), MAX_HITS - 1)
    searcher = request.app.state.searcher
    total, hits, indexing = await searcher.search(job, q, limit, start, not unfold)
    more = start + limit if start + limit < min(total, MAX_HITS) else None
    return HitsPage(items=hits, next=cursor_for(more), total=total, indexing=indexing)


@router.get("/progress")
async def show_progress(job: OwnJob, coordinator: CoordinatorDep) -> ProgressView:
    """The job's counts over its life. There is no sample where nothing changed."""
    samples = await coordinator.progress.read(job, lambda index: index.progress(job.created))
    return ProgressView(
        samples=[
            ProgressSample(at=as_datetime(at), **Visited.fields_for(counts))
            for at, counts in samples
        ]
    )


@router.get("/errors")
async def list_errors(
    job: OwnJob, coordinator: CoordinatorDep, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = ""
) -> ListPage[Failures]:
    """Why URLs failed, the most common reason first."""
    reasons = (await coordinator.progress.of(job)).totals.reasons
    return sliced(
        [Failures(reason=reason, count=n) for reason, n in reasons.most_common()], limit, cursor
    )


@router.get("/hosts")
async def list_hosts(
    job: OwnJob, coordinator: CoordinatorDep, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = ""
) -> ListPage[HostView]:
    """The job's hosts, with their delays and blocks."""
    start = position_of(cursor, Offset, 0)
    queues = await coordinator.frontier.queues(job.id, start, limit + 1)
    keys, config = [queue.key for queue in queues[:limit]], config_of(job, coordinator.config)
    pauses = await coordinator.quick_pool.run(delays, coordinator.folder.root, config, keys)
    tried = await coordinator.progress.read(
        job, lambda index: index.by_queue(keys, coordinator.mode)
    )
    blocks = await coordinator.frontier.operator_blocks()
    blocked = {block.key: block.until for block in blocks if block.crawl_id in (None, job.id)}
    items = []
    for queue, delay_s, statuses in zip(queues, pauses, tried, strict=False):
        waiting = untried(queue.scheduled, queue.completed, statuses.total())
        until = max(queue.blocked_until, blocked.get(queue.key, 0))
        items.append(
            HostView(
                host=queue.key,
                counts=Counts(**Visited.fields_for(statuses), waiting=waiting),
                done=queue.completed,
                waiting=queue.scheduled,
                delay_s=max(queue.delay_s, delay_s),
                blocked_until=_date(until) if until > clock.now() else None,
                blocked_by_operator=queue.key in blocked,
            )
        )
    return ListPage(items=items, next=cursor_for(start + limit if queues[limit:] else None))


def extractor_fields(coordinator: Coordinator, job: Job, name: str, field: str) -> tuple[str, ...]:
    extractors = coordinator.extractors(job)
    if name not in extractors:
        detail = f"This job has no extractor {name[:80]!r}. {suggest(name[:80], extractors)}"
        raise ApiError(404, "No such extractor", detail, field=field)
    spec = {key.lower(): value for key, value in extractors[name].items()}
    return tuple(spec.get("fields") or ())


def _date(frontier_time: float) -> datetime:
    return as_datetime(clock.to_system(frontier_time))
