"""A table of rows, which is what every export is before it is given a file format."""

import contextlib
import difflib
import enum
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from crawlstore.database import explained
from fluxcrawl.errors import UsageError

Row = dict[str, Any]
MAX_DIGITS = 38
"""Of a decimal column. Polars and DuckDB read no more."""

to_json = msgspec.json.Encoder(decimal_format="number").encode


class ColumnType(enum.Enum):
    """What a column holds. Any cell may also be None."""

    TEXT = enum.auto()
    INTEGER = enum.auto()
    NUMBER = enum.auto()
    BOOLEAN = enum.auto()
    TIME = enum.auto()
    """As ISO 8601 text."""
    INSTANT = enum.auto()
    """A `datetime` with a zone."""
    LOCAL_DATETIME = enum.auto()
    DATE = enum.auto()
    TIME_OF_DAY = enum.auto()
    BYTES = enum.auto()
    NESTED = enum.auto()
    """Anything that JSON can hold."""


@dataclass(frozen=True)
class Decimals:
    """A column of exact numbers, with `scale` digits after the point."""

    scale: int


@dataclass(frozen=True)
class ListOf:
    """A column whose cells are lists."""

    member: "Column"


Column = ColumnType | Decimals | ListOf


class Table(NamedTuple):
    """Typed columns, and rows that are produced as they are read."""

    columns: Mapping[str, Column]
    rows: Iterable[Row]
    """Each has every column. They can be read once."""

    def select(self, names: Sequence[str]) -> "Table":
        for name in names:
            if name not in self.columns:
                raise UsageError(f"there is no column {name!r}. {choices(name, self.columns)}")
        columns = {name: self.columns[name] for name in names}
        return Table(columns, ({name: row[name] for name in columns} for row in self.rows))


def choices(wrong: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(wrong.lower(), known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."


@contextlib.contextmanager
def scratch_database(schema: str) -> Iterator[sqlite3.Connection]:
    """A temporary database for what does not fit in memory. Its file never outlives the process."""
    # A server may take each row on another thread.
    sql = sqlite3.connect("", check_same_thread=False)
    with explained(Path(tempfile.gettempdir())), contextlib.closing(sql):
        sql.executescript(f"PRAGMA journal_mode = OFF; {schema}")
        yield sql
