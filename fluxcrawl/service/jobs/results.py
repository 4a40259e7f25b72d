"""Reads a job's results as the commands do. All of it is slow, so run it in a process pool."""

import contextlib
import itertools
import time
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from crawlkit.extraction.record_values import exportable
from crawlkit.metadata import Metadata, MetadataSettings, MetadataTransfer
from crawlkit.records import Status
from crawlkit.urls import address_of
from crawlstore import pages
from crawlstore.folder import CrawlFolder
from crawlstore.link_log import DroppedLink
from crawlstore.pages import Visit
from crawlstore.rows import explanation, page_row
from fluxcrawl import results
from fluxcrawl.cli.not_fetched import with_sources
from fluxcrawl.errors import UsageError
from fluxcrawl.export.carried_fields import CarriedFields
from fluxcrawl.export.chunks import Chunker
from fluxcrawl.export.formats import Format
from fluxcrawl.export.pages import pages as page_table
from fluxcrawl.export.records import records as record_table
from fluxcrawl.export.table import ColumnType, Row, Table, scratch_database, to_json
from fluxcrawl.export.truncation import TruncationReport
from fluxcrawl.service.jobs.url_index import UrlIndex
from frontier_server.sqlite.store import SqliteFrontierStore

SHORT_TEXT = 500
MAX_HISTORY = 100
SCAN_S = 3.0
CUT_PAGES_HEADER = "Fluxcrawl-Cut-Pages"
_LONG_COLUMNS = "text", "main_text", "markdown"


class Export(NamedTuple):
    """What a client wants to download."""

    folder: CrawlFolder
    crawl_id: str
    format: str
    frontier: Path | None = None
    """The embedded frontier, if the URLs that wait there are wanted too."""
    records: str | None = None
    fields: tuple[str, ...] = ()
    """The extractor's fields, which give the columns if it has found no record."""
    chunks: bool = False
    dialect: dict[str, Any] = {}


def export(wanted: Export) -> Iterator[bytes | dict[str, str]]:
    """The file in pieces. For records, the headers of the response come first."""
    form, cuts = Format.for_file("", wanted.format, **wanted.dialect), TruncationReport()
    if wanted.chunks:
        table = Chunker(cuts).table(current(wanted))
        table = Table(table.columns, _none_without_markdown(table.rows))
    elif wanted.records is None:
        table = page_table(current(wanted))
    else:
        try:
            table = record_table(lambda: results.stored(wanted.folder), wanted.records, cuts)
        except UsageError:
            columns = _source_column(wanted.fields), *wanted.fields
            table = Table(dict.fromkeys(columns, ColumnType.TEXT), [])
        yield {CUT_PAGES_HEADER: str(cuts.page_count)}
    yield from form.chunks(table)


def current(wanted: Export) -> Iterator[Visit]:
    """Each URL in its latest state."""
    waiting = _waiting(wanted.frontier, wanted.crawl_id) if wanted.frontier else iter(())
    return pages.latest(pages.merged([waiting, results.visits(wanted.folder)]))


def _none_without_markdown(rows: Iterable[Row]) -> Iterator[Row]:
    with contextlib.suppress(UsageError):
        yield from rows


def stored_metadata(
    folder: CrawlFolder, urls: list[str], config: Mapping[str, Any]
) -> dict[str, Metadata]:
    """What the frontier had of each URL before it was completed, such as its depth."""
    transfer = MetadataTransfer(MetadataSettings.read(config))
    visits = (visit for url in urls for visit in _current(folder, url))
    return {visit.url: transfer.to_store(visit.content().metadata) for visit in visits}


def first_visited(folder: CrawlFolder, urls: list[str]) -> str | None:
    return next((url for url in urls if any(results.visits(folder, url=url, content=False))), None)


def first_dropped(
    folder: CrawlFolder, urls: list[str], logged: Mapping[str, list[DroppedLink]]
) -> tuple[str, list[DroppedLink]] | None:
    """The first of these URLs that a link led to in vain, and why.

    If no link log knows any, the stored pages are searched, which is slow, for the first only.
    """
    url = next((url for url in urls if url in logged), urls[0])
    dropped = with_sources([folder], url, logged.get(url, ()))
    return (url, dropped) if dropped else None


