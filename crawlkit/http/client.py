"""One GET request, within a deadline and a size limit."""

import asyncio
import functools
import time
from typing import Any

import crawlkit.http.loading  # noqa: F401

# isort: split

import aiohttp
from aiohttp.client_reqrep import ConnectionKey
from aiohttp.connector import Connection
from yarl import URL

from crawlkit.http.budget import SETTLE_S, shared_budget
from crawlkit.http.codings import Body
from crawlkit.http.credentials import basic
from crawlkit.http.dns import DnsCache
from crawlkit.http.errors import FAILURES, PROXY_FAILED, explain, refusal
from crawlkit.http.headers import Headers
from crawlkit.http.pool import Pool, affordable_idle
from crawlkit.http.proxies import Proxy, Rotation
from crawlkit.http.response import FetchError
from crawlkit.http.settings import HttpSettings
from crawlkit.http.tls import TlsContexts
from crawlkit.http.wire import Exchange, current_exchange
from crawlkit.metadata import number
from crawlkit.protocols.base import Protocol, Request, Surroundings
from crawlkit.records import Page
from crawlkit.urls import host_of, ip_literal
from topology.settings import Settings, setting

LARGEST_BODY = 1 << 30

_address_in = functools.lru_cache(maxsize=4096)(ip_literal)


class _FetcherLoad(Settings):
    in_flight: int = setting("fetcher.threads.number", 10, "The fetcher's own setting.")


class _LastMomentRequest(aiohttp.ClientRequest):
    """Connecting takes time, in which the right to this host may pass to another worker."""

    async def send(self, conn: Connection) -> aiohttp.ClientResponse:
        exchange = current_exchange.get()
        if exchange.withdrawn():
            raise FetchError("withdrawn")
        exchange.sent = True
        return await super().send(conn)


class _ProxiedRequest(_LastMomentRequest):
    @property
    def connection_key(self) -> ConnectionKey:
        """aiohttp knows nothing of SOCKS, and would reuse one proxy's tunnel for another's turn."""
        proxy = current_exchange.get().proxy
        return super().connection_key._replace(proxy_headers_hash=hash(proxy))


