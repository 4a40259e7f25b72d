"""The bytes of a Kafka record: a versioned header, then part of a deflated MessagePack value."""

import struct
import zlib
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import msgspec
from isal import isal_zlib

from topology.kafka.assignment import WIRE_VERSION

_MAGIC = b"FX"
_HEADER = struct.Struct(">2sBQHHII")

_encode = msgspec.msgpack.Encoder().encode


class UndecodableError(ValueError):
    """A record is not ours, is damaged, or has another version of the format."""


class Header(NamedTuple):
    """A record's epoch, its two workers by address, and which part of a value it holds."""

    epoch: int
    sender: int
    receiver: int
    part: int = 0
    parts: int = 1


def pack(header: Header, value: object, max_bytes: int) -> Iterator[bytes]:
    """Encode `value` in as many records as it takes to stay under the broker's size limit."""
    packed = isal_zlib.compress(_encode(value), 1)
    starts = range(0, len(packed), max_bytes - _HEADER.size)
    for part, start in enumerate(starts):
        head = _HEADER.pack(_MAGIC, WIRE_VERSION, *header[:3], part, len(starts))
        yield head + packed[start : start + starts.step]


def read_header(record: bytes) -> Header:
    if len(record) < _HEADER.size or not record.startswith(_MAGIC):
        raise UndecodableError("it is not a fluxcrawl record")
    _, version, *fields = _HEADER.unpack_from(record)
    if version != WIRE_VERSION:
        raise UndecodableError(f"it has format {version}, and this worker reads {WIRE_VERSION}")
    return Header(*fields)


class Unpacker:
    """Joins the records of a value that was split, and decodes it.

    One sender's parts arrive in order on a partition, but other senders' may come between them.
    """

    def __init__(self, kind: Any) -> None:
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._parts: dict[Hashable, list[bytes]] = {}

    def add(self, partition: Hashable, header: Header, record: bytes) -> Any:
        """The value, or None while parts are missing."""
        source = partition, header.sender
        parts = self._parts.pop(source, []) if header.part else []
        if header.part != len(parts):
            raise UndecodableError(f"part {header.part} came without the ones before it")
        parts.append(record[_HEADER.size :])
        if len(parts) < header.parts:
            self._parts[source] = parts
            return None
        try:
            return self._decode(zlib.decompress(b"".join(parts)))
        except (zlib.error, msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise UndecodableError(str(error)) from error
