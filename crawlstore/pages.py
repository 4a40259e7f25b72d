"""The page store: one row for each visit to a URL, in a SQLite file for each writer."""

import asyncio
import contextlib
import heapq
import itertools
import sqlite3
import tempfile
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
from isal import isal_zlib

from crawlkit.fetching.outcomes import is_broken
from crawlkit.metadata import REVISIT_KEYS, SIGNALS, Metadata, without_location
from crawlkit.records import Document, ExtractionNotes, Status
from crawlkit.revisits.history import RevisitResult
from crawlkit.revisits.signatures import fingerprint, signature_of
from crawlkit.urls import mark_of
from crawlstore import damage
from crawlstore.database import StoreError, explained, open_for_writing, reading

FORMAT_VERSION = 1
# The large column is last, so that counting statuses never reads it.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS visits (
    url TEXT NOT NULL, crawl_id TEXT NOT NULL, time REAL NOT NULL, status TEXT NOT NULL,
    http_status INTEGER, reason TEXT, detail TEXT, signature TEXT, content BLOB
);
CREATE INDEX IF NOT EXISTS by_url ON visits (url, crawl_id, time)
"""
_COLUMNS = "url, crawl_id, time, status, http_status, reason, detail, {content}, signature"
_INSERT = f"INSERT INTO visits ({_COLUMNS.format(content='content')}) VALUES (?{', ?' * 8})"
KEPT_VERSIONS = 5
_PRUNE = f"""
UPDATE visits SET content = NULL WHERE rowid IN (
    SELECT rowid FROM visits WHERE url = ? AND crawl_id = ? AND signature != ''
    AND length(content) ORDER BY time DESC LIMIT -1 OFFSET {KEPT_VERSIONS}
)
"""
_REPEATS = RevisitResult.UNCHANGED, RevisitResult.NOT_MODIFIED
_UNKEPT_KEYS = SIGNALS.union(REVISIT_KEYS)
_OPTIONAL_FIELDS = (
    *("main_text", "markdown", "language", "duplicate", "duplicate_of"),
    *("json_ld", "microdata", "open_graph", "author", "date", "description"),
)
# How much is read ahead: from all page files together, and from any one.
_AHEAD_BYTES, _PIECE_BYTES = 32 << 20, 1 << 20
_ROW_BYTES = 400  # What a visit takes in memory besides its URL and content.


class Content(msgspec.Struct, omit_defaults=True):
    """What was read from a page. It is stored as deflated MessagePack."""

    title: str = ""
    text: str = ""
    content_type: str = ""
    truncated: str = ""
    links: dict[str, str] = {}
    metadata: Metadata = {}
    headings: list[tuple[int, str]] = []
    canonical: str = ""
    digest: str = ""
    main_text: str = ""
    markdown: str = ""
    language: str = ""
    json_ld: list[Any] = []
    duplicate: str = ""
    duplicate_of: str = ""
    records: dict[str, list[dict[str, Any]]] = {}
    microdata: list[Any] = []
    open_graph: dict[str, list[str]] = {}
    author: str = ""
    date: str = ""
    description: str = ""
    requisites: dict[str, str] = {}
    extraction: ExtractionNotes | None = None

    @classmethod
    def of(cls, document: Document) -> Self:
        kept = {name: getattr(document, name) for name in _SHARED_FIELDS}
        kept["metadata"] = kept_metadata(document.metadata)
        return cls(content_type=document.header("content-type"), **kept)

    def document(self, url: str) -> Document:
        """The stored page as a `Document`. It has no bytes, and only the content type header."""
        kept = {name: getattr(self, name) for name in _SHARED_FIELDS}
        return Document(url, headers=[("Content-Type", self.content_type)], **kept)

    def filled_from(self, old: "Content", known_extractors: Collection[str]) -> Self:
        """A copy with the optional fields and unknown extractors' records of `old`."""
        unknown = {
            name: found for name, found in old.records.items() if name not in known_extractors
        }
        fields = {name: getattr(self, name) or getattr(old, name) for name in _OPTIONAL_FIELDS}
        return msgspec.structs.replace(self, records=unknown | self.records, **fields)

    def pack(self) -> bytes:
        return isal_zlib.compress(msgspec.msgpack.encode(self), 1)

    def fingerprint(self) -> str:
        """A hash of all that was parsed from the page, without what differs in each response."""
        parsed = {
            key: values
            for key, values in self.metadata.items()
            if key.startswith(("parse", "robots"))
        }
        steady = msgspec.structs.replace(self, metadata=parsed, digest="")
        return fingerprint([signature_of(self), steady])


def kept_metadata(metadata: Metadata) -> Metadata:
    return {
        key: values for key, values in without_location(metadata).items() if key not in _UNKEPT_KEYS
    }


