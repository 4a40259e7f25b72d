"""Reads the responses in a WARC file, whoever wrote it."""

import contextlib
import gzip
import io
import logging
import mmap
import os
import re
import zlib
from collections.abc import Generator, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from isal import isal_zlib

from crawlkit.protocols.http.codings import BodyDecoder
from crawlkit.protocols.http.head import LARGEST_HEAD, HeadReader
from crawlkit.protocols.http.response import FetchError
from crawlkit.records import Page
from crawlstore import damage
from crawlstore.database import StoreError, explained
from crawlstore.warc.records import MEMBER_START, RENAMED_PREFIX, WIRE_HEADERS

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 128 << 20
_PIECE, _MEMBER_PIECE = 1 << 20, 1 << 14
_CHUNK_SIZE = re.compile(rb"(?:\r?\n)?([0-9A-Fa-f]{1,15})[ \t]*(?:;[^\r\n]{0,1000})?\r?\n")


class WarcError(StoreError):
    """The file is not a WARC file, or is damaged before its end."""


def is_warc(path: Path) -> bool:
    unreadable = contextlib.suppress(EOFError, zlib.error, gzip.BadGzipFile)
    with explained(path), unreadable, _opened(path) as file:
        return file.read1(64).lstrip().startswith(b"WARC/")
    return False


def read_pages(path: Path, max_body_bytes: int = MAX_BODY_BYTES) -> Iterator[Page]:
    """Each response record, in the file's order, with its codings undone.

    A file that stops in mid-record ends with the record before. A longer body is cut, and its page
    says so. Raises `WarcError`, or `StoreError` if the file cannot be read.
    """
    count, unfinished = 0, path.suffix == ".open"
    with explained(path), _opened(path) as file:
        try:
            while fields := _read_fields(file):
                block, cut = _read_block(file, fields, max_body_bytes + LARGEST_HEAD)
                count += 1
                if page := _page(path, fields, block, cut, max_body_bytes):
                    yield page
        except EOFError:
            if not unfinished:
                log.warning("%s breaks off after %d whole records.", path, count)
        except (ValueError, zlib.error, gzip.BadGzipFile) as error:
            if unfinished:
                return  # A power cut can leave anything after the last sync.
            what = f"is damaged after {count} records" if count else "is not a WARC file"
            raise WarcError(f"{path} {what}: {error}.") from None


def responses(path: Path, *, bodies: bool = True) -> Iterator[tuple[int, Page]]:
    """The 2xx responses in a crawl's own archive, each with its offset. It reads on past damage.

    Decoding the `bodies` is most of the work. Without them, `response_at` can give one later.
    """
    for offset, page in _pages_from(path, 0, max_body_bytes=MAX_BODY_BYTES if bodies else 0):
        if 200 <= page.http_status < 300:
            yield offset, page


def intact_pages(path: Path) -> Iterator[Page]:
    """All responses of a file that has a gzip member for each record. Damage is not reported."""
    return (page for _, page in _pages_from(path, 0, report=False))


def response_at(path: Path, offset: int) -> Page:
    with contextlib.closing(_pages_from(path, offset)) as pages:
        return next(pages)[1]


def salvage(path: Path, target: Path) -> None:
    """Copy the intact records of a crawl's own archive to a new file."""
    with explained(path), path.open("rb") as file, target.open("wb") as copy:
        for _, record in _members(file, path, 0, report=False):
            copy.write(isal_zlib.compress(record, 2, wbits=31))
        copy.flush()
        os.fsync(copy.fileno())


def _pages_from(
    path: Path, start: int, *, report: bool = True, max_body_bytes: int = MAX_BODY_BYTES
) -> Generator[tuple[int, Page], None, None]:
    if path.suffix == ".open" and not path.exists():  # It was closed meanwhile.
        path = path.with_suffix("")
    with explained(path), path.open("rb") as file:
        for offset, record in _members(file, path, start, report=report):
            text = io.BytesIO(record)
            fields = _read_fields(text) or {}
            block, cut = _read_block(text, fields, max_body_bytes + LARGEST_HEAD)
            if page := _page(path, fields, block, cut, max_body_bytes):
                yield offset, page


