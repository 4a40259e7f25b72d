"""Serves metric snapshots to Prometheus, and health checks."""

import contextlib
import itertools
import json
import socket
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from topology.metrics import Family, Snapshot
from topology.runtime.disk_metrics import measure_disks
from topology.settings import split_address

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


class _SnapshotCollector(Collector):
    def __init__(self, source: Callable[[], Snapshot]) -> None:
        self._source = source

    def collect(self) -> Iterator[Metric]:
        measure_disks()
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


class _Server(ThreadingHTTPServer):
    registry: CollectorRegistry
    ready: Callable[[], bool]
    targets: Callable[[], object] | None


class _Server6(_Server):
    address_family = socket.AF_INET6


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        kind = "text/plain; charset=utf-8"
        match self.path.partition("?")[0]:
            case "/metrics":
                code, body, kind = 200, generate_latest(self.server.registry), _TEXT_FORMAT
            case "/healthz":
                code, body = 200, b"ok\n"
            case "/readyz":
                code, body = (200, b"ready\n") if self.server.ready() else (503, b"not ready\n")
            case "/targets" if self.server.targets:
                # Prometheus keeps its last list after an error, but not after an empty one.
                targets, kind = self.server.targets(), "application/json"
                code, body = 503 if targets is None else 200, json.dumps(targets).encode()
            case _:
                code, body = 404, b"Try /metrics, /healthz or /readyz.\n"
        self.send_response(code)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def serve_metrics(
    address: str,
    source: Callable[[], Snapshot],
    ready: Callable[[], bool] = lambda: True,
    targets: Callable[[], object] | None = None,
) -> Iterator[None]:
    """Raises OSError if the address cannot be bound. `targets` lists others to scrape."""
    host, port = split_address(address)
    try:
        server = (_Server6 if ":" in host else _Server)((host, port), _Handler)
    except OSError as error:
        reason = f"cannot serve metrics at {address}: {error.strerror}. Change metrics.address."
        raise OSError(reason) from error
    server.registry, server.ready, server.targets = CollectorRegistry(), ready, targets
    server.registry.register(_SnapshotCollector(source))
    threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
    with server:
        try:
            yield
        finally:
            server.shutdown()
