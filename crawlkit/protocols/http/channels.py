"""Connects to a server on the terms that it needs, as far as a browser would meet them.

A handshake that fails for a known cause is made again in another way. That sends no request.
"""

import asyncio
import ssl
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from crawlkit.protocols.base import Request
from crawlkit.protocols.http.addresses import AddressFilter
from crawlkit.protocols.http.connection import TcpConnection
from crawlkit.protocols.http.connector import HttpConnector
from crawlkit.protocols.http.errors import before_sending, refuses_alpn
from crawlkit.protocols.http.origins import HttpOrigin
from crawlkit.protocols.http.proxies import Proxy
from crawlkit.protocols.http.response import FetchError
from crawlkit.protocols.http.settings import HttpSettings
from crawlkit.protocols.http.tls import USUAL_OPTIONS, TlsOptions
from crawlkit.protocols.http.tls_stream import ChainError, Stream, TlsStream
from crawlkit.protocols.http.versions import HTTP_1, HTTP_2, REMEMBERED_ORIGINS, Versions
from crawlkit.records import Page
from topology.lru import LruCache

if TYPE_CHECKING:
    from crawlkit.protocols.http.http2 import Http2Connection
    from crawlkit.protocols.http.issuers import Issuers

# OpenSSL's codes for a chain with an issuer that is missing, expired or unknown.
_INCOMPLETE_CHAIN = (2, 10, 19, 20, 21)
_SMALL_KEY = (66, 67)
_NO_HTTP_2 = "the server has no HTTP/2. Add http/1.1 to http.protocol.versions"


@dataclass(slots=True)
class Channel:
    """An open stream, and what was agreed for it."""

    stream: Stream
    offer: tuple[str, ...]
    lacks_rfc5746: bool
    """An attacker may have put a request of their own before ours (CVE-2009-3555)."""
    http2: "Http2Connection | None"

    @property
    def connection(self) -> TcpConnection:
        return self.stream.connection


class Channels:
    """Opens channels, and remembers what each origin needed."""

    def __init__(
        self,
        settings: HttpSettings,
        addresses: AddressFilter,
        fetch_anonymously: Callable[[Request], Awaitable[Page]],
        gets_credentials: Callable[[str], bool],
    ) -> None:
        self._gets_credentials = gets_credentials
        self.versions = Versions(settings.versions)
        self._connector = HttpConnector(settings, addresses)
        self._fetch, self._timeout_s = fetch_anonymously, settings.timeout_ms / 1000
        self._options = LruCache[HttpOrigin, TlsOptions](REMEMBERED_ORIGINS)
        self._issuers: Issuers | None = None

    async def close(self) -> None:
        if self._issuers:
            await self._issuers.close()
        await self._connector.close()

    async def open(self, origin: HttpOrigin, proxy: Proxy | None, deadline: float) -> Channel:
        try:
            stream, offer, options = await self._negotiate(origin, proxy, deadline)
        except (OSError, ValueError) as error:
            self._options.pop(origin, None)  # The server may have been set up anew.
            raise before_sending(error) from None
        if options != USUAL_OPTIONS:
            self._options.put(origin, options)
        http2 = None
        if self._speaks_http2(stream, origin, proxy, offer):
            from crawlkit.protocols.http.http2 import Http2Connection  # Most crawls never need it.

            http2 = Http2Connection(stream, origin.secure)
        # The options may be stale, and TLS 1.3 has no renegotiation.
        is_unsafe = options.lacks_rfc5746 and isinstance(stream, TlsStream) and not stream.is_1_3
        return Channel(stream, offer, is_unsafe, http2)

    async def _negotiate(
        self, origin: HttpOrigin, proxy: Proxy | None, deadline: float
    ) -> tuple[Stream, tuple[str, ...], TlsOptions]:
        options, tried = self._options.use(origin) or USUAL_OPTIONS, set[str]()
        while True:
            offer, within_s = self.versions.offer(origin), deadline - time.monotonic()
            try:
                stream = await self._connector.open(origin, proxy, within_s, offer, options)
                return stream, offer, options
            except ssl.SSLError as error:
                if refuses_alpn(error) and self.versions.switch(origin, offer, HTTP_2):
                    continue
                failed, options = (
                    options,
                    await self._remedy(origin, error, options, tried, deadline),
                )
                if options == failed:
                    raise

    def _speaks_http2(
        self, stream: Stream, origin: HttpOrigin, proxy: Proxy | None, offer: tuple[str, ...]
    ) -> bool:
        if not (origin.secure and isinstance(stream, TlsStream)):
            return self.versions.assumes_http2 and (proxy is None or proxy.is_socks)
        if stream.alpn != HTTP_2 and HTTP_1 not in offer:
            stream.connection.close()
            raise FetchError("TLS handshake failed", _NO_HTTP_2, sent=False, lasting=True)
        return stream.alpn == HTTP_2

    async def _remedy(
        self,
        origin: HttpOrigin,
        error: ssl.SSLError,
        options: TlsOptions,
        tried: set[str],
        deadline: float,
    ) -> TlsOptions:
        """The options to try next, or the same ones if nothing would help."""
        reason, code = getattr(error, "reason", None), getattr(error, "verify_code", None)
        if reason == "UNSAFE_LEGACY_RENEGOTIATION_DISABLED":
            return options._replace(lacks_rfc5746=True)
        if reason == "DH_KEY_TOO_SMALL":
            return options._replace(has_weak_dh=True)
        if code in _SMALL_KEY and not self._gets_credentials(origin.host):
            return options._replace(has_small_keys=True)
        if not (isinstance(error, ChainError) and code in _INCOMPLETE_CHAIN):
            return options
        if options.issuers and not tried:  # They were for an earlier certificate.
            return options._replace(issuers=())
        if self._issuers is None:
            from crawlkit.protocols.http.issuers import Issuers  # `cryptography` is slow to load.

            self._issuers = Issuers(self._fetch, self._timeout_s)
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                more = await self._issuers.more_for(error.sent, options.issuers, tried)
        except TimeoutError:
            return options
        return options._replace(issuers=(*options.issuers, *more))
