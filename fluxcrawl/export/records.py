"""One row for each record that an extractor found or a function yielded."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from typing import NamedTuple

import msgspec

from crawlkit.extraction.record_values import exportable, restored
from crawlkit.parsing.truncation import TRUNCATED_EXTRACTORS, Part, cut_parts
from crawlkit.urls import address_of
from crawlstore.pages import Content, Visit
from fluxcrawl.errors import UsageError
from fluxcrawl.export.carried_fields import CarriedFields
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


def each_record(
    current: Callable[[], Iterable[Visit]], name: str, truncation: TruncationReport
) -> Iterator[tuple[str, Row]]:
    """Each record in its stored form, after the URL of its page. `current` may be called twice."""
    for page in _found(current, _RecordReader(name, truncation)):
        yield from ((address_of(page.url), record) for record in page.records)


def records(
    current: Callable[[], Iterable[Visit]],
    name: str,
    truncation: TruncationReport,
    url_column: str = "url",
) -> Table:
    """Reads all visits before it returns, since any record may add a column."""
    reader = _RecordReader(name, truncation, surveys=True)
    return _table(_found(current, reader), reader, {"url": url_column} if url_column else {})


def record_changes(
    revisions: Callable[[], Iterable[Revision]], name: str, truncation: TruncationReport
) -> Table:
    """A record has no id, so one that has changed is `gone`, and another is `new`."""
    reader = _RecordReader(name, truncation, surveys=True)

    def found() -> Iterator[_Found]:
        with (
            CarriedFields(lambda: (each.now for each in revisions())) as carried,
            CarriedFields(lambda: (each.then for each in revisions() if each.then)) as earlier,
        ):
            for revision in revisions():
                before, visit = revision
                content = visit.content()
                now = reader.read(visit, content, carried, is_exported=revision.differs)
                # The fields that a page gets from a list can change while the page does not.
                if revision.differs or (content.extraction and content.extraction.carried_from):
                    then = reader.read(before, before.content(), earlier) if before else []
                    gone = [{}] if revision.is_past_unknown else _without(then, now)
                    yield _Found(visit.url, gone, "gone")
                    yield _Found(visit.url, _without(now, then), "new")
        reader.check_name()

    return _table(found(), reader, {"change": "change", "url": "url"})


class _RecordReader:
    """Reads the stored records of one name from visits, and notes all names that it meets."""

    def __init__(self, name: str, truncation: TruncationReport, *, surveys: bool = False) -> None:
        """With `surveys`, it also notes each field and the types of its values."""
        self._name, self._truncation, self._surveys = name, truncation, surveys
        self._names: set[str] = set()
        self.fields: defaultdict[str, ColumnSurvey] = defaultdict(ColumnSurvey)

    def read(
        self, visit: Visit, content: Content, carried: CarriedFields, *, is_exported: bool = False
    ) -> list[Row]:
        name, cut = self._name, cut_parts(content)
        names = [name] if name else content.records
        found = [record for key in names for record in carried.records(visit, content, key)]
        cut_names = content.metadata.get(TRUNCATED_EXTRACTORS, ())
        is_ours = name in cut_names if name else Part.RECORDS in cut
        # A cut image or archive has lost no records.
        if cut and is_exported and (is_ours or found or content.text):
            self._truncation.note(visit.url, cut, [Part.RECORDS] * is_ours)
        self._names.update(key for key, records in content.records.items() if records)
        for record in map(restored, found if self._surveys else ()):
            for field, value in record.items():
                self.fields[field].add(value)
        return found

    def check_name(self) -> None:
        """Raises `NoRecordsError` if no visit so far had a record of the name."""
        if not (self._name in self._names if self._name else self._names):
            raise NoRecordsError(self._name, sorted(self._names))


def _found(current: Callable[[], Iterable[Visit]], reader: _RecordReader) -> Iterator[_Found]:
    with CarriedFields(current) as carried:
        for visit in current():
            yield _Found(visit.url, reader.read(visit, visit.content(), carried, is_exported=True))
    reader.check_name()


def _table(found: Iterable[_Found], reader: _RecordReader, own_columns: dict[str, str]) -> Table:
    """`own_columns` gives the name under which each of `change` and `url` is wanted."""
    columns: dict[str, Column] = {}

    def rows() -> Iterator[Row]:
        with scratch_database("CREATE TABLE found (change, url, records)") as sql:
            sql.executemany(
                "INSERT INTO found VALUES (?, ?, ?)",
                (
                    (page.change, address_of(page.url), _encode(page.records))
                    for page in found
                    if page.records
                ),
            )
            own = [_free_name(column, reader.fields) for column in own_columns.values()]
            columns.update(dict.fromkeys(own, ColumnType.TEXT))
            columns.update((field, survey.column) for field, survey in reader.fields.items())
            yield {}  # The columns are known.
            query = f"SELECT {', '.join([*own_columns, 'records'])} FROM found ORDER BY rowid"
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
