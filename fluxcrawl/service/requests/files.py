"""Makes a request's file from its job's folder. All of it blocks."""

import contextlib
import math
from collections.abc import Iterator

from crawlkit.records import Status
from crawlstore import pages
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Visit
from crawlstore.rows import explanation
from crawlstore.stores.s3 import Bucket, S3Settings, S3Store
from fluxcrawl import results
from fluxcrawl.exporting.formats import Format
from fluxcrawl.exporting.pages import pages as page_table
from fluxcrawl.service.requests.entries import Contents


def stored_bytes(folder: CrawlFolder) -> int:
    return sum(file.stat().st_size for file in folder.page_files())


def contents_of(folder: CrawlFolder) -> Contents:
    count = failed = 0
    oldest, newest, until, first_failure = math.inf, 0.0, 0.0, ""
    for visit in _latest(folder, math.inf, content=False):
        until = max(until, visit.time)
        if visit.is_page:
            count, oldest, newest = count + 1, min(oldest, visit.time), max(newest, visit.time)
        elif visit.status in (Status.ERROR, Status.FETCH_ERROR):
            failed += 1
            first_failure = first_failure or f"{visit.url[:200]}: {explanation(visit)[:300]}"
    return Contents(count, failed, min(oldest, newest), newest, until, first_failure)


def chunks(folder: CrawlFolder, form: str, until: float) -> Iterator[bytes]:
    yield from Format.for_file("", form).chunks(page_table(_latest(folder, until, content=True)))


def upload(settings: S3Settings, key: str, folder: CrawlFolder, form: str, until: float) -> None:
    Bucket(settings).upload(key, chunks(folder, form, until))


def delete(settings: S3Settings, key: str) -> None:
    store = S3Store(settings)
    with store.explained(), contextlib.suppress(FileNotFoundError):
        store.client(retries=0).delete(key)


def _latest(folder: CrawlFolder, until: float, *, content: bool) -> Iterator[Visit]:
    return pages.latest(it for it in results.visits(folder, content=content) if it.time <= until)
