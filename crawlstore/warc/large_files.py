"""Takes a body that is too large for memory to a WARC file of its own.

A record's header needs the body's length and digest, so the body first goes to a temporary file.
That has no name, and so goes with its process.
"""

import contextlib
import functools
import hashlib
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from crawlkit.fetching.outcomes import DISK_FULL
from crawlkit.protocols.http.codings import BodyDecoder, decoded_pieces
from crawlkit.protocols.http.response import FetchError
from crawlkit.records import Page
from crawlstore.database import explained
from crawlstore.warc import records
from crawlstore.warc.files import WarcWriter
from crawlstore.warc.members import PIECE_BYTES

log = logging.getLogger(__name__)

RESERVED_BYTES, RESERVED_SHARE = 1 << 30, 0.05
"""The lesser of these stays free on the disk, for the rest of the crawl."""


class SpooledBody(BodyDecoder):
    """A body that moves to disk once it passes `limit`, and is cut only at `large_limit`."""

    def __init__(
        self,
        codings: str,
        limit: int,
        large_limit: int,
        directory: Path,
        on_spool: Callable[[], None],
    ) -> None:
        super().__init__(codings, limit)
        self._codings, self._large_limit = codings, large_limit
        self._directory, self._on_spool = directory, on_spool
        self._arrived: list[bytes] = []
        self._file: IO[bytes] | None = None
        self._files = contextlib.ExitStack()

    @property
    def is_spooled(self) -> bool:
        return self._file is not None

    @property
    def held_bytes(self) -> int:
        return 0 if self._file else self.size

    def feed(self, data: bytes, last: bool = False) -> None:
        if self._file:
            with explained(self._directory):
                if (self.size + len(data)) // PIECE_BYTES > self.size // PIECE_BYTES:
                    self._require_room(self.size)  # For its copy in the WARC file.
                self._file.write(data)
            self.size += len(data)
            self.overflowed = self.size > self._large_limit
            return
        self._arrived.append(data)
        super().feed(data, last)
        if self.overflowed:
            self.spool()

    def spool(self, expected_bytes: int = 0) -> None:
        """From now on, keep the body on disk, in the coding that it arrives in."""
        arrived, self._arrived = self._arrived, []
        self._layers, self._parts, self._coded_parts = [], [], None
        self._file, self.size, self.overflowed = self._temporary_file(), 0, False
        self._require_room(2 * min(expected_bytes, self._large_limit))
        for data in arrived:
            self.feed(data)
        self._on_spool()

    def archive(self, page: Page, writer: WarcWriter) -> Page:
        """Write the record, and return the page for the other bolts. It blocks."""
        with explained(self._directory), contextlib.closing(writer):
            file, cut = self._decoded()
            page = page.replace(truncated=page.truncated or cut)
            size = min(file.seek(0, 2), self._large_limit)
            file.truncate(size)
            digest = hashlib.sha1(usedforsecurity=False)
            for piece in _pieces(file):
                digest.update(piece)
            page = page.replace(digest=digest.hexdigest())
            writer.append(records.streamed_records(page, size, self._while_room(_pieces(file))))
            file.seek(0)
            return records.as_streamed(page, size, file.read)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # A full disk has been reported already.
            self._files.close()

    def _decoded(self) -> tuple[IO[bytes], str]:
        """A file of the decoded body, and why that is cut, if it is."""
        assert self._file
        self._file.seek(0)
        pieces = decoded_pieces(self._codings, self._file)
        if pieces is None:
            return self._file, ""
        decoded = self._temporary_file()
        try:
            for piece in self._while_room(pieces):
                decoded.write(piece)
                if decoded.tell() > self._large_limit:
                    return decoded, "length"
        except EOFError:
            return decoded, "disconnect"
        return decoded, ""

    def _while_room(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self._require_room(len(piece))
            yield piece

    def _require_room(self, size: int) -> None:
        """Fail only this URL. A full disk would stop the crawl, and again after each resume."""
        with explained(self._directory):
            disk = shutil.disk_usage(self._directory)
        if disk.free - size < min(RESERVED_BYTES, disk.total * RESERVED_SHARE):
            log.warning(
                "Leaving out a large file, which would fill the disk of %s.", self._directory
            )
            raise FetchError(DISK_FULL)

    def _temporary_file(self) -> IO[bytes]:
        with explained(self._directory):
            # Not in TMPDIR, which may be memory.
            self._directory.mkdir(parents=True, exist_ok=True)
            return self._files.enter_context(tempfile.TemporaryFile(dir=self._directory))


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    yield from iter(functools.partial(file.read, PIECE_BYTES), b"")
