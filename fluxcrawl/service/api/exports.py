"""The routes that download a job's results."""

import contextlib
import re
import time
from collections.abc import AsyncGenerator
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import BaseModel, Field

from fluxcrawl.exporting.formats import Format
from fluxcrawl.service import links, reading
from fluxcrawl.service.api.access import Coordinating, OwnJob
from fluxcrawl.service.api.paging import moment
from fluxcrawl.service.api.problems import Problem, answers
from fluxcrawl.service.api.results import extractor_fields
from fluxcrawl.service.api.streaming import Download
from fluxcrawl.service.coordinator import Coordinator
from fluxcrawl.service.jobs import Job
from fluxcrawl.service.requests.settings import RequestSettings
from frontier_server.access import FrontierSettings

router = APIRouter(prefix="/jobs/{job_id}", tags=["Results"], responses=answers(404, 501))
downloads = APIRouter(tags=["Results"])

LINK_S = 60
MEDIA_TYPES = {
    "jsonl": "application/x-ndjson",
    "json": "application/json",
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
    "parquet": "application/vnd.apache.parquet",
}
FILE_ANSWER: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The file, in chunks. If it cannot be finished, the last chunk never comes.",
        "content": {media_type: {} for media_type in MEDIA_TYPES.values()},
    }
}
_Format = Annotated[Literal["jsonl", "json", "csv", "tsv", "parquet"], Query(alias="format")]
_Records = Annotated[
    str | None, Query(description="One of the job's `extractors`. Unset, a row for each URL.")
]


class Link(BaseModel):
    url: str = Field(description="It needs no key.")
    expires_at: datetime


@router.get("/export", response_class=Response, responses=FILE_ANSWER)
async def export_results(
    request: Request, job: OwnJob, form: _Format = "jsonl", records: _Records = None
) -> Response:
    """The rows and formats of `fluxcrawl export`, at any time in a job's life."""
    return await _download(request, job, form, records)


@router.post("/export-link")
async def create_export_link(
    request: Request,
    job: OwnJob,
    coordinator: Coordinating,
    form: _Format = "jsonl",
    records: _Records = None,
) -> Link:
    """A link to the same file that is good for a minute, since a browser's download has no key."""
    await _wanted(coordinator, job, form, records)
    claims, expires = {"export": job.id, "format": form, "records": records}, time.time() + LINK_S
    token = await links.sign(coordinator.board, claims, expires)
    base = RequestSettings.read(coordinator.config).public_url or str(request.base_url)
    return Link(url=f"{base.rstrip('/')}/downloads/exports/{token}", expires_at=moment(expires))


@downloads.get(
    "/downloads/exports/{token}",
    response_class=Response,
    responses=FILE_ANSWER | answers(403, 404, 410, 429),
)
async def download_export(
    request: Request,
    token: Annotated[str, Path(description="From `/export-link`.")],
    coordinator: Coordinating,
) -> Response:
    """An export, by a signed link."""
    await coordinator.board.sync()
    try:
        claims = links.verify(coordinator.board, token)
    except links.ExpiredLinkError as error:
        raise Problem(410, "Expired link", str(error)) from None
    except links.BadLinkError as error:
        raise Problem(403, "Bad link", str(error)) from None
    job = await coordinator.job(claims.get("export", ""))
    return await _download(request, job, claims["format"], claims["records"])


async def _wanted(
    coordinator: Coordinator, job: Job, form: str, records: str | None
) -> reading.Export:
    Format(form)  # Parquet is an extra.
    fields = () if records is None else extractor_fields(coordinator, job, records, "records")
    frontier = FrontierSettings.read(coordinator.config).directory
    return reading.Export(await coordinator.results(job), job.id, form, frontier, records, fields)


async def _download(request: Request, job: Job, form: str, records: str | None) -> Response:
    coordinator: Coordinator = request.app.state.coordinator
    wanted = await _wanted(coordinator, job, form, records)

    async def chunks() -> AsyncGenerator[bytes]:
        made = coordinator.long_errands.stream(reading.export, wanted)
        async with request.app.state.downloads.take(job.owner), contextlib.aclosing(made):
            async for chunk in made:
                yield chunk

    stem = re.sub(r"[^A-Za-z0-9.]+", "-", f"{job.name[:60]} {records or 'pages'}").strip("-.")
    return await Download.begin(chunks(), f"{stem or job.id}.{form}", MEDIA_TYPES[form])
