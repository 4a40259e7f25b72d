"""Makes a request's result file from its job's folder. Every function here blocks."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from crawlkit.records import Status
from crawlstore import pages
from crawlstore.database import reading
from crawlstore.external.s3 import Bucket, S3Settings, S3Store
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Visit
from crawlstore.rows import explanation
from fluxcrawl.export.formats import Format
from fluxcrawl.export.pages import pages as page_table
from fluxcrawl.service.crawl_requests.entries import ResultContents

Marks = Mapping[str, int]
_WAS_THERE = "SELECT 1 FROM visits WHERE url = ? AND crawl_id = ? AND time = ? AND rowid <= ?"


def stored_bytes(folder: CrawlFolder) -> int:
    return sum(file.stat().st_size for file in folder.page_files())


def contents_of(folder: CrawlFolder) -> ResultContents:
    count = failed = 0
    oldest, newest, first_failure = math.inf, 0.0, ""
    marks = {file.name: _last_row(file) for file in folder.page_files()}
    for visit in _latest(folder, marks, content=False):
        if visit.is_page:
            count, oldest, newest = count + 1, min(oldest, visit.time), max(newest, visit.time)
        elif visit.status in (Status.ERROR, Status.FETCH_ERROR):
            failed += 1
            first_failure = first_failure or f"{visit.url[:200]}: {explanation(visit)[:300]}"
    return ResultContents(count, failed, min(oldest, newest), newest, marks, first_failure)


def chunks(folder: CrawlFolder, form: str, marks: Marks) -> Iterator[bytes]:
    yield from Format.for_file("", form).chunks(page_table(_latest(folder, marks, content=True)))


def upload(settings: S3Settings, key: str, folder: CrawlFolder, form: str, marks: Marks) -> None:
    Bucket(settings).upload(key, chunks(folder, form, marks))


def delete(settings: S3Settings, key: str) -> None:
    store = S3Store(settings)
    with store.explained(), contextlib.suppress(FileNotFoundError):
        store.client(retries=0).delete(key)


def _latest(folder: CrawlFolder, marks: Marks, *, content: bool) -> Iterator[Visit]:
    files = [file for file in folder.page_files() if file.name in marks]
    return pages.latest(pages.merged(_up_to(file, marks[file.name], content) for file in files))


def _last_row(file: Path) -> int:
    with reading(file, pages.FORMAT_VERSION) as sql:
        return (sql and sql.execute("SELECT max(rowid) FROM visits").fetchone()[0]) or 0


def _up_to(file: Path, last_row: int, content: bool) -> Iterator[Visit]:
    """The visits of a page file up to a row id.

    A time would not do, since a page that is slow to store, or reused, arrives with an early time.
    In a cluster, each coordinator's copy has the rows in the order of their topic.
    """
    with reading(file, pages.FORMAT_VERSION) as sql:
        for visit in pages.visits([file], None, content=content):
            if sql and sql.execute(_WAS_THERE, (*visit[:3], last_row)).fetchall():
                yield visit
