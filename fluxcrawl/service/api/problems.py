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
from fluxcrawl.service.download_links import BadLinkError, ExpiredLinkError
from fluxcrawl.service.field_errors import (
    MAX_FAULTS,
    Fault,
    InvalidError,
    TooManySeedsError,
    field_name,
    sentence,
    wording,
)
from fluxcrawl.service.jobs.coordinator import NoSuchJobError
from fluxcrawl.service.process_pool import BusyError, ErrandError
from fluxcrawl.service.state.store import BoardUnavailableError
from frontier_client import FrontierError

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
_NO_ROUTE = "There is no route with this method and path. /docs lists them."
_OUTAGES = (BoardUnavailableError, ErrandError, FrontierError, StoreError)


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
    errors: list[FieldError]


class Problem(HTTPException):
    """Raise it in a route, and the client gets it."""

    def __init__(
        self,
        status: int,
        title: str,
        detail: str,
        *,
        field: str | None = None,
        faults: Sequence[Fault] = (),
        retry_after_s: float | None = None,
    ) -> None:
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        if retry_after_s is not None:
            headers["Retry-After"] = str(math.ceil(retry_after_s))
        super().__init__(status, detail, headers)
        self.title = title
        self.faults = faults if field is None else [Fault(field, detail)]

    def response(self) -> Response:
        errors = [
            {"field": _text(it.field), "detail": _text(it.detail)}
            | ({"line": it.line} if it.line else {})
            for it in self.faults
        ]
        body = {"type": "about:blank", "title": self.title, "status": self.status_code}
        encoded = msgspec.json.encode(body | {"detail": _text(self.detail), "errors": errors})
        return Response(encoded, self.status_code, self.headers, MEDIA_TYPE)


def answers(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`: the problems that it has besides those of all routes."""
    return {status: {"description": HTTPStatus(status).phrase} for status in statuses}


def install(app: FastAPI) -> None:
    async def answer(_: Request, error: Exception) -> Response:
        return problem_of(error).response()

    ours = InvalidError, TooManySeedsError, NoSuchJobError, BusyError, MissingExtraError
    theirs = HTTPException, RequestValidationError, ClientDisconnect
    for kind in (*ours, BadLinkError, *theirs, *_OUTAGES, Exception):
        app.add_exception_handler(kind, answer)


def problem_of(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case HTTPException(status_code=status):
            detail = _NO_ROUTE if status in (404, 405) else sentence(error.detail)
            problem = Problem(status, HTTPStatus(status).phrase, detail)
            problem.headers = error.headers
            return problem
        case RequestValidationError(body=bytes()):  # FastAPI did not take it for JSON.
            detail = "Set the header Content-Type to application/json."
            return Problem(415, "Unsupported media type", detail)
        case RequestValidationError():
            return _invalid([_fault(it) for it in error.errors()[:MAX_FAULTS]])
        case InvalidError():
            return _invalid(error.faults)
        case TooManySeedsError():
            return Problem(413, "Too many seeds", str(error), field="seeds")
        case NoSuchJobError():
            return Problem(404, "No such job", "You have no job with this id.")
        case ExpiredLinkError():
            return Problem(410, "Expired link", str(error))
        case BadLinkError():
            return Problem(403, "Bad link", str(error))
        case BusyError():
            return Problem(429, "Too much at once", str(error), retry_after_s=5)
        case MissingExtraError():
            return Problem(409, "Not installed on this service", sentence(str(error)))
        case ClientDisconnect():
            return Problem(400, "Incomplete body", "The connection ended before the body did.")
    if isinstance(error, _OUTAGES):
        # Only logged, since the cause names paths and hosts of the operator's.
        log.warning("A call failed: %s", error)
        detail = "The service cannot do this just now. Its log says why."
        return Problem(503, "Service unavailable", detail, retry_after_s=5)
    return Problem(500, "Internal error", "This is a bug in the service. Its log has the details.")


def _fault(error: Any) -> Fault:
    if error["type"] == "json_invalid":
        return Fault("", "This is not valid JSON.")
    return Fault(field_name(error["loc"][1:]), wording(error))


def _invalid(faults: Sequence[Fault]) -> Problem:
    field, detail, _ = faults[0]
    detail = f"{field}: {detail}" if field else detail
    more = f" See `errors` for {len(faults) - 1} more." if faults[1:] else ""
    return Problem(422, "Invalid request", detail + more, faults=faults)


def _text(text: str) -> str:
    """JSON can spell half a character, and a message may quote it."""
    return text.encode(errors="replace").decode()
