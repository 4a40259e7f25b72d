"""The routes by which the operator keeps all jobs away from a host."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, ConfigDict, Field

from crawlkit.urls import normalize, queue_key
from fluxcrawl.service.api.access import CoordinatorDep, operator_only
from fluxcrawl.service.api.paging import DEFAULT_LIMIT, Cursor, Limit, ListPage, as_datetime, sliced
from fluxcrawl.service.api.problems import ApiError, error_responses
from fluxcrawl.service.jobs.coordinator import Coordinator
from frontier_client.interface import OperatorBlock
from topology import clock

router = APIRouter(
    prefix="/blocks",
    tags=["Blocks"],
    dependencies=[Depends(operator_only)],
    responses=error_responses(403),
)
LONGEST_S = 10 * 365 * 86_400
_HOST = "A host, or a URL on it. Where queues are by domain, the whole domain is meant."


class BlockRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    host: str = Field(min_length=1, max_length=2000, description=_HOST, examples=["example.com"])
    seconds: float = Field(LONGEST_S, ge=1, le=LONGEST_S, description="Unset, it is ten years.")


class BlockView(BaseModel):
    host: str
    until: datetime


@router.get("")
async def list_blocks(
    coordinator: CoordinatorDep, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = ""
) -> ListPage[BlockView]:
    """The hosts that are blocked for all jobs. For the operator only."""
    blocks = sorted(await coordinator.frontier.operator_blocks(), key=lambda block: block.key)
    return sliced([_view(block) for block in blocks if block.crawl_id is None], limit, cursor)


@router.post("", status_code=201, responses=error_responses(409))
async def block_host(wanted: BlockRequest, coordinator: CoordinatorDep) -> BlockView:
    """No job, old or new, sends this host a request. Its URLs wait. For the operator only."""
    return _view(await _set(coordinator, wanted.host, clock.now() + wanted.seconds))


@router.delete("", status_code=204, responses=error_responses(409))
async def unblock_host(
    host: Annotated[str, Query(min_length=1, description=_HOST)], coordinator: CoordinatorDep
) -> None:
    """Lift a block. A job that has ended meanwhile needs `/start`. For the operator only."""
    await _set(coordinator, host, 0)


async def _set(coordinator: Coordinator, host: str, until: float) -> OperatorBlock:
    host = host.strip()
    url = normalize(host if "://" in host else f"http://{host}")
    key = url and queue_key(url, coordinator.mode)
    if not key or "*" in key:
        raise ApiError(422, "Invalid request", "Give one host, such as example.com.", field="host")
    block = OperatorBlock(key, None, until)
    if not await coordinator.frontier.set_operator_block(block):
        detail = "This frontier server keeps no operator's blocks. fluxcrawl's own does."
        raise ApiError(409, "Not possible with this frontier", detail)
    return block


def _view(block: OperatorBlock) -> BlockView:
    return BlockView(host=block.key, until=as_datetime(clock.to_system(block.until)))
