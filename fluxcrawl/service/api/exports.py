"""The routes that download a job's results."""

import time
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import BaseModel, Field

from fluxcrawl.export.formats import Format
from fluxcrawl.service.api.access import CoordinatorDep, OwnJob
from fluxcrawl.service.api.paging import as_datetime
from fluxcrawl.service.api.problems import error_responses
from fluxcrawl.service.api.results import extractor_fields
from fluxcrawl.service.api.streaming import FILE_ANSWER, Download
from fluxcrawl.service.crawl_requests.settings import RequestSettings
from fluxcrawl.service.jobs import results
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.state import download_links
from frontier_server.access import FrontierSettings

router = APIRouter(prefix="/jobs/{job_id}", tags=["Results"], responses=error_responses(404, 409))
downloads = APIRouter(tags=["Results"])

LINK_S = 60
_Format = Annotated[Literal["jsonl", "json", "csv", "tsv", "parquet"], Query(alias="format")]
_Records = Annotated[
    str | None, Query(description="One of the job's `extractors`. Unset, a row for each URL.")
]
_CUT_PAGES = {
    "description": "Sent with records: how many pages met a limit, so that some of their records "
    "may be missing. Each row of the export of pages tells this of itself, in `truncated` and in "
    "the `metadata` key `parse.truncated`.",
    "schema": {"type": "integer"},
}
_EXPORT_ANSWER = FILE_ANSWER | {
    200: FILE_ANSWER[200] | {"headers": {results.CUT_PAGES_HEADER: _CUT_PAGES}}
}


class ExportLink(BaseModel):
    url: str = Field(description="It needs no key.")
    expires_at: datetime


@router.get("/export", response_class=Response, responses=_EXPORT_ANSWER)
async def export_results(
    request: Request, job: OwnJob, form: _Format = "jsonl", records: _Records = None
) -> Response:
    """The rows and formats of `fluxcrawl export`, at any time in a job's life."""
    return await _download(request, job, form, records)


@router.post("/export-link")
async def create_export_link(
    request: Request,
    job: OwnJob,
    coordinator: CoordinatorDep,
    form: _Format = "jsonl",
    records: _Records = None,
) -> ExportLink:
    """A link to the same file that is good for a minute, since a browser's download has no key."""
    await _wanted(coordinator, job, form, records)
    claims, expires = {"export": job.id, "format": form, "records": records}, time.time() + LINK_S
    token = await download_links.sign(coordinator.store, claims, expires)
    base = RequestSettings.read(coordinator.config).public_url or str(request.base_url)
    return ExportLink(
        url=f"{base.rstrip('/')}/downloads/exports/{token}", expires_at=as_datetime(expires)
    )


@downloads.get(
    "/downloads/exports/{token}",
    response_class=Response,
    responses=_EXPORT_ANSWER | error_responses(403, 404, 410, 429),
)
async def download_export(
    request: Request,
    token: Annotated[str, Path(description="From `/export-link`.")],
    coordinator: CoordinatorDep,
) -> Response:
    """An export, by a signed link."""
    await coordinator.store.sync()
    claims = download_links.verify(coordinator.store, token)
    job = await coordinator.job(claims.get("export", ""))
    return await _download(request, job, claims["format"], claims["records"])


async def _wanted(
    coordinator: Coordinator, job: Job, form: str, records: str | None
) -> results.Export:
    Format(form)  # Parquet is an extra.
    fields = () if records is None else extractor_fields(coordinator, job, records, "records")
    frontier = FrontierSettings.read(coordinator.config).directory
    return results.Export(await coordinator.results(job), job.id, form, frontier, records, fields)


async def _download(request: Request, job: Job, form: str, records: str | None) -> Response:
    coordinator: Coordinator = request.app.state.coordinator
    wanted = await _wanted(coordinator, job, form, records)
    made = coordinator.bulk_pool.stream(results.export, wanted)
    title = f"{job.name[:60]} {(records or 'pages')[:60]}"
    return await Download.begin(request, job.owner, made, title, form)
