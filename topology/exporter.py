"""Serves metric snapshots to Prometheus."""

import contextlib
import itertools
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from topology.metrics import Family, Snapshot
from topology.settings import split_address


class _SnapshotCollector(Collector):
    def __init__(self, source: Callable[[], Snapshot]) -> None:
        self._source = source

    def collect(self) -> Iterator[Metric]:
        for name, family in sorted(self._source().items()):
            if family.kind == "histogram":
                yield _histogram(name, family)
                continue
            kind = CounterMetricFamily if family.kind == "counter" else GaugeMetricFamily
            metric = kind(name, family.doc, labels=family.labels)
            for labels, value in family.values.items():
                metric.add_metric(labels, value)
            yield metric


def _histogram(name: str, family: Family) -> Metric:
    metric = HistogramMetricFamily(name, family.doc, labels=family.labels)
    bounds = [*(str(float(bound)) for bound in family.buckets), "+Inf"]
    for labels in {key[:-1] for key in family.values}:
        counts = (family.values.get((*labels, str(index)), 0) for index in range(len(bounds)))
        buckets = list(zip(bounds, itertools.accumulate(counts), strict=True))
        metric.add_metric(labels, buckets, family.values.get((*labels, "sum"), 0))
    return metric


@contextlib.contextmanager
def serve_metrics(address: str, source: Callable[[], Snapshot]) -> Iterator[None]:
    """Raises OSError if the address cannot be bound."""
    registry = CollectorRegistry()
    registry.register(_SnapshotCollector(source))
    host, port = split_address(address)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        reason = f"cannot serve metrics at {address}: {error.strerror}. Change metrics.address."
        raise OSError(reason) from error
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
