"""The routes that help to write a job: what it gets by default, and a trial of its extractors."""

import time
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from crawlkit.links.requisites import RequisiteSettings
from crawlkit.parsing.settings import ContentSettings
from fluxcrawl.service.api import uploads
from fluxcrawl.service.api.access import Caller, CoordinatorDep
from fluxcrawl.service.api.jobs import Warnings, require_room
from fluxcrawl.service.api.problems import error_responses
from fluxcrawl.service.jobs import trials
from fluxcrawl.service.jobs.coordinator import new_id
from fluxcrawl.service.jobs.job import Job

router = APIRouter(tags=["Jobs"])


class Switch(BaseModel):
    default: bool
    may_enable: bool = Field(description="Whether your key may set it to true.")


class JobOptions(BaseModel):
    markdown: Switch = Field(description="`content.markdown`, which Markdown and chunks need.")
    requisites: Switch = Field(description="`crawl.requisites`, for a WACZ that replays in full.")


class ExtractorTrial(BaseModel):
    name: str
    applies: bool = Field(description="False if its `filter` does not accept the page.")
    total: int = Field(description="How many records it made.")
    records: list[dict[str, Any]] = Field(description=f"The first {trials.MAX_RECORDS}.")
    notes: list[str] = Field(description="Such as of values that do not fit their `type`.")


class Trial(Warnings):
    url: str = Field(description="After any redirects.")
    http_status: int | None
    error: str | None = Field(description="Why there is no page to read.")
    extractors: list[ExtractorTrial]


@router.get("/me/job-options")
async def show_job_options(client: Caller, coordinator: CoordinatorDep) -> JobOptions:
    """What a job keeps unless its `config` says otherwise, and what you may switch on."""
    requisites = RequisiteSettings.read(coordinator.config).enabled
    return JobOptions(
        markdown=Switch(default=ContentSettings.read(coordinator.config).markdown, may_enable=True),
        requisites=Switch(default=requisites, may_enable=requisites or client.is_operator),
    )


@router.post("/jobs/try", responses=error_responses(403), openapi_extra=uploads.JOB_BODY)
async def try_job(
    request: Request,
    client: Caller,
    coordinator: CoordinatorDep,
    url: Annotated[str, Query(description="The page to read. Unset, the job's first seed.")] = "",
) -> Trial:
    """Fetch one URL as this job would, and give its extractors' records. Nothing is kept.

    It waits for the host's turn, up to 30 s, and counts as one of your jobs meanwhile.
    """
    async with request.app.state.trials.take(client.id):
        validated, now = await uploads.read_trial(request, url), time.time()
        job = Job(
            id=new_id(),
            name="Trial",
            owner=client.id,
            created=now,
            config=validated.config,
            left_out=validated.left_out,
            ends_at=now + trials.WAIT_S,
            is_trial=True,
        )
        require_room(request, client, job)
        outcome = await trials.run(coordinator, job, validated.seeds)
    found = [ExtractorTrial(**extractor._asdict()) for extractor in outcome.extractors]
    return Trial(
        url=outcome.url,
        http_status=outcome.http_status,
        error=outcome.error,
        extractors=found,
        warnings=validated.warnings,
    )
