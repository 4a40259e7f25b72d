"""Reads the body of a call that brings a job or seeds, and validates it in another process."""

import asyncio
import re
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from fastapi import Request
from pydantic import BaseModel

from crawlkit.seeds.files import is_csv_name
from fluxcrawl.service.api.openapi import reference
from fluxcrawl.service.api.problems import ApiError
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.request_bodies import RequestBody
from fluxcrawl.service.jobs.skipped_seeds import Pack
from fluxcrawl.service.jobs.spec import JobChange, JobSpec, Sources
from fluxcrawl.service.jobs.stored_seeds import SeedBatch
from fluxcrawl.service.jobs.submitted_seeds import SeedFile, Seeds
from fluxcrawl.service.jobs.validation import JobValidator, ValidatedChange, ValidatedJob

T = TypeVar("T")

CHECK_S = 45
_JSON, _YAML = "application/json", "application/yaml"
_FORM, _TEXT = "multipart/form-data", "text/plain"
_CSV = "text/csv"
_MERGE_PATCH = "application/merge-patch+json"
_LANGUAGES: dict[str, Literal["json", "yaml"]] = {
    _JSON: "json",
    _MERGE_PATCH: "json",
    **dict.fromkeys([_YAML, "application/x-yaml", "text/yaml", "text/x-yaml"], "yaml"),
}
_SEED_FILE = (
    "A URL on each line, optionally with tab-separated `key=value` pairs; or a table with a column "
    "of URLs. Plain or gzip."
)


def _described(model: type[BaseModel], others: dict[str, Any]) -> dict[str, Any]:
    content = {media_type: {"schema": reference(model)} for media_type in (_JSON, _YAML)}
    content |= {media_type: {"schema": schema} for media_type, schema in others.items()}
    return {"requestBody": {"required": True, "content": content}}


JOB_BODY = _described(
    JobSpec,
    {
        _FORM: {
            "type": "object",
            "additionalProperties": False,
            "properties": {
                "job": {"type": "string", "description": "The job, as JSON or YAML."},
                "seeds": {"type": "string", "format": "binary", "description": _SEED_FILE},
            },
        }
    },
)
SEEDS_BODY = _described(Sources, {_TEXT: {"type": "string", "description": _SEED_FILE}})
CHANGE_BODY = _described(JobChange, {})


async def read_job(request: Request) -> ValidatedJob:
    async with request.app.state.uploads.take(request.state.client.id):
        return await _checked(request, JobValidator.job, *await _job_and_file(request))


async def read_trial(request: Request, url: str) -> ValidatedJob:
    async with request.app.state.uploads.take(request.state.client.id):
        return await _checked(request, JobValidator.trial, *await _job_and_file(request), url)


async def read_bad_seeds(request: Request) -> list[Pack]:
    async with request.app.state.uploads.take(request.state.client.id):
        return await _checked(request, JobValidator.bad_seeds, *await _job_and_file(request))


async def check_rerun(request: Request, job: Job, batches: list[SeedBatch]) -> Job:
    async with request.app.state.uploads.take(request.state.client.id):
        return await _checked(request, JobValidator.rerun, job, batches)


async def read_seeds(request: Request, job: Job) -> Seeds:
    async with request.app.state.uploads.take(request.state.client.id):
        body: RequestBody | SeedFile
        if _media_type(request) in (_TEXT, _CSV, "application/gzip"):
            body = SeedFile(await request.body(), _media_type(request) == _CSV)
        else:
            body = await _body(request, _TEXT)
        return await _checked(request, JobValidator.more_seeds, job.config, body)


async def read_change(request: Request, job: Job) -> ValidatedChange:
    async with request.app.state.uploads.take(request.state.client.id):
        return await _checked(request, JobValidator.change, job, await _body(request, _MERGE_PATCH))


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", _JSON).partition(";")[0].strip().lower()


async def _body(request: Request, other_type: str) -> RequestBody:
    if language := _LANGUAGES.get(_media_type(request)):
        return RequestBody(await request.body(), language)
    detail = f"Set the header Content-Type to {_JSON}, {_YAML} or {other_type}."
    raise ApiError(415, "Unsupported media type", detail)


async def _job_and_file(request: Request) -> tuple[RequestBody, SeedFile | None]:
    if _media_type(request) != _FORM:
        return await _body(request, _FORM), None
    parts: dict[str, bytes] = {}
    limit, is_csv = request.app.state.settings.max_body_bytes, False
    async with request.form(max_files=4, max_fields=4, max_part_size=limit) as form:
        for name, part in form.multi_items():
            if name in parts or name not in ("job", "seeds"):
                detail = "A form has at most one part named `job`, and one named `seeds`."
                raise ApiError(422, "Invalid request", detail, field=name[:100])
            if isinstance(part, str):
                parts[name] = part.encode(errors="replace")
                continue
            parts[name] = await part.read()
            if name == "seeds":
                is_csv = part.content_type == _CSV or is_csv_name(part.filename or "")
    job = parts.get("job", b"")  # curl and browsers do not say what type a part has.
    body = RequestBody(job, "json" if re.match(rb'\s*{\s*"', job) else "yaml")
    return body, SeedFile(parts["seeds"], is_csv) if "seeds" in parts else None


async def _checked(request: Request, method: Callable[..., T], *arguments: Any) -> T:
    state = request.app.state
    coordinator: Coordinator = state.coordinator
    validator = JobValidator(
        coordinator.document, state.settings.max_seeds, request.state.client.is_operator
    )
    try:
        async with asyncio.timeout(CHECK_S):
            return await coordinator.quick_pool.run(method, validator, *arguments)
    except TimeoutError:
        detail = f"Checking this took more than {CHECK_S} s. Send less at once."
        raise ApiError(413, "Body too large", detail) from None