def page_rows(folder: CrawlFolder, urls: list[str]) -> list[Row]:
    rows = [page_row(visit) for url in urls for visit in _current(folder, url)]
    for row in rows:
        row.update({name: row[name] and row[name][:SHORT_TEXT] for name in _LONG_COLUMNS})
    return rows


def waiting_rows(
    folder: CrawlFolder,
    frontier: Path,
    crawl_id: str,
    key: str,
    parts: list[str],
    after: str,
    limit: int,
) -> list[Row]:
    """The first URLs that wait for their first try, chosen as in `UrlIndex.urls`."""
    index, found = UrlIndex(folder), list[str]()
    with contextlib.closing(SqliteFrontierStore(frontier, read_only=True)) as store:
        urls = store.scheduled_urls(crawl_id, key, after)
        matching = (url for url in urls if not parts or any(part in url.lower() for part in parts))
        while len(found) < limit and (batch := list(itertools.islice(matching, 1000))):
            found += index.untried(batch)
    return [page_row(Visit(url, crawl_id, 0, Status.DISCOVERED)) for url in found[:limit]]


def record_rows(
    folder: CrawlFolder, name: str, start: tuple[str, int], limit: int
) -> tuple[list[Row], tuple[str, int] | None]:
    """Returns a page of an extractor's records, and the position where the next page starts.

    A position is a URL and the number of its records to skip. Where records are rare, this gives up
    after a while with fewer than `limit`.
    """
    rows: list[Row] = []
    give_up = time.monotonic() + SCAN_S
    with CarriedFields(lambda: results.stored(folder)) as carried:
        for url in _fetched_from(folder, start[0]):
            skip = start[1] if url == start[0] else 0
            found = [
                record
                for visit in _current(folder, url)
                for record in carried.records(visit, visit.content(), name)
            ]
            for index, record in enumerate(found[skip:], skip):
                if len(rows) == limit:
                    return rows, (url, index)
                rows.append({_source_column(tuple(record)): address_of(url), **as_json(record)})
            if time.monotonic() > give_up + carried.reading_s:
                return rows, (url, len(found))
    return rows, None


def url_history(folder: CrawlFolder, url: str, crawl_id: str) -> tuple[Row, list[dict[str, Any]]]:
    """A URL's export row and its last visits. A URL without a visit is shown as DISCOVERED."""
    visits = list(results.visits(folder, url=url))
    history = [
        {
            "at": visit.time,
            "status": visit.status,
            "http_status": visit.http_status,
            "detail": explanation(visit) or None,
        }
        for visit in visits[-MAX_HISTORY:]
    ]
    latest = next(pages.latest(iter(visits)), Visit(url, crawl_id, 0, Status.DISCOVERED))
    return page_row(latest), history


def as_json(stored: Row) -> Row:
    """As in a JSON export. A decimal that a float would change is given as text."""
    record: Row = msgspec.json.Decoder(float_hook=_exact).decode(to_json(exportable(stored)))
    return record


def _exact(number: str) -> float | str:
    return float(number) if Decimal(repr(float(number))) == Decimal(number) else number


def _current(folder: CrawlFolder, url: str) -> Iterator[Visit]:
    return pages.latest(results.visits(folder, url=url))


def _fetched_from(folder: CrawlFolder, url: str) -> Iterator[str]:
    yield from [url] if url else ()
    while urls := UrlIndex(folder).urls(url, 1000, statuses=[Status.FETCHED]):
        yield from urls
        url = urls[-1]


def _source_column(fields: tuple[str, ...]) -> str:
    names = ("page_" * count + "url" for count in itertools.count())
    return next(name for name in names if name not in fields)


def _waiting(frontier: Path, crawl_id: str) -> Iterator[Visit]:
    """The URLs that wait in the frontier, sorted. A copy keeps a slow download from locking it."""
    with scratch_database("CREATE TABLE waiting (url PRIMARY KEY) WITHOUT ROWID") as sql:
        with contextlib.closing(SqliteFrontierStore(frontier, read_only=True)) as store:
            urls = ([url] for url in store.scheduled_urls(crawl_id))
            sql.executemany("INSERT OR IGNORE INTO waiting VALUES (?)", urls)
        for (url,) in sql.execute("SELECT url FROM waiting ORDER BY url"):
            yield Visit(url, crawl_id, 0, Status.DISCOVERED)
