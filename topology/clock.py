"""The time that all waits are measured by: Unix seconds that never jump.

It is the system's time at the start of a run, plus what a monotonic clock has counted since. So
setting the system's clock neither stalls a crawl nor cuts a pause short. Dates that people or other
programs read, such as those of HTTP and WARC, go by the system's time: see `to_system`.
"""

import functools
import sys
import time

# The count must go on while a laptop sleeps. That of `time.monotonic` does so only on Windows.
if sys.platform == "linux":
    _uptime = functools.partial(time.clock_gettime, time.CLOCK_BOOTTIME)
elif sys.platform == "darwin":
    _uptime = functools.partial(time.clock_gettime, time.CLOCK_MONOTONIC)
else:
    _uptime = time.monotonic

_LEAST_STEP_S = 1.0

_epoch = time.time() - _uptime()


def now() -> float:
    return _epoch + _uptime()


def epoch() -> float:
    """The offset from the machine's uptime to `now`. Processes that share it agree on the time."""
    return _epoch


def set_epoch(shared: float) -> None:
    """Adopt another process's `epoch`. Call it only while nothing here is waiting for a time."""
    global _epoch  # noqa: PLW0603
    _epoch = shared


def skew() -> float:
    """How far the system's clock has been set forward during this run. Usually it is 0."""
    ahead_s = time.time() - now()
    return ahead_s if abs(ahead_s) >= _LEAST_STEP_S else 0.0


def to_system(moment: float) -> float:
    """Convert a time by `now` to the same moment on the system's clock."""
    return moment + skew()


def from_system(moment: float) -> float:
    return moment - skew()
