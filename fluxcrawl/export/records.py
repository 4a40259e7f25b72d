"""One row for each record that an extractor found."""

import difflib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from crawlkit.parsing.truncation import TRUNCATED_EXTRACTORS, Part, cut_parts
from crawlstore.pages import Visit
from fluxcrawl.errors import UsageError
from fluxcrawl.export.table import ColumnType, Row, Table, choices, scratch_database
from fluxcrawl.export.truncation import TruncationReport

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


def records(current: Iterable[Visit], name: str, truncation: TruncationReport) -> Table:
    """Reads all visits before it returns, since any record may add a column."""
    columns: dict[str, ColumnType] = {}
    rows = _spooled(current, name, columns, truncation)
    first = next(rows)
    return Table(columns, itertools.chain([first], rows))


def _spooled(
    current: Iterable[Visit],
    name: str,
    columns: dict[str, ColumnType],
    truncation: TruncationReport,
) -> Iterator[Row]:
    """Fills in `columns` before the first row."""
    fields: dict[str, set[ColumnType]] = {}
    extractors: set[str] = set()
    with scratch_database("CREATE TABLE found (url, records)") as sql:
        for visit in current:
            content = visit.content()
            by_name, cut = content.records, cut_parts(content)
            is_ours = name in content.metadata.get(TRUNCATED_EXTRACTORS, ())
            # A cut image or archive has lost no records.
            if cut and (is_ours or name in by_name or content.text):
                truncation.note(visit.url, cut, [Part.RECORDS] * is_ours)
            extractors.update(key for key, found in by_name.items() if found)
            if found := by_name.get(name):
                sql.execute(
                    "INSERT INTO found VALUES (?, ?)", (visit.url, msgspec.msgpack.encode(found))
                )
                for field, value in itertools.chain.from_iterable(map(dict.items, found)):
                    kinds = fields.setdefault(field, set())
                    if value is not None:
                        kinds.add(_kind_of(value))
        if name not in extractors:
            raise NoRecordsError(name, sorted(extractors))

        source = "url"
        while source in fields:
            source = f"page_{source}"
        columns[source] = ColumnType.TEXT
        columns.update((field, _common(kinds)) for field, kinds in fields.items())
        for url, packed in sql.execute("SELECT * FROM found ORDER BY rowid"):
            for record in msgspec.msgpack.decode(packed):
                yield {source: url, **dict.fromkeys(fields), **record}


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
