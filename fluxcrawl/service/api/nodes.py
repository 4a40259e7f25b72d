"""The routes of nodes and of the topology."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Depends, Path
from pydantic import BaseModel, Field

from fluxcrawl.service.api.access import CoordinatorDep, operator_only
from fluxcrawl.service.api.paging import (
    DEFAULT_LIMIT,
    Cursor,
    Limit,
    ListPage,
    as_datetime,
    newest_first,
)
from fluxcrawl.service.api.problems import ApiError, error_responses
from fluxcrawl.service.nodes import listing
from fluxcrawl.service.nodes.heartbeats import Role

router = APIRouter(tags=["Nodes"])
_OPERATOR_ONLY = [Depends(operator_only)]


class LoadView(BaseModel):
    processes: int = Field(description="Worker processes.")
    cpu: float = Field(description="Cores in use.")
    memory_bytes: int
    pages_per_s: float
    in_flight: int = Field(description="Requests.")


class NodeView(BaseModel):
    id: str = Field(description="New at each start.")
    host: str
    roles: list[Role]
    started_at: datetime
    heartbeat_at: datetime
    alive: bool
    leader: bool = Field(description="Whether it is the coordinator that sends notifications.")
    load: LoadView


class ComponentView(BaseModel):
    id: str
    kind: Literal["spout", "bolt"]
    class_name: str = Field(serialization_alias="class")
    busy: float = Field(description="From 0 to 1: the share of its time, or of its limit, in use.")
    queued: int


class EdgeView(BaseModel):
    source: str = Field(serialization_alias="from")
    target: str = Field(serialization_alias="to")
    stream: str
    grouping: str
    per_s: float = Field(description="Tuples a second.")


class BottleneckView(BaseModel):
    component: str | None = Field(description="Null if there is no work, or no worker.")
    reason: str


class TopologyView(BaseModel):
    components: list[ComponentView]
    edges: list[EdgeView]
    bottleneck: BottleneckView | None


@router.get("/nodes", dependencies=_OPERATOR_ONLY, responses=error_responses(403))
async def list_nodes(
    coordinator: CoordinatorDep, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = ""
) -> ListPage[NodeView]:
    """Each `fluxcrawl serve`, newest first. A dead one stays an hour. For the operator."""
    await coordinator.store.sync()
    page, more = newest_first(
        listing.nodes(coordinator.store), lambda node: node.beat.id, limit, cursor
    )
    return ListPage(items=[_shown(node) for node in page], next=more)


@router.get("/nodes/{node_id}", dependencies=_OPERATOR_ONLY, responses=error_responses(403, 404))
async def show_node(
    node_id: Annotated[str, Path(description="The node's `id`.")], coordinator: CoordinatorDep
) -> NodeView:
    """One node's roles, heartbeat and load. For the operator."""
    await coordinator.store.sync()
    for node in listing.nodes(coordinator.store):
        if node.beat.id == node_id:
            return _shown(node)
    raise ApiError(404, "No such node", "No node has this id. One that was stopped is not kept.")


@router.get("/topology")
async def show_topology(coordinator: CoordinatorDep) -> TopologyView:
    """The graph that all jobs pass through, its rates of the last seconds, and what limits them."""
    await coordinator.store.sync()
    return TopologyView(**asdict(listing.topology(coordinator.store, coordinator.document)))


def _shown(node: listing.NodeInfo) -> NodeView:
    beat = node.beat
    return NodeView(
        id=beat.id,
        host=beat.host,
        roles=beat.roles,
        started_at=as_datetime(beat.started),
        heartbeat_at=as_datetime(beat.sent),
        alive=node.alive,
        leader=node.leader,
        load=LoadView(**msgspec.structs.asdict(node.load)),
    )
