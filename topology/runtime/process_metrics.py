"""A worker process's own CPU time and memory, as metrics."""

import contextlib
import mmap
import time
from pathlib import Path

from topology.metrics import Counter, Gauge

CPU = Counter("fluxcrawl_worker_cpu_seconds_total", "CPU time of the worker processes.")
MEMORY = Gauge("fluxcrawl_worker_memory_bytes", "Resident memory, on Linux.", "worker")


class ProcessUsage:
    """Measures this process at most twice a second."""

    def __init__(self, worker: str) -> None:
        self._worker = worker
        self.memory_bytes = 0
        self._cpu_s = self._next = 0.0

    def measure(self, now: float) -> None:
        if now < self._next:
            return
        self._next = now + 0.5
        before, self._cpu_s = self._cpu_s, time.process_time()
        CPU.inc(by=self._cpu_s - before)
        self.memory_bytes = resident_bytes()
        if self.memory_bytes:
            MEMORY.set(self.memory_bytes, self._worker)


def resident_bytes(pid: int | str = "self") -> int:
    """The resident memory of a process. It is 0 except on Linux."""
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * mmap.PAGESIZE
    return 0
