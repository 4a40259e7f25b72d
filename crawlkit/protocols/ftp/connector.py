"""Opens the sockets of an FTP session, directly or through a SOCKS proxy."""

import asyncio
import socket

from crawlkit.protocols.http.addresses import AddressFilter
from crawlkit.protocols.http.dns import DnsCache
from crawlkit.protocols.http.errors import refusal
from crawlkit.protocols.http.response import FetchError
from crawlkit.urls import ip_literal


class FtpConnector:
    """Connects to an FTP server's addresses, as far as the address filter allows."""

    def __init__(
        self, dns: DnsCache, addresses: AddressFilter, proxy: str, timeout_s: float
    ) -> None:
        self._dns = dns
        self._addresses = addresses
        self._proxy = proxy
        self._timeout_s = timeout_s

    async def to_host(self, host: str, port: int) -> tuple[socket.socket, str]:
        """Returns the address too. Even with a proxy it is looked up here, to be filtered."""
        literal = ip_literal(host)
        addresses = [literal] if literal else await self._dns.addresses(host)
        failure = refusal(addresses[0])
        for address in addresses:
            if self._addresses.allows(host, address):
                try:
                    return await self.to_address(address, port), address
                except FetchError as error:
                    failure = error
        raise failure

    async def to_address(self, address: str, port: int) -> socket.socket:
        try:
            async with asyncio.timeout(self._timeout_s):
                connect = self._through_proxy if self._proxy else _directly
                return await connect(address, port)
        except ConnectionRefusedError:
            raise FetchError("connection refused", sent=False) from None
        except OSError as error:
            raise FetchError("cannot connect", str(error) or "timed out", sent=False) from error

    async def _through_proxy(self, address: str, port: int) -> socket.socket:
        from python_socks import ProxyConnectionError, ProxyError
        from python_socks.async_.asyncio import Proxy

        try:
            return await Proxy.from_url(self._proxy).connect(address, port, self._timeout_s)
        except (ProxyConnectionError, ProxyError, ValueError) as error:
            raise FetchError("proxy failed", str(error), sent=False) from error


async def _directly(address: str, port: int) -> socket.socket:
    connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, (address, port))
    except BaseException:
        connection.close()
        raise
    return connection
