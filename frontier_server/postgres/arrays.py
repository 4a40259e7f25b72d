"""Arrays in PostgreSQL's binary format. The driver's own packing would cost more than the write."""

import itertools
import struct
from collections.abc import Sequence

_BYTEA, _BIGINT = 17, 20
# Dimensions, whether there are NULLs, the type of the elements, their number, and the first index.
_header = struct.Struct(">5i").pack
_length = struct.Struct(">i").pack
_bigint = struct.Struct(">iq").pack
_NULL = _length(-1)


class PackedArray(bytes):
    """A parameter that is sent as it is."""


def bigints(values: Sequence[int | None]) -> PackedArray:
    cells = [_NULL if value is None else _bigint(8, value) for value in values]
    return PackedArray(_header(1, 1, _BIGINT, len(values), 1) + b"".join(cells))


def byteas(values: Sequence[bytes]) -> PackedArray:
    cells = itertools.chain.from_iterable(zip(map(_length, map(len, values)), values, strict=True))
    return PackedArray(_header(1, 0, _BYTEA, len(values), 1) + b"".join(cells))