_SHARED_FIELDS = [name for name in Content.__struct_fields__ if name in Document.__struct_fields__]


class Visit(NamedTuple):
    """One row of the page store: the outcome of one attempt to fetch a URL."""

    url: str
    crawl_id: str
    time: float
    status: str
    http_status: int | None = None
    reason: str = ""
    detail: str = ""
    packed: bytes | None = None
    signature: str = ""
    """The page's versions, set only by revisits and re-parsing. See `version`."""

    @property
    def is_page(self) -> bool:
        """Whether it has content. Nothing is kept of a sitemap, a feed or a filtered response."""
        return self.status == Status.FETCHED and (not self.reason or self.is_repeat)

    @property
    def is_repeat(self) -> bool:
        """Whether its content is that of an earlier visit."""
        return self.reason in _REPEATS

    @property
    def is_evidence(self) -> bool:
        """Whether it says anything about the page. A temporary failure, or ours, does not."""
        if self.status == Status.ERROR:
            return is_broken(self.status, self.http_status, self.reason)
        return self.is_page or self.status == Status.REDIRECTION

    def version(self) -> str:
        """Equal for two visits unless the page changed between them."""
        return self.signature.partition(" ")[0] or signature_of(self.content())

    @property
    def former_versions(self) -> list[str]:
        """For a page that was parsed again, its versions under earlier settings."""
        return self.signature.split()[1:]

    def content(self) -> Content:
        if self.packed is None:
            return Content()
        try:
            return msgspec.msgpack.decode(isal_zlib.decompress(self.packed), type=Content)
        except (isal_zlib.error, msgspec.DecodeError, TypeError):  # type: ignore[misc]
            damage.report(f"the stored content of {self.url} is damaged")
            return Content()


class PageWriter:
    """Writes one of the page store's files."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sql = open_for_writing(self._path, _SCHEMA, FORMAT_VERSION, sync=True)

    async def write(self, visits: list[Visit]) -> None:
        # Only the commit waits for the disk. A thread would fight for the GIL at every row.
        with explained(self._path), self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            self._sql.executemany(_INSERT, visits)
            self._sql.executemany(
                _PRUNE, (visit[:2] for visit in visits if visit.signature and visit.packed)
            )
            await asyncio.to_thread(self._sql.commit)

    def amend(self, changes: Iterable[tuple[Visit, bytes]]) -> None:
        """Give new packed content to those of the visits that are in this file."""
        update = "UPDATE visits SET content = ? WHERE url = ? AND crawl_id = ? AND content = ?"
        rows = ((packed, visit.url, visit.crawl_id, visit.packed) for visit, packed in changes)
        with explained(self._path), self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            self._sql.executemany(update, rows)

    def delete(
        self, replaced: Sequence[tuple[str, str, float]], *, spare_last_row: bool = False
    ) -> int:
        """Remove those visits, each given by URL, crawl id and time, that are in this file.

        Readers beside a run go by row numbers, which SQLite reuses if the last row goes.
        """
        delete = "DELETE FROM visits WHERE url = ? AND crawl_id = ? AND time = ?"
        delete += " AND rowid < (SELECT max(rowid) FROM visits)" * spare_last_row
        with explained(self._path), self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            return self._sql.executemany(delete, replaced).rowcount

    def close(self) -> None:
        self._sql.close()


def visits(files: Sequence[Path], url: str | None, *, content: bool) -> Iterator[Visit]:
    """Every visit, or those to one URL, ordered by URL, crawl and time."""
    piece_bytes = min(_PIECE_BYTES, _AHEAD_BYTES // max(len(files), 1))
    return merged(_intact(file, url, content, piece_bytes) for file in files)


def marked_links(files: Sequence[Path], url: str) -> list[str]:
    """The visited links that ask for this URL with a method, headers or a body of their own."""
    query, links = "SELECT DISTINCT url FROM visits WHERE url > ? AND url < ?", set[str]()
    for file in files:
        with reading(file, FORMAT_VERSION) as sql:
            rows = sql.execute(query, (f"{url}#", f"{url}$")) if sql else ()
            links.update(link for (link,) in rows if mark_of(link))
    return sorted(links)


def merged(sources: Iterable[Iterator[Visit]]) -> Iterator[Visit]:
    return iter(heapq.merge(*sources, key=lambda visit: visit[:3]))


def last_row(file: Path) -> int:
    """The number of the newest row; 0 if there is none, or if the file is too damaged to tell."""
    try:
        with reading(file, FORMAT_VERSION) as sql:
            return int((sql and sql.execute("SELECT max(rowid) FROM visits").fetchone()[0]) or 0)
    except StoreError as error:
        if damage.is_corruption(error):
            return 0
        raise


def last_time(file: Path) -> float:
    """Roughly the time of the newest visit; 0 if there is none."""
    with reading(file, FORMAT_VERSION) as sql:
        query = "SELECT max(time) FROM (SELECT time FROM visits ORDER BY rowid DESC LIMIT 200)"
        return float((sql and sql.execute(query).fetchone()[0]) or 0)


def count_urls(file: Path) -> int:
    with reading(file, FORMAT_VERSION) as sql:
        query = "SELECT count(*) FROM (SELECT DISTINCT url, crawl_id FROM visits)"
        return int(sql.execute(query).fetchone()[0]) if sql else 0


def salvage(file: Path, target: Path) -> None:
    """Copy to a new file each visit that can still be read from a damaged one."""
    target.unlink(missing_ok=True)
    sql = open_for_writing(target, _SCHEMA, FORMAT_VERSION, sync=True)
    with contextlib.closing(sql), explained(target), sql:
        sql.execute("BEGIN IMMEDIATE")
        sql.executemany(_INSERT, (visit for visit in _readable_rows(file) if _is_whole(visit)))


def _readable_rows(file: Path) -> Iterator[Visit]:
    """Read by row number, since the index may be damaged too, and skip past unreadable parts."""
    columns = _COLUMNS.format(content="content")
    query = f"SELECT rowid, {columns} FROM visits WHERE rowid > ? ORDER BY rowid LIMIT 1"
    last, failures = 0, 0
    mode = "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
    uri = f"{file.absolute().as_uri()}?{mode}"
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as sql:
        sql.execute("PRAGMA writable_schema = ON")  # Or SQLite refuses a file that is cut short.
        while last < 2**40:
            try:
                row = sql.execute(query, [last]).fetchone()
            except sqlite3.DatabaseError:
                failures += 1
                last += 1 << failures // 1000  # Ever faster, since the rest may all be gone.
                continue
            if row is None:
                return
            last, failures = max(row[0], last + 1), 0
            yield Visit._make(row[1:])


def _is_whole(visit: Visit) -> bool:
    if [type(cell) for cell in visit[:4]] != [str, str, float, str]:
        return False
    with damage.tolerated() as found:
        visit.content()
    return not found and visit.status in Status.__members__


def _intact(file: Path, url: str | None, content: bool, piece_bytes: int) -> Iterator[Visit]:
    """All of a file's visits; or, where damage is tolerated, all that can be read."""
    visit = None
    try:
        for visit in _in_pieces(file, url, content, piece_bytes):
            yield visit
    except StoreError as error:
        if not damage.is_corruption(error):
            raise
        damage.report(f"{file} is damaged")
        with tempfile.TemporaryDirectory(prefix="fluxcrawl-") as scratch:
            salvage(file, copy := Path(scratch, file.name))
            rest = _in_pieces(copy, url, content, piece_bytes)
            yield from (later for later in rest if visit is None or later[:3] > visit[:3])


