"""Makes a browser's requests wait for their host's delay.

The fetch scheduler spaces the requests for pages, but does not see those that a page's scripts
make. So while rendering is on, requests of both kinds also wait here, by the rules of
`fetching.politeness` and `fetching.backoff`.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from crawlkit.fetching.backoff import Backoff, BackoffSettings
from crawlkit.fetching.host_keys import PartitionSettings
from crawlkit.fetching.outcomes import signals_of
from crawlkit.fetching.politeness import HostPace, PolitenessSettings
from crawlkit.protocols.base import Request
from crawlkit.protocols.http.response import FetchError
from crawlkit.records import Page
from crawlkit.robots.rules import Rules
from crawlkit.urls import queue_key
from topology import clock
from topology.settings import Settings, group

SWEEP_EVERY_S = 10

Fetch = Callable[[Request], Awaitable[Page]]


class PacingSettings(Settings):
    politeness: PolitenessSettings = group(PolitenessSettings)
    backoff: BackoffSettings = group(BackoffSettings)
    partition: PartitionSettings = group(PartitionSettings)


@dataclass
class _HostGate:
    """Lets coroutines wait in order for one host's pace."""

    pace: HostPace
    users: int = 0
    queue: asyncio.Lock = field(default_factory=asyncio.Lock)
    freed: asyncio.Event = field(default_factory=asyncio.Event)

    async def enter(self, deadline: float) -> None:
        async with asyncio.timeout(deadline - clock.now()), self.queue:
            while self.pace.full or self.pace.ready_at > clock.now():
                if self.pace.ready_at >= deadline:
                    raise TimeoutError
                if self.pace.full:
                    self.freed.clear()
                    await self.freed.wait()
                else:
                    await asyncio.sleep(max(self.pace.ready_at - clock.now(), 0.001))
            self.pace.start()

    def leave(self) -> None:
        self.pace.finish(clock.now())
        self.freed.set()


class PacingTimeout(FetchError):
    """The host's delay would not let the request start before its deadline."""

    def __init__(self) -> None:
        super().__init__("timed out", "the host's delay leaves no turn in time", sent=False)


class PacedSender:
    """Sends each request as soon as its host's pace allows."""

    def __init__(self, settings: PacingSettings, send: Fetch) -> None:
        self._politeness = settings.politeness
        self._mode = settings.partition.mode
        self._backoff = Backoff(settings.backoff, chance=lambda: 0)
        self._send = send
        self._gates: dict[str, _HostGate] = {}
        self._next_sweep = 0.0

    async def fetch(self, request: Request, rules: Rules | None) -> Page:
        """Wait for the host, and send the request. The wait counts against its timeout."""
        deadline, key = clock.now() + request.timeout_s, queue_key(request.url, self._mode)
        gate = self._gate(key)
        if rules:
            gate.pace.learn(self._politeness.delay_for(rules.crawl_delay_s, gate.pace.connections))
        gate.users += 1
        try:
            try:
                await gate.enter(deadline)
            except TimeoutError:
                raise PacingTimeout from None
            try:
                page = await self._send(request.replace(timeout_s=deadline - clock.now()))
            finally:
                gate.leave()
            gate.pace.hold(self._backoff.pause_until(key, signals_of(page), clock.now()) or 0)
            return page
        finally:
            gate.users -= 1

    def _gate(self, key: str) -> _HostGate:
        if (now := clock.now()) >= self._next_sweep:
            self._next_sweep = now + SWEEP_EVERY_S
            # Idle hosts are kept for a while, since a Crawl-delay is learnt only after the request
            # for robots.txt has ended.
            self._gates = {
                name: gate
                for name, gate in self._gates.items()
                if gate.users or gate.pace.ready_at + SWEEP_EVERY_S > now
            }
        if key not in self._gates:
            connections = self._politeness.connections_for(key)
            delay_s = self._politeness.delay_for(None, connections)
            self._gates[key] = _HostGate(HostPace(delay_s, connections))
        return self._gates[key]
