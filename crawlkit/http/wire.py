"""Sits between the socket and aiohttp's parser, which refuses much that browsers accept."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from aiohttp import ClientPayloadError
from aiohttp.client_proto import ResponseHandler

from crawlkit.http.head import Head, HeadReader
from crawlkit.http.proxies import Proxy
from crawlkit.http.response import FetchError


@dataclass(slots=True)
class Exchange:
    """One request and its response, as the layers below the client see them."""

    withdrawn: Callable[[], bool]
    proxy: Proxy | None
    sent: bool = False
    head: Head | None = None
    wire_bytes: int = 0
    reset: bool = False


current_exchange: ContextVar[Exchange] = ContextVar("exchange")


class LenientHandler(ResponseHandler):
    """Reads the head itself, and tells aiohttp only how the body is framed."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self._exchange: Exchange | None = None
        self._head_reader = HeadReader()

    def expect(self, exchange: Exchange) -> None:
        self._exchange, self._head_reader = exchange, HeadReader()

    def data_received(self, data: bytes) -> None:
        if (exchange := self._exchange) is None or not data:
            super().data_received(data)  # A proxy's answer to CONNECT, or reading resumes.
            return
        exchange.wire_bytes += len(data)
        if exchange.head is None:
            try:
                found = self._head_reader.feed(data)
            except FetchError as error:
                self.abort()
                self.set_exception(error)
                return
            if found is None:
                self._reschedule_timeout()
                return
            exchange.head, data = found
            if len(data) <= (exchange.head.length or 0):
                super().data_received(_framing(exchange.head) + data)
                return
            # Apart from the body, since the parser drops all it was given if any of it is bad.
            super().data_received(_framing(exchange.head))
        if data:
            self._body_received(data)

    def _body_received(self, data: bytes) -> None:
        payload = self._payload
        if payload is not None and not payload.is_eof():
            super().data_received(data)
            if (error := self.exception()) and not payload.is_eof():
                # After a bad chunk size, aiohttp would leave the reader waiting.
                payload.set_exception(ClientPayloadError(str(error)))
            elif self._payload is payload:
                return
        # What follows would be taken for the answer to the next request.
        self.abort()

    def connection_lost(self, exc: BaseException | None) -> None:
        if exc is not None and self._exchange is not None:
            self._exchange.reset = True
        super().connection_lost(exc)

    def close(self) -> None:
        self.abort()  # A polite TLS shutdown lets the server hold the socket for 30 s more.


def _framing(head: Head) -> bytes:
    if head.ends_at_close:
        return b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"
    size = b"Transfer-Encoding: chunked" if head.chunked else b"Content-Length: %a" % head.length
    ending = b"" if head.keep_alive else b"Connection: close\r\n"
    return b"HTTP/1.1 200 OK\r\n%b\r\n%b\r\n" % (size, ending)
