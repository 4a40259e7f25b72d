"""Reads the responses in a WARC file, whoever wrote it.

A revisit record for a body that repeats is read as the response that it stands for. Its body is
looked for in `originals`, or else only in its own file. A page that was rendered is read with
its DOM for a body, unless it is asked for `as_sent`.
"""

import base64
import contextlib
import gzip
import io
import itertools
import logging
import re
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from crawlkit import disk
from crawlkit.metadata import RENDERED_FRAGMENT, Metadata, first
from crawlkit.protocols.http.codings import BodyDecoder
from crawlkit.protocols.http.head import LARGEST_HEAD, HeadReader
from crawlkit.protocols.http.response import FetchError
from crawlkit.protocols.rendered import with_type
from crawlkit.records import Page
from crawlkit.urls import mark_of
from crawlstore.database import StoreError, explained
from crawlstore.warc import members, records
from crawlstore.warc.members import PIECE_BYTES, StoredRecord, read_fields, stored_records
from crawlstore.warc.originals import Originals, is_repeat
from crawlstore.warc.records import RENAMED_PREFIX, WIRE_HEADERS

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 128 << 20
_ROBOTS, _STREAMED = records.ROBOTS_FIELD.lower(), records.STREAMED_FIELD.lower()
_BROWSER, _RENDERED = records.BROWSER_FIELD.lower(), records.RENDERED_FIELD.lower()
_FETCH_TIME, _REQUEST = records.FETCH_TIME_FIELD.lower(), records.REQUEST_FIELD.lower()
_CHUNK_SIZE = re.compile(rb"(?:\r?\n)?([0-9A-Fa-f]{1,15})[ \t]*(?:;[^\r\n]{0,1000})?\r?\n")


class WarcError(StoreError):
    """The file is not a WARC file, or is damaged before its end."""


def is_warc(path: Path) -> bool:
    unreadable = contextlib.suppress(EOFError, zlib.error, gzip.BadGzipFile)
    with explained(path), unreadable, _opened(path) as file:
        return file.read1(64).lstrip().startswith(b"WARC/")
    return False


def read_pages(
    path: Path, max_body_bytes: int = MAX_BODY_BYTES, originals: Originals | None = None
) -> Iterator[Page]:
    """Each response record, in the file's order, with its codings undone.

    A file that stops in mid-record ends with the record before. A longer body is cut, and its page
    says so. Raises `WarcError`, or `StoreError` if the file cannot be read.
    """
    with _or_own(originals, path) as bodies:
        for _, page in _pages(_in_order(path, max_body_bytes), max_body_bytes, bodies):
            yield page


def _in_order(path: Path, max_body_bytes: int) -> Iterator[StoredRecord]:
    count, unfinished = 0, path.suffix == ".open"
    with explained(path), _opened(path) as file:
        try:
            while fields := read_fields(file):
                limit = _limit_for(fields, max_body_bytes)
                block = _read_block(file, fields, limit + LARGEST_HEAD)
                count += 1
                yield StoredRecord(path, 0, 0, fields, block)
        except EOFError:
            if not unfinished:
                log.warning("%s breaks off after %d whole records.", path, count)
        except (ValueError, zlib.error, gzip.BadGzipFile) as error:
            if unfinished:
                return  # A power cut can leave anything after the last sync.
            what = f"is damaged after {count} records" if count else "is not a WARC file"
            raise WarcError(f"{path} {what}: {error}.") from None


def responses(
    path: Path, originals: Originals | None = None, *, bodies: bool = True, as_sent: bool = False
) -> Iterator[tuple[int, Page]]:
    """The 2xx and 300 responses in a crawl's own archive, with offsets. It reads on past damage.

    Decoding the `bodies` is most of the work. Without them, `response_at` can give one later.
    """
    for offset, page in _pages_from(
        path, 0, originals, MAX_BODY_BYTES if bodies else 0, as_sent=as_sent
    ):
        if 200 <= page.http_status <= 300:
            yield offset, page


def intact_pages(path: Path, originals: Originals | None = None) -> Iterator[Page]:
    """All responses of a file that has a gzip member for each record. Damage is not reported."""
    return (page for _, page in _pages_from(path, 0, originals, MAX_BODY_BYTES, report=False))


def response_at(
    path: Path, offset: int, originals: Originals | None = None, *, as_sent: bool = False
) -> Page:
    with contextlib.closing(
        _pages_from(path, offset, originals, MAX_BODY_BYTES, as_sent=as_sent)
    ) as pages:
        found, page = next(pages, (None, None))
    if page is None or found != offset:
        raise StoreError(f"{path} has lost the record at byte {offset}, or its original.")
    return page


def streamed_body(path: Path, offset: int, originals: Originals) -> Iterator[bytes]:
    """The whole body of a page that has `STREAMED_BYTES` in its metadata, in pieces."""
    fields = members.fields_at(path, offset, verify=False)
    if is_repeat(fields) and (original := originals.of(fields, 0)):
        path, offset = original.path, original.offset
    with members.opened(path) as file:
        file.seek(offset)
        pieces, start = members.inflated(file), b""
        while start.count(b"\r\n\r\n") < 2:  # The record's header, and the response's.
            start += next(pieces)
        text = io.BytesIO(start)
        left = int((read_fields(text) or {})["content-length"])
        head, blank_line, start = text.read().partition(b"\r\n\r\n")
        left -= len(head + blank_line)
        for piece in itertools.chain([start], pieces):
            yield piece[: max(left, 0)]
            left -= len(piece)


