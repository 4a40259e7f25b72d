"""Keeps each host's pause and Crawl-delay in the frontier, for whichever fetcher gets it next.

A fetcher that dies hands nothing over. Nor can its successor rely on a block of the host's queue,
since the regulator that would have set it may have died too. A failed login is kept there as well,
or each worker in turn would try the wrong password.
"""

import asyncio
import functools
import time
from collections.abc import Callable

from bolts.shared_values import SharedValues
from crawlkit.fetching.politeness import PolitenessSettings
from frontier_client.interface import DEFAULT_CRAWL
from frontier_server.access import FrontierSettings
from topology import Context, clock
from topology.batching import Batcher
from topology.lru import LruCache

CLOCK_MARGIN_S = 1.0
"""How far the clocks of a cluster's machines may differ."""
_REMEMBERED = 100_000
_PROCESS_STARTED = time.time()


class SharedHostLimits:
    """One fetcher's access. `on_read` is told each host that it looks up, and when that is free."""

    def __init__(
        self,
        values: SharedValues,
        politeness: PolitenessSettings,
        context: Context,
        on_read: Callable[[str, float], None],
    ) -> None:
        self._values = values
        self._politeness = politeness
        self._on_read = on_read
        # The jobs of a service share their hosts, so this is not the crawl of the URL at hand.
        self._crawl_id = FrontierSettings.read(context.config).crawl_id or DEFAULT_CRAWL
        self._owned_since = LruCache[str, float](_REMEMBERED)
        self._crawl_delays = LruCache[str, float](_REMEMBERED)
        batcher = functools.partial(Batcher, context=context, size=500, wait_s=0)
        self._reads = batcher("host limits", self._read)
        self._pauses = batcher("host pauses", self._write_pauses)
        self._delays = batcher("host delays", self._write_delays)

    def look_up(self, key: str, owned_since: float) -> bool:
        """Start to read a host's limits. False if they have been read since it came here."""
        if owned_since <= (self._owned_since.use(key) or 0):
            return False
        self._reads.add((key, self._owned_since.put(key, owned_since)))
        return True

    def note_pause(self, key: str, until: float) -> None:
        self._pauses.add((key, until))

    def note_crawl_delay(self, key: str, asked_s: float) -> None:
        if asked_s != (self._crawl_delays.use(key) or 0):
            self._delays.add((key, self._crawl_delays.put(key, asked_s)))

    async def note_failed_login(self, site: str) -> None:
        await self._values.raise_numbers(self._crawl_id, {f"login {site}": time.time()})

    async def has_login_failed(self, site: str) -> bool:
        """Whether it has since this worker started. A later worker may have another password."""
        (failed_at,) = await self._values.numbers(self._crawl_id, [f"login {site}"])
        return failed_at > _PROCESS_STARTED

    async def close(self) -> None:
        await asyncio.gather(self._reads.close(0), self._pauses.close(), self._delays.close())
        await self._values.close()

    async def _read(self, hosts: list[tuple[str, float]]) -> None:
        names = [f"{kind} {key}" for key, _ in hosts for kind in ("pause", "delay")]
        numbers = iter(await self._values.numbers(self._crawl_id, names))
        for (key, owned_since), paused_until, asked_s in zip(hosts, numbers, numbers, strict=True):
            until = paused_until and clock.from_system(paused_until) + CLOCK_MARGIN_S
            self._crawl_delays.pop(key, None)
            if asked_s:
                self._crawl_delays.put(key, asked_s)
                connections = self._politeness.connections_for(key)
                until = max(until, owned_since + self._politeness.delay_for(asked_s, connections))
            self._on_read(key, until)

    async def _write_pauses(self, pauses: list[tuple[str, float]]) -> None:
        ends = {f"pause {key}": clock.to_system(until) for key, until in pauses}
        await self._values.raise_numbers(self._crawl_id, ends)

    async def _write_delays(self, delays: list[tuple[str, float]]) -> None:
        asked = {f"delay {key}": asked_s for key, asked_s in delays}
        await self._values.set_numbers(self._crawl_id, asked)
