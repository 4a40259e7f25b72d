"""Tells a tuple that gets its worker killed for memory from kills that hit at random.

Both arrive as SIGKILL. One kill therefore blames nothing. It takes several during the same tuple,
or several for memory while that tuple is alone in the topology.
"""

import contextlib
import math
from collections import Counter, deque
from pathlib import Path

from topology.runtime.process_metrics import resident_bytes

KILLS_TO_BLAME = 3
MEMORY_KILLS_TO_ISOLATE, WITHIN_S = 2, 600.0
SUDDEN_GROWTH_BYTES, GROWN_WITHIN_S = 100_000_000, 30.0
MAX_SUSPECTS = 1000


class KillHistory:
    """Counts the kills during each message, and decides when one is to blame."""

    def __init__(self, isolation_s: float) -> None:
        self._isolation_s = isolation_s
        self._isolated_until = -math.inf
        self._memory_kills: deque[float] = deque(maxlen=MEMORY_KILLS_TO_ISOLATE)
        self._kills_during = Counter[int]()

    def note(self, running: int, last: int, *, for_memory: bool, now: float) -> int:
        """Record a kill, and return the origin of the message to blame, or 0.

        `running` is the origin of the tree that was running, if any, and `last` that of the last
        one that ran.
        """
        suspect = running or (last if for_memory and self.isolates(now) else 0)
        if for_memory:
            self._memory_kills.append(now)
            is_full = len(self._memory_kills) == MEMORY_KILLS_TO_ISOLATE
            if is_full and now - self._memory_kills[0] < WITHIN_S:
                self._isolated_until = now + self._isolation_s
        if not suspect:
            return 0
        if len(self._kills_during) > MAX_SUSPECTS:
            self._kills_during.clear()
        self._kills_during[suspect] += 1
        return suspect if self._kills_during[suspect] >= KILLS_TO_BLAME else 0

    def isolates(self, now: float) -> bool:
        """Whether trees are to run one at a time, so that the next kill shows its cause."""
        return now < self._isolated_until


class MemoryMonitor:
    """Looks for signs that a worker's death was for memory. It finds them only on Linux."""

    def __init__(self) -> None:
        self._oom_kills = _oom_kills()
        self._samples: dict[int, deque[tuple[float, int]]] = {}

    def sample(self, pid: int, now: float) -> None:
        samples = self._samples.setdefault(pid, deque())
        if (not samples or now > samples[-1][0] + 0.05) and (size := resident_bytes(pid)):
            samples.append((now, size))
            while samples[0][0] < now - GROWN_WITHIN_S:
                samples.popleft()

    def explains_death(self, pid: int) -> bool:
        before, self._oom_kills = self._oom_kills, _oom_kills()
        sizes = [size for _, size in self._samples.pop(pid, ())] or [0]
        return self._oom_kills > before or sizes[-1] - min(sizes) > SUDDEN_GROWTH_BYTES


def _oom_kills() -> int:
    """How many processes the kernel has killed for memory, also for a container's limit."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/vmstat").read_text().splitlines():
            if line.startswith("oom_kill "):
                return int(line.split()[1])
    return 0
