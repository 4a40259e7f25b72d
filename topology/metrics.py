"""Metrics that cost one dictionary update, so that they can always be on.

Each process counts for itself. A runtime sums the snapshots and serves them to Prometheus.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

Labels = tuple[str, ...]
SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


@dataclass
class Family:
    """One metric's values. A histogram's last label is a bucket's index, or `sum`."""

    kind: Literal["counter", "gauge", "histogram"]
    doc: str
    labels: Labels
    buckets: tuple[float, ...] = ()
    values: defaultdict[Labels, float] = field(default_factory=lambda: defaultdict(float))


Snapshot = dict[str, Family]
REGISTRY: Snapshot = {}
_SHARED: set[str] = set()


class _Metric:
    def __init__(self, name: str, family: Family) -> None:
        self.name = name
        self.values = REGISTRY.setdefault(name, family).values
        """The values by labels. The engine adds to it directly where a call per tuple is too slow.
        """
        if not family.labels and family.kind != "histogram":
            self.values[()] += 0  # So that a dashboard shows zero, not "no data".

    def values_in(self, snapshot: Snapshot) -> dict[Labels, float]:
        return dict(snapshot[self.name].values) if self.name in snapshot else {}


class Counter(_Metric):
    def __init__(self, name: str, doc: str, *labels: str) -> None:
        super().__init__(name, Family("counter", doc, labels))

    def inc(self, *labels: str, by: float = 1) -> None:
        self.values[labels] += by


class Gauge(_Metric):
    def __init__(self, name: str, doc: str, *labels: str) -> None:
        super().__init__(name, Family("gauge", doc, labels))

    def set(self, value: float, *labels: str) -> None:
        self.values[labels] = value

    def inc(self, *labels: str, by: float = 1) -> None:
        self.values[labels] += by


class Histogram(_Metric):
    def __init__(
        self, name: str, doc: str, *labels: str, buckets: tuple[float, ...] = SECONDS
    ) -> None:
        super().__init__(name, Family("histogram", doc, labels, buckets))
        self._buckets = buckets

    def observe(self, value: float, *labels: str) -> None:
        self.values[*labels, str(bisect_left(self._buckets, value))] += 1
        self.values[*labels, "sum"] += value


def share(gauge: Gauge) -> Gauge:
    """Let each worker know this gauge's sum over all machines. See `Supervisor.cluster_metrics`."""
    _SHARED.add(gauge.name)
    return gauge


def shared_figures() -> list[tuple[str, Labels, float]]:
    return [(name, *entry) for name in sorted(_SHARED) for entry in REGISTRY[name].values.items()]


def of_figures(figures: Iterable[tuple[str, Labels, float]]) -> Snapshot:
    snapshot: Snapshot = {}
    for name, labels, value in figures:
        snapshot.setdefault(name, Family("gauge", "", ())).values[labels] = value
    return snapshot


def total(snapshots: Iterable[Snapshot]) -> Snapshot:
    summed: Snapshot = {}
    for snapshot in snapshots:
        for name, family in snapshot.items():
            if name not in summed:
                summed[name] = Family(family.kind, family.doc, family.labels, family.buckets)
            for labels, value in list(family.values.items()):
                summed[name].values[labels] += value
    return summed
