"""The FastAPI dependencies that identify the caller, and check what the caller may reach."""

from typing import Annotated

from fastapi import Depends, Path, Request, Security
from fastapi.security import HTTPBearer

from fluxcrawl.service.api.problems import ApiError
from fluxcrawl.service.jobs.coordinator import Coordinator, NoSuchJobError
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.state.api_keys import Client

__all__ = ["Caller", "Client", "CoordinatorDep", "OwnJob", "caller", "operator_only", "sees"]

# Only for the OpenAPI document: `admission` checks the key before a route runs.
_BEARER = HTTPBearer(
    scheme_name="key", description="The operator's key, or one from `POST /keys`.", auto_error=False
)


async def caller(request: Request, _: Annotated[object, Security(_BEARER)]) -> Client:
    client: Client = request.state.client
    return client


async def _coordinator(request: Request) -> Coordinator:
    coordinator: Coordinator = request.app.state.coordinator
    return coordinator


Caller = Annotated[Client, Depends(caller)]
CoordinatorDep = Annotated[Coordinator, Depends(_coordinator)]


async def operator_only(client: Caller) -> None:
    if not client.is_operator:
        raise ApiError(403, "Not allowed", "This needs the operator's key.")


def sees(client: Client, owner: str) -> bool:
    return client.is_operator or owner == client.id


async def _own_job(
    job_id: Annotated[str, Path(description="The job's `id`.")],
    client: Caller,
    coordinator: CoordinatorDep,
) -> Job:
    job = await coordinator.job(job_id)
    if not sees(client, job.owner):
        raise NoSuchJobError(job_id)
    return job


OwnJob = Annotated[Job, Depends(_own_job)]
