"""Errors as RFC 9457 problem documents."""

import logging
import math
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from crawlkit.extras import MissingExtraError
from crawlstore.database import StoreError
from fluxcrawl.service.jobs.coordinator import NoSuchJobError
from fluxcrawl.service.jobs.field_errors import (
    MAX_FIELD_PROBLEMS,
    FieldProblem,
    InvalidError,
    TooManySeedsError,
    field_name,
    sentence,
    wording,
)
from fluxcrawl.service.jobs.process_pool import BusyError, ProcessPoolError
from fluxcrawl.service.jobs.quota import QuotaError
from fluxcrawl.service.state.download_links import BadLinkError, ExpiredLinkError
from fluxcrawl.service.state.store import StateUnavailableError
from frontier_client import FrontierError

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
_NO_ROUTE = "There is no route with this method and path. /docs lists them."
_OUTAGES = (StateUnavailableError, ProcessPoolError, FrontierError, StoreError)


class FieldError(BaseModel):
    field: str = Field(description="As in `seeds[2]` or `limits.depth`; empty for the whole body.")
    detail: str
    line: int | None = Field(None, description="Given for a YAML body or a seed file.")


class ProblemDocument(BaseModel):
    """An error, as RFC 9457 describes it."""

    type: str = Field(description="Always `about:blank`: go by `status`.")
    title: str
    status: int
    detail: str = Field(description="What went wrong, and what to do about it.")
    errors: list[FieldError] = Field(description=f"The first {MAX_FIELD_PROBLEMS}.")
    error_count: int = Field(description="How many there are.")


class ApiError(HTTPException):
    """An error that a route raises, and that reaches the client as a problem document."""

    def __init__(
        self,
        status: int,
        title: str,
        detail: str,
        *,
        field: str | None = None,
        faults: Sequence[FieldProblem] = (),
        count: int = 0,
        retry_after_s: float | None = None,
    ) -> None:
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        if retry_after_s is not None:
            headers["Retry-After"] = str(math.ceil(retry_after_s))
        super().__init__(status, detail, headers)
        self.title = title
        self.faults = faults if field is None else [FieldProblem(field, detail)]
        self.count = count or len(self.faults)

    def response(self) -> Response:
        errors = [
            {"field": _text(fault.field), "detail": _text(fault.detail)}
            | ({"line": fault.line} if fault.line else {})
            for fault in self.faults
        ]
        body = {"type": "about:blank", "title": self.title, "status": self.status_code}
        body |= {"detail": _text(self.detail), "errors": errors, "error_count": self.count}
        return Response(msgspec.json.encode(body), self.status_code, self.headers, MEDIA_TYPE)


def error_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`: the errors that it can give besides those of all routes."""
    return {status: {"description": HTTPStatus(status).phrase} for status in statuses}


def install(app: FastAPI) -> None:
    async def answer(_: Request, error: Exception) -> Response:
        return problem_of(error).response()

    ours = InvalidError, TooManySeedsError, NoSuchJobError, BusyError, MissingExtraError
    theirs = HTTPException, RequestValidationError, ClientDisconnect
    for kind in (*ours, BadLinkError, QuotaError, *theirs, *_OUTAGES, Exception):
        app.add_exception_handler(kind, answer)


def problem_of(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case HTTPException(status_code=status):
            detail = _NO_ROUTE if status in (404, 405) else sentence(error.detail)
            problem = ApiError(status, HTTPStatus(status).phrase, detail)
            problem.headers = error.headers
            return problem
        case RequestValidationError(body=bytes()):  # FastAPI did not take it for JSON.
            detail = "Set the header Content-Type to application/json."
            return ApiError(415, "Unsupported media type", detail)
        case RequestValidationError():
            return _invalid(InvalidError(*map(_fault, error.errors())))
        case InvalidError():
            return _invalid(error)
        case TooManySeedsError():
            return ApiError(413, "Too many seeds", str(error), field="seeds")
        case NoSuchJobError():
            return ApiError(404, "No such job", "You have no job with this id.")
        case ExpiredLinkError():
            return ApiError(410, "Expired link", str(error))
        case BadLinkError():
            return ApiError(403, "Bad link", str(error))
        case QuotaError():
            return ApiError(403, "Storage quota used up", str(error))
        case BusyError():
            return ApiError(429, "Too much at once", str(error), retry_after_s=5)
        case MissingExtraError():
            return ApiError(409, "Not installed on this service", sentence(str(error)))
        case ClientDisconnect():
            return ApiError(400, "Incomplete body", "The connection ended before the body did.")
    if isinstance(error, _OUTAGES):
        # Only logged, since the cause names paths and hosts of the operator's.
        log.warning("A call failed: %s", error)
        detail = "The service cannot do this just now. Its log says why."
        return ApiError(503, "Service unavailable", detail, retry_after_s=5)
    return ApiError(500, "Internal error", "This is a bug in the service. Its log has the details.")


def _fault(error: Any) -> FieldProblem:
    if error["type"] == "json_invalid":
        return FieldProblem("", "This is not valid JSON.")
    return FieldProblem(field_name(error["loc"][1:]), wording(error))


def _invalid(error: InvalidError) -> ApiError:
    (field, detail, _), *others = error.faults
    detail = f"{field}: {detail}" if field else detail
    if error.count > len(error.faults):
        detail += f" `errors` has the first {len(error.faults)} of {error.count:,}."
    elif others:
        detail += f" See `errors` for {len(others)} more."
    return ApiError(422, "Invalid request", detail, faults=error.faults, count=error.count)


def _text(text: str) -> str:
    """Replaces lone surrogates, which a JSON request can hold and a message may quote."""
    return text.encode(errors="replace").decode()
