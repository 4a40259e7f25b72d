"""Encodes visits as Kafka records. It does no I/O.

A batch is a MessagePack list of visits. It is cut into parts that each fit into one record.
"""

import secrets
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import msgspec

from crawlstore.pages import Visit

_ROOM_FOR_KEY = 200


class BatchKey(NamedTuple):
    """The key of one part of a batch. Keys are unique, so compaction removes only deletions."""

    job: str
    batch: str
    part: int
    parts: int

    def __str__(self) -> str:
        return "/".join(map(str, self))

    @classmethod
    def read(cls, key: str) -> Self:
        job, batch, part, parts = key.split("/")
        return cls(job, batch, int(part), int(parts))


def pack(job: str, visits: Iterable[Visit], max_bytes: int) -> Iterator[tuple[str, bytes]]:
    room = max_bytes - _ROOM_FOR_KEY
    for group in _grouped(visits, room):
        batch, body = secrets.token_hex(8), msgspec.msgpack.encode(group)
        starts = range(0, len(body), room)
        for part, start in enumerate(starts):
            yield str(BatchKey(job, batch, part, len(starts))), body[start : start + room]


def unpack(parts: Iterable[bytes]) -> list[Visit]:
    return msgspec.msgpack.decode(b"".join(parts), type=list[Visit])


def _grouped(visits: Iterable[Visit], room: int) -> Iterator[list[msgspec.Raw]]:
    """Splits visits into batches. A batch exceeds one record only if it has a single visit."""
    group: list[msgspec.Raw] = []
    size = 0
    for encoded in map(msgspec.msgpack.encode, visits):
        if group and size + len(encoded) > room:
            yield group
            group, size = [], 0
        group.append(msgspec.Raw(encoded))
        size += len(encoded) + 3  # More than its share of the list's header.
    if group:
        yield group
