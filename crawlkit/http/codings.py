"""Undoes content codings as the bytes arrive, and never produces more than a limit."""

import sys
import zlib
from typing import Any

import brotli

from crawlkit.http.response import FetchError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ACCEPT_ENCODING = "gzip, deflate, br, zstd"


class _Zlib:
    """gzip in one member or several, and deflate with or without its wrapper (RFC 9110 8.4.1.2)."""

    def __init__(self) -> None:
        self._stream: Any = None
        self._head = b""

    @property
    def finished(self) -> bool:
        return self._stream is not None and self._stream.eof

    def decode(self, data: bytes, room: int) -> bytes:
        decoded = bytearray()
        while data and len(decoded) < room:
            if self._stream is None or self._stream.eof:
                data, self._head = self._head + data, b""
                if len(data) < 2:
                    self._head = data
                    break
                if self._stream and not data.startswith(b"\x1f\x8b"):
                    break  # Browsers ignore what follows the end.
                self._stream = zlib.decompressobj(_window_bits(data))
            decoded += self._stream.decompress(data, room - len(decoded))
            data = self._stream.unused_data
        return bytes(decoded)


def _window_bits(data: bytes) -> int:
    if data.startswith(b"\x1f\x8b"):
        return 31
    return 15 if data[0] & 0x0F == 8 and int.from_bytes(data[:2]) % 31 == 0 else -15


class _Brotli:
    def __init__(self) -> None:
        self._stream = brotli.Decompressor()

    @property
    def finished(self) -> bool:
        return bool(self._stream.is_finished())

    def decode(self, data: bytes, room: int) -> bytes:
        return b"" if self.finished else self._stream.process(data, output_buffer_limit=room)


class _Zstd:
    def __init__(self) -> None:
        self._stream = zstd.ZstdDecompressor()

    @property
    def finished(self) -> bool:
        return self._stream.eof

    def decode(self, data: bytes, room: int) -> bytes:
        decoded = bytearray()
        while data and len(decoded) < room:
            if self._stream.eof:
                self._stream = zstd.ZstdDecompressor()
            decoded += self._stream.decompress(data, room - len(decoded))
            data = self._stream.unused_data
        return bytes(decoded)


_DECODERS: dict[str, type[_Zlib | _Brotli | _Zstd]] = {
    "gzip": _Zlib,
    "x-gzip": _Zlib,
    "deflate": _Zlib,
    "br": _Brotli,
    "zstd": _Zstd,
}
MAX_LAYERS = 3
# What an outer coding yields is still coded, and can be a little longer than the body.
OUTER_SLACK = 65536


class Body:
    def __init__(self, content_encoding: str, limit: int) -> None:
        # Servers put charsets and other noise in this header, and browsers ignore it.
        names = [name.strip() for name in content_encoding.lower().split(",")]
        self._layers = [_DECODERS[name]() for name in reversed(names) if name in _DECODERS]
        if len(self._layers) > MAX_LAYERS:
            raise FetchError("bad content encoding", content_encoding)
        self._limit = limit
        self._parts: list[bytes] = []
        self._size = 0
        self._received = False
        self.overflowed = False

    @property
    def complete(self) -> bool:
        """False if a compressed stream stopped before its end."""
        return not self._received or all(layer.finished for layer in self._layers)

    def feed(self, data: bytes) -> None:
        self._received = True
        room = self._limit - self._size + 1  # One byte more shows that something was dropped.
        try:
            for layer in self._layers:
                most = room if layer is self._layers[-1] else room + OUTER_SLACK
                data = layer.decode(data, most)
                self.overflowed |= len(data) >= most
        except (zlib.error, brotli.error, zstd.ZstdError) as error:
            raise FetchError("bad content encoding", str(error)) from error
        self.overflowed |= len(data) >= room
        self._parts.append(data[: room - 1])
        self._size += len(self._parts[-1])

    def content(self) -> bytes:
        return b"".join(self._parts)
