"""Undoes content codings as the bytes arrive, and never produces more than a limit."""

import codecs
import functools
import re
import sys
import zlib
from collections.abc import Iterator
from typing import IO, Any

import brotli
from isal import isal_zlib

from crawlkit.protocols.http.response import FetchError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ACCEPT_ENCODING = "gzip, deflate, br, zstd"
_ERRORS: tuple[Any, ...] = (zlib.error, isal_zlib.error, brotli.error, zstd.ZstdError)
_GZIP_MAGIC, _ZSTD_MAGIC = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"


class _Zlib:
    """gzip in one member or several, and deflate with or without its wrapper (RFC 9110 8.4.1.2)."""

    def __init__(self) -> None:
        self._stream: Any = None
        self._head = b""
        self.is_one_member = True
        """Whether it is gzip, and nothing has come after the end of the first member."""

    @property
    def finished(self) -> bool:
        return self._stream is not None and self._stream.eof

    def decode(self, data: bytes, room: int) -> bytes:
        parts = []
        while data and room > 0:
            if self._stream is None or self._stream.eof:
                self.is_one_member = self._stream is None and data.startswith(_GZIP_MAGIC)
                data, self._head = self._head + data, b""
                if len(data) < 2:
                    self._head = data
                    break
                if self._stream and not data.startswith(_GZIP_MAGIC):
                    break  # Browsers ignore what follows the end.
                self._stream = _inflater(data)
            parts.append(self._stream.decompress(data, room))
            data, room = self._stream.unused_data, room - len(parts[-1])
        return b"".join(parts)


def _inflater(start: bytes) -> Any:
    if start.startswith(_GZIP_MAGIC):
        # isal is much faster, but misreads a header whose rarer fields arrive in pieces.
        has_name_at_most = start[3:4] in (b"\0", b"\x08")
        return (isal_zlib if has_name_at_most else zlib).decompressobj(31)
    has_wrapper = start[0] & 0x0F == 8 and int.from_bytes(start[:2]) % 31 == 0
    return zlib.decompressobj(15 if has_wrapper else -15)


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
        self._junk = False

    @property
    def finished(self) -> bool:
        return self._stream.eof

    def decode(self, data: bytes, room: int) -> bytes:
        decoded = bytearray()
        while data and len(decoded) < room:
            if self._stream.eof:
                # Only a frame or a skippable frame may follow; the rest is ignored.
                self._junk |= data[0] != _ZSTD_MAGIC[0] and data[0] >> 4 != 5
                if self._junk:
                    break
                self._stream = zstd.ZstdDecompressor()
            decoded += self._stream.decompress(data, room - len(decoded))
            data = self._stream.unused_data
        return bytes(decoded)


class _Plain:
    finished = True

    def decode(self, data: bytes, room: int) -> bytes:
        return data


_Decoder = _Zlib | _Brotli | _Zstd | _Plain
_DECODERS: dict[str, type[_Decoder]] = {
    "gzip": _Zlib,
    "x-gzip": _Zlib,
    "deflate": _Zlib,
    "br": _Brotli,
    "zstd": _Zstd,
}
MAX_LAYERS = 3
SAMPLE_BYTES = 256
# What an outer coding yields is still coded, and can be a little longer than the body.
OUTER_SLACK = 65536
_PIECE_BYTES = 1 << 20


class _Layer:
    """One claimed coding. Servers name the wrong one, or one that they never applied."""

    def __init__(self, claimed: type[_Decoder]) -> None:
        self.claimed = claimed
        self._decoder: _Decoder | None = None
        self._sample = b""

    @property
    def finished(self) -> bool:
        return self._decoder is None or self._decoder.finished

    @property
    def is_standard_gzip(self) -> bool:
        decoder = self._decoder
        return isinstance(decoder, _Zlib) and decoder.is_one_member and decoder.finished

    def decode(self, data: bytes, room: int, last: bool) -> bytes:
        if self._decoder is None:
            self._sample += data
            if not self._sample or not (last or len(self._sample) >= SAMPLE_BYTES):
                return b""
            data, self._sample = self._sample, b""
            self._decoder = _recognize(data[:SAMPLE_BYTES], self.claimed)()
        return self._decoder.decode(data, room) if data else b""


def _recognize(sample: bytes, claimed: type[_Decoder]) -> type[_Decoder]:
    if sample.startswith(_GZIP_MAGIC):
        return _Zlib
    if sample.startswith(_ZSTD_MAGIC):
        return _Zstd
    # Brotli and bare deflate have no magic bytes, and some text would decode to rubbish.
    if _is_text(sample):
        return _Plain
    try:
        claimed().decode(sample, OUTER_SLACK)
    except _ERRORS:
        return _Plain
    return claimed


