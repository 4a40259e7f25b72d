"""How many of a host's URLs the spout takes from the frontier at once.

It should be enough to keep the host busy, and too few to wait long in the fetcher.
"""

import math
from collections import OrderedDict, deque
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from topology.lru import LruCache
from topology.settings import Settings, setting

K = TypeVar("K", bound=Hashable)

# How much longer than its host's quickest a URL may take before it counts as having queued.
GROW_BELOW_S = 0.5
SHRINK_ABOVE_S = 2.0
# Long enough for a Java frontier, which serves a queue every other second.
FAST_FOR_S = 3.0
MAX_QUEUES = 10_000
MAX_TOP_UPS = 32
# Among more queues than this, a host's connection is closed before its next turn comes. So a turn
# is stretched to a visit of several URLs, which share one handshake.
MANY_QUEUES, VISIT_URLS = 256, 8


class QueueWindowSettings(Settings):
    max_queues: int = setting(
        "urlfrontier.max.buckets", 10, "Queues in one request to the frontier.", minimum=1
    )
    per_queue: int = setting(
        "urlfrontier.max.urls.per.bucket", 10, "URLs in flight from one queue.", minimum=1
    )
    per_fast_queue: int = setting(
        "urlfrontier.max.urls.per.fast.bucket",
        0,
        "Lets that number grow to this for a queue whose URLs finish without waiting. "
        "It has no effect when `urlfrontier.max.urls.per.bucket` is 1.",
        minimum=0,
    )


@dataclass(slots=True)
class _Window:
    """How many of one queue's URLs may be in flight, and how many are."""

    size: float
    in_flight: int = 0
    visited: int = 0
    quickest_s: float = math.inf


class QueueWindows(Generic[K]):
    """A window for each frontier queue, which grows and shrinks by latency as in TCP Vegas."""

    def __init__(self, settings: QueueWindowSettings) -> None:
        self._base = settings.per_queue
        self._largest = max(self._base, settings.per_fast_queue if self._base > 1 else 0)
        self._fast: OrderedDict[K, float] = OrderedDict()
        self._windows = LruCache[K, _Window](MAX_QUEUES, lambda queue: self._fast.pop(queue, None))
        self._visiting: deque[K] = deque(maxlen=MAX_QUEUES)

    def taken(self, queue: K) -> None:
        window = self._windows.use(queue) or self._windows.put(queue, _Window(self._base))
        window.in_flight += 1
        window.visited += 1

    def ended(self, queue: K, took_s: float | None, now: float) -> None:
        """Note a finished URL. `took_s` is None if it was not fetched, which shrinks the window."""
        window = self._windows.get(queue)
        if window is None:
            return
        window.in_flight = max(window.in_flight - 1, 0)
        window.quickest_s = min(window.quickest_s, took_s or math.inf)
        queued_s = math.inf if took_s is None else took_s - window.quickest_s
        if queued_s < GROW_BELOW_S:
            window.size = min(window.size + 1, self._largest)
        elif queued_s > SHRINK_ABOVE_S:
            window.size = max(window.size - 0.5, self._base)
        if window.size >= min(2 * self._base, self._largest) > self._base:
            self._fast[queue] = now + FAST_FOR_S
        else:
            self._fast.pop(queue, None)
        if not window.in_flight and len(self._windows) > MANY_QUEUES:
            if took_s is not None and window.visited < VISIT_URLS:
                self._visiting.append(queue)
            else:
                window.visited = 0

    def next_visit(self) -> K | None:
        """A queue that has just run out of URLs, and is to be served again ahead of its turn."""
        return self._visiting.popleft() if self._visiting else None

    def top_ups(self, now: float) -> list[tuple[K, int]]:
        """The fast queues that are running low, each with the size of its window."""
        wanted = []
        for queue, until in list(self._fast.items()):
            window = self._windows[queue]
            if now > until and not window.in_flight:
                del self._fast[queue]
            elif window.in_flight <= window.size * 0.75:
                wanted.append((queue, int(window.size)))
                self._fast.move_to_end(queue)
                if len(wanted) == MAX_TOP_UPS:
                    break
        return wanted
