"""A table as Arrow batches of a bounded size."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

import pyarrow as pa

from fluxcrawl.export.table import (
    MAX_DIGITS,
    Column,
    ColumnType,
    Decimals,
    ListOf,
    Row,
    Table,
    to_json,
)

GROUP_ROWS, GROUP_BYTES = 50_000, 4 << 20
_TYPES = {
    ColumnType.TEXT: pa.string(),
    ColumnType.INTEGER: pa.int64(),
    ColumnType.NUMBER: pa.float64(),
    ColumnType.BOOLEAN: pa.bool_(),
    ColumnType.TIME: pa.timestamp("ms", "UTC"),
    ColumnType.INSTANT: pa.timestamp("us", "UTC"),
    ColumnType.LOCAL_DATETIME: pa.timestamp("us"),
    ColumnType.DATE: pa.date32(),
    ColumnType.TIME_OF_DAY: pa.time64("us"),
    ColumnType.BYTES: pa.binary(),
    ColumnType.NESTED: pa.string(),
}
_CONVERSIONS: dict[Column, Callable[[Any], Any]] = {
    ColumnType.NUMBER: float,  # This also reads the text that stands for NaN and infinity.
    ColumnType.TIME: datetime.fromisoformat,
    ColumnType.NESTED: lambda value: to_json(value).decode(),
}


def schema_of(table: Table) -> pa.Schema:
    return pa.schema((name, _arrow_type(kind)) for name, kind in table.columns.items())


def batches(table: Table) -> Iterator[pa.RecordBatch]:
    schema = schema_of(table)
    for group in _groups(table.rows):
        cells = {
            name: _converted([row[name] for row in group], kind)
            for name, kind in table.columns.items()
        }
        yield pa.RecordBatch.from_pydict(cells, schema=schema)


def _arrow_type(kind: Column) -> pa.DataType:
    if isinstance(kind, ListOf):
        return pa.list_(_arrow_type(kind.member))
    return pa.decimal128(MAX_DIGITS, kind.scale) if isinstance(kind, Decimals) else _TYPES[kind]


def _groups(rows: Iterable[Row]) -> Iterator[list[Row]]:
    group, size = [], 0
    for row in rows:
        group.append(row)
        size += len(to_json(row))
        if size >= GROUP_BYTES or len(group) >= GROUP_ROWS:
            yield group
            group, size = [], 0
    if group:
        yield group


def _converted(cells: list[Any], kind: Column) -> list[Any]:
    if isinstance(kind, ListOf):
        return [cell and _converted(cell, kind.member) for cell in cells]
    convert = _CONVERSIONS.get(kind)
    return [None if cell is None else convert(cell) for cell in cells] if convert else cells
