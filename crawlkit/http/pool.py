"""Makes connections, directly or by SOCKS, and keeps a bounded number for reuse."""

import functools
import logging
import resource
import socket
from collections import OrderedDict
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.client_proto import ResponseHandler
from aiohttp.client_reqrep import ConnectionKey
from aiohttp.connector import Connection

from crawlkit.http import socks
from crawlkit.http.addresses import AddressFilter
from crawlkit.http.dns import DnsCache
from crawlkit.http.errors import refusal
from crawlkit.http.wire import LenientHandler, current_exchange

log = logging.getLogger(__name__)

# Below the 5 s after which many servers close, so that we rarely reuse a dying connection.
KEEP_ALIVE_S = 4
OTHER_FILES = 128  # For databases, WARC files, and sockets to other workers.


def affordable_idle(wanted: int, in_flight: int) -> int:
    """How many idle connections the open-file limit leaves room for."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    needed = wanted + in_flight + OTHER_FILES
    if limit == resource.RLIM_INFINITY or limit >= needed:
        return wanted
    idle = max(wanted - (needed - limit), 0)
    log.warning(
        "The open-file limit is %d, and %d requests in flight with %d idle connections need %d. "
        "Keeping %d idle. Raise it with `ulimit -n %d`, or lower fetcher.threads.number or "
        "http.pool.max.idle.",
        *(limit, in_flight, wanted, needed, idle, needed),
    )
    return idle


def resolved(host: str, port: int, addresses: list[str]) -> list[ResolveResult]:
    """As aiohttp wants them from a resolver."""
    return [
        ResolveResult(
            hostname=host,
            host=address,
            port=port,
            family=socket.AF_INET6 if ":" in address else socket.AF_INET,
            proto=0,
            flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
        )
        for address in addresses
    ]


class _Resolver(AbstractResolver):
    """Filters the very addresses that are connected to, so that DNS cannot answer twice."""

    def __init__(self, dns: DnsCache, addresses: AddressFilter) -> None:
        self._dns = dns
        self._addresses = addresses

    async def allowed(self, host: str) -> list[str]:
        found = await self._dns.addresses(host)
        allowed = [it for it in found if self._addresses.allows(host.rstrip("."), it)]
        if not allowed:
            raise refusal(found[0])
        return allowed

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        # With a proxy this is the proxy's name, which the operator chose.
        look_up = self._dns.addresses if current_exchange.get().proxy else self.allowed
        return resolved(host, port, await look_up(host))

    async def close(self) -> None:
        pass


class Pool(aiohttp.TCPConnector):
    """aiohttp limits only the connections in use, which the fetcher already does."""

    def __init__(self, dns: DnsCache, addresses: AddressFilter, most_idle: int) -> None:
        self._names = _Resolver(dns, addresses)
        super().__init__(
            limit=0, resolver=self._names, use_dns_cache=False, keepalive_timeout=KEEP_ALIVE_S
        )
        handler: type[ResponseHandler] = LenientHandler
        self._factory = functools.partial(handler, loop=self._loop)
        self._most_idle = most_idle
        self._idle: OrderedDict[ResponseHandler, None] = OrderedDict()

    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> Connection:
        connection = await super().connect(req, traces, timeout)
        assert isinstance(connection.protocol, LenientHandler)
        self._idle.pop(connection.protocol, None)
        connection.protocol.expect(current_exchange.get())
        return connection

    def _release(
        self, key: ConnectionKey, protocol: ResponseHandler, *, should_close: bool = False
    ) -> None:
        super()._release(key, protocol, should_close=should_close)
        if protocol.is_connected():
            self._idle[protocol] = None
            if len(self._idle) > self._most_idle:
                self._idle.popitem(last=False)[0].close()  # aiohttp skips and sweeps closed ones.

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        proxy = current_exchange.get().proxy
        if proxy is None or not proxy.is_socks:
            return await super()._create_connection(req, traces, timeout)
        assert req.url.raw_host and req.port
        host = target = req.url.raw_host
        if proxy.scheme != "socks5h" and not aiohttp.helpers.is_ip_address(host):
            # IPv4 first: it is all that SOCKS4 carries, and many proxies have no other route.
            target = min(await self._names.allowed(host), key=lambda address: ":" in address)
        tunnel = await socks.open_tunnel(proxy, target, req.port)
        tls = self._get_ssl_context(req)
        try:
            _, protocol = await self._loop.create_connection(
                self._factory,
                sock=tunnel,
                ssl=tls,
                server_hostname=host.rstrip(".") if tls else None,
            )
        except BaseException:
            tunnel.close()
            raise
        return protocol
