"""Turns a node's metrics into the rates and levels that its heartbeat carries."""

import time
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from bolts.fetch_client import FetcherSettings
from bolts.fetcher import ACTIVE, WAITING, FetcherBolt
from bolts.status_updater import FINISHED
from frontier_client.grpc.health import UP
from spouts.frontier import FRONTIER_URLS
from topology import Spout
from topology.batching import BACKLOG
from topology.graph import Topology
from topology.kafka.topics import LAG, Topics
from topology.metrics import Counter, Gauge, Labels, Snapshot
from topology.runtime.bolt_tasks import BUSY
from topology.runtime.process_metrics import CPU, MEMORY, resident_bytes
from topology.runtime.routing import EMITTED
from topology.runtime.spout_task import PENDING
from topology.runtime.worker import QUEUED


class NodeLoad(msgspec.Struct, frozen=True):
    """The resources that one node uses, and its throughput."""

    processes: int = 0
    """Worker processes."""
    cpu: float = 0
    """Cores in use."""
    memory_bytes: int = 0
    pages_per_s: float = 0
    in_flight: int = 0


class ComponentRates(msgspec.Struct, omit_defaults=True):
    """One component's figures, on one node or summed over all."""

    tasks: float = 0
    working: float = 0
    """Seconds in its own method, each second."""
    queued: float = 0
    unwritten: float = 0
    """Items in full batches that wait for their turn."""
    lag: float = 0
    """Kafka records that wait for it."""
    used: float = 0
    """A fetcher's requests in flight, or a spout's pending trees."""
    limit: float = 0
    """The most that `used` may be."""
    emitted: dict[str, float] = {}
    """Tuples a second, by stream."""

    @property
    def working_share(self) -> float:
        return min(self.working / self.tasks, 1) if self.tasks else 0

    @property
    def used_share(self) -> float:
        return min(self.used / self.limit, 1) if self.limit else 0


class TopologyRates(msgspec.Struct, frozen=True):
    """The figures of all components, by their ids, on one node or summed over all."""

    parts: dict[str, ComponentRates] = {}
    fetcher: str = ""
    spout: str = ""
    processes: int = 0
    cpu: float = 0
    """Of the worker processes alone."""
    scheduled: float = 0
    frontier_down: bool = False


def summed(flows: Iterable[TopologyRates]) -> TopologyRates:
    flows, parts = list(flows), defaultdict[str, ComponentRates](ComponentRates)
    for name, part in (item for flow in flows for item in flow.parts.items()):
        total = parts[name]
        for field in set(ComponentRates.__struct_fields__) - {"emitted"}:
            setattr(total, field, getattr(total, field) + getattr(part, field))
        for stream, per_s in part.emitted.items():
            total.emitted[stream] = total.emitted.get(stream, 0) + per_s
    return TopologyRates(
        dict(parts),
        max((flow.fetcher for flow in flows), default=""),
        max((flow.spout for flow in flows), default=""),
        sum(flow.processes for flow in flows),
        sum(flow.cpu for flow in flows),
        sum(flow.scheduled for flow in flows),
        any(flow.frontier_down for flow in flows),
    )


class RateMeter:
    """Computes a node's rates from the differences between snapshots of its metrics."""

    def __init__(self, topology: Topology, processes: int) -> None:
        """`topology` is as the flux file has it, before `worker.wiring` wraps its components."""
        self._topology, self._processes = topology, processes
        self._threads = FetcherSettings.read(topology.config).threads
        self._fetcher, self._spout = (
            next((node.id for node in topology.nodes if isinstance(node.sample, kind)), "")
            for kind in (FetcherBolt, Spout)
        )
        topics = Topics(topology)
        self._readers = {topics.of(edge): edge.target for edge in topology.edges}
        self._before: Snapshot = {}
        self._then, self._own_cpu_s = time.monotonic(), time.process_time()

    def read(self, snapshot: Snapshot, now: float) -> tuple[NodeLoad, TopologyRates]:
        """Rates are those since the last call."""
        before, period_s = self._before, max(now - self._then, 0.5)
        own_cpu_s, self._own_cpu_s = self._own_cpu_s, time.process_time()
        self._before, self._then = snapshot, now

        def rates(counter: Counter) -> dict[Labels, float]:
            old, new = counter.values_in(before), counter.values_in(snapshot)
            return {
                key: round((total - old.get(key, 0)) / period_s, 4) for key, total in new.items()
            }

        def level(gauge: Gauge) -> float:
            return sum(gauge.values_in(snapshot).values())

        parts = defaultdict[str, ComponentRates](ComponentRates)
        for (name,), count in QUEUED.values_in(snapshot).items():
            parts[name].queued, parts[name].tasks = count, self._tasks(name)
        for (name,), share in rates(BUSY).items():
            parts[name].working = share
        for (name, stream), per_s in rates(EMITTED).items():
            parts[name].emitted[stream] = per_s
        for (name,), count in BACKLOG.values_in(snapshot).items():
            parts[name].unwritten = count
        for (topic,), count in LAG.values_in(snapshot).items():
            parts[self._readers.get(topic, "")].lag += count
        if pending := level(PENDING):  # Only then is it sure that the spout is on this node.
            parts[self._spout].used = pending
            parts[self._spout].limit = self._topology.settings.max_pending
        if fetcher := parts.get(self._fetcher):
            fetcher.used, fetcher.limit = level(ACTIVE), self._threads * fetcher.tasks
            fetcher.queued += level(WAITING)

        cpu, urls = sum(rates(CPU).values()), FRONTIER_URLS.values_in(snapshot)
        load = NodeLoad(
            self._processes,
            round(cpu + (self._own_cpu_s - own_cpu_s) / period_s, 2),
            int(level(MEMORY)) + resident_bytes(),
            round(sum(rates(FINISHED).values()), 1),
            int(level(ACTIVE)),
        )
        scheduled = sum(count for (_, state), count in urls.items() if state == "scheduled")
        down = 0 in UP.values_in(snapshot).values()
        names = self._fetcher, self._spout
        return load, TopologyRates(dict(parts), *names, self._processes, cpu, scheduled, down)

    def _tasks(self, name: str) -> int:
        """How many of a component's tasks can work at the same time on this node."""
        node = self._topology.node(name)
        everywhere = self._topology.on_every_worker(node)
        return self._processes if everywhere else min(node.parallelism or 1, self._processes)
