"""The latest state of each of a job's URLs, kept up from its page files.

SQLite does all the work, without the GIL, so this can run on a thread beside the event loop.
"""

import contextlib
import math
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from crawlkit.fetching.host_keys import key_of
from crawlkit.records import Status
from crawlkit.urls import PartitionMode
from crawlstore import pages
from crawlstore.database import explained, open_for_writing, require_version
from crawlstore.folder import CrawlFolder

FORMAT_VERSION = 1
FILE_NAME = "url-index.sqlite"
_WITHOUT_ORIGINS = "tally.sqlite"
"""The index of version 0.1.0, which this one replaces."""
MAX_SAMPLES = 300
FAILED = Status.FETCH_ERROR, Status.ERROR
_VISITS_AT_ONCE = 50_000

_ORIGIN = """substr(
    {url}, 1, instr({url}, '://') + 2 + instr(substr({url}, instr({url}, '://') + 3), '/')
)"""
_COUNT = (
    f"""
    INSERT INTO origins VALUES ({_ORIGIN.format(url="new.url")}, {{row}}.status, {{by}}, NULL)
    ON CONFLICT DO UPDATE SET count = count + excluded.count;
"""
    + """
    INSERT INTO counts VALUES ({row}.status, {row}.reason, {row}.answered, {by})
    ON CONFLICT DO UPDATE SET count = count + excluded.count;
    INSERT INTO steps VALUES (CAST(new.time AS INTEGER), {row}.status, {by})
    ON CONFLICT DO UPDATE SET change = change + excluded.change;
"""
)
_ADD, _REMOVE = _COUNT.format(row="new", by=1), _COUNT.format(row="old", by=-1)
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS marks (file TEXT PRIMARY KEY, last INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS latest (
    url TEXT PRIMARY KEY, time REAL, status TEXT, reason TEXT, answered INTEGER
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS counts (
    status TEXT, reason TEXT, answered INTEGER, count INTEGER,
    PRIMARY KEY (status, reason, answered)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS steps (
    second INTEGER, status TEXT, change INTEGER, PRIMARY KEY (second, status)
) WITHOUT ROWID;
-- An origin ends in a slash. Its queue's key is filled in when it is first needed.
CREATE TABLE IF NOT EXISTS origins (
    origin TEXT, status TEXT, count INTEGER, key TEXT, PRIMARY KEY (origin, status)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_key ON origins (key);
CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON latest BEGIN {_ADD} END;
CREATE TRIGGER IF NOT EXISTS changed AFTER UPDATE ON latest BEGIN {_REMOVE} {_ADD} END
"""
_ABSORB = f"""
INSERT INTO latest
SELECT url, time, status, ifnull(reason, ''),
    status != '{Status.FETCH_ERROR}' AND (status != '{Status.ERROR}' OR http_status IS NOT NULL)
FROM source.visits WHERE rowid > ? AND rowid <= ? AND status != '{Status.DISCOVERED}'
ON CONFLICT DO UPDATE SET (time, status, reason, answered) =
    (excluded.time, excluded.status, excluded.reason, excluded.answered)
WHERE excluded.time >= time
"""


class Totals(NamedTuple):
    """How many of a job's URLs have each status, and each reason for failing."""

    statuses: Counter[str]
    reasons: Counter[str]
    """Counts only the URLs that failed."""
    answered: int
    """The number of URLs that got a final response from a server, if only a 404."""
    visits: int
    """The number of stored visits, which grows whenever anything is stored."""


class UrlIndex:
    """A SQLite index of one job's URLs. Its file may be deleted, and is then rebuilt."""

    def __init__(self, folder: CrawlFolder) -> None:
        self._folder = folder
        self._path = folder.path / FILE_NAME

    def update(self) -> Totals:
        statuses, reasons, answered = Counter[str](), Counter[str](), 0
        (self._folder.path / _WITHOUT_ORIGINS).unlink(missing_ok=True)
        with self._open() as sql:
            visits = sum(self._absorb(sql, file) for file in self._folder.page_files())
            for status, reason, is_answer, count in sql.execute("SELECT * FROM counts WHERE count"):
                statuses[status] += count
                answered += count * is_answer
                if status in FAILED:
                    reasons[reason] += count
        return Totals(statuses, reasons, answered, visits)

    def rewind(self) -> None:
        """Has the next update read all visits again. Parsing pages again reuses row numbers."""
        with self._open() as sql:
            sql.execute("DELETE FROM marks")

    def urls(
        self,
        after: str,
        limit: int,
        *,
        statuses: Sequence[str] = (),
        reason: str = "",
        parts: Sequence[str] = (),
        queue: tuple[str, PartitionMode] | None = None,
    ) -> list[str]:
        """The matching URLs that sort after `after`, in order. An empty argument matches all.

        A URL must have one of the `parts`, which are in lower case.
        """
        tests, values = ["url > ?", "? IN ('', reason)"], [after, reason]
        for test, choices in (("status = ?", statuses), ("instr(lower(url), ?)", parts)):
            tests += [f"({' OR '.join([test] * len(choices))})"] if choices else []
            values += choices
        with self._open() as sql:
            if queue:
                _fill_keys(sql, queue[1])
                origin = _ORIGIN.format(url="url")
                tests.append(f"{origin} IN (SELECT origin FROM origins WHERE key = ?)")
                values.append(queue[0])
            query = f"SELECT url FROM latest WHERE {' AND '.join(tests)} ORDER BY url LIMIT ?"
            return [url for (url,) in sql.execute(query, (*values, limit))]

    def untried(self, urls: Sequence[str]) -> list[str]:
        """Those of these URLs that have no visit."""
        query = f"SELECT url FROM latest WHERE url IN ({','.join('?' * len(urls))})"
        with self._open() as sql:
            tried = {url for (url,) in sql.execute(query, urls)}
        return [url for url in urls if url not in tried]

    def by_queue(self, keys: Sequence[str], mode: PartitionMode) -> list[Counter[str]]:
        """How many URLs of each of these queues have each status."""
        query = "SELECT status, sum(count) FROM origins WHERE key = ? GROUP BY status"
        with self._open() as sql:
            _fill_keys(sql, mode)
            return [Counter(dict(sql.execute(query, [key]).fetchall())) for key in keys]

    def origins(self, limit: int) -> list[str]:
        """Those with the most URLs, each with a last slash."""
        query = "SELECT origin FROM origins GROUP BY origin ORDER BY sum(count) DESC LIMIT ?"
        with self._open() as sql:
            return [origin for (origin,) in sql.execute(query, [limit])]

    def progress(self, start: float) -> list[tuple[int, Counter[str]]]:
        """How many URLs had each status at the end of each period in which that changed."""
        with self._open() as sql:
            first, last = sql.execute("SELECT min(second), max(second) FROM steps").fetchone()
            first = min(int(start), first or int(start))
            period = math.ceil(((last or first) - first + 1) / (MAX_SAMPLES - 1))
            query = """SELECT (second - ?) / ? AS period, status, sum(change) FROM steps
                GROUP BY period, status ORDER BY period"""
            changes = sql.execute(query, (first, period)).fetchall()
        so_far = Counter[str]()
        samples = {first: so_far.copy()}
        for number, status, change in changes:
            so_far[status] += change
            samples[min(first + (number + 1) * period, last + 1)] = so_far.copy()
        return list(samples.items())

    @contextlib.contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        sql = open_for_writing(self._path, _SCHEMA, FORMAT_VERSION, sync=False)
        with explained(self._path), contextlib.closing(sql):
            yield sql

    def _absorb(self, sql: sqlite3.Connection, file: Path) -> int:
        """Adds a page file's new visits to the index, and returns how many visits the file has."""
        sql.execute("ATTACH ? AS source", [str(file)])
        version = sql.execute("PRAGMA source.user_version").fetchone()[0]
        require_version(file, version, pages.FORMAT_VERSION)
        last = (version and sql.execute("SELECT max(rowid) FROM source.visits").fetchone()[0]) or 0
        mark = sql.execute("SELECT max(last) FROM marks WHERE file = ?", [file.name]).fetchone()[0]
        # A visit that is absorbed twice changes nothing, so the two writes need no transaction.
        # One would also lock the page file against its writer.
        for start in range(mark if mark and mark <= last else 0, last, _VISITS_AT_ONCE):
            end = min(start + _VISITS_AT_ONCE, last)
            sql.execute(_ABSORB, (start, end))
            sql.execute("REPLACE INTO marks VALUES (?, ?)", (file.name, end))
        sql.execute("DETACH source")
        return int(last)


def _fill_keys(sql: sqlite3.Connection, mode: PartitionMode) -> None:
    if sql.execute("SELECT 1 FROM origins WHERE key IS NULL").fetchall():
        sql.create_function("key_of", 1, lambda origin: key_of(origin, mode))
        sql.execute("UPDATE origins SET key = key_of(origin) WHERE key IS NULL")
