"""The OpenAPI document: what FastAPI infers, and what all routes have in common."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from fluxcrawl.service.api.admission import PREFIX
from fluxcrawl.service.api.problems import MEDIA_TYPE, ProblemDocument
from fluxcrawl.service.jobs.field_errors import FieldProblem, InvalidError
from topology.graph_checks import suggest

INTRODUCTION = """\
Run crawls as jobs, and read what they found.

Every call under `/api/v1` needs a key, sent as `Authorization: Bearer KEY`. A client sees only its
own jobs, and the operator sees all. A list gives `items`, and `next` to pass as `cursor` for more.
Errors are RFC 9457 problems, whose `errors` name each field that is wrong.
"""
_REFERENCE = "#/components/schemas/{model}"
_MEANINGS = {
    "400": "The body cannot be read.",
    "401": "There is no key, or it is wrong or revoked.",
    "403": "This key, or this link, does not allow it.",
    "404": "There is no such thing, or it is another client's.",
    "409": "An extra is not installed on the service. `detail` has the command.",
    "410": "The link has expired.",
    "413": "The body is too large, or has too many seeds.",
    "415": "The `Content-Type` is not one of those listed.",
    "422": "Something in the call is wrong. `errors` names each field.",
    "429": "A limit on calls, jobs or downloads is reached. Wait for `Retry-After`.",
    "503": "The service has an outage, such as of its frontier. Wait for `Retry-After`.",
}
_RETRY_AFTER = {"Retry-After": {"description": "Seconds.", "schema": {"type": "integer"}}}


def reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": _REFERENCE.format(model=model.__name__)}


def describe(app: FastAPI, *bodies: type[BaseModel]) -> dict[str, Any]:
    """Builds the document. `bodies` are the models of the routes that parse their own body."""
    document = FastAPI.openapi(app)
    models: list[type[BaseModel]] = [ProblemDocument, *bodies]
    _, ours = models_json_schema(
        [(model, "validation") for model in models], ref_template=_REFERENCE
    )
    schemas = document["components"]["schemas"]
    schemas.update(ours["$defs"])
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    for path, operations in document["paths"].items():
        for operation in operations.values():
            _add_problems(operation, keyed=path.startswith(PREFIX))
    return document


async def only_described_parameters(request: Request) -> None:
    """Refuses unknown query parameters.

    A misspelt one would otherwise be ignored, and give a plausible answer to another question.
    """
    if not request.query_params:
        return
    operations = (
        operation for path in request.app.openapi()["paths"].values() for operation in path.values()
    )
    operation = next(
        operation
        for operation in operations
        if operation["operationId"] == request.scope["route"].name
    )
    known = [
        parameter["name"]
        for parameter in operation.get("parameters", ())
        if parameter["in"] == "query"
    ]
    for name in (given[:100] for given in request.query_params if given not in known):
        raise InvalidError(
            FieldProblem(name, f"There is no such parameter. {suggest(name, known)}")
        )


def _add_problems(operation: dict[str, Any], *, keyed: bool) -> None:
    responses = operation["responses"]
    statuses = {status for status in responses if int(status) >= 400}
    statuses |= {"401", "422", "429", "503"} if keyed else set()
    statuses |= {"400", "413", "415"} if "requestBody" in operation else set()
    for status in statuses:
        own = responses.get(status, {}).get("description")
        stock = own in (None, "Validation Error", HTTPStatus(int(status)).phrase)
        responses[status] = {
            "description": _MEANINGS.get(status, own) if stock else own,
            "content": {MEDIA_TYPE: {"schema": reference(ProblemDocument)}},
        } | ({"headers": _RETRY_AFTER} if status in ("429", "503") else {})
    operation["responses"] = dict(sorted(responses.items()))
    operation["summary"] = operation["summary"].capitalize().replace(" url", " URL")
