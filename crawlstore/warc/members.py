"""Walks a WARC file that has a gzip member for each record, in bounded memory."""

import contextlib
import io
import mmap
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from isal import isal_zlib

from crawlkit.protocols.http.head import LARGEST_HEAD
from crawlstore import damage
from crawlstore.database import StoreError, explained
from crawlstore.warc.records import MEMBER_START, STREAMED_FIELD, STREAMED_PARSED_BYTES

PIECE_BYTES = 1 << 20
_FIRST_READ, _LARGEST_READ = 1 << 14, 1 << 18
_STREAMED = f"\r\n{STREAMED_FIELD}:".encode()


class DamagedMemberError(Exception):
    """A gzip member breaks off, fails its checksum, or holds no WARC record."""


class StoredRecord(NamedTuple):
    """A record, and where its member is."""

    path: Path
    offset: int
    length: int
    fields: dict[str, str]
    """Its header, with names in lower case."""
    block: bytes
    """As much of its content as was asked for."""

    @property
    def is_cut(self) -> bool:
        return len(self.block) < int(self.fields["content-length"])


def inflated(file: BinaryIO) -> Iterator[bytes]:
    """The member at the file's position, in pieces. The file is left at the member's end."""
    member, data, piece, size = isal_zlib.decompressobj(31), b"", b"", _FIRST_READ
    while not member.eof:
        if not data and len(piece) < PIECE_BYTES:
            if not (data := file.read(size)):
                raise DamagedMemberError
            size = min(2 * size, _LARGEST_READ)
        try:
            piece = member.decompress(data, PIECE_BYTES)
        except isal_zlib.error:  # type: ignore[misc]
            raise DamagedMemberError from None
        data = member.unconsumed_tail
        yield piece
    file.seek(-len(member.unused_data), os.SEEK_CUR)


def stored_records(
    path: Path, start: int = 0, *, keep_bytes: int = 0, report: bool = True
) -> Generator[StoredRecord, None, None]:
    """Each record that passes its checksum, with about `keep_bytes` of its block.

    It reads on past damage.
    """
    with opened(path) as file:
        path, offset, size = Path(file.name), start, os.fstat(file.fileno()).st_size
        while offset < size:
            file.seek(offset)
            try:
                fields, block = _record(file, keep_bytes)
            except (DamagedMemberError, ValueError, EOFError):
                if path.suffix == ".open":
                    return  # A kill or a power cut can leave anything after the last sync.
                if report:
                    damage.report(f"{path} is damaged")
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as whole:
                    offset = found if (found := whole.find(MEMBER_START, offset + 1)) > 0 else size
            else:
                end = file.tell()
                yield StoredRecord(path, offset, end - offset, fields, block)
                offset = end


def fields_at(path: Path, offset: int, *, verify: bool) -> dict[str, str]:
    """The header of the record that starts there, if any. `verify` reads it to its checksum."""
    unreadable = contextlib.suppress(DamagedMemberError, ValueError, EOFError, StoreError)
    with unreadable, opened(path) as file:
        file.seek(offset)
        if verify:
            return _record(file, 0)[0]
        return read_fields(io.BytesIO(next(inflated(file)))) or {}
    return {}


def stored_bytes(path: Path, offset: int, length: int) -> Iterator[bytes]:
    """A part of a file as it is on disk, in pieces."""
    with opened(path) as file:
        file.seek(offset)
        while length > 0 and (piece := file.read(min(length, PIECE_BYTES))):
            length -= len(piece)
            yield piece


@contextlib.contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    if path.suffix == ".open" and not path.exists():  # It was closed meanwhile.
        path = path.with_suffix("")
    with explained(path), path.open("rb") as file:
        yield file


def read_fields(file: io.BufferedIOBase) -> dict[str, str] | None:
    """A record's header, with names in lower case; None at the end of the file."""
    fields: dict[str, str] = {}
    room, begun, name = LARGEST_HEAD, False, ""
    while room > 0 and (line := file.readline(room)):
        room -= len(line)
        text = line.decode(errors="replace").strip()
        if not begun:
            if not "WARC/".startswith(text[:5]):
                raise ValueError("a record does not start with 'WARC/'")
            begun = bool(text)
        elif not text and line.endswith(b"\n"):
            return fields or {"": ""}
        elif name and line.startswith((b" ", b"\t")):
            fields[name] += f" {text}"
        else:
            written, _, value = text.partition(":")
            name = written.strip().lower()
            fields[name] = value.strip()
    if room <= 0:
        raise ValueError(f"a record's header is longer than {LARGEST_HEAD} bytes")
    if begun:
        raise EOFError
    return None


def _record(file: BinaryIO, keep_bytes: int) -> tuple[dict[str, str], bytes]:
    pieces: list[bytes] = []
    room = keep_bytes + 2 * LARGEST_HEAD
    for piece in inflated(file):
        if piece and not pieces:
            if not b"WARC/".startswith(piece[:5]):
                raise DamagedMemberError  # After damage, this may be a gzipped body in a record.
            if piece.find(_STREAMED, 0, 300) > 0:
                room = min(room, STREAMED_PARSED_BYTES + 2 * LARGEST_HEAD)
        if piece and room > 0:
            pieces.append(piece)
            room -= len(piece)
    text = io.BytesIO(b"".join(pieces))
    if not (fields := read_fields(text)):
        raise DamagedMemberError
    return fields, text.read(int(fields.get("content-length", "")))
