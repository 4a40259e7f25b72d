"""Parquet, written a row group at a time and never seeking."""

import io
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from fluxcrawl.export.table import Kind, Row, Table

GROUP_ROWS, GROUP_BYTES = 50_000, 4 << 20
_TYPES = {
    Kind.TEXT: pa.string(),
    Kind.TEXTS: pa.list_(pa.string()),
    Kind.INTEGER: pa.int64(),
    Kind.NUMBER: pa.float64(),
    Kind.BOOLEAN: pa.bool_(),
    Kind.TIME: pa.timestamp("ms", "UTC"),
    Kind.BYTES: pa.binary(),
    Kind.NESTED: pa.string(),
}
_CONVERSIONS: dict[Kind, Any] = {
    Kind.NUMBER: float,
    Kind.TIME: datetime.fromisoformat,
    Kind.NESTED: lambda value: msgspec.json.encode(value).decode(),
}


class _Outlet(io.RawIOBase):
    """Holds what was written until it is taken."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._chunks.append(bytes(data))
        return len(data)

    def take(self) -> list[bytes]:
        taken, self._chunks = self._chunks, []
        return taken


def parquet_chunks(table: Table) -> Iterator[bytes]:
    schema = pa.schema((name, _TYPES[kind]) for name, kind in table.columns.items())
    outlet = _Outlet()
    with pq.ParquetWriter(outlet, schema, compression="zstd") as writer:
        for group in _groups(table.rows):
            cells = {name: _column(group, name, kind) for name, kind in table.columns.items()}
            writer.write_table(pa.table(cells, schema=schema))
            yield from outlet.take()
    yield from outlet.take()


def _groups(rows: Iterable[Row]) -> Iterator[list[Row]]:
    group, size = [], 0
    for row in rows:
        group.append(row)
        size += len(msgspec.msgpack.encode(row))
        if size >= GROUP_BYTES or len(group) >= GROUP_ROWS:
            yield group
            group, size = [], 0
    if group:
        yield group


def _column(group: list[Row], name: str, kind: Kind) -> list[Any]:
    cells = [row[name] for row in group]
    convert = _CONVERSIONS.get(kind)
    return [None if it is None else convert(it) for it in cells] if convert else cells
