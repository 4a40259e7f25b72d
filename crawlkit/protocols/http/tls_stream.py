"""TLS over a connection, or over a proxy's TLS.

The event loop's own TLS holds 256 KiB for each connection, and a crawl keeps thousands of them.
"""

import contextlib
import ssl

from crawlkit.protocols.http.connection import TcpConnection

# Also the most that goes into a BIO at once, since a BIO never gives memory back.
RECORD_BYTES = 16 * 1024


class TlsStream:
    def __init__(self, inner: "Stream", context: ssl.SSLContext, host: str) -> None:
        self.connection: TcpConnection = inner.connection
        self._inner = inner
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._ended = False
        self._failure: ssl.SSLError | None = None

    @property
    def reusable(self) -> bool:
        return not self._ended and self._inner.reusable

    async def handshake(self) -> None:
        """Our last message leaves with the first `write`, which saves a packet."""
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                return self._tls.do_handshake()
            self._flush()
            if not (data := await self._inner.read()):
                raise ConnectionResetError
            self._incoming.write(data)

    def write(self, data: bytes) -> None:
        self._tls.write(data)
        self._flush()

    async def read(self) -> bytes:
        """Empty at the end, with or without a close_notify: many servers send none."""
        while not self._ended and (data := await self._inner.read()):
            plain = self._decrypt(memoryview(data))
            self._flush()  # The server may have asked for new keys.
            if plain:
                return plain
        if self._failure:
            raise self._failure
        return b""

    def _decrypt(self, data: memoryview) -> bytes:
        parts = []
        for start in range(0, len(data), RECORD_BYTES):
            self._incoming.write(data[start : start + RECORD_BYTES])
            try:
                while self._incoming.pending and not self._ended:
                    parts.append(self._tls.read(RECORD_BYTES))
                    self._ended = not parts[-1]
            except ssl.SSLWantReadError:
                continue
            except ssl.SSLZeroReturnError:
                self._ended = True
            except ssl.SSLError as error:
                self._ended, self._failure = True, error
        return b"".join(parts)

    def _flush(self) -> None:
        if self._outgoing.pending:
            self._inner.write(self._outgoing.read())


Stream = TcpConnection | TlsStream
