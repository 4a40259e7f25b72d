"""Opens a stream to a host: directly, through an HTTP proxy, or by SOCKS."""

import asyncio
import functools
import socket
from collections.abc import Awaitable, Callable

from crawlkit.protocols.http.addresses import AddressFilter
from crawlkit.protocols.http.connection import TcpConnection
from crawlkit.protocols.http.dns import DnsCache
from crawlkit.protocols.http.errors import proxy_failure, refusal
from crawlkit.protocols.http.head import HeadReader
from crawlkit.protocols.http.origins import HttpOrigin
from crawlkit.protocols.http.proxies import Proxy
from crawlkit.protocols.http.response import FetchError
from crawlkit.protocols.http.settings import HttpSettings
from crawlkit.protocols.http.tls import TlsContexts, TlsOptions
from crawlkit.protocols.http.tls_stream import Stream
from crawlkit.urls import ip_literal

NEXT_ADDRESS_AFTER_S = 0.25  # RFC 8305 section 5.

_Handshake = Callable[[Stream], Awaitable[Stream]]


class HttpConnector:
    """Resolves a host, connects to it or to a proxy, and makes the TLS handshake."""

    def __init__(self, settings: HttpSettings, addresses: AddressFilter) -> None:
        self._addresses = addresses
        self._dns = DnsCache(settings.dns)
        self._tls = TlsContexts(settings.tls)
        self._agent = settings.agent.header
        self._timeout_s = settings.timeout_ms / 1000
        self._new_connection = functools.partial(TcpConnection, self._timeout_s)

    async def close(self) -> None:
        await self._dns.close()

    async def open(
        self,
        origin: HttpOrigin,
        proxy: Proxy | None,
        within_s: float,
        offer: tuple[str, ...],
        options: TlsOptions,
    ) -> Stream:
        """Open a stream. If the URL's host is an IP address, the caller must have filtered it.

        Besides `FetchError`, it raises the `OSError` or `ValueError` of a failed attempt.
        """
        secure = functools.partial(self._tls.secure, host=origin.host, offer=offer, options=options)
        async with asyncio.timeout(min(self._timeout_s, within_s)):
            if proxy is None:
                addresses = await self._allowed(origin)
                return await self._connect(
                    addresses, origin.port, secure if origin.secure else None
                )
            through = self._by_socks if proxy.is_socks else self._by_http
            stream = await through(origin, proxy)
            return await secure(stream) if origin.secure else stream

    async def _allowed(self, origin: HttpOrigin) -> list[str]:
        """Resolve the host and filter its addresses.

        These very addresses are connected to, so a second DNS answer cannot bypass the filter.
        """
        if origin.address:
            return [origin.address]
        found = await self._dns.addresses(origin.name)
        allowed = [address for address in found if self._addresses.allows(origin.host, address)]
        if not allowed:
            raise refusal(found[0])
        return allowed

    async def _connect(self, addresses: list[str], port: int, secure: _Handshake | None) -> Stream:
        tls_failure = None
        while True:
            try:
                connection, address = await self._first_to_answer(addresses, port)
            except OSError as error:
                # A bad certificate says more than that there is no route to an IPv6 address.
                raise tls_failure or error from None
            try:
                return await secure(connection) if secure else connection
            except OSError as error:  # Often only one of a host's servers is set up wrongly.
                others = [other for other in addresses if other != address]
                if not 0 < len(others) < len(addresses):
                    raise
                addresses, tls_failure = others, error

    async def _first_to_answer(self, addresses: list[str], port: int) -> tuple[TcpConnection, str]:
        if len(addresses) == 1:
            loop, address = asyncio.get_running_loop(), addresses[0]
            return (await loop.create_connection(self._new_connection, address, port))[1], address
        import aiohappyeyeballs

        candidates: list[aiohappyeyeballs.AddrInfoType] = [
            (
                socket.AF_INET6 if ":" in address else socket.AF_INET,
                socket.SOCK_STREAM,
                0,
                "",
                (address, port),
            )
            for address in addresses
        ]
        winner = await aiohappyeyeballs.start_connection(
            candidates, happy_eyeballs_delay=NEXT_ADDRESS_AFTER_S
        )
        return await self._adopt(winner)

    async def _adopt(self, opened: socket.socket) -> tuple[TcpConnection, str]:
        try:
            address, loop = opened.getpeername()[0], asyncio.get_running_loop()
            return (await loop.create_connection(self._new_connection, sock=opened))[1], address
        except BaseException:
            opened.close()
            raise

    async def _by_socks(self, origin: HttpOrigin, proxy: Proxy) -> Stream:
        target = origin.name
        if proxy.scheme != "socks5h":
            # IPv4 first: it is all that SOCKS4 carries, and many proxies have no other route.
            target = min(await self._allowed(origin), key=lambda address: ":" in address)
        return (await self._adopt(await _open_socks_tunnel(proxy, target, origin.port)))[0]

    async def _by_http(self, origin: HttpOrigin, proxy: Proxy) -> Stream:
        try:
            # The operator chose the proxy, so its address is not filtered.
            is_address = ":" in proxy.host or ip_literal(proxy.host)
            addresses = [proxy.host] if is_address else await self._dns.addresses(proxy.host)
            # It is sent our login, so it gets only the usual handshake.
            secure = functools.partial(self._tls.secure, host=proxy.host.rstrip("."))
            is_secure = proxy.scheme == "https"
            stream = await self._connect(addresses, proxy.port, secure if is_secure else None)
            status = await self._ask_for_tunnel(stream, origin, proxy) if origin.secure else 200
        except TimeoutError:
            raise  # The silence may be the host's.
        except (FetchError, OSError, ValueError) as error:
            raise proxy_failure(proxy, error) from None
        if status < 300:
            return stream
        stream.connection.close()
        if status == 407:
            raise proxy_failure(proxy, "HTTP 407")
        raise FetchError("cannot connect", f"the proxy says HTTP {status}", sent=False)

    async def _ask_for_tunnel(self, stream: Stream, origin: HttpOrigin, proxy: Proxy) -> int:
        to, reader = f"{origin.host}:{origin.port}", HeadReader()
        lines = f"CONNECT {to} HTTP/1.1\r\nHost: {to}\r\nUser-Agent: {self._agent}\r\n"
        try:
            stream.write(f"{lines}{proxy.login_line}\r\n".encode())
            while data := await stream.read():
                if found := reader.feed(data):
                    return found[0].status
            raise ConnectionResetError("the connection was closed")
        except BaseException:
            stream.connection.close()
            raise


async def _open_socks_tunnel(proxy: Proxy, host: str, port: int) -> socket.socket:
    from python_socks import ProxyError, ProxyTimeoutError, ProxyType
    from python_socks.async_.asyncio import Proxy as Client

    kind = ProxyType.SOCKS4 if proxy.scheme == "socks4" else ProxyType.SOCKS5
    client = Client(kind, proxy.host, proxy.port, proxy.user, proxy.password, rdns=True)
    try:
        return await client.connect(host, port)
    except ProxyError as error:
        if error.error_code:  # The proxy works, and this is its news of the host.
            raise FetchError("cannot connect", f"{proxy} says: {error}", sent=False) from error
        raise proxy_failure(proxy, error) from error
    except (OSError, ProxyTimeoutError, ValueError, IndexError) as error:
        raise proxy_failure(proxy, error) from error
