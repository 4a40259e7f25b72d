"""One queue of waiting URLs for each host, and the choice of the host to request next.

A host is chosen only when its `HostPace` is ready. Where several fetch contexts have URLs for one
host, they take turns. This module does no I/O, and is told the time.
"""

import bisect
import heapq
import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from crawlkit.fetching.politeness import HostLimits, HostPace
from crawlkit.protocols.http.pool import KEEP_ALIVE_S
from topology.lru import LruCache

MAX_IDLE_HOSTS = 20_000
# A URL that was postponed may return this many seconds late, and still have its turn reserved.
RESERVED_FOR_S = 10.0
# No turn is reserved further ahead, or the waiting context would seem to have nothing left to do.
LONGEST_RESERVATION_S = 300.0
# Hosts whose connection is still open go first, except in one turn out of so many.
COLD_TURN = 8


@dataclass(slots=True)
class ContextSlot(HostLimits):
    """The delay and concurrency of one fetch context at one host. Most hosts have one slot."""

    asked_s: float = 0.0
    """The Crawl-delay in the robots.txt that this context has read."""
    floor_s: float = 0.0
    """The least delay that follows from the Crawl-delays that other contexts have read."""
    next_round: int = 0
    retry_at: float = 0.0
    served_at: float = 0.0

    @property
    def delay_s(self) -> float:
        return max(self.own_delay_s, self.floor_s)


class _Waiting(Protocol):
    slot: ContextSlot
    round: int


T = TypeVar("T", bound=_Waiting)


@dataclass(slots=True)
class Host(Generic[T]):
    """One host's pace, its waiting URLs, and the slots of the contexts that share it."""

    key: str
    pace: HostPace
    waiting: deque[T] = field(default_factory=deque)
    """The URLs are ordered in rounds, and each slot has one URL in a round."""
    slots: dict[Hashable, ContextSlot] = field(default_factory=dict)
    round: int = 0
    is_scheduled: bool = False
    _served: ContextSlot | None = None
    _reserved: ContextSlot | None = None
    _reserved_at: float = 0.0

    def place_for(self, slot: ContextSlot) -> int:
        """Return how many URLs would wait ahead of this slot's next one."""
        if len(self.slots) == 1:
            return len(self.waiting)
        own = max(slot.next_round, self.round)
        return bisect.bisect_right(self.waiting, own, key=lambda item: item.round)

    def join(self, item: T, place: int) -> None:
        item.round = max(item.slot.next_round, self.round)
        item.slot.next_round = item.round + 1
        self.waiting.insert(place, item)
        self.release(item.slot)

    def must_yield(self, slot: ContextSlot, now: float) -> bool:
        """Whether the next turn is reserved for a slot with another delay and a longer wait."""
        rival = self._reserved
        if rival is None or now > self._reserved_at + RESERVED_FOR_S:
            return False
        return rival.delay_s != slot.delay_s and rival.served_at <= slot.served_at

    def serve(self, slot: ContextSlot, now: float) -> None:
        self._served, slot.served_at = slot, now

    def return_at(self, slot: ContextSlot, now: float) -> float:
        """Return when a URL that cannot wait here should come back from the frontier.

        A slot with a short delay never leaves the gap that a slower one needs. So the next turn is
        reserved for a slot that has no URL left here, while one with another delay has the host.
        """
        pace, soon = self.pace_for(slot), now + 1
        if self.must_yield(slot, now):
            return max(self._reserved_at, pace.ready_at, soon)
        displaced = self._served and self._served.delay_s != slot.delay_s
        near = pace.ready_at <= now + LONGEST_RESERVATION_S
        if displaced and near and not any(item.slot is slot for item in self.waiting):
            self._reserved, self._reserved_at = slot, max(pace.ready_at, soon)
            return self._reserved_at
        return pace.request(now, self.place_for(slot))

    def release(self, slot: ContextSlot) -> None:
        if self._reserved is slot:
            self._reserved = None

    def pop(self) -> T:
        self.round = self.waiting[0].round
        return self.waiting.popleft()

    def pop_all(self) -> list[T]:
        items = list(self.waiting)
        self.waiting.clear()
        for item in items:
            item.slot.next_round = 0
        return items

    def pace_for(self, slot: ContextSlot) -> HostPace:
        """Set the host's pace to this slot's delay and concurrency, and return it."""
        self.pace.delay_s, self.pace.connections = slot.delay_s, slot.connections
        return self.pace

    def share_crawl_delays(self) -> None:
        """Apply the longest Crawl-delay to all slots. It can only lengthen a delay."""
        asked_s = max((slot.asked_s for slot in self.slots.values()), default=0.0)
        for slot in self.slots.values():
            honoured_s = slot.politeness.delay_for(asked_s, slot.connections)
            slot.floor_s = min(asked_s, honoured_s) if asked_s > slot.asked_s else 0.0


