"""The service's nodes and its topology, as their heartbeats show them."""

import time
from dataclasses import dataclass

from flux.loading.document import FluxDocument
from flux.loading.document import Role as Kind
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.job_state import State, state_of
from fluxcrawl.service.nodes.bottleneck import Bottleneck, bottleneck
from fluxcrawl.service.nodes.heartbeats import Heartbeat
from fluxcrawl.service.nodes.rates import ComponentRates, NodeLoad, summed
from fluxcrawl.service.state.store import StateStore
from topology.groupings import Grouping


@dataclass(frozen=True)
class NodeInfo:
    """A node's last heartbeat, and what follows from its age."""

    beat: Heartbeat
    alive: bool
    leader: bool
    load: NodeLoad


@dataclass(frozen=True)
class ComponentInfo:
    """A spout or bolt, with its load summed over all nodes."""

    id: str
    kind: Kind
    class_name: str
    busy: float
    queued: int


@dataclass(frozen=True)
class EdgeInfo:
    """A stream between two components, with its rate summed over all nodes."""

    source: str
    target: str
    stream: str
    grouping: str
    per_s: float


@dataclass(frozen=True)
class TopologyInfo:
    """The graph that all jobs pass through, and what limits it."""

    components: list[ComponentInfo]
    edges: list[EdgeInfo]
    bottleneck: Bottleneck | None


def nodes(store: StateStore) -> list[NodeInfo]:
    """All nodes that have a heartbeat, newest first."""
    now, views = time.time(), []
    for _, beat in sorted(store.all(Heartbeat).items(), reverse=True):
        alive = now < beat.sent + beat.lasts_s
        views.append(
            NodeInfo(beat, alive, alive and beat.claims_lead, beat.load if alive else NodeLoad())
        )
    return views


def topology(store: StateStore, document: FluxDocument) -> TopologyInfo:
    flow = summed(node.beat.flow for node in nodes(store) if node.alive)
    parts = {name: flow.parts.get(name, ComponentRates()) for name in document.members}
    components = [
        ComponentInfo(
            name,
            document.members[name].role,
            document.members[name].definition.class_name,
            round(max(part.working_share, part.used_share), 3),
            int(part.queued + part.unwritten),
        )
        for name, part in parts.items()
    ]
    edges = [
        EdgeInfo(
            stream.source,
            stream.target,
            stream.stream_id,
            str(Grouping(stream.grouping, stream.fields)),
            round(parts[stream.source].emitted.get(stream.stream_id, 0), 1),
        )
        for stream in document.streams
    ]
    has_jobs = any(state_of(store, job) is State.RUNNING for job in store.all(Job).values())
    return TopologyInfo(components, edges, bottleneck(flow, has_jobs=has_jobs))


def live_workers(store: StateStore) -> list[str]:
    """The ids of the nodes that are alive and have the role of a worker."""
    return [node.beat.id for node in nodes(store) if node.alive and "worker" in node.beat.roles]
