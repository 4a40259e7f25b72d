"""One request, within a deadline and a size limit."""

import asyncio
import functools
import time
from collections.abc import Callable
from typing import cast

import msgspec

from crawlkit.protocols.base import Protocol, Request, Surroundings, byte_limit
from crawlkit.protocols.http.budget import SETTLE_S, shared_budget
from crawlkit.protocols.http.channels import Channel, Channels
from crawlkit.protocols.http.codings import BodyDecoder
from crawlkit.protocols.http.errors import PROXY_FAILED, after_sending, proxy_failure, refusal
from crawlkit.protocols.http.framing import Framing, framing_of
from crawlkit.protocols.http.head import HeadReader, ResponseHead
from crawlkit.protocols.http.headers import Headers
from crawlkit.protocols.http.origins import HttpOrigin, origin_in, target_in
from crawlkit.protocols.http.pool import Pool, affordable_idle
from crawlkit.protocols.http.proxies import Proxy, ProxyRoutes
from crawlkit.protocols.http.response import FetchError, StaleConnection, WrongVersion
from crawlkit.protocols.http.settings import HttpSettings
from crawlkit.protocols.http.tls_stream import Stream, TlsStream
from crawlkit.protocols.http.versions import HTTP_2
from crawlkit.records import Page
from topology import clock
from topology.settings import Settings, setting

# Upgrade Required, a load balancer's Incompatible Protocol, and HTTP Version Not Supported.
_WRONG_VERSION = (426, 464, 505)

