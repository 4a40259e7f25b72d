"""One FTP control connection, and the transfers that it asks for."""

import asyncio
import contextlib
import re
import socket
import ssl

import aioftp
from aioftp.common import Code, SSLSessionBoundContext

from crawlkit.protocols.file_trees import CHUNK
from crawlkit.protocols.http.addresses import AddressFilter
from crawlkit.protocols.http.dns import DnsCache
from crawlkit.protocols.http.errors import refusal
from crawlkit.protocols.http.response import FetchError
from crawlkit.urls import ip_literal

MAX_REPLY_BYTES = 1 << 18
_EPSV_PORT = re.compile(r"\((.)\1\1(\d{1,5})\1\)", re.ASCII)
_PASV_PORT = re.compile(r"(?:\d{1,3}, ?){4}(\d{1,3}), ?(\d{1,3})", re.ASCII)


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


class FtpSession(aioftp.Client):
    """An FTP control connection. Its text is Latin-1, which carries any bytes unchanged."""

    def __init__(
        self, connector: FtpConnector, tls: ssl.SSLContext | None, timeout_s: float
    ) -> None:
        super().__init__(socket_timeout=timeout_s, encoding="latin-1")
        self.connected = False
        self.received: bytearray | None = None
        """What has come of the transfer, once one has begun."""
        self._connector = connector
        self._tls = tls
        self._address = ""
        self._implicit = False
        self._reply_bytes = 0

    async def open(self, host: str, port: int, login: tuple[str, str], *, implicit: bool) -> None:
        self._implicit = implicit
        await self.connect(host, port)
        if self._tls and not implicit:
            code, _ = await self._ask("AUTH TLS")
            if code != "234":
                detail = f"the server answers AUTH TLS with {code}"
                raise FetchError("TLS handshake failed", detail, sent=False, lasting=True)
            await self.stream.start_tls(self._tls, host.strip("[]"))
        await self.login(*(text.encode().decode("latin-1") for text in login))
        if self._tls:
            await self.command("PBSZ 0", "200")
            await self.command("PROT P", "200")
        await self.command("TYPE I", "200")

    async def transfer(self, command: str, limit: int) -> None:
        """Fills `received`, and stops as soon as that is longer than `limit`."""
        with contextlib.closing(await self._data_socket()) as connection:
            await self.command(command, "1xx")
            # Only now: many servers do not look at the data connection before the command.
            reader, writer = await self._streams(connection, self._resumed_tls())
            self.received = received = bytearray()
            try:
                while chunk := await asyncio.wait_for(reader.read(CHUNK), self.socket_timeout):
                    received += chunk
                    if len(received) > limit:
                        return
            finally:
                _hang_up(writer)
        # Only this reply tells the end of a file from a broken connection.
        await self.command(None, "2xx", "1xx")

    def close(self) -> None:
        if self._stream is not None:
            if not self._stream.writer.is_closing():
                self._stream.writer.write(b"QUIT\r\n")
            _hang_up(self._stream.writer)

    async def parse_response(self) -> tuple[Code, list[str]]:
        """RFC 959 section 4.2. aioftp's has no limit, and trips on digits inside a banner."""
        code, rest = await self._reply_line()
        if not (code.isascii() and code.isdigit() and len(code) == 3):
            raise FetchError("bad response", "the server does not speak FTP")
        lines, more = [rest], rest.startswith("-")
        while more:
            start, rest = await self._reply_line()
            lines.append(rest)
            more = start != code or rest[:1] not in ("", " ")
        return code, lines

    async def _reply_line(self) -> tuple[Code, str]:
        code, rest = await self.parse_line()
        self._reply_bytes += len(rest) + 4
        if self._reply_bytes > MAX_REPLY_BYTES:
            raise FetchError("bad response", "the server's replies are too long")
        return code, rest

    async def _ask(self, command: str) -> tuple[Code, str]:
        await self.command(command)
        code, lines = await self.parse_response()
        return code, lines[-1]

    async def _data_socket(self) -> socket.socket:
        port = 0
        code, text = await self._ask("EPSV")
        if code == "229" and (found := _EPSV_PORT.search(text)):
            port = int(found[2])
        else:
            code, text = await self._ask("PASV")
            if code == "227" and (found := _PASV_PORT.search(text)):
                port = int(found[1]) * 256 + int(found[2])
        if not 0 < port < 65536:
            raise FetchError("data connection failed", f"no passive port in: {code}{text}")
        try:
            # Never the address that PASV names: that could be any machine (RFC 2577).
            return await self._connector.to_address(self._address, port)
        except FetchError as error:
            raise FetchError("data connection failed", str(error)) from error

    def _resumed_tls(self) -> ssl.SSLContext | None:
        """Servers take the same TLS session as proof that both connections are one client's."""
        if self._tls is None:
            return None
        session = self.stream.writer.get_extra_info("ssl_object").session
        return SSLSessionBoundContext(ssl.PROTOCOL_TLS_CLIENT, self._tls, session)

    async def _open_connection(
        self, host: str, port: int
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        connection, self._address = await self._connector.to_host(host, port)
        self.connected = True
        with contextlib.closing(connection):
            return await self._streams(connection, self._tls if self._implicit else None)

    async def _streams(
        self, connection: socket.socket, tls: ssl.SSLContext | None
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        # The event loop gets a socket object of its own, so closing ours is always safe.
        owned = socket.socket(fileno=connection.detach())
        name = self.server_host.strip("[]") if tls else None
        async with asyncio.timeout(self.socket_timeout):
            return await asyncio.open_connection(sock=owned, ssl=tls, server_hostname=name)


def _hang_up(writer: asyncio.StreamWriter) -> None:
    """Send TLS's closing alert, but do not keep the socket while waiting for the peer's."""
    writer.close()
    asyncio.get_running_loop().call_later(1, writer.transport.abort)