class HttpClient(Protocol):
    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._settings = settings = HttpSettings.read(surroundings.config)
        self._addresses = addresses = surroundings.addresses
        self._headers = Headers(settings, addresses.is_seed_host)
        self._tls = TlsContexts(settings.tls)
        self._budget = shared_budget()
        self._dns = DnsCache(settings.dns)
        self._proxies = Rotation(settings.proxy.proxies) or None
        in_flight = _FetcherLoad.read(surroundings.config).in_flight
        timeout_s = settings.timeout_ms / 1000
        self._session = aiohttp.ClientSession(
            connector=Pool(self._dns, addresses, affordable_idle(settings.most_idle, in_flight)),
            headers=self._headers.usual,
            timeout=aiohttp.ClientTimeout(total=None, connect=timeout_s, sock_read=timeout_s),
            cookie_jar=aiohttp.DummyCookieJar(),
            request_class=_ProxiedRequest if self._proxies else _LastMomentRequest,
            auto_decompress=False,
        )
        # aiohttp would repeat a dropped request at once, ahead of the host's delay.
        self._session._retry_connection = False

    async def close(self) -> None:
        await self._session.close()
        await self._dns.close()

    async def fetch(self, request: Request) -> Page:
        host = host_of(request.url)
        address = _address_in(host)
        if self._proxies is not None and host.rpartition(".")[2] == "localhost":
            address = "127.0.0.1"  # The one name whose address we know without the proxy.
        if address and not self._addresses.allows(host, address):
            raise refusal(address)
        if self._proxies is None:
            return await self._get(request, host, Exchange(request.withdrawn, None))
        return await self._get_by_proxy(request, host, self._proxies)

    async def _get_by_proxy(self, request: Request, host: str, proxies: Rotation) -> Page:
        """A proxy that fails has passed nothing on, so trying the next repeats no request."""
        deadline, untried = time.monotonic() + request.timeout_s, len(proxies)
        while True:
            proxy, untried = proxies.next(time.monotonic()), untried - 1
            attempt = request.replace(timeout_s=deadline - time.monotonic())
            try:
                return await self._get(attempt, host, Exchange(request.withdrawn, proxy))
            except FetchError as error:
                # Silence may be the proxy's or the host's, so it rests the proxy but ends here.
                if error.reason == PROXY_FAILED or error.detail == "timed out":
                    proxies.failed(proxy, time.monotonic())
                if error.reason != PROXY_FAILED or not untried:
                    raise

    async def _get(self, request: Request, host: str, exchange: Exchange) -> Page:
        current_exchange.set(exchange)
        url, headers = self._headers.for_request(request, host)
        options: dict[str, Any] = {"headers": headers, "allow_redirects": False}
        if url.startswith("https:"):
            options["ssl"] = self._tls.for_host(host) or True
        if exchange.proxy and not exchange.proxy.is_socks:
            _route(options, exchange.proxy, url)
        started, body, failure = time.time(), None, None
        try:
            async with (
                asyncio.timeout(request.timeout_s),
                self._session.get(URL(url, encoded=True), **options) as response,
            ):
                head = exchange.head
                assert head is not None
                if head.status == 407 and "proxy" in options and url.startswith("http:"):
                    raise FetchError(PROXY_FAILED, f"{exchange.proxy}: HTTP 407", sent=False)
                # Before the body, since the next request may need these cookies.
                received = self._headers.of_response(request.url, host, head)
                body = Body(head.codings, self._limit(request))
                with self._budget.holding(body):
                    await self._read(response.content, body, request.timeout_s / 2)
        except FAILURES as error:
            if body is None or isinstance(error, FetchError):
                raise explain(error, exchange) from None
            failure = error
        assert head is not None
        content = body.content()
        if body.overflowed:
            truncated = "length"
        elif request.for_robots and body.coded and body.size and body.complete:
            truncated = ""  # The coding shows that it is whole, whatever Content-Length said.
        elif failure or not body.complete or (exchange.reset and head.ends_at_close):
            truncated = "time" if isinstance(failure, TimeoutError) else "disconnect"
            # A page of which nothing came is better tried again.
            if not self._settings.keep_partial or (not content and head.status < 300):
                raise explain(failure or aiohttp.ClientPayloadError(), exchange)
        else:
            truncated = ""
        wire_bytes = exchange.wire_bytes
        return Page(request.url, content, {}, head.status, received, truncated, started, wire_bytes)

    async def _read(self, stream: aiohttp.StreamReader, body: Body, patience_s: float) -> None:
        patient_until = time.monotonic() + patience_s
        try:
            while not body.overflowed and (chunk := await stream.readany()):
                while self._budget.must_wait(body, patient_until):
                    await asyncio.sleep(SETTLE_S)
                body.feed(chunk)
        except aiohttp.ClientError:
            # aiohttp reports a broken connection ahead of the bytes that came before the break.
            body.feed(b"".join(getattr(stream, "_buffer", ())))
            raise

    def _limit(self, request: Request) -> int:
        if request.limit_bytes >= 0:
            return request.limit_bytes
        limit = self._settings.limit_bytes
        if "http.content.limit" in request.metadata:
            limit = number(request.metadata, "http.content.limit", limit)
        return limit if limit >= 0 else LARGEST_BODY


def _route(options: dict[str, Any], proxy: Proxy, url: str) -> None:
    options["proxy"] = str(proxy)
    if proxy.user:
        # What goes inside a tunnel is read by the site, and not by the proxy.
        tunnelled = url.startswith("https:")
        headers = options.setdefault("proxy_headers", {}) if tunnelled else options["headers"]
        headers["Proxy-Authorization"] = basic(proxy.user, proxy.password)
