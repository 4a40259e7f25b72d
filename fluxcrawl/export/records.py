"""One row for each record that an extractor found or a function yielded."""

import difflib
import itertools
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

import msgspec

from crawlkit.extraction.record_values import exportable, restored
from crawlkit.parsing.truncation import TRUNCATED_EXTRACTORS, Part, cut_parts
from crawlstore.pages import Visit
from fluxcrawl.errors import UsageError
from fluxcrawl.export.changes import Revision
from fluxcrawl.export.column_types import ColumnSurvey
from fluxcrawl.export.table import Column, ColumnType, Row, Table, choices, scratch_database
from fluxcrawl.export.truncation import TruncationReport

_encode = msgspec.msgpack.Encoder().encode
ALL = ""
"""In place of a name, it stands for the records of every name."""


class NoRecordsError(UsageError):
    """No record has this name. The name may be wrong, or its extractor may have found nothing."""

    def __init__(self, name: str, others: list[str]) -> None:
        fix = choices(name, others) if others else "No extractor or function gave any."
        super().__init__(f"this crawl has no records{f' named {name!r}' * bool(name)}. {fix}")
        self.misspelt = bool(difflib.get_close_matches(name.lower(), others))


class _Found(NamedTuple):
    """The records to export from one page, and for a change what became of them."""

    url: str
    records: list[Row]
    change: str = ""


def records(current: Iterable[Visit], name: str, truncation: TruncationReport) -> Table:
    """Reads all visits before it returns, since any record may add a column."""
    reader = _SurveyingReader(name, truncation)
    found = (_Found(visit.url, reader.read(visit)) for visit in current)
    return _table(found, reader, ["url"])


def record_changes(revisions: Iterable[Revision], name: str, truncation: TruncationReport) -> Table:
    """A record has no id, so one that has changed is `gone`, and another is `new`."""
    reader = _SurveyingReader(name, truncation)

    def found() -> Iterator[_Found]:
        for revision in revisions:
            url, now = revision.now.url, reader.read(revision.now, is_exported=revision.differs)
            if revision.differs:
                then = reader.read(revision.then, is_exported=False) if revision.then else []
                yield _Found(url, [{}] if revision.is_past_unknown else _without(then, now), "gone")
                yield _Found(url, _without(now, then), "new")

    return _table(found(), reader, ["change", "url"])


class RecordReader:
    """Reads the stored records of one name from visits, and notes all names that it meets."""

    def __init__(self, name: str, truncation: TruncationReport) -> None:
        self._name, self._truncation = name, truncation
        self._names: set[str] = set()

    def read(self, visit: Visit, *, is_exported: bool = True) -> list[Row]:
        name, content = self._name, visit.content()
        by_name, cut = content.records, cut_parts(content)
        found = by_name.get(name, []) if name else list(itertools.chain(*by_name.values()))
        cut_names = content.metadata.get(TRUNCATED_EXTRACTORS, ())
        is_ours = name in cut_names if name else Part.RECORDS in cut
        # A cut image or archive has lost no records.
        if cut and is_exported and (is_ours or found or content.text):
            self._truncation.note(visit.url, cut, [Part.RECORDS] * is_ours)
        self._names.update(key for key, records in by_name.items() if records)
        return found

    def check_name(self) -> None:
        """Raises `NoRecordsError` if no visit so far had a record of the name."""
        if not (self._name in self._names if self._name else self._names):
            raise NoRecordsError(self._name, sorted(self._names))


class _SurveyingReader(RecordReader):
    """Also notes each field, with the types of its values."""

    def __init__(self, name: str, truncation: TruncationReport) -> None:
        super().__init__(name, truncation)
        self.fields: defaultdict[str, ColumnSurvey] = defaultdict(ColumnSurvey)

    def read(self, visit: Visit, *, is_exported: bool = True) -> list[Row]:
        found = super().read(visit, is_exported=is_exported)
        for record in map(restored, found):
            for field, value in record.items():
                self.fields[field].add(value)
        return found


def _table(found: Iterable[_Found], reader: _SurveyingReader, own_columns: list[str]) -> Table:
    columns: dict[str, Column] = {}

    def rows() -> Iterator[Row]:
        with scratch_database("CREATE TABLE found (change, url, records)") as sql:
            sql.executemany(
                "INSERT INTO found VALUES (?, ?, ?)",
                ((page.change, page.url, _encode(page.records)) for page in found if page.records),
            )
            reader.check_name()
            own = [_free_name(column, reader.fields) for column in own_columns]
            columns.update(dict.fromkeys(own, ColumnType.TEXT))
            columns.update((field, survey.column) for field, survey in reader.fields.items())
            yield {}  # The columns are known.
            query = f"SELECT {', '.join(own_columns)}, records FROM found ORDER BY rowid"
            for *cells, packed in sql.execute(query):
                blank = dict(zip(own, cells, strict=True)) | dict.fromkeys(reader.fields)
                yield from (blank | exportable(record) for record in msgspec.msgpack.decode(packed))

    next(spooled := rows())
    return Table(columns, spooled)


def _free_name(column: str, fields: Container[str]) -> str:
    return _free_name(f"page_{column}", fields) if column in fields else column


def _without(these: list[Row], those: list[Row]) -> list[Row]:
    """Equal records count one by one."""
    left, rest = Counter(map(_encode, those)), []
    for record in these:
        left[key := _encode(record)] -= 1
        if left[key] < 0:
            rest.append(record)
    return rest
