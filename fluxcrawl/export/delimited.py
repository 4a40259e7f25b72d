"""CSV (RFC 4180) that is safe to open in a spreadsheet."""

import base64
import datetime as dt
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from fluxcrawl.errors import UsageError
from fluxcrawl.export.table import Table, to_json

# Some spreadsheets skip leading space, and some take the full-width signs too.
_FORMULA = re.compile(r"[\t\r]|[\s\0\ufeff]*[-+=@\uff0d\uff0b\uff1d\uff20]")
# A signed number with a unit or further digits behind it is no formula, and has none of the signs
# that call a function or another program, or that name another sheet.
_QUANTITY = re.compile(
    r"""[-+] [$€£¥₹]? (?> [0-9.,]*[0-9] (?:[eE][-+]?[0-9]+)? ) (?:[ \xa0\u202f]?[%‰])?
    (?: (?: [ \xa0\u202f]?(?:[°$€£¥₹]|[^\W\d]) | [ \xa0\u202f][0-9] )
        [\w \xa0\u202f.,%‰°$€£¥₹/+\u2013-]* )?""",
    re.VERBOSE,
)
# These would steer the terminal that shows the file, and NUL ends it for some programs.
_CONTROL = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Dialect:
    """The options of a CSV file."""

    delimiter: str = ","
    quote: str = '"'
    multi_delimiter: str = "|"
    first_value: bool = False
    header: bool = True
    line_end: str = "\r\n"
    bom: bool = False
    longest_cell: int | None = None
    """A longer cell is cut, and ends in an ellipsis. It counts UTF-16 units, as Excel does."""

    def __post_init__(self) -> None:
        for name, mark in ("delimiter", self.delimiter), ("quote", self.quote):
            if len(mark) != 1 or mark.isalnum() or not (mark.isprintable() or mark == "\t"):
                raise UsageError(f"the {name} must be one sign, such as ; or |, not {mark!r}.")
        if self.delimiter == self.quote:
            raise UsageError("the delimiter and the quote must differ.")


def csv_chunks(table: Table, dialect: Dialect) -> Iterator[bytes]:
    # Not the csv module, which leaves a lone CR unquoted if lines end in LF. All usual delimiters
    # are quoted, because a spreadsheet may split at any of them.
    quote = dialect.quote
    needs_quotes = re.compile(f'[\r\n\t,;"{re.escape(dialect.delimiter + quote)}]').search

    def cell(value: Any) -> str:
        text = _CONTROL.sub(_escape_control, _escape_formula(_text(value, dialect)))
        text = _cut(text, dialect.longest_cell) if dialect.longest_cell else text
        return f"{quote}{text.replace(quote, quote * 2)}{quote}" if needs_quotes(text) else text

    def line(values: Iterable[Any]) -> bytes:
        cells = dialect.delimiter.join(map(cell, values)) or quote * 2  # A blank line is no row.
        return (cells + dialect.line_end).encode(errors="replace")

    if dialect.bom:
        yield "\ufeff".encode()
    if dialect.header:
        yield line(table.columns)
    for row in table.rows:
        yield line(row[name] for name in table.columns)


def _text(value: Any, dialect: Dialect) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, list) and not any(
        isinstance(member, list | tuple | dict) for member in value
    ):
        values = value[:1] if dialect.first_value else value
        return dialect.multi_delimiter.join(_text(member, dialect) for member in values)
    return to_json(value).decode()


def _cut(text: str, longest: int) -> str:
    if 2 * len(text) <= longest or len(units := text.encode("utf-16-le", "replace")) <= 2 * longest:
        return text
    return units[: 2 * (longest - 1)].decode("utf-16-le", "ignore") + "…"


def _escape_control(control: re.Match[str]) -> str:
    return f"\\x{ord(control[0]):02x}"


def _escape_formula(text: str) -> str:
    """Prefix text that a spreadsheet would run. Signed numbers stay, so they can be summed."""
    return f"'{text}" if _FORMULA.match(text) and not _QUANTITY.fullmatch(text) else text
