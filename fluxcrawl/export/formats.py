"""Turns a table into the bytes of a file."""

import dataclasses
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Self

from crawlkit.extras import require
from fluxcrawl.errors import UsageError
from fluxcrawl.export.delimited import Dialect, csv_chunks
from fluxcrawl.export.table import Table, to_json

FORMATS = ("jsonl", "json", "csv", "tsv", "parquet")
COMPRESSIONS = ("none", "gzip", "zstd", "xz", "bzip2")
CHUNK_BYTES = 1 << 16

_FORMAT_OF = {f".{name}": name for name in FORMATS} | {".ndjson": "jsonl"}
_COMPRESSION_OF = {".gz": "gzip", ".zst": "zstd", ".xz": "xz", ".bz2": "bzip2"}
# Programs would refuse JSON lines under these names.
_NOT_WRITTEN = {".xlsx", ".xls", ".ods", ".xml", ".zip", ".warc", ".sqlite", ".db"}


@dataclass(frozen=True)
class Format:
    """A file format with its compression. Bad combinations are refused before anything is read."""

    name: str = "jsonl"
    compression: str = "none"
    dialect: Dialect = dataclasses.field(default_factory=Dialect)

    def __post_init__(self) -> None:
        for given, known in (self.name, FORMATS), (self.compression, COMPRESSIONS):
            if given not in known:
                raise UsageError(f"cannot write {given!r}. Choose from: {', '.join(known)}.")
        if self.name == "parquet":
            require("pyarrow", "parquet", "Parquet")
            if self.compression != "none":
                raise UsageError("Parquet is compressed inside, and cannot be read if wrapped.")

    @classmethod
    def for_file(
        cls, file: str, name: str | None = None, compression: str | None = None, **dialect: Any
    ) -> Self:
        """What is not given follows the file's name, as in `pages.csv.gz`."""
        path = PurePath(file.lower())
        implied = _COMPRESSION_OF.get(path.suffix)
        suffix = PurePath(path.stem).suffix if implied else path.suffix
        if not name and suffix in _NOT_WRITTEN:
            raise UsageError(f"cannot write {suffix} files. Choose from: {', '.join(FORMATS)}.")
        name = name or _FORMAT_OF.get(suffix, "jsonl")
        if dialect and name not in ("csv", "tsv"):
            raise UsageError(f"the CSV options do not apply to {name}. Add --format csv.")
        if name == "tsv":
            dialect = {"delimiter": "\t"} | dialect
        return cls(name, compression or implied or "none", Dialect(**dialect))

    def chunks(self, table: Table) -> Iterator[bytes]:
        chunks = _gathered(self._pieces(table))
        if self.compression == "none":
            yield from chunks
            return
        compressor = _compressor(self.compression)
        yield from filter(None, map(compressor.compress, chunks))
        yield compressor.flush()

    def _pieces(self, table: Table) -> Iterator[bytes]:
        if self.name == "parquet":
            from fluxcrawl.export.parquet import parquet_chunks

            return parquet_chunks(table)
        if self.name in ("csv", "tsv"):
            return csv_chunks(table, self.dialect)
        objects = map(to_json, table.rows)
        return _array(objects) if self.name == "json" else _lines(objects)


def _lines(objects: Iterable[bytes]) -> Iterator[bytes]:
    for encoded in objects:
        yield encoded
        yield b"\n"


def _array(objects: Iterable[bytes]) -> Iterator[bytes]:
    yield b"["
    for position, encoded in enumerate(objects):
        yield b",\n" if position else b"\n"
        yield encoded
    yield b"\n]\n"


def _gathered(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Join small pieces into chunks. A piece that is large enough is passed on uncopied."""
    chunk = bytearray()
    for piece in pieces:
        is_large = len(piece) >= CHUNK_BYTES
        if chunk and (is_large or len(chunk) >= CHUNK_BYTES):
            yield bytes(chunk)
            chunk.clear()
        if is_large:
            yield piece
        else:
            chunk += piece
    if chunk:
        yield bytes(chunk)


def _compressor(name: str) -> Any:
    if name == "gzip":
        from isal import isal_zlib

        return isal_zlib.compressobj(2, wbits=31)
    if name == "xz":
        import lzma

        return lzma.LZMACompressor(preset=2)
    if name == "bzip2":
        import bz2

        return bz2.BZ2Compressor()
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdCompressor()
