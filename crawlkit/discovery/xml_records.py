"""Picks records out of XML as it arrives, however badly it is formed.

An XML parser stops at a bare `&`, or in its recovering mode drops part of the URL around it. This
reads no DTD, so it has no entity to expand and nothing to fetch.
"""

import html
import re
from collections.abc import Container, Iterator
from html.entities import html5
from typing import NamedTuple

from crawlkit.discovery.unpacking import MAX_TEXT, UnpackedText

MAX_FIELDS = 100

# Some markup, and the text up to the next.
_TOKEN = re.compile(
    r"""(?: <!\[CDATA\[ (.*?) (?:\]\]>|\Z)
          | <!-- .*? (?:-->|\Z)
          | < (/?) ([^\s<>/]*) ((?: [^<>"']+ | "[^"<]*" | '[^'<]*' | ["'] )*+) >?
          | \A )
        ([^<]*)""",
    re.DOTALL | re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"""(?<![\w:.-])([\w:.-]++)\s*+=\s*+(?:"([^"]*)"|'([^']*)'|(\S+))""")
# Only with its semicolon: in `?a=1&copy=2` there is no reference.
_REFERENCE = re.compile(r"&(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|\w{2,32};)")


class XmlElement(NamedTuple):
    name: str
    """In lower case, and without the prefix that its record has."""
    markup: str
    text: str = ""

    @property
    def attributes(self) -> dict[str, str]:
        found = _ATTRIBUTE.findall(self.markup, 0, MAX_TEXT)
        return {name.lower(): _unescape("".join(value)) for name, *value in found}


class XmlRecord(NamedTuple):
    """An element such as `<url>` or `<item>`, with the children that were asked for."""

    element: XmlElement
    fields: list[XmlElement]

    def text(self, *names: str) -> str:
        """Return the first non-empty text among the fields with these names."""
        return next(
            (
                field.text
                for name in names
                for field in self.fields
                if field.name == name and field.text
            ),
            "",
        )


class RecordScanner:
    """Finds the elements named `records`, under any prefix, with their children named `fields`."""

    def __init__(self, records: Container[str], fields: Container[str]) -> None:
        self.root: XmlElement | None = None
        self._records, self._fields = records, fields
        self._unread = ""
        self._record: XmlRecord | None = None
        self._record_tag = self._prefix = ""
        self._child_tag = self._child_markup = self._text = ""

    def read(self, text: UnpackedText) -> Iterator[XmlRecord | None]:
        """Yields None between pieces of the text."""
        for piece in text:
            yield from self.feed(piece)
            yield None
        yield from self.end()

    def feed(self, piece: str) -> Iterator[XmlRecord]:
        text = self._unread + piece
        for token in _TOKEN.finditer(text):
            if token.end() == len(text):  # It may go on in the next piece.
                rest = token[0]
                self._unread = rest if len(rest) < 2 * MAX_TEXT else rest[:MAX_TEXT] + rest[-9:]
                return
            cdata, closing, tag, markup, after = token.groups()
            if tag and (record := self._close(tag) if closing else self._open(tag, markup)):
                yield record
            if self._child_tag and len(self._text) < MAX_TEXT:
                self._text += (cdata or "") + _unescape(after[:MAX_TEXT])

    def end(self) -> Iterator[XmlRecord]:
        """Finish the input. A record that was cut short is yielded with its complete fields."""
        yield from self.feed("<")
        if self._record:
            yield self._record

    def _open(self, tag: str, markup: str) -> XmlRecord | None:
        if self._child_tag or tag[0] in "?!":
            return None
        tag, finished = tag.lower(), None
        name = tag.rpartition(":")[2]
        if tag == self._record_tag or (not self._record and name in self._records):
            finished, self._record = self._record, XmlRecord(XmlElement(name, markup), [])
            self._record_tag, self._prefix = tag, tag.removesuffix(name)
        elif self._record:
            self._child_tag, self._child_markup, self._text = tag, markup, ""
            if markup.endswith("/"):
                self._close(tag)
        elif self.root is None:
            self.root = XmlElement(name, markup)
        return finished

    def _close(self, tag: str) -> XmlRecord | None:
        tag, record = tag.lower(), self._record
        if record and tag == self._child_tag:
            self._child_tag, name = "", tag.removeprefix(self._prefix)
            if name in self._fields and len(record.fields) < MAX_FIELDS:
                text = self._text[:MAX_TEXT]
                text = text if len(text) == MAX_TEXT else text.strip()
                record.fields.append(XmlElement(name, self._child_markup, text))
        elif tag == self._record_tag:
            self._record, self._child_tag = None, ""
            return record
        return None


def _unescape(text: str) -> str:
    return _REFERENCE.sub(_character, text) if "&" in text else text


def _character(reference: re.Match[str]) -> str:
    name = reference[1]
    return html.unescape(reference[0]) if name[0] == "#" else html5.get(name, reference[0])
