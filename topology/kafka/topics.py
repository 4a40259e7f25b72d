"""The names and sizes of a topology's topics."""

import re
import zlib

from topology.graph import Edge, Topology
from topology.metrics import Gauge

LAG = Gauge("fluxcrawl_kafka_lag_records", "Records that wait to be read.", "topic")


def _safe(name: str) -> str:
    """Kafka allows few characters, and a dot separates our parts."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "-", name)[:48]
    return safe if safe == name else f"{safe}-{zlib.crc32(name.encode()):08x}"


class Topics:
    """A topology has one topic for each edge, and one each for control, acks and dead letters."""

    def __init__(self, topology: Topology) -> None:
        self.group = f"fluxcrawl.{_safe(topology.name)}"
        self.control = f"{self.group}.control"
        self.acks = f"{self.group}.acks"
        self.dead_letters = f"{self.group}.dead-letters"
        self.partitions = {
            self.control: 1,
            self.acks: topology.settings.kafka.partitions,
            self.dead_letters: 1,
        }
        for edge in topology.edges:
            self.partitions[self.of(edge)] = topology.tasks(topology.node(edge.target))

    def of(self, edge: Edge) -> str:
        return ".".join([self.group, *map(_safe, (edge.source, edge.stream, edge.target))])

    def ack_partition(self, worker: str) -> int:
        """The partition for a worker's acks. Two may share one, as a record names its receiver."""
        return zlib.crc32(worker.encode()) % self.partitions[self.acks]
