"""The bytes of each fetched page, from the WARC files."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from crawlkit.metadata import STREAMED_BYTES, number
from crawlkit.records import Page
from crawlkit.urls import address_of, mark_of
from crawlstore import damage
from crawlstore.database import StoreError
from crawlstore.pages import Visit
from crawlstore.rows import timestamp
from crawlstore.warc.members import fields_at
from crawlstore.warc.originals import Originals
from crawlstore.warc.reading import response_at, responses, streamed_body
from fluxcrawl.errors import UsageError
from fluxcrawl.export.table import ColumnType, Row, Table, scratch_database

log = logging.getLogger(__name__)

LARGEST_ROW = 32 << 20
"""A row is built in memory, so it has only the start of a larger file that was streamed."""
_COLUMNS = {
    "url": ColumnType.TEXT,
    "http_status": ColumnType.INTEGER,
    "content_type": ColumnType.TEXT,
    "truncated": ColumnType.TEXT,
    "fetched_at": ColumnType.TIME,
    "headers": ColumnType.NESTED,
    "content": ColumnType.BYTES,
    "request_id": ColumnType.TEXT,
}


class ArchivedPage(NamedTuple):
    page: Page
    body: Iterable[bytes]
    """All of it, also where the page holds only its start. Read it before the next page."""
    is_large: bool


def raw(current: Iterable[Visit], archives: Sequence[Path]) -> Table:
    return Table(_COLUMNS, map(_row, archived(current, archives)))


def archived(
    current: Iterable[Visit],
    archives: Sequence[Path],
    preview: Callable[[Iterable[tuple[str, str, bool]]], None] | None = None,
    *,
    as_sent: bool = True,
) -> Iterator[ArchivedPage]:
    """The newest whole response of each fetched page, in the order of the archives.

    Before the first, `preview` is shown the URL and content type of each, and whether it is cut.
    Without `as_sent`, a page that was rendered is given as its DOM.
    """
    if not (archives or damage.is_found()):
        raise UsageError("raw content comes from WARC files, and this crawl has none.")
    schema = "CREATE TABLE newest (url PRIMARY KEY, time, file, position, type)"
    with scratch_database(schema) as sql, Originals(archives) as originals:
        wanted = ((visit.url,) for visit in current if visit.is_page)
        sql.executemany("INSERT OR IGNORE INTO newest VALUES (?, 0, NULL, NULL, NULL)", wanted)
        sql.executemany(
            "UPDATE newest SET time = ?2, file = ?3, position = ?4, type = ?5 "
            "WHERE url = ?1 AND time <= ?2",
            (
                (page.url, page.fetched_at, file, position, page.header("content-type"))
                for file, position, page in _responses(archives, originals, as_sent)
            ),
        )
        if missing := sql.execute("SELECT count(*) FROM newest WHERE file IS NULL").fetchone()[0]:
            log.warning("%d fetched pages are in no WARC file.", missing)
        if preview:
            found = sql.execute("SELECT url, type, file, position FROM newest WHERE file NOT NULL")
            preview((url, media, bool(_cut(archives[file], at))) for url, media, file, at in found)
        chosen = "SELECT file, position FROM newest WHERE file NOT NULL ORDER BY file, position"
        for file, position in sql.execute(chosen):
            with _unless_deleted(archives[file]):
                page = response_at(archives[file], position, originals, as_sent=as_sent)
                if STREAMED_BYTES in page.metadata:
                    body = streamed_body(archives[file], position, originals)
                    cut = _cut(archives[file], position)
                    yield ArchivedPage(page.replace(truncated=cut), body, is_large=True)
                else:
                    yield ArchivedPage(page, [page.content], is_large=False)


def _cut(path: Path, position: int) -> str:
    """Why the archived body is not whole, if it is not."""
    return fields_at(path, position, verify=False).get("warc-truncated", "")


def _responses(
    archives: Sequence[Path], originals: Originals, as_sent: bool
) -> Iterator[tuple[int, int, Page]]:
    for file, path in enumerate(archives):
        with _unless_deleted(path):
            for position, page in responses(path, originals, bodies=False, as_sent=as_sent):
                yield file, position, page


@contextlib.contextmanager
def _unless_deleted(path: Path) -> Iterator[None]:
    """Retention may delete a file while a running crawl is exported. The rest is still written."""
    try:
        yield
    except StoreError:
        if path.exists():
            raise
        damage.report(f"{path} was deleted during the export")


def _row(found: ArchivedPage) -> Row:
    page = found.page
    if found.is_large:
        start, size = bytearray(), number(page.metadata, STREAMED_BYTES)
        for piece in found.body:
            start += piece[: LARGEST_ROW - len(start)]
            if len(start) == LARGEST_ROW:
                break
        cut = "length" if size > LARGEST_ROW else page.truncated
        page = page.replace(content=bytes(start), truncated=cut)
    return {
        "url": address_of(page.url),
        "http_status": page.http_status,
        "content_type": page.header("content-type") or None,
        "truncated": page.truncated or None,
        "fetched_at": timestamp(page.fetched_at),
        "headers": page.headers,
        "content": page.content,
        "request_id": mark_of(page.url)[1:] or None,
    }
