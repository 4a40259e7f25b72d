"""Splits each page's Markdown into chunks for a retrieval index.

Each heading starts a chunk. A section that is too long is split between its blocks, or else
between lines, sentences or words. A code block or a table's row is never split.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from crawlkit.parsing.truncation import Part, cut_parts
from crawlkit.urls import address_of
from crawlstore.pages import Visit
from fluxcrawl.errors import UsageError
from fluxcrawl.export.changes import CHANGE_COLUMN, Revision
from fluxcrawl.export.markdown import CODE_SPAN, NO_MARKDOWN, spans, without_link_targets
from fluxcrawl.export.table import Column, ColumnType, ListOf, Row, Table
from fluxcrawl.export.truncation import TruncationReport

DEFAULT_SIZE, LEAST_SIZE = 2000, 100
_COLUMNS: dict[str, Column] = {
    **dict.fromkeys(["id", "url", "crawl_id", "title"], ColumnType.TEXT),
    "headings": ListOf(ColumnType.TEXT),
    "markdown": ColumnType.TEXT,
}
_HEADING = re.compile(r"(#{1,6}) (.*)")
_BLOCK_END = re.compile(r"(?<=\n\n)(?=[^\n])|^(?=#{1,6} )", re.MULTILINE)
_TABLE = re.compile(
    r"^([ >]*\|.*\|\n[ >]*(?:\| :?-+:? )+\|\n)((?:[ >]*\|.*\|(?:\n|\Z))*)", re.MULTILINE
)
_LINE = re.compile(r".*\n|.+")
_LINK = r"!?\[(?:\\.|[^\\\]\n]){0,500}+\]\(\S*?\)"
# Its repeat is not possessive, since Python 3.11 can fail on a group inside such a one.
_WORD = re.compile(rf"(?:\\.|{CODE_SPAN}|{_LINK}|[^\s。\uff01\uff1f])*[。\uff01\uff1f]?\s*")
_SENTENCE_END = re.compile(r"[.!?。\uff01\uff1f][\"')\u201d*]*\s*$")
_PLAIN_TEXT = re.compile(rf"\\(\W|_)|{CODE_SPAN}|\*+")


class Chunk(NamedTuple):
    headings: tuple[str, ...]
    """Those of its section and of the sections around that, from the outside in."""
    markdown: str


class _Piece(NamedTuple):
    """Text that stays together, with the white space that follows it."""

    text: str
    table_head: str = ""
    """For a table's row, the lines to repeat if it starts a chunk."""


def split(markdown: str, size: int) -> Iterator[Chunk]:
    """No chunk is over `size` characters, unless one code block or table row is."""
    path: dict[int, str] = {}
    headings, blocks = "", list[_Piece | str]()
    for text, is_code in spans(markdown):
        for block in [text] if is_code else filter(None, _BLOCK_END.split(text)):
            if is_code or not (heading := _HEADING.match(block)):
                if blocks or block.strip():
                    blocks.append(_Piece(block) if is_code else block)
                continue
            if blocks or len(headings) > size // 2:
                yield from _section(tuple(path.values()), headings, blocks, size)
                headings, blocks = "", []
            level = len(heading[1])
            path = {outer: name for outer, name in path.items() if outer < level}
            path[level] = _plain(heading[2])
            rest = block[heading.end() :].lstrip("\n")
            headings += f"{heading[0]}\n\n"  # One without text of its own joins the next.
            blocks += [rest] if rest else []
    yield from _section(tuple(path.values()), headings, blocks, size)


def _section(
    path: tuple[str, ...], headings: str, blocks: list[_Piece | str], size: int
) -> Iterator[Chunk]:
    if len(headings) > size // 2:
        headings, blocks = "", [headings, *blocks]
    text = headings
    for block in blocks:
        # The first block must leave room for the headings, which are no chunk by themselves.
        room = size - len(headings) * (text == headings)
        for piece in [block] if isinstance(block, _Piece) else _pieces(block, room):
            length = len(piece.text.rstrip())
            is_oversize = length > size and text == headings
            if length and len(text) + length > size and text.strip() and not is_oversize:
                yield Chunk(path, text.strip("\n").rstrip())
                text = piece.table_head * (len(piece.table_head) + length <= size)
            text += piece.text
    if text.strip():
        yield Chunk(path, text.strip("\n").rstrip())


