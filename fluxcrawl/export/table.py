"""A table of rows, which is what every export is before it is given a file format."""

import contextlib
import difflib
import enum
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from crawlstore.database import explained
from fluxcrawl.errors import UsageError

Row = dict[str, Any]


class ColumnType(enum.Enum):
    """What a column holds. Any cell may also be None."""

    TEXT = enum.auto()
    TEXTS = enum.auto()
    INTEGER = enum.auto()
    NUMBER = enum.auto()
    BOOLEAN = enum.auto()
    TIME = enum.auto()
    """As ISO 8601 text."""
    BYTES = enum.auto()
    NESTED = enum.auto()
    """Anything that JSON can hold."""


class Table(NamedTuple):
    """Typed columns, and rows that are produced as they are read."""

    columns: dict[str, ColumnType]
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