def _is_text(sample: bytes) -> bool:
    try:
        codecs.utf_8_decode(sample, "strict", False)
    except UnicodeError:
        return False
    return not re.search(rb"[\x00-\x08\x0b\x0e-\x1f]", sample)


def _layers(content_encoding: str) -> list[_Layer]:
    # Servers put charsets and other noise in this header, and browsers ignore it.
    names = map(str.strip, reversed(content_encoding.lower().split(",")))
    layers = [_Layer(_DECODERS[name]) for name in names if name in _DECODERS]
    if len(layers) > MAX_LAYERS:
        raise FetchError("bad content encoding", content_encoding)
    return layers


def decoded_pieces(content_encoding: str, file: IO[bytes]) -> Iterator[bytes] | None:
    """A body on disk, decoded in bounded pieces; None if it is not coded.

    The pieces raise `EOFError` if the coding breaks off, or `FetchError`.
    """
    if not (layers := _layers(content_encoding)):
        return None
    if len(layers) > 1:
        raise FetchError("bad content encoding", content_encoding)
    sample = file.read(SAMPLE_BYTES)
    file.seek(0)
    kind = _recognize(sample, layers[0].claimed)
    return None if kind is _Plain else _pieces(kind, sample, file)


def _pieces(kind: type[_Decoder], sample: bytes, file: IO[bytes]) -> Iterator[bytes]:
    try:
        if kind is _Zstd:
            with zstd.ZstdFile(file) as decoded:
                yield from iter(functools.partial(decoded.read, _PIECE_BYTES), b"")
        elif kind is _Brotli:
            stream = brotli.Decompressor()
            while not stream.is_finished():
                data = file.read(OUTER_SLACK) if stream.can_accept_more_data() else b""
                if (
                    not (piece := stream.process(data, output_buffer_limit=_PIECE_BYTES))
                    and not data
                ):
                    raise EOFError
                yield piece
        else:
            yield from _inflated_pieces(sample, file)
    except _ERRORS as error:
        raise FetchError("bad content encoding", str(error)) from error


def _inflated_pieces(sample: bytes, file: IO[bytes]) -> Iterator[bytes]:
    stream, data = _inflater(sample), b""
    while True:
        data = data or file.read(OUTER_SLACK)
        yield (piece := stream.decompress(data, _PIECE_BYTES))
        if stream.eof:
            if not (data := stream.unused_data + file.read(4)).startswith(_GZIP_MAGIC):
                return
            stream = _inflater(data)
        elif piece or data:
            data = stream.unconsumed_tail
        else:
            raise EOFError


class BodyDecoder:
    """A response's body, decoded as it arrives."""

    def __init__(self, content_encoding: str, limit: int) -> None:
        self._layers = _layers(content_encoding) if content_encoding else []
        self._room = limit
        # A coded stream can also run for ever and yield nothing.
        self._coded_room = 2 * limit + OUTER_SLACK
        self._parts: list[bytes] = []
        self._coded_parts: list[bytes] | None = [] if len(self._layers) == 1 else None
        self.size = self._received = 0
        self.overflowed = False

    @property
    def held_bytes(self) -> int:
        """How much of it is in memory."""
        return self.size

    @property
    def coded(self) -> bool:
        """Whether a coding was really undone, and so vouches for `complete`."""
        return self.size != self._received

    @property
    def complete(self) -> bool:
        """False if a compressed stream stopped before its end. Ends the body."""
        self._end()
        return not self._layers or all(layer.finished for layer in self._layers)

    def feed(self, data: bytes, last: bool = False) -> None:
        self._coded_room -= len(data)
        self._received += len(data)
        if self._coded_parts is not None and data:
            self._coded_parts.append(data)
        room = self._room + 1  # One byte more shows that something was dropped.
        try:
            for layer in self._layers:
                most = room if layer is self._layers[-1] else room + OUTER_SLACK
                data = layer.decode(data, most, last)
                self.overflowed |= len(data) >= most
        except _ERRORS as error:
            raise FetchError("bad content encoding", str(error)) from error
        self.overflowed |= len(data) >= room or self._coded_room < 0
        if data := data[: self._room]:
            self._parts.append(data)
            self._room -= len(data)
            self.size += len(data)
        if self._received > self.size + OUTER_SLACK:  # Padding must not fill our memory.
            self._coded_parts = None

    def content(self) -> bytes:
        """Ends the body."""
        self._end()
        return b"".join(self._parts)

    def gzipped(self) -> bytes:
        """The bytes that arrived, if any gzip reader would get `content` from them; else empty."""
        if self._coded_parts and not self.overflowed and self._layers[0].is_standard_gzip:
            return b"".join(self._coded_parts)
        return b""

    def _end(self) -> None:
        if self._layers and not self.overflowed:
            self.feed(b"", last=True)
