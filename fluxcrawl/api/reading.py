"""`fluxcrawl.open`: reads a crawl folder as the commands `export`, `search` and `status` do."""

import contextlib
import datetime as dt
import logging
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crawlkit.extraction.record_values import restored
from crawlkit.extras import MissingExtraError, require
from crawlstore.database import StoreError
from crawlstore.pages import Visit
from fluxcrawl import results
from fluxcrawl.api.overrides import in_pythons_words
from fluxcrawl.errors import CommandError, UsageError
from fluxcrawl.export import changes, links, pages, records
from fluxcrawl.export.dates import parse_date
from fluxcrawl.export.table import ColumnType, Table
from fluxcrawl.export.truncation import TruncationReport
from fluxcrawl.overview import Overview, overview
from frontier_client import FrontierError

if TYPE_CHECKING:
    import pyarrow

    from crawlstore.search.searching import SearchHit

log = logging.getLogger(__name__)


def open(folder: str | os.PathLike[str]) -> "Crawl":
    """Open a crawl's folder for reading. The crawl may still be running."""
    return Crawl(folder)


class Row(dict[str, Any]):
    """A dict whose keys are also attributes: `page.title` is `page["title"]`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no column {name!r}. Choose from: {', '.join(self)}.")
        return self[name]


class Rows:
    """Rows to loop over, or to hand to pandas, Polars or DuckDB.

    Each use reads the folder anew, in bounded memory.
    """

    def __init__(
        self,
        description: str,
        table: Callable[[TruncationReport], Table],
        dicts: Callable[[TruncationReport], Iterator[dict[str, Any]]] | None = None,
    ) -> None:
        self._description, self._table = description, table
        self._dicts = dicts or (lambda truncation: _rows_of(table(truncation)))

    def __repr__(self) -> str:
        return f"<{self._description}: loop over them, or call to_arrow()>"

    def __iter__(self) -> Iterator[Any]:
        truncation = TruncationReport()
        with _public_errors():
            yield from self._dicts(truncation)
        _warn(truncation)

    def to_arrow(self) -> "pyarrow.Table":
        """All the rows in memory, with the columns and types of a Parquet export."""
        return self._reader().read_all()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._reader().__arrow_c_stream__(requested_schema)

    def _reader(self) -> "pyarrow.RecordBatchReader":
        truncation = TruncationReport()
        with _public_errors():
            require("pyarrow", "parquet", "an Arrow table")
            table = self._table(truncation)
        import pyarrow

        from fluxcrawl.export import arrow

        def batches() -> Iterator[pyarrow.RecordBatch]:
            with _public_errors():
                yield from arrow.batches(table)
            _warn(truncation)

        return pyarrow.RecordBatchReader.from_batches(arrow.schema_of(table), batches())


class Crawl:
    """A crawl's folder. It holds no file open, and always shows what is stored by now."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        with _public_errors():
            self._folder = results.open_folder(Path(folder).expanduser().absolute())

    def __repr__(self) -> str:
        return f"fluxcrawl.open({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self._folder.path

    def pages(self) -> Rows:
        """A row for each URL in its latest state, with the columns of `export`."""
        return Rows(
            f"pages of {self.path}",
            lambda truncation: _watched(
                pages.pages(results.current(self._folder, content=True)), truncation
            ),
        )

    def records(self, name: str | None = None, *, url: str | None = None) -> Rows:
        """The records of one function or extractor, or of all, as plain dicts.

        `url="page"` adds to each the field `page`, with the URL that it comes from.
        """
        wanted = name or records.ALL

        def dicts(truncation: TruncationReport) -> Iterator[dict[str, Any]]:
            with _none_is_no_error():
                for source, record in records.each_record(self._stored, wanted, truncation):
                    if url in record:
                        raise _taken(url)
                    yield {url: source} | restored(record) if url else restored(record)

        def table(truncation: TruncationReport) -> Table:
            with _none_is_no_error():
                found = records.records(self._stored, wanted, truncation, url_column=url or "")
                if url and next(iter(found.columns)) != url:
                    raise _taken(url)
                return found
            return Table({url or "url": ColumnType.TEXT}, [])

        return Rows(f"records{f' {name!r}' * bool(name)} of {self.path}", table, dicts)

    def links(self) -> Rows:
        """A row for each link on a page, followed or not."""
        return Rows(f"links of {self.path}", lambda cuts: links.links(self._stored(), cuts))

    def changes(self, since: str | dt.date | dt.timedelta) -> Rows:
        """The pages that are new, changed or gone since a time, such as `"7d"` or a `datetime`."""
        moment = _seconds(since)

        def table(truncation: TruncationReport) -> Table:
            history = changes.history([self._folder], moment)
            return _watched(changes.changes(history, moment), truncation)

        return Rows(f"changes in {self.path}", table)

    def search(self, query: str, *, limit: int = 10, offset: int = 0) -> list["SearchHit"]:
        """The best matches in the folder's index, with the fields of `search --json`."""
        with _public_errors():
            return results.search(self._folder, query, limit=limit, offset=offset).hits

    def status(self) -> Overview:
        """Counts of the URLs, failures and records so far."""
        with _public_errors():
            return overview(self._folder)

    def _stored(self) -> Iterator[Visit]:
        return results.stored(self._folder)


def _rows_of(table: Table) -> Iterator[Row]:
    times = [name for name, kind in table.columns.items() if kind is ColumnType.TIME]
    for row in map(Row, table.rows):
        row.update((name, dt.datetime.fromisoformat(row[name])) for name in times if row[name])
        yield row


def _watched(table: Table, truncation: TruncationReport) -> Table:
    return truncation.watch(table, table.columns)


def _warn(truncation: TruncationReport) -> None:
    for warning in truncation.warnings():
        log.warning("%s", warning)


def _taken(field: str | None) -> UsageError:
    return UsageError(f"the records have a field {field!r}. Give `url` another name.")


def _seconds(since: str | dt.date | dt.timedelta) -> float:
    if isinstance(since, dt.timedelta):
        return time.time() - since.total_seconds()
    if isinstance(since, dt.datetime):
        return since.timestamp()
    return parse_date(str(since), time.time())


@contextlib.contextmanager
def _none_is_no_error() -> Iterator[None]:
    """A function may have yielded nothing so far. Only a name that looks misspelt is refused."""
    try:
        yield
    except records.NoRecordsError as error:
        if error.misspelt:
            raise
        log.warning("%s", error)


@contextlib.contextmanager
def _public_errors() -> Iterator[None]:
    try:
        yield
    except (MissingExtraError, UsageError) as error:
        raise UsageError(in_pythons_words(str(error))) from None
    except (StoreError, FrontierError) as error:
        raise CommandError(str(error)) from error