_FeedHead = Callable[[bytes], tuple[ResponseHead, bytes] | None]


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
        self._headers = Headers(settings, addresses.is_seed_host, surroundings.cookies)
        self._budget = shared_budget()
        anonymous = Headers(HttpSettings(agent=settings.agent, use_cookies=False), bool)
        fetch = functools.partial(self._fetch, headers=anonymous)
        self._channels = Channels(settings, addresses, fetch, self._headers.logs_in_to)
        self._versions = self._channels.versions
        self._routes = ProxyRoutes(settings.proxy) or None
        in_flight = _FetcherLoad.read(surroundings.config).in_flight
        self._pool = Pool(affordable_idle(settings.most_idle, in_flight))

    async def close(self) -> None:
        self._pool.close()
        await self._channels.close()

    async def fetch(self, request: Request) -> Page:
        return await self._fetch(request, self._headers)

    def script_cookies(self, url: str) -> list[str]:
        return self._headers.script_cookies(url, origin_in(url).host)

    def has_session(self, url: str) -> bool:
        cookies = self._headers.jar.of_host(origin_in(url).host)
        return any(cookie.is_credential and cookie.expires_at > time.time() for cookie in cookies)

    def end_session(self, url: str) -> None:
        self._headers.jar.clear(origin_in(url).host)

    async def _fetch(self, request: Request, headers: Headers) -> Page:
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
            return await self._exchange(request, headers, origin, None, deadline)
        # A proxy that fails has passed nothing on, so trying the next repeats no request.
        untried = len(proxies)
        while True:
            proxy, untried = proxies.next(time.monotonic()), untried - 1
            try:
                return await self._exchange(request, headers, origin, proxy, deadline)
            except FetchError as error:
                # Silence may be the proxy's or the host's, so it rests the proxy but ends here.
                if error.reason == PROXY_FAILED or error.detail == "timed out":
                    proxies.failed(proxy, time.monotonic())
                if error.reason != PROXY_FAILED or not untried:
                    raise

    async def _exchange(
        self,
        request: Request,
        headers: Headers,
        origin: HttpOrigin,
        proxy: Proxy | None,
        deadline: float,
    ) -> Page:
        # What goes inside a tunnel is read by the site, and not by the proxy.
        relay = None if proxy is None or proxy.is_socks or origin.secure else proxy
        message, started = _message(request, headers, origin, relay), clock.now()
        idle = self._pool.take((origin, proxy, self._versions.offer(origin)))
        if idle and request.repeatable is False:
            # If the server closed it just now, we could not tell whether the request had arrived.
            idle.connection.close()
            idle = None
        channel = idle or await self._channels.open(origin, proxy, deadline)
        channel.connection.deadline, reusable = deadline, False
        try:
            # Connecting takes time, in which the right to this host may pass to another worker.
            if request.withdrawn():
                raise FetchError("withdrawn")
            if is_unsafe := channel.lacks_rfc5746:
                message = _message(request, headers, origin, relay, lacks_rfc5746=True)
            head, framing, data, wire_bytes = await self._ask(
                channel, request, origin, message, reused=bool(idle)
            )
            if relay and head.status == 407:
                raise proxy_failure(relay, "HTTP 407")
            # Before the body, since the next request may need these cookies.
            received = headers.of_response(request, origin.host, head, lacks_rfc5746=is_unsafe)
            body = self._new_body(request, head, channel.stream)
            patient_until = deadline - request.timeout_s / 2
            ending = await self._read(channel.stream, head, framing, data, body, patient_until)
            reusable = ending.reusable
            if isinstance(framing.failure, WrongVersion):
                self._versions.switch(origin, channel.offer, framing.failure.wanted)
        finally:
            if reusable:
                self._pool.keep((origin, proxy, channel.offer), channel)
            else:
                channel.connection.close()
        content = body.content()
        truncated = self._truncation(request, head, body, ending)
        wire_bytes += ending.wire_bytes
        page = Page(
            request.url,
            content,
            {},
            head.status,
            received,
            truncated,
            started,
            wire_bytes,
            protocol=head.version,
        )
        if (scrubbed := headers.without_secrets(request, content)) != content:
            return page.replace(content=scrubbed)
        return page.replace(gzipped=body.gzipped())

    def _new_body(self, request: Request, head: ResponseHead, stream: Stream) -> BodyDecoder:
        limit = byte_limit(request, self._settings.limit_bytes)
        if request.new_body is None:
            return BodyDecoder(head.codings, limit)
        set_deadline = functools.partial(setattr, stream.connection, "deadline")
        return cast(BodyDecoder, request.new_body(head, limit, set_deadline))

    async def _ask(
        self,
        channel: Channel,
        request: Request,
        origin: HttpOrigin,
        message: tuple[str, str],
        *,
        reused: bool,
    ) -> tuple[ResponseHead, Framing, bytes, int]:
        """The response's head, its framing, the bytes after the head, and how many were read.

        If the server needs the other version of HTTP, the next request uses that. It is never sent
        from here, since it must wait for the host's turn.
        """
        stream, offer, (target, lines) = channel.stream, channel.offer, message
        try:
            if channel.http2:
                exchange = channel.http2.send(request, target, lines)
                head, data, size = await _read_head(stream, exchange.feed_head, request, reused)
                return head, exchange, data, size
            stream.write(
                f"{request.method} {target} HTTP/1.1\r\n{lines}\r\n".encode() + request.body
            )
            feed = HeadReader(request.method).feed
            head, data, size = await _read_head(stream, feed, request, reused)
        except WrongVersion as error:
            is_new = self._versions.switch(origin, offer, error.wanted)
            if is_new and error.is_declined and request.is_repeatable:
                raise StaleConnection(error.detail) from None
            raise
        except FetchError as error:
            # A server that has only HTTP/2 may agree to no protocol, and then just hang up.
            is_hang_up = error.reason == "connection lost" and not reused
            if is_hang_up and isinstance(stream, TlsStream) and not stream.alpn:
                self._versions.switch(origin, offer, HTTP_2)
            raise
        except OSError as error:
            raise after_sending(error, in_body=False) from None
        is_declined = head.status in _WRONG_VERSION and self._versions.switch(origin, offer, HTTP_2)
        if is_declined and request.is_repeatable:
            raise StaleConnection(f"HTTP {head.status} for HTTP/1.1")
        return head, framing_of(head), data, size

    async def _read(
        self,
        stream: Stream,
        head: ResponseHead,
        framing: Framing,
        data: bytes,
        body: BodyDecoder,
        patient_until: float,
    ) -> _Ending:
        wire_bytes = 0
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


def _message(
    request: Request,
    headers: Headers,
    origin: HttpOrigin,
    relay: Proxy | None,
    *,
    lacks_rfc5746: bool = False,
) -> tuple[str, str]:
    """The request's target and its header lines."""
    url, own = headers.for_request(request, origin.host, lacks_rfc5746=lacks_rfc5746)
    target, lines = target_in(url), headers.lines(origin.authority, own)
    if relay:
        return f"http://{origin.authority}{target}", lines + relay.login_line
    return target, lines


async def _read_head(
    stream: Stream, feed: _FeedHead, request: Request, reused: bool
) -> tuple[ResponseHead, bytes, int]:
    wire_bytes, failure = 0, None
    try:
        while data := await stream.read():
            wire_bytes += len(data)
            if found := feed(data):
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
