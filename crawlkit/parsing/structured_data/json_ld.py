"""Reads the JSON-LD scripts of a page, for the field `json_ld` and for extractors alike."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import turbohtml

from crawlkit.parsing.truncation import Part

MAX_DEPTH = 50

_SCRIPTS = 'script[type*="application/ld+json" i]:not(template *)'
# Sites wrap JSON for the browsers and XML parsers of long ago, in any mix of comments and CDATA
# marks, and some put several values in one script.
_WRAPPING = re.compile(
    r"(?:[\s\ufeff;,]++|<!--|-->|<!\[CDATA\[|\]\]>|[<>]|/\*.*?(?:\*/|\Z)"
    r"|//(?:[\s<>!-]*+\[CDATA\[|[^\r\n]*+))*+",
    re.DOTALL | re.IGNORECASE,
)
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = r"//[^\r\n]*+|/\*.*?(?:\*/|\Z)"
_STRING_OR_SLIP = re.compile(rf"({_STRING})|{_COMMENT}|,(?=\s*+[\]}}])", re.DOTALL)
_ESCAPE = re.compile(r"""(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\(')|\\""")
_LINE_BREAKS_TO_SPACES = str.maketrans("\t\n\r", "   ")
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _name: None)


def json_ld_of(tree: turbohtml.Document, cuts: list[Part]) -> list[dict[str, Any]]:
    """The objects of all scripts that can be read. A broken script spoils no other."""
    values = script_values(tree, cuts)
    return [member for value in values for member in as_list(value) if type(member) is dict]


def script_values(tree: turbohtml.Document, cuts: list[Part]) -> Iterator[Any]:
    """The JSON values as the scripts hold them. One that no store could hold is noted as cut."""
    for script in tree.select(_SCRIPTS):
        try:
            values = _values(script.text)
            msgspec.msgpack.encode(values)  # This refuses a number beyond 64 bits.
        except (OverflowError, RecursionError, msgspec.ValidationError):
            cuts.append(Part.JSON_LD)
            continue
        if _is_shallow(values):
            yield from values
        else:
            cuts.append(Part.JSON_LD)


def things_in(objects: Iterable[dict[str, Any]]) -> list[Any]:
    """What the objects describe: the members of a `@graph` stand in its place."""
    return [thing for outer in objects for thing in as_list(outer.get("@graph", outer))]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _values(text: str) -> list[Any]:
    try:
        return [msgspec.json.decode(text)]
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return _mended_values(text)


def _mended_values(text: str) -> list[Any]:
    """Reads past wrappers, comments, trailing commas, raw line breaks and needless escapes."""
    text = _STRING_OR_SLIP.sub(_mended, text[_after_wrapping(text, 0) :])
    values, position = [], 0
    while position < len(text):
        try:
            value, position = _DECODER.raw_decode(text, position)
        except ValueError:
            break
        # JSON can spell half of a surrogate pair, which UTF-8 cannot.
        utf8 = json.dumps(value, ensure_ascii=False).encode(errors="replace")
        values.append(_DECODER.decode(utf8.decode()))
        position = _after_wrapping(text, position)
    return values


def _after_wrapping(text: str, position: int) -> int:
    wrapping = _WRAPPING.match(text, position)
    return wrapping.end() if wrapping else position


def _mended(match: re.Match[str]) -> str:
    string = (match[1] or " ").translate(_LINE_BREAKS_TO_SPACES)
    return _ESCAPE.sub(lambda escape: escape[1] or escape[2] or r"\\", string)


def _is_shallow(values: list[Any]) -> bool:
    for _ in range(MAX_DEPTH):
        containers = [value for value in values if type(value) in (dict, list)]
        values = [
            inner
            for outer in containers
            for inner in (outer.values() if type(outer) is dict else outer)
        ]
        if not values:
            return True
    return False
