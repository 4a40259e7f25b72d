"""Turns a response whose body is archived already into a revisit record.

A revisit refers only to its own file or to a closed one, and only to a record that has just been
read back. So no kill can leave it without its original, and the index is only a hint.
"""

import collections
import contextlib
import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from crawlstore.database import StoreError, explained, open_for_writing
from crawlstore.warc.members import PIECE_BYTES, DamagedMemberError, fields_at, inflated, opened
from crawlstore.warc.records import Capture, Original, revisit_record

FORMAT_VERSION = 1
ACROSS_FILES = {"revisits": "may refer to other files"}
"""What the warcinfo record of such a file says."""
_UNSAVED_ROWS = 5000
# Where the body of each URL's last response is. The keys are hashes, which keeps rows small.
_SCHEMA = """
CREATE TABLE bodies (url INTEGER PRIMARY KEY, validators TEXT, digest INTEGER, file TEXT, position);
CREATE INDEX by_digest ON bodies (digest, file)
"""
_FIND = """
SELECT key, file, position FROM json_each(?1) JOIN bodies ON bodies.url = coalesce(
    (SELECT url FROM bodies WHERE digest = value AND file = ?2),
    (SELECT url FROM bodies WHERE digest = value ORDER BY file DESC)
)
"""
_SAVE = """
INSERT OR REPLACE INTO bodies SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'),
    json_extract(value, '$[2]'), json_extract(value, '$[3]'), json_extract(value, '$[4]')
FROM json_each(?)
"""


class _Body(NamedTuple):
    original: Original
    file: str
    position: int


class Deduplicator:
    """Decides for one writer. It asks the index once a batch, as each call costs it the GIL."""

    def __init__(
        self, index: Path, *, repeats: bool, across_files: bool, files_expire: bool
    ) -> None:
        """Without `repeats`, it only tells a 304's record which body that confirms.

        If `files_expire`, that body is copied from an earlier file to the 304's own.
        """
        self._path, self._repeats = index, repeats
        self.across_files, self._files_expire = across_files, files_expire
        self._sql: sqlite3.Connection | None = None
        self._current, self._name = Path(), ""
        self._by_digest: dict[str, _Body] = {}
        self._unsaved: dict[str, tuple[str, _Body]] = {}
        self._must_save = False

    def begin(self, current: Path, captures: Sequence[Capture]) -> None:
        """Look up a batch that is about to go to the open file `current`."""
        self._current, self._name = current, current.stem
        digests = [
            capture.digest
            for capture in captures
            if self._repeats and capture.may_repeat and capture.digest not in self._by_digest
        ]
        if not digests or not (self._sql or self._path.exists()):
            return
        hashes = msgspec.json.encode(list(map(_shortened, digests))).decode()
        with explained(self._path):
            rows = self._opened().execute(_FIND, (hashes, self._name)).fetchall()
        for number, file, position in rows:
            if self.across_files or file == self._name:
                body = self._read(file, position, whole=True)
                if body and body.original.digest == digests[number]:
                    self._by_digest[digests[number]] = body

    def record_for(self, capture: Capture, position: int) -> Iterable[bytes]:
        """What to write for a capture, at this position of the open file."""
        if capture.is_not_modified:
            body = self._confirmed(capture)
            if body and self._files_expire and body.file != self._name:
                return self._with_copy(capture, body, position)
            return [revisit_record(capture, body.original)] if body else capture.record
        if not capture.digest:
            return capture.record
        known = self._by_digest.get(capture.digest) if capture.may_repeat else None
        body = known or _Body(capture.as_original(), self._name, position)
        if self._repeats and capture.may_repeat:
            self._by_digest[capture.digest] = body
        self._unsaved[capture.url] = capture.validators, body
        # Only the index could tell a later 304 that its body is under another URL.
        self._must_save |= bool(known and capture.validators)
        return [revisit_record(capture, known.original)] if known else capture.record

    def end(self, *, closing: bool) -> None:
        """Call it once the batch is on disk."""
        if not (closing or self._must_save or len(self._unsaved) >= _UNSAVED_ROWS):
            return
        rows = sorted(
            (_hashed(url), validators, _shortened(body.original.digest), body.file, body.position)
            for url, (validators, body) in self._unsaved.items()
        )
        if rows:
            with explained(self._path):
                self._opened().execute(_SAVE, [msgspec.json.encode(rows).decode()])
        self.forget()

    def forget(self) -> None:
        self._by_digest, self._unsaved, self._must_save = {}, {}, False

    def close(self) -> None:
        if self._sql:
            with contextlib.suppress(sqlite3.Error):
                self._sql.close()
        self._sql = None

    def _with_copy(self, capture: Capture, body: _Body, position: int) -> Iterator[bytes]:
        with contextlib.ExitStack() as files:
            try:  # Once the file is open, retention may delete it.
                file = files.enter_context(opened(self._current.with_name(body.file)))
                file.seek(body.position)
                collections.deque(inflated(file), maxlen=0)
            except (StoreError, DamagedMemberError):
                yield from capture.record
                return
            end = file.tell()
            for start in range(file.seek(body.position), end, PIECE_BYTES):
                yield file.read(min(PIECE_BYTES, end - start))
        copy = _Body(body.original, self._name, position)
        self._unsaved[capture.url] = capture.validators, copy
        yield revisit_record(capture, body.original)

    def _confirmed(self, capture: Capture) -> _Body | None:
        if unsaved := self._unsaved.get(capture.url):
            return unsaved[1] if unsaved[0] == capture.validators else None
        query = "SELECT file, position, digest FROM bodies WHERE url = ? AND validators = ?"
        with explained(self._path):
            key = _hashed(capture.url), capture.validators
            row = self._opened().execute(query, key).fetchone()
        body = self._read(row[0], row[1], whole=False) if row else None
        return body if body and _shortened(body.original.digest) == row[2] else None

    def _read(self, file: str, position: int, *, whole: bool) -> _Body | None:
        """With `whole`, only a record that passes its checksum and was not cut short."""
        path = self._current if file == self._name else self._current.with_name(file)
        fields = fields_at(path, position, verify=whole)
        if fields.get("warc-type") != "response" or (whole and "warc-truncated" in fields):
            return None
        names = "warc-target-uri", "warc-date", "warc-record-id", "warc-payload-digest"
        return _Body(Original(*(fields.get(name, "") for name in names)), file, position)

    def _opened(self) -> sqlite3.Connection:
        self._sql = self._sql or open_for_writing(self._path, _SCHEMA, FORMAT_VERSION, sync=False)
        return self._sql


def _shortened(digest: str) -> int:
    """60 bits of `sha1:BASE32`, whose letters and digits are all digits of base 36."""
    return int(digest[5:17] or "0", 36)


def _hashed(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)
