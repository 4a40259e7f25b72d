"""Joins the fields of a list's records to the records of the pages that they `follow`.

This happens when records are read. A page is fetched once, and may be stored before a list that
leads to it is, so nothing that came with its URL could be complete.
"""

import contextlib
import functools
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from crawlkit.metadata import REDIRECTS
from crawlkit.records import Status
from crawlstore.pages import Content, Visit
from fluxcrawl.export.table import Row, scratch_database

_SCHEMA = """
CREATE TABLE links (crawl_id, target, name, source, record, carried_from);
CREATE INDEX by_target ON links (crawl_id, target, name);
CREATE TABLE redirects (crawl_id, target, source, PRIMARY KEY (crawl_id, target, source))
"""
_LINKS_TO = """
WITH RECURSIVE aliases (url) AS (
    VALUES (?2) UNION
    SELECT source FROM aliases CROSS JOIN redirects ON crawl_id = ?1 AND target = url
)
SELECT source, record, carried_from
FROM aliases CROSS JOIN links ON crawl_id = ?1 AND target = url AND name = ?3
ORDER BY source, record
"""
_encode, _decode = msgspec.msgpack.encode, msgspec.msgpack.decode


class CarriedFields(contextlib.ExitStack):
    """Reads all `visits` into a temporary database, once the first page needs them."""

    def __init__(self, visits: Callable[[], Iterable[Visit]]) -> None:
        super().__init__()
        self._visits = visits
        self.reading_s = 0.0
        """How long that has taken."""

    def records(self, visit: Visit, content: Content, name: str) -> list[Row]:
        """A page's stored records, once for each different set of fields that leads to it."""
        own = content.records.get(name, [])
        if not (own and content.extraction and name in content.extraction.carried_from):
            return own
        sources = content.extraction.carried_from[name]
        carried = self._carried(visit.crawl_id, visit.url, sources, {name})
        return [_joined(fields, record) for fields in carried for record in own]

    def _carried(
        self, crawl_id: str, url: str, sources: Sequence[str], passed: set[str]
    ) -> list[Row]:
        # Pages that were read with different settings could lead in a circle.
        found = (
            _joined(earlier, _decode(record))
            for name in sources
            if name not in passed
            for source, record, further in self._sql.execute(_LINKS_TO, (crawl_id, url, name))
            for earlier in self._carried(crawl_id, source, _decode(further), passed | {name})
        )
        return list({_encode(fields): fields for fields in found}.values()) or [{}]

    @functools.cached_property
    def _sql(self) -> sqlite3.Connection:
        sql, start = self.enter_context(scratch_database(_SCHEMA)), time.monotonic()
        for visit in self._visits():
            content, crawl_id = visit.content(), visit.crawl_id
            # An external store has no row for a redirect, but its pages know how they were reached.
            moves = [(crawl_id, visit.url, old) for old in content.metadata.get(REDIRECTS, ())]
            if visit.status == Status.REDIRECTION:
                moves = [(crawl_id, visit.detail, visit.url)]
            sql.executemany("INSERT OR IGNORE INTO redirects VALUES (?, ?, ?)", moves)
            sql.executemany("INSERT INTO links VALUES (?, ?, ?, ?, ?, ?)", _links(visit, content))
        self.reading_s = time.monotonic() - start
        return sql


def _links(visit: Visit, content: Content) -> Iterator[tuple[object, ...]]:
    if notes := content.extraction:
        for name, index, target in notes.links:
            # A bolt may have dropped the page's records.
            for record in content.records.get(name, [])[index : index + 1]:
                further = _encode(notes.carried_from.get(name, []))
                yield visit.crawl_id, target, name, visit.url, _encode(record), further


def _joined(carried: Row, own: Row) -> Row:
    """Of two fields with one name, the later page's counts, unless it found nothing."""
    found = {name: value for name, value in own.items() if value not in (None, [])}
    return carried | {name: own[name] for name in own if name in found or name not in carried}
