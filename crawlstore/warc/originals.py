"""Finds the record that holds the body of a revisit record."""

import contextlib
import logging
import sqlite3
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from crawlstore.database import explained
from crawlstore.warc.members import StoredRecord, stored_records

log = logging.getLogger(__name__)

_SCHEMA = """
PRAGMA journal_mode = OFF; CREATE TABLE originals (digest PRIMARY KEY, file, position) WITHOUT ROWID
"""


def is_repeat(fields: dict[str, str]) -> bool:
    """Whether a record stands for a response whose body an earlier record has."""
    return fields.get("warc-profile", "").endswith("/identical-payload-digest")


class Originals:
    """The bodies in some files, by their digests. A file is read only when a body is missed."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._unread = dict.fromkeys(paths)
        self._warned_of: set[Path] = set()
        # A temporary database, which a server may use from one thread after another.
        self._sql = sqlite3.connect("", check_same_thread=False)
        self._sql.executescript(_SCHEMA)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._sql.close()

    def note(self, record: StoredRecord) -> None:
        """Whoever reads the files anyway spares them a second reading by calling this."""
        fields = record.fields
        digest = fields.get("warc-payload-digest")
        if digest and fields.get("warc-type") == "response" and "warc-truncated" not in fields:
            row = digest, str(record.path), record.offset
            with explained(Path(tempfile.gettempdir())):
                self._sql.execute("INSERT OR REPLACE INTO originals VALUES (?, ?, ?)", row)

    def of(self, revisit: dict[str, str], keep_bytes: int) -> StoredRecord | None:
        query = "SELECT file, position FROM originals WHERE digest = ?"
        digest = [revisit.get("warc-payload-digest")]
        while not (row := self._sql.execute(query, digest).fetchone()):
            if not self._unread:
                return None
            del self._unread[path := next(iter(self._unread))]
            for record in stored_records(path, report=False) if _exists(path) else ():
                self.note(record)
        if not _exists(path := Path(row[0])):
            return None
        with contextlib.closing(stored_records(path, row[1], keep_bytes=keep_bytes)) as records:
            return next(records, None)

    def warn_of_loss(self, revisit: StoredRecord) -> None:
        if revisit.path not in self._warned_of:
            self._warned_of.add(revisit.path)
            said = "%s has revisit records whose bodies are in no file that is read, as for %.200r."
            log.warning(said, revisit.path, revisit.fields.get("warc-target-uri"))

    def forget(self, revisit: dict[str, str]) -> None:
        digest = [revisit.get("warc-payload-digest")]
        self._sql.execute("DELETE FROM originals WHERE digest = ?", digest)


def _exists(path: Path) -> bool:
    return path.exists() or (path.suffix == ".open" and path.with_suffix("").exists())
