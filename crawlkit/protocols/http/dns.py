"""Looks names up, and remembers each answer for as long as it holds."""

import asyncio
import ipaddress
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from crawlkit.protocols.http.response import FetchError
from topology.lru import LruCache
from topology.settings import Problem, Settings, setting, split_address

if TYPE_CHECKING:
    import aiodns

# c-ares keeps every answer as well, without a limit on their number, until its channel is closed.
LOOKUPS_PER_CHANNEL = 10_000
MOST_NAMES = 10_000
SHORTEST_TTL_S, LONGEST_TTL_S = 1.0, 3600.0
NEGATIVE_TTL_S = 5.0
_SERVERS = "http.dns.servers"


class DnsSettings(Settings):
    servers: tuple[str, ...] = setting(
        _SERVERS, (), "Name servers, each `ADDRESS` or `ADDRESS:PORT`. Unset, the system's."
    )

    def problems(self) -> Iterator[Problem]:
        for server in self.servers:
            try:
                has_port = server.count(":") == 1 or "]:" in server
                ipaddress.ip_address(split_address(server)[0] if has_port else server)
            except ValueError:
                message = f"{_SERVERS}: write {server!r} as an IP address, or ADDRESS:PORT."
                yield Problem(message, key=_SERVERS)


class _Answer(NamedTuple):
    addresses: list[str]
    expires_at: float
    failure: str = ""


class DnsCache:
    """Resolves host names. Requests for the same name share one look-up."""

    def __init__(self, settings: DnsSettings, clock: Callable[[], float] = time.monotonic) -> None:
        self._settings = settings
        self._clock = clock
        self._answers = LruCache[str, _Answer](MOST_NAMES)
        self._pending: dict[str, asyncio.Task[_Answer]] = {}
        self._channels: list[aiodns.DNSResolver] = []
        self._lookups = 0

    async def addresses(self, host: str) -> list[str]:
        """At least one, or `FetchError`."""
        answer = self._answers.use(host)
        if answer is None or self._clock() >= answer.expires_at:
            if host not in self._pending:
                self._pending[host] = asyncio.create_task(self._refresh(host))
            # One request's deadline must not cancel the look-up for the others.
            answer = await asyncio.shield(self._pending[host])
        if not answer.addresses:
            raise FetchError("unknown host", answer.failure, sent=False)
        return answer.addresses

    async def close(self) -> None:
        for task in self._pending.values():
            task.cancel()
        while self._channels:
            await self._channels.pop().close()

    async def _refresh(self, host: str) -> _Answer:
        try:
            answer = await self._look_up(host)
        finally:
            del self._pending[host]
        return self._answers.put(host, answer)

    async def _look_up(self, host: str) -> _Answer:
        import aiodns  # A crawl of addresses never needs it.

        if self._lookups % LOOKUPS_PER_CHANNEL == 0:
            servers = list(self._settings.servers) or None
            self._channels.append(aiodns.DNSResolver(servers, timeout=2, tries=2))
        self._lookups += 1
        if len(self._channels) > 2:  # The one before the newest may still have questions out.
            await self._channels.pop(0).close()
        try:
            nodes = (await self._channels[-1].getaddrinfo(host)).nodes
        except (aiodns.error.DNSError, ValueError) as error:
            absent = error.args[0] in (aiodns.error.ARES_ENOTFOUND, aiodns.error.ARES_ENODATA)
            # A server's trouble says nothing of the name, so the next retry asks again.
            ttl_s = NEGATIVE_TTL_S if absent else 0
            return _Answer([], self._clock() + ttl_s, str(error.args[-1]))
        ttl_s = max(min((node.ttl for node in nodes), default=0), SHORTEST_TTL_S)
        addresses = list(dict.fromkeys(node.addr[0].decode() for node in nodes))
        return _Answer(addresses, self._clock() + min(ttl_s, LONGEST_TTL_S))