def salvage(path: Path, target: Path) -> None:
    """Copy the intact records of a crawl's own archive to a new file."""
    with explained(target), target.open("wb") as copy:
        for record in stored_records(path, report=False):
            copy.writelines(members.stored_bytes(path, record.offset, record.length))
        disk.sync_file(copy)


def _pages_from(
    path: Path,
    start: int,
    originals: Originals | None,
    limit: int,
    *,
    report: bool = True,
    as_sent: bool = False,
) -> Generator[tuple[int, Page], None, None]:
    with _or_own(originals, path) as bodies:
        found = stored_records(path, start, keep_bytes=limit, report=report)
        yield from _pages(found, limit, bodies, as_sent=as_sent)


def _pages(
    found: Iterable[StoredRecord], limit: int, originals: Originals, *, as_sent: bool = False
) -> Iterator[tuple[int, Page]]:
    """A rendered page whose DOM is lost is left out, since its response would pass for it."""
    waiting: tuple[StoredRecord, Page] | None = None
    for record in found:
        if record.length:  # Its place is known.
            originals.note(record)
        fields = record.fields
        if waiting and fields.get("warc-type") == "conversion":
            (response, sent), waiting = waiting, None
            if fields.get("warc-refers-to") == response.fields.get("warc-record-id"):
                cut = "length" if record.is_cut or len(record.block) > limit else ""
                dom = sent.replace(content=record.block[:limit], truncated=cut)
                yield response.offset, with_type(dom, fields.get("content-type", "text/html"))
        elif (page := _resolved_page(record, limit, originals)) and _RENDERED in fields:
            flags = _render_flags(fields[_RENDERED])
            if fragment := first(flags, RENDERED_FRAGMENT):
                page = page.replace(url=f"{page.url}#{fragment}")
                del flags[RENDERED_FRAGMENT]
            if as_sent:
                yield record.offset, page
            else:
                waiting = record, page.replace(metadata=flags)
        elif page:
            yield record.offset, page


def _render_flags(field: str) -> Metadata:
    """Anyone may have written the file, so it can set no other metadata."""
    try:
        flags = msgspec.json.decode(field, type=Metadata)
    except msgspec.DecodeError:
        return {}
    return {key: values for key, values in flags.items() if key.startswith("render.")}


def _or_own(originals: Originals | None, path: Path) -> AbstractContextManager[Originals]:
    return contextlib.nullcontext(originals) if originals else Originals([path])


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[io.BufferedIOBase]:
    with path.open("rb") as file:
        yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file


def _read_block(file: io.BufferedIOBase, fields: dict[str, str], limit: int) -> bytes:
    """Read a record's block, and return about `limit` bytes of it at most."""
    if not fields.get("content-length", "").isdecimal():
        raise ValueError("a record has no Content-Length")
    left, pieces = int(fields["content-length"]), []
    while left:
        if not (piece := file.read(min(left, PIECE_BYTES))):
            raise EOFError
        if limit > 0:
            pieces.append(piece)
            limit -= len(piece)
        left -= len(piece)
    return b"".join(pieces)


def _limit_for(fields: dict[str, str], limit: int) -> int:
    return min(limit, records.STREAMED_PARSED_BYTES) if _STREAMED in fields else limit


def _resolved_page(record: StoredRecord, limit: int, originals: Originals) -> Page | None:
    fields, block, body = record.fields, record.block, record
    if _ROBOTS in fields or _BROWSER in fields:
        return None
    if is_repeat(fields):
        if not (original := originals.of(fields, limit)):
            originals.warn_of_loss(record)
            return None
        head, blank_line, payload = original.block.partition(b"\r\n\r\n")
        block = (block.rstrip(b"\r\n") or head) + blank_line + payload
        fields, body = fields | {"warc-type": "response"}, original
    page = _page(record.path, fields, block, body.is_cut, _limit_for(body.fields, limit))
    if not (page and _STREAMED in body.fields):
        return page
    digest = base64.b32decode(body.fields["warc-payload-digest"].partition(":")[2]).hex()
    whole = page.replace(truncated=fields.get("warc-truncated", ""), digest=digest)
    return records.as_streamed(whole, int(body.fields[_STREAMED]), io.BytesIO(page.content).read)


def _page(path: Path, fields: dict[str, str], block: bytes, cut: bool, limit: int) -> Page | None:
    url = fields.get("warc-target-uri", "").removeprefix("<").removesuffix(">")
    kind, content_type = fields.get("warc-type", "").lower(), fields.get("content-type", "")
    is_web = url.lower().startswith(("http:", "https:", "ftp:", "ftps:"))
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
    took = fields.get(_FETCH_TIME, "")[:9]
    return page.replace(
        url=url + mark_of(f"#{fields[_REQUEST]}") if _REQUEST in fields else url,
        truncated=truncated,
        fetched_at=_time(fields.get("warc-date", "")),
        fetch_ms=int(took) if took.isdecimal() else 0,
    )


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
