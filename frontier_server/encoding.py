"""How times, URLs and metadata are represented in the back ends."""

import struct
from collections.abc import Sequence
from hashlib import blake2b

import msgspec

from crawlkit.metadata import PRIORITY, number

Metadata = dict[str, list[str]]

UNLIMITED = 2**62 - 1
"""Larger than any count or time, and small enough for SQLite to add two."""

_new_hasher = blake2b(digest_size=8).copy  # Quicker than setting one up.
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Metadata).decode


def to_ms(seconds: float) -> int:
    return round(min(max(seconds * 1000, 0), UNLIMITED))


def to_optional_ms(seconds: float | None) -> int | None:
    return None if seconds is None else to_ms(seconds)


def to_seconds(ms: int | None) -> float | None:
    return None if ms is None else ms / 1000


def url_hash(url: str) -> int:
    """A URL's key within its queue. Among ten million, the odds of a collision are 3 in 10^6."""
    return url_hashes([url])[0]


def url_hashes(urls: Sequence[str]) -> Sequence[int]:
    digests = []
    for url in urls:
        hasher = _new_hasher()
        hasher.update(url.encode())
        digests.append(hasher.digest())
    return struct.unpack(f">{len(urls)}q", b"".join(digests))


def holder_hash(holder: str) -> int | None:
    return url_hash(holder) if holder else None


def priority_of(metadata: Metadata) -> int:
    return max(-UNLIMITED, min(number(metadata, PRIORITY), UNLIMITED))


def pack(metadata: Metadata) -> bytes | None:
    return _encode(metadata) if metadata else None


def unpack(packed: bytes | None) -> Metadata:
    return _decode(packed) if packed else {}