class HostQueues(Generic[T]):
    """All hosts, with two heaps of those that have URLs, ordered by when they may be asked.

    A host is warm if its connection should still be open by then, and cold otherwise.
    """

    def __init__(self, pace_for: Callable[[str], HostPace]) -> None:
        self._pace_for = pace_for
        self._hosts: dict[str, Host[T]] = {}
        self._idle = LruCache[str, Host[T]](MAX_IDLE_HOSTS)
        self._warm: list[tuple[float, int, Host[T]]] = []
        self._cold: list[tuple[float, int, Host[T]]] = []
        self._turns = 0
        self._last_ends = LruCache[str, float](MAX_IDLE_HOSTS)  # Of forgotten hosts.
        self._arrivals = itertools.count()

    def __iter__(self) -> Iterator[Host[T]]:
        return iter(list(self._hosts.values()))

    def __len__(self) -> int:
        return len(self._hosts)

    def __getitem__(self, key: str) -> Host[T]:
        if key not in self._hosts:
            idle = self._idle.pop(key, None)
            self._hosts[key] = idle or Host(key, self._pace_for(key))
        return self._hosts[key]

    def schedule(self, host: Host[T], now: float) -> None:
        """Call this whenever a host may have become able to start something."""
        if not host.is_scheduled and (pace := _next_pace(host)):
            host.is_scheduled = True
            due = max(now, pace.ready_at)
            last_end = pace.last_end or self._last_ends.pop(host.key, 0.0)
            heap = self._warm if due < last_end + KEEP_ALIVE_S else self._cold
            heapq.heappush(heap, (due, next(self._arrivals), host))

    def next_ready(self, now: float) -> Host[T] | None:
        """Of the hosts that may start a request now, return the one that has waited longest.

        Warm hosts go first. With a single heap, a broad crawl's new hosts would keep the others
        waiting until their connections had closed, and every request would cost a handshake.
        """
        cold_first = self._turns % COLD_TURN == COLD_TURN - 1
        for heap in (self._cold, self._warm) if cold_first else (self._warm, self._cold):
            while heap and heap[0][0] <= now:
                host = heapq.heappop(heap)[2]
                host.is_scheduled = False
                if (pace := _next_pace(host)) and pace.ready_at <= now:
                    return host
                self.schedule(host, now)
        return None

    def count_turn(self) -> None:
        """Call this when a request starts.

        `next_ready` cannot count, since the URL that it leads to has often waited too long to
        start.
        """
        self._turns += 1

    def wake_at(self) -> float | None:
        return min((heap[0][0] for heap in (self._warm, self._cold) if heap), default=None)

    def forget(self, host: Host[T]) -> None:
        del self._hosts[host.key]
        self._last_ends.put(host.key, host.pace.last_end)

    def set_aside(self, host: Host[T]) -> None:
        """Set an idle host aside but keep its pace, as the next context may need a longer gap."""
        self._idle.put(host.key, self._hosts.pop(host.key))

    def close_slots(self, context: Hashable) -> None:
        for host in itertools.chain(self._hosts.values(), self._idle.values()):
            if slot := host.slots.pop(context, None):
                host.release(slot)
                host.share_crawl_delays()


def _next_pace(host: Host[T]) -> HostPace | None:
    """Return the pace for the host's next URL, or None if it has none or no free connection."""
    if host.waiting and not host.pace_for(host.waiting[0].slot).full:
        return host.pace
    return None
