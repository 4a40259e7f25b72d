"""The bytes of each fetched page, from the WARC files."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from crawlkit.records import Page
from crawlstore import damage
from crawlstore.database import StoreError
from crawlstore.pages import Visit
from crawlstore.rows import timestamp
from crawlstore.warc.reading import response_at, responses
from fluxcrawl.errors import UsageError
from fluxcrawl.export.table import ColumnType, Row, Table, scratch_database

log = logging.getLogger(__name__)

_COLUMNS = {
    "url": ColumnType.TEXT,
    "http_status": ColumnType.INTEGER,
    "content_type": ColumnType.TEXT,
    "truncated": ColumnType.TEXT,
    "fetched_at": ColumnType.TIME,
    "headers": ColumnType.NESTED,
    "content": ColumnType.BYTES,
}


def raw(current: Iterable[Visit], archives: Sequence[Path]) -> Table:
    return Table(_COLUMNS, map(_row, archived(current, archives)))


def archived(
    current: Iterable[Visit],
    archives: Sequence[Path],
    preview: Callable[[Iterable[tuple[str, str]]], None] | None = None,
) -> Iterator[Page]:
    """The newest whole response of each fetched page, in the order of the archives.

    Before the first, `preview` is shown the URL and content type of each.
    """
    if not (archives or damage.is_found()):
        raise UsageError("raw content comes from WARC files, and this crawl has none.")
    with scratch_database(
        "CREATE TABLE newest (url PRIMARY KEY, time, file, position, type)"
    ) as sql:
        wanted = ((visit.url,) for visit in current if visit.is_page)
        sql.executemany("INSERT OR IGNORE INTO newest VALUES (?, 0, NULL, NULL, NULL)", wanted)
        sql.executemany(
            "UPDATE newest SET time = ?2, file = ?3, position = ?4, type = ?5 "
            "WHERE url = ?1 AND time <= ?2",
            (
                (page.url, page.fetched_at, file, position, page.header("content-type"))
                for file, position, page in _responses(archives)
            ),
        )
        if missing := sql.execute("SELECT count(*) FROM newest WHERE file IS NULL").fetchone()[0]:
            log.warning("%d fetched pages are in no WARC file.", missing)
        if preview:
            preview(sql.execute("SELECT url, type FROM newest WHERE file NOT NULL"))
        chosen = "SELECT file, position FROM newest WHERE file NOT NULL ORDER BY file, position"
        for file, position in sql.execute(chosen):
            with _unless_deleted(archives[file]):
                yield response_at(archives[file], position)


def _responses(archives: Sequence[Path]) -> Iterator[tuple[int, int, Page]]:
    for file, path in enumerate(archives):
        with _unless_deleted(path):
            for position, page in responses(path, bodies=False):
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


def _row(page: Page) -> Row:
    return {
        "url": page.url,
        "http_status": page.http_status,
        "content_type": page.header("content-type") or None,
        "truncated": page.truncated or None,
        "fetched_at": timestamp(page.fetched_at),
        "headers": page.headers,
        "content": page.content,
    }
