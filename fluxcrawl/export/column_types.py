"""Finds the narrowest type of column that holds all of a field's values without loss."""

import datetime as dt
from decimal import Decimal
from typing import Any

from fluxcrawl.export.table import MAX_DIGITS, Column, ColumnType, Decimals, ListOf

_EXACT_IN_FLOAT = 2**53
_PLAIN = {
    str: ColumnType.TEXT,
    float: ColumnType.NUMBER,
    bool: ColumnType.BOOLEAN,
    bytes: ColumnType.BYTES,
    dt.date: ColumnType.DATE,
}


class ColumnSurvey:
    """Is shown one field's values. Where no one type holds them all, the column is `NESTED`."""

    def __init__(self) -> None:
        self._kinds: set[ColumnType | type] = set()
        self._members: ColumnSurvey | None = None
        self._largest = 0
        """The largest whole number, without its sign."""
        self._digits = self._scale = 0
        """The most digits that a decimal has before its point, and after it."""

    def add(self, value: Any) -> None:
        if value is not None:
            self._kinds.add(_PLAIN.get(type(value)) or self._measured(value))

    @property
    def column(self) -> Column:
        kinds = self._kinds
        if kinds == {list} and self._members:
            member = self._members.column
            return ColumnType.NESTED if member is ColumnType.NESTED else ListOf(member)
        if kinds == {int} and self._largest.bit_length() < 64:
            return ColumnType.INTEGER
        if kinds == {int, ColumnType.NUMBER} and self._largest <= _EXACT_IN_FLOAT:
            return ColumnType.NUMBER
        if kinds and kinds <= {int, Decimal}:
            digits = max(self._digits, len(str(self._largest))) + self._scale
            return Decimals(self._scale) if digits <= MAX_DIGITS else ColumnType.NESTED
        only, *others = kinds or [ColumnType.TEXT]
        return only if isinstance(only, ColumnType) and not others else ColumnType.NESTED

    def _measured(self, value: Any) -> ColumnType | type:
        if isinstance(value, int):
            self._largest = max(self._largest, abs(value))
        elif isinstance(value, list):
            self._members = self._members or ColumnSurvey()
            for member in value:
                self._members.add(member)
        elif isinstance(value, Decimal) and value.is_finite():
            self._digits = max(self._digits, value.adjusted() + 1)
            self._scale = max(self._scale, -int(value.as_tuple().exponent))
        elif isinstance(value, dt.datetime):
            return ColumnType.INSTANT if value.tzinfo else ColumnType.LOCAL_DATETIME
        elif isinstance(value, dt.time) and not value.tzinfo:
            return ColumnType.TIME_OF_DAY
        else:
            return ColumnType.NESTED
        return type(value)
