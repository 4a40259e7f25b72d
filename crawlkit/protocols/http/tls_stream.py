"""TLS over a connection, or over a proxy's TLS.

The event loop's own TLS holds 256 KiB for each connection, and a crawl keeps thousands of them.
"""

import ssl
from typing import Any

from crawlkit.protocols.http.connection import TcpConnection

# Also the most that goes into a BIO at once, since a BIO never gives memory back.
RECORD_BYTES = 16 * 1024


class ChainError(ssl.SSLCertVerificationError):
    """A certificate was rejected. `sent` is the server's chain in DER, starting with its own."""

    def __init__(self, cause: ssl.SSLCertVerificationError, sent: list[bytes]) -> None:
        super().__init__(*cause.args)
        self.verify_code, self.verify_message = cause.verify_code, cause.verify_message
        self.sent = sent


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
            try:
                return self._tls.do_handshake()
            except ssl.SSLWantReadError:
                self._flush()
            except ssl.SSLCertVerificationError as error:
                raise ChainError(error, _in_der(self._chains.get_unverified_chain())) from None
            if not (data := await self._inner.read()):
                raise ConnectionResetError
            self._incoming.write(data)

    @property
    def alpn(self) -> str | None:
        """The protocol that the server has chosen, if it knows ALPN."""
        return self._tls.selected_alpn_protocol()

    @property
    def is_1_3(self) -> bool:
        return self._tls.version() == "TLSv1.3"

    @property
    def _chains(self) -> Any:
        """The object that has the chains. Python makes its methods public only from 3.13 on."""
        return self._tls._sslobj  # type: ignore[attr-defined]

    def trust_anchor(self) -> bytes:
        return _in_der(self._chains.get_verified_chain())[-1]

    def certified_names(self) -> list[str]:
        names: Any = (self._tls.getpeercert() or {}).get("subjectAltName", ())
        return [name.lower() for kind, name in names if kind == "DNS"]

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


def _in_der(chain: Any) -> list[bytes]:
    return [ssl.PEM_cert_to_DER_cert(certificate.public_bytes()) for certificate in chain or ()]


Stream = TcpConnection | TlsStream