def _members(
    file: BinaryIO, path: Path, offset: int, *, report: bool
) -> Iterator[tuple[int, bytes]]:
    """Each gzip member that passes its checksum. A crawl writes a member for each record."""
    size = os.fstat(file.fileno()).st_size
    while offset < size:
        file.seek(offset)
        member, pieces = isal_zlib.decompressobj(31), []
        with contextlib.suppress(isal_zlib.error):  # type: ignore[arg-type]
            while not member.eof and (data := file.read(_MEMBER_PIECE)):
                pieces.append(member.decompress(data))
                if not b"WARC/".startswith(pieces[0][:5]):
                    break  # After damage, this may be a gzipped body inside a record.
        if member.eof and (record := b"".join(pieces)).startswith(b"WARC/"):
            end = file.tell() - len(member.unused_data)
            yield offset, record
            offset = end
        elif path.suffix == ".open":
            return  # A kill or a power cut can leave anything after the last sync.
        else:
            if report:
                damage.report(f"{path} is damaged")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as whole:
                offset = found if (found := whole.find(MEMBER_START, offset + 1)) > 0 else size


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[io.BufferedIOBase]:
    with path.open("rb") as file:
        yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file


def _read_fields(file: io.BufferedIOBase) -> dict[str, str] | None:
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


def _read_block(file: io.BufferedIOBase, fields: dict[str, str], limit: int) -> tuple[bytes, bool]:
    """Read a record's block. Returns about `limit` bytes at most, and whether it was cut."""
    if not fields.get("content-length", "").isdecimal():
        raise ValueError("a record has no Content-Length")
    left, pieces = int(fields["content-length"]), []
    while left:
        if not (piece := file.read(min(left, _PIECE))):
            raise EOFError
        if limit > 0:
            pieces.append(piece)
            limit -= len(piece)
        left -= len(piece)
    block = b"".join(pieces)
    return block, len(block) < int(fields["content-length"])


def _page(path: Path, fields: dict[str, str], block: bytes, cut: bool, limit: int) -> Page | None:
    url = fields.get("warc-target-uri", "").removeprefix("<").removesuffix(">")
    kind, content_type = fields.get("warc-type", "").lower(), fields.get("content-type", "")
    is_web = url.lower().startswith(("http:", "https:", "ftp:"))
    if kind == "resource" and is_web:  # What StormCrawler writes unless it keeps headers.
        page = Page(url, block[:limit], headers=[("Content-Type", content_type)])
        cut |= len(block) > limit
    elif kind == "response" and url and (is_web or "application/http" in content_type.lower()):
        try:
            page = _response(url, block, limit)
        except FetchError as error:
            log.warning("%s: skipped the response for %.200r: %s.", path, url, error)
            return None
    else:
        return None
    truncated = "length" if cut else fields.get("warc-truncated") or page.truncated
    return page.replace(truncated=truncated, fetched_at=_time(fields.get("warc-date", "")))


def _response(url: str, block: bytes, limit: int) -> Page:
    reader = HeadReader()
    if not (parsed := reader.feed(block) or reader.feed(b"\r\n\r\n")):
        raise FetchError("bad response", "no status line")
    head, payload = parsed
    body = BodyDecoder(head.codings, limit)
    for piece in _unchunked(payload) if head.chunked else [payload]:
        if not body.overflowed:
            body.feed(piece)
    content = body.content()
    truncated = "length" if body.overflowed else "" if body.complete else "disconnect"
    return Page(url, content, {}, head.status, _original_headers(head.headers), truncated)


def _unchunked(payload: bytes) -> Iterator[bytes]:
    """Undo chunked coding. Some writers have done so already, and kept the header."""
    if not _CHUNK_SIZE.match(payload):
        yield payload
    position = 0
    while (match := _CHUNK_SIZE.match(payload, position)) and (size := int(match[1], 16)):
        position = match.end() + size
        yield payload[match.end() : position]


def _original_headers(headers: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """The headers as the server sent them, if the writer renamed some and added a length."""
    masked = {RENAMED_PREFIX.lower() + name for name in WIRE_HEADERS}
    if masked.isdisjoint(name.lower() for name, _ in headers):
        return headers
    return [
        (name[len(RENAMED_PREFIX) :] if name.lower() in masked else name, value)
        for name, value in headers
        if name.lower() != "content-length"
    ]


def _time(date: str) -> float:
    try:
        moment = datetime.fromisoformat(date)
    except ValueError:
        return 0.0
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
