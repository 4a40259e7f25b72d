"""The routes that download a job's results."""

import asyncio
import time
from collections.abc import AsyncGenerator
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import BaseModel, Field

from crawlkit.parsing.settings import ContentSettings
from fluxcrawl.export.formats import Format
from fluxcrawl.service.api.access import CoordinatorDep, OwnJob
from fluxcrawl.service.api.paging import as_datetime
from fluxcrawl.service.api.problems import ApiError, error_responses
from fluxcrawl.service.api.results import extractor_fields
from fluxcrawl.service.api.streaming import FILE_ANSWER, Download
from fluxcrawl.service.crawl_requests.settings import RequestSettings
from fluxcrawl.service.jobs import files, results
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.job import Job, config_of
from fluxcrawl.service.state import download_links
from frontier_server.access import FrontierSettings

router = APIRouter(prefix="/jobs/{job_id}", tags=["Results"], responses=error_responses(404, 409))
downloads = APIRouter(tags=["Results"])

LINK_S = 60
EXCEL_CELL = 32_767
_Kind = Literal["markdown", "report", "wacz"]
_CUT_PAGES = {
    "description": "Sent with records: how many pages met a limit, so that some of their records "
    "may be missing. Each row of the export of pages tells this of itself, in `truncated` and in "
    "the `metadata` key `parse.truncated`.",
    "schema": {"type": "integer"},
}
_EXPORT_ANSWER = FILE_ANSWER | {
    200: FILE_ANSWER[200] | {"headers": {results.CUT_PAGES_HEADER: _CUT_PAGES}}
}


class ExportQuery(BaseModel):
    format: Literal["jsonl", "json", "csv", "tsv", "parquet", _Kind] = Field(
        "jsonl",
        description="Of a table; or else `markdown` for a ZIP file with each page's Markdown, "
        "`report` for the site's faults as one HTML page, or `wacz` for its web archive.",
    )
    records: str | None = Field(
        None, description="One of the job's `extractors`. Unset, a row for each URL."
    )
    chunks: bool = Field(False, description="Rows of Markdown, split for a retrieval index.")
    excel: Literal["comma", "semicolon"] | None = Field(
        None,
        description="CSV for an Excel that expects this delimiter: with a byte order mark, and "
        f"with cells cut at {EXCEL_CELL:,} characters.",
    )


class ExportLink(BaseModel):
    url: str = Field(description="It needs no key.")
    expires_at: datetime


class Unavailable(BaseModel):
    """For each of these downloads, why this job does not have it; or null if it does."""

    markdown: str | None = Field(description="The same holds for `chunks`.")
    wacz: str | None


_Query = Annotated[ExportQuery, Query()]


@router.get("/export", response_class=Response, responses=_EXPORT_ANSWER)
async def export_results(request: Request, job: OwnJob, query: _Query) -> Response:
    """What `fluxcrawl export` and `report` write, at any time in a job's life."""
    return await _download(request, job, query)


@router.get("/export/unavailable")
async def list_unavailable_exports(job: OwnJob, coordinator: CoordinatorDep) -> Unavailable:
    """The exports that would be refused."""
    markdown = wacz = None
    if not ContentSettings.read(config_of(job, coordinator.config)).markdown:
        markdown = "This job keeps no Markdown. Start one that has `content.markdown: true`."
    if coordinator.is_in_cluster:
        wacz = "In a cluster, the WARC files are in the workers' folders."
    elif not await asyncio.to_thread(files.has_archives, coordinator.folder.job(job.id)):
        wacz = "This job has no WARC file."
    return Unavailable(markdown=markdown, wacz=wacz)


@router.post("/export-link")
async def create_export_link(
    request: Request, job: OwnJob, coordinator: CoordinatorDep, query: _Query
) -> ExportLink:
    """A link to the same file that is good for a minute, since a browser's download has no key."""
    await _wanted(coordinator, job, query)
    claims = {"export": job.id} | query.model_dump(exclude_defaults=True)
    expires = time.time() + LINK_S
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
    return await _download(request, job, ExportQuery(**claims))


async def _wanted(coordinator: Coordinator, job: Job, query: ExportQuery) -> results.Export:
    form, records = query.format, query.records
    if (form in files.SUFFIXES) + query.chunks + (records is not None) > 1:
        detail = f"Choose one of `records`, `chunks` and the formats {', '.join(files.SUFFIXES)}."
        raise ApiError(422, "Invalid request", detail, field="format")
    if query.excel and form != "csv":
        raise ApiError(422, "Invalid request", "This goes with `format=csv`.", field="excel")
    if form not in files.SUFFIXES:
        Format(form)  # Parquet is an extra.
    if query.chunks or form in Unavailable.model_fields:
        unavailable = await list_unavailable_exports(job, coordinator)
        if reason := unavailable.wacz if form == "wacz" else unavailable.markdown:
            raise ApiError(409, "No such export", reason)
    fields = () if records is None else extractor_fields(coordinator, job, records, "records")
    frontier = FrontierSettings.read(coordinator.config).directory
    dialect: dict[str, Any] = {}
    if query.excel:
        delimiter = "," if query.excel == "comma" else ";"
        dialect = {"delimiter": delimiter, "bom": True, "longest_cell": EXCEL_CELL}
    folder = await coordinator.results(job)
    return results.Export(folder, job.id, form, frontier, records, fields, query.chunks, dialect)


async def _download(request: Request, job: Job, query: ExportQuery) -> Response:
    coordinator: Coordinator = request.app.state.coordinator
    wanted, pool = await _wanted(coordinator, job, query), coordinator.bulk_pool
    made: AsyncGenerator[bytes | dict[str, str]]
    if suffix := files.SUFFIXES.get(query.format):
        made = pool.stream(files.export, wanted, config_of(job, coordinator.config))
        part: str = "" if suffix == query.format else query.format
    else:
        made = pool.stream(results.export, wanted)
        part = "chunks" if query.chunks else query.records or "pages"
    title = f"{job.name[:60]} {part[:60]}"
    return await Download.begin(request, job.owner, made, title, suffix or query.format)
