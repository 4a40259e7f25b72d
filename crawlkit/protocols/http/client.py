"""One request, within a deadline and a size limit."""

import asyncio
import time

import msgspec

from crawlkit.protocols.base import Protocol, Request, Surroundings, byte_limit
from crawlkit.protocols.http.budget import SETTLE_S, shared_budget
from crawlkit.protocols.http.codings import BodyDecoder
from crawlkit.protocols.http.connector import HttpConnector
from crawlkit.protocols.http.errors import PROXY_FAILED, after_sending, proxy_failure, refusal
from crawlkit.protocols.http.framing import framing_of
from crawlkit.protocols.http.head import HeadReader, ResponseHead
from crawlkit.protocols.http.headers import Headers
from crawlkit.protocols.http.origins import HttpOrigin, origin_in, target_in
from crawlkit.protocols.http.pool import Pool, affordable_idle
from crawlkit.protocols.http.proxies import Proxy, ProxyRoutes
from crawlkit.protocols.http.response import FetchError, StaleConnection
from crawlkit.protocols.http.settings import HttpSettings
from crawlkit.protocols.http.tls_stream import Stream
from crawlkit.records import Page
from topology import clock
from topology.settings import Settings, setting


class _FetcherLoad(Settings):
    in_flight: int = setting("fetcher.threads.number", 10, "The fetcher's own setting.")


class _Ending(msgspec.Struct):
    """How the reading of a body ended."""

    wire_bytes: int
    whole: bool = False
    reusable: bool = False
    failure: OSError | None = None


class HttpClient(Protocol):
    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._settings = settings = HttpSettings.read(surroundings.config)
        self._addresses = addresses = surroundings.addresses
        self._headers = Headers(settings, addresses.is_seed_host)
        self._budget = shared_budget()
        self._connector = HttpConnector(settings, addresses)
        self._routes = ProxyRoutes(settings.proxy) or None
        in_flight = _FetcherLoad.read(surroundings.config).in_flight
        self._pool = Pool(affordable_idle(settings.most_idle, in_flight))

    async def close(self) -> None:
        self._pool.close()
        await self._connector.close()

    async def fetch(self, request: Request) -> Page:
        origin, deadline = origin_in(request.url), time.monotonic() + request.timeout_s
        address, proxies = (
            origin.address,
            self._routes.proxies_for(origin) if self._routes else None,
        )
        if proxies is not None and origin.host.rpartition(".")[2] == "localhost":
            address = "127.0.0.1"  # The one name whose address we know without the proxy.
        if address and not self._addresses.allows(origin.host, address):
            raise refusal(address)
        if proxies is None:
            return await self._get(request, origin, None, deadline)
        # A proxy that fails has passed nothing on, so trying the next repeats no request.
        untried = len(proxies)
        while True:
            proxy, untried = proxies.next(time.monotonic()), untried - 1
            try:
                return await self._get(request, origin, proxy, deadline)
            except FetchError as error:
                # Silence may be the proxy's or the host's, so it rests the proxy but ends here.
                if error.reason == PROXY_FAILED or error.detail == "timed out":
                    proxies.failed(proxy, time.monotonic())
                if error.reason != PROXY_FAILED or not untried:
                    raise

    async def _get(
        self, request: Request, origin: HttpOrigin, proxy: Proxy | None, deadline: float
    ) -> Page:
        # What goes inside a tunnel is read by the site, and not by the proxy.
        relay = None if proxy is None or proxy.is_socks or origin.secure else proxy
        message, route, started = (
            self._message(request, origin, relay),
            (origin, proxy),
            clock.now(),
        )
        idle = self._pool.take(route)
        stream = idle or await self._connector.open(origin, proxy, deadline - time.monotonic())
        stream.connection.deadline, reusable = deadline, False
        try:
            # Connecting takes time, in which the right to this host may pass to another worker.
            if request.withdrawn():
                raise FetchError("withdrawn")
            head, data, wire_bytes = await _ask(stream, request, message, reused=bool(idle))
            if relay and head.status == 407:
                raise proxy_failure(relay, "HTTP 407")
            # Before the body, since the next request may need these cookies.
            headers = self._headers.of_response(request.url, origin.host, head)
            body = BodyDecoder(head.codings, byte_limit(request, self._settings.limit_bytes))
            ending = await self._read(stream, head, data, body, deadline - request.timeout_s / 2)
            reusable = ending.reusable
        finally:
            if reusable:
                self._pool.keep(route, stream)
            else:
                stream.connection.close()
        content = body.content()
        truncated = self._truncation(request, head, body, ending)
        wire_bytes += ending.wire_bytes
        page = Page(request.url, content, {}, head.status, headers, truncated, started, wire_bytes)
        if (scrubbed := self._headers.without_secrets(request, content)) != content:
            return page.replace(content=scrubbed)
        return page.replace(gzipped=body.gzipped())

    def _message(self, request: Request, origin: HttpOrigin, relay: Proxy | None) -> bytes:
        url, own = self._headers.for_request(request, origin.host)
        target, lines = target_in(url), self._headers.lines(origin.authority, own)
        if relay:
            target, lines = f"http://{origin.authority}{target}", lines + relay.login_line
        return f"{request.method} {target} HTTP/1.1\r\n{lines}\r\n".encode() + request.body

    async def _read(
        self,
        stream: Stream,
        head: ResponseHead,
        data: bytes,
        body: BodyDecoder,
        patient_until: float,
    ) -> _Ending:
        framing, wire_bytes = framing_of(head), 0
        try:
            while True:
                if part := framing.feed(data):
                    while self._budget.must_wait(body, patient_until):
                        if time.monotonic() > stream.connection.deadline:
                            raise TimeoutError
                        await asyncio.sleep(SETTLE_S)
                    body.feed(part)
                if framing.ended:
                    # Surplus bytes would be taken for the answer to the next request.
                    reusable = head.keep_alive and not framing.surplus and stream.reusable
                    return _Ending(wire_bytes, True, reusable)
                if framing.broken or body.overflowed:
                    return _Ending(wire_bytes, framing.whole)
                if not (data := await stream.read()):
                    return _Ending(wire_bytes, framing.whole or head.ends_at_close)
                wire_bytes += len(data)
        except OSError as error:
            return _Ending(wire_bytes, framing.whole, failure=error)
        finally:
            self._budget.finish(body)

    def _truncation(
        self, request: Request, head: ResponseHead, body: BodyDecoder, ending: _Ending
    ) -> str:
        if body.overflowed:
            return "length"
        # A coding can show that robots.txt is whole, whatever Content-Length said.
        if (ending.whole or (request.for_robots and body.coded and body.size)) and body.complete:
            return ""
        # A page of which nothing came is better tried again.
        if not self._settings.keep_partial or (not body.size and head.status < 300):
            raise after_sending(ending.failure, in_body=True)
        return "time" if isinstance(ending.failure, TimeoutError) else "disconnect"


async def _ask(
    stream: Stream, request: Request, message: bytes, *, reused: bool
) -> tuple[ResponseHead, bytes, int]:
    """The response's head, the bytes that came after it, and the size of both."""
    reader, wire_bytes, failure = HeadReader(request.method), 0, None
    try:
        stream.write(message)
        while data := await stream.read():
            wire_bytes += len(data)
            if found := reader.feed(data):
                return *found, wire_bytes
    except OSError as error:
        failure = error
    if (
        reused
        and request.is_repeatable
        and not wire_bytes
        and not isinstance(failure, TimeoutError)
    ):
        raise StaleConnection
    raise after_sending(failure, in_body=False)
