"""One row for each record that an extractor found."""

import difflib
import itertools
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from crawlkit.parsing.truncation import TRUNCATED_EXTRACTORS, Part, cut_parts
from crawlstore.pages import Visit
from fluxcrawl.errors import UsageError
from fluxcrawl.export.changes import Revision
from fluxcrawl.export.table import ColumnType, Row, Table, choices, scratch_database
from fluxcrawl.export.truncation import TruncationReport

_encode = msgspec.msgpack.Encoder().encode
_KINDS = {
    str: ColumnType.TEXT,
    int: ColumnType.INTEGER,
    float: ColumnType.NUMBER,
    bool: ColumnType.BOOLEAN,
}


class NoRecordsError(UsageError):
    """No record has this name. The name may be wrong, or its extractor may have found nothing."""

    def __init__(self, name: str, others: list[str]) -> None:
        fix = choices(name, others) if others else "No extractor found any."
        super().__init__(f"this crawl has no records named {name!r}. {fix}")
        self.misspelt = bool(difflib.get_close_matches(name.lower(), others))


class _Found(NamedTuple):
    """The records to export from one page, and for a change what became of them."""

    url: str
    records: list[Row]
    change: str = ""


def records(current: Iterable[Visit], name: str, truncation: TruncationReport) -> Table:
    """Reads all visits before it returns, since any record may add a column."""
    reader = _RecordReader(name, truncation)
    found = (_Found(visit.url, reader.read(visit)) for visit in current)
    return _table(found, reader, ["url"])


def record_changes(revisions: Iterable[Revision], name: str, truncation: TruncationReport) -> Table:
    """A record has no id, so one that has changed is `gone`, and another is `new`."""
    reader = _RecordReader(name, truncation)

    def found() -> Iterator[_Found]:
        for revision in revisions:
            url, now = revision.now.url, reader.read(revision.now, is_exported=revision.differs)
            if revision.differs:
                then = reader.read(revision.then, is_exported=False) if revision.then else []
                yield _Found(url, [{}] if revision.is_past_unknown else _without(then, now), "gone")
                yield _Found(url, _without(now, then), "new")

    return _table(found(), reader, ["change", "url"])


class _RecordReader:
    """Reads one extractor's records from visits, and notes all fields and extractors it meets."""

    def __init__(self, name: str, truncation: TruncationReport) -> None:
        self.name, self._truncation = name, truncation
        self.fields: dict[str, set[ColumnType]] = {}
        self.extractors: set[str] = set()

    def read(self, visit: Visit, *, is_exported: bool = True) -> list[Row]:
        name, content = self.name, visit.content()
        by_name, cut = content.records, cut_parts(content)
        is_ours = name in content.metadata.get(TRUNCATED_EXTRACTORS, ())
        # A cut image or archive has lost no records.
        if cut and is_exported and (is_ours or name in by_name or content.text):
            self._truncation.note(visit.url, cut, [Part.RECORDS] * is_ours)
        self.extractors.update(key for key, found in by_name.items() if found)
        found = by_name.get(name, [])
        for field, value in itertools.chain.from_iterable(map(dict.items, found)):
            kinds = self.fields.setdefault(field, set())
            if value is not None:
                kinds.add(_kind_of(value))
        return found


def _table(found: Iterable[_Found], reader: _RecordReader, own_columns: list[str]) -> Table:
    columns: dict[str, ColumnType] = {}

    def rows() -> Iterator[Row]:
        with scratch_database("CREATE TABLE found (change, url, records)") as sql:
            sql.executemany(
                "INSERT INTO found VALUES (?, ?, ?)",
                ((page.change, page.url, _encode(page.records)) for page in found if page.records),
            )
            if reader.name not in reader.extractors:
                raise NoRecordsError(reader.name, sorted(reader.extractors))
            own = [_free_name(column, reader.fields) for column in own_columns]
            columns.update(dict.fromkeys(own, ColumnType.TEXT))
            columns.update((field, _common(kinds)) for field, kinds in reader.fields.items())
            yield {}  # The columns are known.
            query = f"SELECT {', '.join(own_columns)}, records FROM found ORDER BY rowid"
            for *cells, packed in sql.execute(query):
                blank = dict(zip(own, cells, strict=True)) | dict.fromkeys(reader.fields)
                yield from (blank | record for record in msgspec.msgpack.decode(packed))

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


def _kind_of(value: Any) -> ColumnType:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ColumnType.TEXTS
    if isinstance(value, int) and value.bit_length() > 63:
        return ColumnType.NESTED
    return _KINDS.get(type(value), ColumnType.NESTED)


def _common(kinds: set[ColumnType]) -> ColumnType:
    if kinds == {ColumnType.INTEGER, ColumnType.NUMBER}:
        return ColumnType.NUMBER
    return ColumnType.NESTED if len(kinds) > 1 else next(iter(kinds), ColumnType.TEXT)