def _pieces(block: str, size: int) -> Iterator[_Piece]:
    if len(block.rstrip()) <= size:
        yield _Piece(block)
        return
    parts = iter(_TABLE.split(block))
    for prose in parts:
        for line in _LINE.findall(prose):
            yield from map(_Piece, [line] if len(line) <= size else _sentences(line, size))
        if head := next(parts, ""):
            first, *rows = _LINE.findall(next(parts)) or [""]
            is_together = len(head + first.rstrip()) <= size
            yield from map(_Piece, [head + first] if is_together else [head, first])
            yield from (_Piece(row, head) for row in rows)


def _sentences(line: str, size: int) -> Iterator[str]:
    """A sentence that is too long comes as words, and such a word as parts of that size."""
    words: list[str] = []
    for match in _WORD.finditer(line):  # The last match is empty.
        words.append(word := match[0])
        if not word or _SENTENCE_END.search(word[-8:]):
            if len(sentence := "".join(words)) <= size:
                yield sentence
            else:
                yield from (
                    each[at : at + size] for each in words for at in range(0, len(each), size)
                )
            words = []


def _plain(heading: str) -> str:
    def unmarked(markup: re.Match[str]) -> str:
        return markup[1] or (markup[0].strip("`").strip() if markup["ticks"] else "")

    return _PLAIN_TEXT.sub(unmarked, without_link_targets(heading)).strip()


@dataclass(frozen=True)
class Chunker:
    """Makes the tables of chunks."""

    truncation: TruncationReport
    size: int = DEFAULT_SIZE
    link_targets: bool = True

    def table(self, current: Iterable[Visit]) -> Table:
        def rows() -> Iterator[Row]:
            row = None
            for visit in current:
                for row in self._rows(visit).values():
                    yield row
            if row is None:
                raise UsageError(NO_MARKDOWN)

        return Table(_COLUMNS, rows())

    def changes(self, revisions: Iterable[Revision]) -> Table:
        def rows() -> Iterator[Row]:
            has_markdown = False
            for revision in revisions:
                has_markdown = has_markdown or any(
                    visit and visit.content().markdown for visit in revision
                )
                yield from self._changes(revision) if revision.differs else ()
            if not has_markdown:
                raise UsageError(NO_MARKDOWN)

        return Table(CHANGE_COLUMN | _COLUMNS, rows())

    def _changes(self, revision: Revision) -> Iterator[Row]:
        then, now = self._rows(revision.then, is_exported=False), self._rows(revision.now)
        page = dict.fromkeys(_COLUMNS) | {
            "url": address_of(revision.now.url),
            "crawl_id": revision.now.crawl_id,
        }
        gone = [None] if revision.is_past_unknown else [name for name in then if name not in now]
        for name in gone:
            yield {"change": "gone"} | page | {"id": name}
        for name, row in now.items():
            if row != then.get(name):
                yield {"change": "changed" if name in then else "new"} | row

    def _rows(self, visit: Visit | None, *, is_exported: bool = True) -> dict[str, Row]:
        """By id. That depends on no other section, so an edit leaves their ids as they were."""
        if not (visit and (markdown := (content := visit.content()).markdown)):
            return {}
        if is_exported:
            self.truncation.note(visit.url, cut_parts(content), [Part.MARKDOWN])
        rows, earlier = {}, Counter[tuple[str, ...]]()
        text = markdown if self.link_targets else without_link_targets(markdown)
        for headings, part in split(text, self.size):
            place = "\n".join([visit.url, str(earlier[headings]), *headings])
            earlier[headings] += 1
            name = hashlib.blake2b(place.encode(), digest_size=16).hexdigest()
            cells = name, address_of(visit.url), visit.crawl_id, content.title, list(headings), part
            rows[name] = dict(zip(_COLUMNS, cells, strict=True))
        return rows