def _in_pieces(file: Path, url: str | None, content: bool, piece_bytes: int) -> Iterator[Visit]:
    """Read a file in pieces and close it in between: a cluster has too many to keep all open."""
    query = (
        f"SELECT {_COLUMNS.format(content='content' if content else 'NULL')} FROM visits "
        "WHERE (url, crawl_id, time) > (?, ?, ?) "
        f"{'AND url <= ?' if url else ''} ORDER BY url, crawl_id, time"
    )
    after = (url or "", "", -1.0)
    room = 0
    while room <= 0:
        piece, room = [], piece_bytes
        with reading(file, FORMAT_VERSION) as sql:
            rows = sql.execute(query, (*after, url) if url else after) if sql else ()
            for visit in map(Visit._make, rows):
                piece.append(visit)
                after = visit[:3]
                room -= _ROW_BYTES + len(visit.url) + len(visit.packed or b"")
                if room <= 0:
                    break
            del rows  # An unfinished cursor would keep the file open.
        yield from piece


def states(same_url: Iterable[Visit]) -> Iterator[Visit]:
    """Yield a URL's state after each visit. An unchanged visit gets the earlier one's content."""
    whole: deque[Visit] = deque(maxlen=KEPT_VERSIONS)
    for visit in same_url:
        if visit.is_repeat and whole:
            # Not always the last: a crash can keep the frontier from hearing of a version.
            same = (
                earlier
                for earlier in reversed(whole)
                if visit.signature in earlier.signature.split(" ")
            )
            yield next(same, whole[-1])._replace(time=visit.time)
        else:
            if visit.status == Status.FETCHED:
                whole.append(visit)
            yield visit


def latest(ordered: Iterator[Visit]) -> Iterator[Visit]:
    """The latest state of each URL."""
    for _, same_url in itertools.groupby(ordered, key=lambda visit: visit[:2]):
        yield deque(states(same_url), maxlen=1)[0]
