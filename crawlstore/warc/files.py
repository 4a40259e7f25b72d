"""WARC files. One is named `*.warc.gz.open` until it is closed, so `*.warc.gz` is always whole."""

import collections
import contextlib
import glob
import io
import math
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from crawlkit import disk
from crawlkit.file_lock import try_lock
from crawlstore.database import explained
from crawlstore.warc.deduplication import ACROSS_FILES, Deduplicator
from crawlstore.warc.members import PIECE_BYTES, DamagedMemberError, inflated
from crawlstore.warc.policies import FileNames
from crawlstore.warc.records import MEMBER_START, Capture, info_record

CHECKED_FILES = 16

Writable = bytes | Capture | Iterator[bytes]
"""A record, a response that may become a revisit record, or a large record in pieces."""


class WarcWriter:
    """Appends records to a file, and rotates it by size or age. It blocks, so use a thread."""

    def __init__(
        self,
        directory: Path,
        rotate_bytes: int,
        *,
        rotate_s: float = math.inf,
        names: FileNames | None = None,
        about: Mapping[str, str] = {},
        index: Deduplicator | None = None,
    ) -> None:
        self._directory = directory
        self._rotate_bytes = rotate_bytes
        self._rotate_s = rotate_s
        self._names = names or FileNames()
        self._about = {**about, **ACROSS_FILES} if index and index.across_files else about
        self._index = index
        self._file: io.FileIO | None = None
        self._whole_bytes = 0
        self._created = 0.0

    @property
    def is_old(self) -> bool:
        """Whether the next `append` closes the file, even with nothing to write."""
        return self._file is not None and time.monotonic() - self._created >= self._rotate_s

    def append(self, records: Sequence[Writable]) -> None:
        """Write the records. They are on disk when this returns."""
        with explained(self._directory):
            if self._file is None:
                if not any(records):
                    return
                self._file = self._create()
                records = [info_record(Path(self._file.name).stem, self._about), *records]
            try:
                self._write(self._file, records)
                disk.sync_file(self._file)
            except BaseException:
                if self._index:
                    self._index.forget()
                self.close()
                raise
            self._whole_bytes = self._file.tell()
            if self._whole_bytes >= self._rotate_bytes or self.is_old:
                self.close()
            elif self._index:
                self._index.end(closing=False)

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with explained(self._directory), file:
                _finish_file(file, self._whole_bytes)
        if self._index:
            with contextlib.closing(self._index):
                self._index.end(closing=True)

    def _write(self, file: io.FileIO, records: Sequence[Writable]) -> None:
        if index := self._index:
            index.begin(Path(file.name), [item for item in records if isinstance(item, Capture)])
        pending: list[bytes] = []
        position = written = self._whole_bytes
        for record in records:
            pieces: Iterable[bytes]
            if isinstance(record, Capture):
                pieces = index.record_for(record, position) if index else record.record
            else:
                pieces = [record] if isinstance(record, bytes) else record
            for piece in pieces:
                pending.append(piece)
                if (position := position + len(piece)) > written + 4 * PIECE_BYTES:
                    _write_all(file, pending)
                    pending, written = [], position
        _write_all(file, pending)

    def _create(self) -> io.FileIO:
        self._directory.mkdir(parents=True, exist_ok=True)
        self._created = time.monotonic()
        file = self._claim_name()
        self._whole_bytes = 0
        disk.sync_directory(self._directory)
        return file

    def _claim_name(self) -> io.FileIO:
        """Create and lock a file with an unused name. Serial numbers start over after a restart."""
        while True:
            path = self._directory / self._names.next_name()
            with contextlib.suppress(FileExistsError):
                file = io.FileIO(f"{path}.open", "x")
                # Until it is locked, `recover` may take it for a dead writer's and delete it.
                is_ours = try_lock(file) and _has_its_name(file)
                if is_ours and not path.exists():
                    return file
                with file:
                    if is_ours:
                        _finish_file(file, 0)


def recover(directory: Path, prefix: str = "") -> None:
    """Close the files of dead writers, cut back to their last whole record."""
    pattern = f"{glob.escape(prefix)}*.warc.gz"
    # A closed file can be torn too, by a copy that broke off or a file system that lost its tail.
    for path in sorted(directory.glob(pattern))[-CHECKED_FILES:]:
        with (
            explained(path),
            contextlib.suppress(FileNotFoundError, PermissionError),
            io.FileIO(path, "r+") as file,
        ):
            if not _ends_whole(file) and try_lock(file) and (length := _whole_length(file)):
                file.truncate(length)
    for path in directory.glob(f"{pattern}.open"):
        with explained(path), contextlib.suppress(FileNotFoundError), io.FileIO(path, "r+") as file:
            if try_lock(file) and _has_its_name(file):
                _finish_file(file, _whole_length(file))


def _has_its_name(file: io.FileIO) -> bool:
    """Whether the file has been neither renamed nor deleted since it was opened."""
    with contextlib.suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(file.fileno()), Path(file.name).stat())
    return False


def _write_all(file: io.FileIO, pieces: list[bytes]) -> None:
    unwritten = memoryview(b"".join(pieces))
    while unwritten:
        unwritten = unwritten[file.write(unwritten) :]


def _finish_file(file: io.FileIO, length: int) -> None:
    """Cut a locked file to `length`, and give it its final name or else delete it."""
    path = Path(file.name)
    file.truncate(length)
    with contextlib.ExitStack() as stack:
        if sys.platform == "win32":
            # It renames no open file. Closing ends our lock, so `recover` may be quicker than we
            # are. A file that a reader holds on to is whole, and the next `recover` renames it.
            file.close()
            stack.enter_context(
                contextlib.suppress(FileNotFoundError, FileExistsError, PermissionError)
            )
        if length:
            disk.once_free(lambda: path.rename(path.with_suffix("")))
        else:
            path.unlink()


def _ends_whole(file: BinaryIO) -> bool:
    """Check the last record quickly. False only means that the whole file must be checked."""
    file.seek(max(file.seek(0, os.SEEK_END) - PIECE_BYTES, 0))
    tail = io.BytesIO(data := file.read())
    start = len(data)
    while (start := data.rfind(MEMBER_START, 0, start)) >= 0:
        tail.seek(start)
        with contextlib.suppress(DamagedMemberError):
            # A gzipped body inside a record begins like a member too.
            if next(pieces := inflated(tail)).startswith(b"WARC/"):
                collections.deque(pieces, maxlen=0)
                return tail.tell() == len(data)
    return False


def _whole_length(file: BinaryIO) -> int:
    """Where the last complete gzip member ends."""
    whole = file.seek(0)
    with contextlib.suppress(DamagedMemberError):
        while True:
            collections.deque(inflated(file), maxlen=0)
            whole = file.tell()
    return whole
