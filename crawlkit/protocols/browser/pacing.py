"""Makes a browser's requests wait for their host's delay.

The fetch scheduler spaces the requests for pages, but does not see those that a page's scripts
make. So while rendering is on, requests of both kinds also wait here, by the rules of
`fetching.politeness` and `fetching.backoff`.
"""

import asyncio
from collections.abc import Awaitable, Callable

from crawlkit.fetching.host_backoff import Backoff, BackoffSettings
from crawlkit.fetching.host_keys import PartitionSettings
from crawlkit.fetching.outcomes import signals_of
from crawlkit.fetching.politeness import HostLimits, HostPace, PolitenessSettings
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


class _HostGate:
    """Lets coroutines wait in order for one host's pace."""

    def __init__(self, limits: HostLimits) -> None:
        self.pace = HostPace(limits.own_delay_s, limits.connections)
        self.users = 0
        self._limits = limits
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()

    def learn_crawl_delay(self, crawl_delay_s: float | None) -> None:
        self._limits.learn_crawl_delay(crawl_delay_s)
        self.pace.delay_s = self._limits.own_delay_s

    async def enter(self, deadline: float) -> None:
        async with asyncio.timeout(deadline - clock.now()), self._queue:
            while self.pace.full or self.pace.ready_at > clock.now():
                if self.pace.ready_at >= deadline:
                    raise TimeoutError
                if self.pace.full:
                    self._freed.clear()
                    await self._freed.wait()
                else:
                    await asyncio.sleep(max(self.pace.ready_at - clock.now(), 0.001))
            self.pace.start()

    def leave(self) -> None:
        self.pace.finish(clock.now())
        self._freed.set()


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
            gate.learn_crawl_delay(rules.crawl_delay_s)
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
            self._gates[key] = _HostGate(HostLimits.for_host(self._politeness, key))
        return self._gates[key]
