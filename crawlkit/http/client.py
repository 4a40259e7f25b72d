"""One GET request, within a deadline and a size limit."""

import asyncio
import errno
import socket
import time
from collections.abc import Callable
from contextvars import ContextVar

import aiohttp
from aiohttp.abc import ResolveResult
from aiohttp.connector import Connection
from yarl import URL

from crawlkit.http.addresses import AddressFilter
from crawlkit.http.codings import ACCEPT_ENCODING, Body
from crawlkit.http.response import FetchError
from crawlkit.http.settings import HttpSettings
from crawlkit.protocols.base import Protocol, Request, Surroundings
from crawlkit.records import Page
from crawlkit.urls import host_of, ip_literal

LARGEST_BODY = 1 << 30
# Below the 5 s after which many servers close, so that we rarely reuse a dying connection.
KEEP_ALIVE_S = 4

_withdrawn: ContextVar[Callable[[], bool]] = ContextVar("withdrawn")


def _refusal(address: str) -> FetchError:
    detail = f"{address} is refused by http.filter.ipaddress.exclude or .include"
    return FetchError("address not allowed", detail, sent=False, lasting=True)


class _FilteringResolver(aiohttp.ThreadedResolver):
    """Filters the very addresses that are connected to, so that DNS cannot answer twice."""

    def __init__(self, addresses: AddressFilter) -> None:
        super().__init__()
        self._addresses = addresses

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        allowed = [it for it in found if self._addresses.allows(host.rstrip("."), it["host"])]
        if found and not allowed:
            raise _refusal(found[0]["host"])
        return allowed


class _LastMomentRequest(aiohttp.ClientRequest):
    """Connecting takes time, in which the right to this host may pass to another worker."""

    async def send(self, conn: Connection) -> aiohttp.ClientResponse:
        if _withdrawn.get()():
            raise FetchError("withdrawn")
        return await super().send(conn)


class HttpClient(Protocol):
    def __init__(self, surroundings: Surroundings) -> None:
        self._settings = settings = HttpSettings.read(surroundings.config)
        self._addresses = addresses = surroundings.addresses
        timeout_s = settings.timeout_ms / 1000
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0,
                resolver=_FilteringResolver(addresses),
                ttl_dns_cache=60,
                dns_cache_max_size=10_000,
                keepalive_timeout=KEEP_ALIVE_S,
                ssl=not settings.trust_everything,
            ),
            headers={**settings.headers, "Accept-Encoding": ACCEPT_ENCODING},
            timeout=aiohttp.ClientTimeout(total=None, connect=timeout_s, sock_read=timeout_s),
            cookie_jar=aiohttp.DummyCookieJar(),
            request_class=_LastMomentRequest,
            auto_decompress=False,
            max_line_size=65536,
            max_field_size=65536,
        )
        # aiohttp would repeat a dropped request at once, ahead of the host's delay.
        self._session._retry_connection = False

    async def close(self) -> None:
        await self._session.close()

    async def fetch(self, request: Request) -> Page:
        url, timeout_s, limit_bytes = request.url, request.timeout_s, request.limit_bytes
        _withdrawn.set(request.withdrawn)
        host = host_of(url)
        if (address := ip_literal(host)) and not self._addresses.allows(host, address):
            raise _refusal(address)
        limit = next(n for n in (limit_bytes, self._settings.limit_bytes, LARGEST_BODY) if n >= 0)
        started, body = time.time(), None
        try:
            async with (
                asyncio.timeout(timeout_s),
                self._session.get(
                    URL(url, encoded=True), headers=request.headers, allow_redirects=False
                ) as response,
            ):
                body = Body(",".join(response.headers.getall("Content-Encoding", ())), limit)
                while not body.overflowed and (chunk := await response.content.readany()):
                    body.feed(chunk)
            truncated = "length" if body.overflowed else "" if body.complete else "disconnect"
        except (
            aiohttp.ClientError,
            aiohttp.http.HttpProcessingError,
            OSError,
            ValueError,
        ) as error:
            if body is None or not self._settings.keep_partial:
                raise _explain(error) from error
            truncated = "time" if isinstance(error, TimeoutError) else "disconnect"
        if truncated == "disconnect" and not self._settings.keep_partial:
            raise FetchError("incomplete response", "the compressed body stops before its end")
        headers = [(k.decode("latin-1"), v.decode("latin-1")) for k, v in response.raw_headers]
        return Page(url, body.content(), {}, response.status, headers, truncated, started)


def _explain(error: Exception) -> FetchError:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            detail = getattr(error.certificate_error, "verify_message", str(error))
            return FetchError("TLS certificate rejected", detail, sent=False, lasting=True)
        case aiohttp.ClientSSLError():
            return FetchError("TLS handshake failed", str(error.os_error), sent=False, lasting=True)
        case aiohttp.ClientConnectorDNSError():
            return FetchError("unknown host", str(error.os_error), sent=False)
        case aiohttp.ClientConnectorError() if error.errno == errno.ECONNREFUSED:
            return FetchError("connection refused", sent=False)
        case aiohttp.ClientConnectorError():
            return FetchError("cannot connect", str(error.os_error), sent=False)
        case aiohttp.ConnectionTimeoutError():
            return FetchError("cannot connect", "timed out", sent=False)
        case aiohttp.SocketTimeoutError():
            return FetchError("timed out", "no data within http.timeout")
        case TimeoutError():
            return FetchError("timed out", "the whole fetch took too long")
        case aiohttp.ClientPayloadError():
            return FetchError("incomplete response", str(error))
        case aiohttp.ServerDisconnectedError() | OSError():
            return FetchError("connection lost")
        case ValueError():
            return FetchError("malformed URL", str(error), sent=False, lasting=True)
    return FetchError("bad response", " ".join(str(getattr(error, "message", error)).split()))
