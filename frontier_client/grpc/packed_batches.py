"""New URLs as MessagePack, for our own server. That costs both ends a fraction of protobuf."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Self

import msgspec

from frontier_client.interface import FrontierUrl


class _Row(FrontierUrl, frozen=True, array_like=True):
    """A URL as an array of its fields."""

    crawl_id: Annotated[str, msgspec.Meta(min_length=1)]


_decode_rows = msgspec.msgpack.Decoder(list[_Row]).decode


class PackedBatch(msgspec.Struct, array_like=True):
    """The request of PutPacked. It has the members that a stream needs of a protobuf message."""

    ID: str
    rows: bytes

    @classmethod
    def of(cls, rows: Iterable[tuple[str, str, str, dict[str, list[str]]]]) -> Self:
        """Raises for a field of the wrong type, which would break every stream that had it."""
        batch = cls("", msgspec.msgpack.encode(list(rows)))
        batch.urls()
        return batch

    def urls(self) -> Sequence[FrontierUrl]:
        return _decode_rows(self.rows)

    def SerializeToString(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def FromString(cls, data: bytes) -> Self:
        return msgspec.msgpack.decode(data, type=cls)
