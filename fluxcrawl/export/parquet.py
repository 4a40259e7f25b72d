"""Parquet, written a row group at a time and never seeking."""

import io
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from fluxcrawl.export.table import ColumnType, Row, Table

GROUP_ROWS, GROUP_BYTES = 50_000, 4 << 20
_TYPES = {
    ColumnType.TEXT: pa.string(),
    ColumnType.TEXTS: pa.list_(pa.string()),
    ColumnType.INTEGER: pa.int64(),
    ColumnType.NUMBER: pa.float64(),
    ColumnType.BOOLEAN: pa.bool_(),
    ColumnType.TIME: pa.timestamp("ms", "UTC"),
    ColumnType.BYTES: pa.binary(),
    ColumnType.NESTED: pa.string(),
}
_CONVERSIONS: dict[ColumnType, Any] = {
    ColumnType.NUMBER: float,
    ColumnType.TIME: datetime.fromisoformat,
    ColumnType.NESTED: lambda value: msgspec.json.encode(value).decode(),
}


class _ChunkBuffer(io.RawIOBase):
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
    buffer = _ChunkBuffer()
    with pq.ParquetWriter(buffer, schema, compression="zstd") as writer:
        for group in _groups(table.rows):
            cells = {name: _column(group, name, kind) for name, kind in table.columns.items()}
            writer.write_table(pa.table(cells, schema=schema))
            yield from buffer.take()
    yield from buffer.take()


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


def _column(group: list[Row], name: str, kind: ColumnType) -> list[Any]:
    cells = [row[name] for row in group]
    convert = _CONVERSIONS.get(kind)
    return [None if cell is None else convert(cell) for cell in cells] if convert else cells
