"""The CPU time and the summed memory of several processes, sampled while they run."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import psutil

INTERVAL_S = 0.1


class Sample(NamedTuple):
    at: float  # Seconds since the epoch, to compare with a server's log.
    cpu_s: float
    rss_mb: float


class Footprint:
    def __init__(self) -> None:
        self.samples = [Sample(time.time(), 0, 0)]

    def cpu_s(self, until: float) -> float:
        return next(sample.cpu_s for sample in reversed(self.samples) if sample.at <= until)

    def peak_rss_mb(self, until: float) -> float:
        return max(sample.rss_mb for sample in self.samples if sample.at <= until)

    def add(self, processes: Iterable[psutil.Process]) -> None:
        cpu_s, rss = 0.0, 0
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                cpu_s += sum(process.cpu_times()[:4])
                rss += process.memory_info().rss
        self.samples.append(Sample(time.time(), cpu_s, rss / 1e6))


@contextlib.contextmanager
def sampling(processes: Callable[[], Iterable[psutil.Process]]) -> Iterator[Footprint]:
    footprint, done = Footprint(), threading.Event()

    def sample() -> None:
        while not done.wait(INTERVAL_S):
            with contextlib.suppress(psutil.NoSuchProcess):
                footprint.add(processes())

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield footprint
    finally:
        done.set()
        sampler.join()
