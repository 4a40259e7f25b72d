"""Parquet, written a row group at a time and never seeking."""

import io
from collections.abc import Iterator
from typing import Any

import pyarrow.parquet as pq

from fluxcrawl.export.arrow import batches, schema_of
from fluxcrawl.export.table import Table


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
    buffer = _ChunkBuffer()
    with pq.ParquetWriter(buffer, schema_of(table), compression="zstd") as writer:
        for batch in batches(table):
            writer.write_batch(batch)
            yield from buffer.take()
    yield from buffer.take()
