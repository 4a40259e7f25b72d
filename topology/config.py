"""The engine's own settings."""

from collections.abc import Iterator

from topology.kafka.settings import KafkaSettings
from topology.settings import Problem, Settings, group, setting, split_address


class EngineSettings(Settings):
    workers: int = setting(
        "topology.workers",
        1,
        "Worker processes on this machine. `fluxcrawl crawl` starts one a core, up to 8.",
        minimum=1,
        maximum=64,
    )
    timeout_s: float = setting(
        "topology.message.timeout.secs",
        30.0,
        "Seconds a tuple tree may take before it fails.",
        minimum=0.1,
    )
    max_pending: int = setting(
        "topology.max.spout.pending",
        1000,
        "Unfinished tuple trees for each spout task.",
        minimum=1,
    )
    tick_s: float | None = setting(
        "topology.tick.tuple.freq.secs",
        None,
        "Seconds between calls of `tick`, for bolts that do not set their own `tick_s`.",
        minimum=0.001,
    )
    drain_s: float = setting(
        "topology.drain.secs",
        20.0,
        "Seconds that work in flight gets to finish after Ctrl-C or SIGTERM.",
        minimum=0,
    )
    memory_mb: int = setting(
        "topology.worker.max.memory.mb",
        2048,
        "Above this resident size a worker takes no new work and, if that does not help, the "
        "workers drain and restart. 0 is no cap. Linux only.",
        minimum=0,
    )
    metrics_address: str | None = setting(
        "metrics.address",
        None,
        "`HOST:PORT`, or a port on 127.0.0.1, for `/metrics`, `/healthz` and `/readyz`.",
    )
    kafka: KafkaSettings = group(KafkaSettings)

    def problems(self) -> Iterator[Problem]:
        if self.metrics_address is not None:
            try:
                split_address(self.metrics_address)
            except ValueError as error:
                yield Problem(f"metrics.address: {error}", key="metrics.address")
