"""The time that all waits are measured by: Unix seconds that never jump.

It is the system's time at the start of a run, plus what a monotonic clock has counted since. So
setting the system's clock neither stalls a crawl nor cuts a pause short.
"""

import time

_epoch = time.time() - time.monotonic()


def now() -> float:
    return _epoch + time.monotonic()
