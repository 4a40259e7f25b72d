"""Decides which host's turn it is. No I/O, and the time is passed in."""

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from crawlkit.politeness import HostPace

T = TypeVar("T")


@dataclass(slots=True)
class Host(Generic[T]):
    key: str
    pace: HostPace
    waiting: deque[T] = field(default_factory=deque)
    in_line: bool = False


class HostQueues(Generic[T]):
    def __init__(self, pace_for: Callable[[str], HostPace]) -> None:
        self._pace_for = pace_for
        self._hosts: dict[str, Host[T]] = {}
        self._line: list[tuple[float, int, Host[T]]] = []
        self._arrivals = itertools.count()

    def __iter__(self) -> Iterator[Host[T]]:
        return iter(list(self._hosts.values()))

    def __len__(self) -> int:
        return len(self._hosts)

    def __getitem__(self, key: str) -> Host[T]:
        if key not in self._hosts:
            self._hosts[key] = Host(key, self._pace_for(key))
        return self._hosts[key]

    def line_up(self, host: Host[T], now: float) -> None:
        """Call this whenever a host may have become able to start something."""
        if host.waiting and not host.in_line and not host.pace.full:
            host.in_line = True
            heapq.heappush(self._line, (max(now, host.pace.ready_at), next(self._arrivals), host))

    def next_ready(self, now: float) -> Host[T] | None:
        """The host that has waited longest among those that may start a request now."""
        while self._line and self._line[0][0] <= now:
            host = heapq.heappop(self._line)[2]
            host.in_line = False
            if host.waiting and not host.pace.full and host.pace.ready_at <= now:
                return host
            self.line_up(host, now)
        return None

    def wake_at(self) -> float | None:
        return self._line[0][0] if self._line else None

    def forget(self, host: Host[T]) -> None:
        del self._hosts[host.key]
