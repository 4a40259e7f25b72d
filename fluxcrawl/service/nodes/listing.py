"""The service's nodes and its topology, as their heartbeats show them."""

import time
from dataclasses import dataclass

from flux.loading.document import FluxDocument
from flux.loading.document import Role as Kind
from fluxcrawl.service.jobs.job import Job, State, state_of
from fluxcrawl.service.nodes.bottleneck import Bottleneck, bottleneck
from fluxcrawl.service.nodes.heartbeats import Heartbeat
from fluxcrawl.service.nodes.rates import Load, Part, summed
from fluxcrawl.service.state.store import Board
from topology.groupings import Grouping


@dataclass(frozen=True)
class NodeView:
    beat: Heartbeat
    alive: bool
    leader: bool
    load: Load


@dataclass(frozen=True)
class ComponentView:
    id: str
    kind: Kind
    class_name: str
    busy: float
    queued: int


@dataclass(frozen=True)
class EdgeView:
    source: str
    target: str
    stream: str
    grouping: str
    per_s: float


@dataclass(frozen=True)
class TopologyView:
    components: list[ComponentView]
    edges: list[EdgeView]
    bottleneck: Bottleneck | None


def nodes(board: Board) -> list[NodeView]:
    """Newest first."""
    now, views = time.time(), []
    for _, beat in sorted(board.all(Heartbeat).items(), reverse=True):
        alive = now < beat.sent + beat.lasts_s
        views.append(
            NodeView(beat, alive, alive and beat.claims_lead, beat.load if alive else Load())
        )
    return views


def topology(board: Board, document: FluxDocument) -> TopologyView:
    flow = summed(node.beat.flow for node in nodes(board) if node.alive)
    parts = {name: flow.parts.get(name, Part()) for name in document.members}
    components = [
        ComponentView(
            name,
            document.members[name].role,
            document.members[name].definition.class_name,
            round(max(part.working_share, part.used_share), 3),
            int(part.queued + part.unwritten),
        )
        for name, part in parts.items()
    ]
    edges = [
        EdgeView(
            stream.source,
            stream.target,
            stream.stream_id,
            str(Grouping(stream.grouping, stream.fields)),
            round(parts[stream.source].emitted.get(stream.stream_id, 0), 1),
        )
        for stream in document.streams
    ]
    has_jobs = any(state_of(board, job) is State.RUNNING for job in board.all(Job).values())
    return TopologyView(components, edges, bottleneck(flow, has_jobs=has_jobs))
