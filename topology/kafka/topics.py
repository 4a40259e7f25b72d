"""The names and sizes of a topology's topics."""

import re
import zlib
from collections.abc import Sequence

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
        self._inboxes = topology.settings.kafka.partitions
        self.partitions = {self.control: 1, self.acks: self._inboxes, self.dead_letters: 1}
        self.partitions |= dict.fromkeys(map(self.of, topology.edges), self._inboxes)

    def of(self, edge: Edge) -> str:
        return ".".join([self.group, *map(_safe, (edge.source, edge.stream, edge.target))])

    def reader_group(self, worker: str) -> str:
        return f"{self.group}.reader-{worker}"

    def free_inbox(self, taken: Sequence[int], turn: int) -> int:
        """One of the least read partitions. Workers may share one: a record names its receiver."""
        fewest = min(map(taken.count, range(self._inboxes)))
        free = [inbox for inbox in range(self._inboxes) if taken.count(inbox) == fewest]
        return free[turn % len(free)]
