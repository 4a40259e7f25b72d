"""Keeps the types of a record's values through MessagePack, JSON and BSON.

A value that one of those cannot hold is stored as a map with one key, which names its type:
`{"@decimal": "19.90"}`. `Document.records`, tuples and stores all hold records in that form.
"""

import base64
import datetime as dt
import math
import numbers
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

MAX_DEPTH = 64
"""Of lists and dicts inside each other. MongoDB takes 100 levels, counting the page's own."""

_PAIRS = "@dict"
_READERS: dict[str, Callable[[str], Any]] = {
    "@int": int,
    "@float": float,
    "@decimal": Decimal,
    "@bytes": base64.b64decode,
    "@datetime": dt.datetime.fromisoformat,
    "@date": dt.date.fromisoformat,
    "@time": dt.time.fromisoformat,
}
_KEPT = "None, bool, int, float, Decimal, str, bytes, date, datetime, time, list, tuple or dict"


def storable(record: Mapping[Any, Any]) -> dict[str, Any]:
    """A copy in the stored form. It raises `TypeError` or `ValueError`, naming the field."""
    stored = {}
    for field, value in record.items():
        if not isinstance(field, str):
            raise TypeError(f"a field's name must be a str, and {field!r:.80} is not")
        try:
            stored[_whole_text(field)] = _stored(value, MAX_DEPTH)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"the field {field!r:.80} cannot be kept: {error}") from None
    return stored


def restored(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The record that `storable` was given."""
    return {field: _restored(value) for field, value in stored.items()}


def exportable(stored: Mapping[str, Any]) -> dict[str, Any]:
    """As `restored`, but with text for what JSON lacks: NaN, infinity, and keys of other types."""
    return {field: json_safe(_restored(value)) for field, value in stored.items()}


def json_safe(value: Any) -> Any:
    """One restored value, as `exportable` gives it."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return list(map(json_safe, value))
    if isinstance(value, dict):
        return {str(key): json_safe(member) for key, member in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return str(Decimal(value))
    return str(value) if isinstance(value, Decimal) and not value.is_finite() else value


def _stored(value: Any, levels: int) -> Any:
    if isinstance(value, str):
        return _whole_text(value)
    if not isinstance(value, list | tuple | Mapping):
        return _stored_scalar(value)
    if not levels:
        raise ValueError(f"it contains itself, or is nested more than {MAX_DEPTH} deep")
    if not isinstance(value, Mapping):
        return [_stored(member, levels - 1) for member in value]
    looks_typed = len(value) == 1 and any(key == _PAIRS or key in _READERS for key in value)
    if not looks_typed and all(isinstance(key, str) for key in value):
        return {_whole_text(key): _stored(member, levels - 1) for key, member in value.items()}
    if any(isinstance(key, tuple) for key in value):
        raise TypeError("a tuple comes back as a list, so it cannot be the key of a dict")
    return {_PAIRS: _stored(list(value.items()), levels - 1)}


def _stored_scalar(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral):
        whole = int(value)
        return whole if whole.bit_length() < 64 else {"@int": str(whole)}
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else {"@float": str(float(value))}
    if isinstance(value, Decimal):
        return {"@decimal": str(value)}
    if isinstance(value, bytes | bytearray):
        return {"@bytes": base64.b64encode(value).decode()}
    for kind in dt.datetime, dt.date, dt.time:  # A datetime is also a date.
        if isinstance(value, kind):
            return {f"@{kind.__name__}": value.isoformat()}
    raise TypeError(f"it holds a {type(value).__name__}. Give {_KEPT}")


def _whole_text(text: str) -> str:
    """A plain `str`, with U+FFFD for a lone surrogate. JSON can spell one, and UTF-8 cannot."""
    if type(text) is str and text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_restored, value))
    if not isinstance(value, dict):
        return value
    if len(value) == 1:
        [(tag, content)] = value.items()
        try:
            if tag == _PAIRS:
                return dict(_restored(content))
            if tag in _READERS and isinstance(content, str):
                return _READERS[tag](content)
        except (TypeError, ValueError, ArithmeticError):
            pass  # A bolt has put a map of its own there.
    return restored(value)
