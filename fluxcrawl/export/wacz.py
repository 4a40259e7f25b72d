"""A WACZ 1.1.1 package: the WARC files, their index and a list of pages, in one ZIP file."""

import gzip
import hashlib
import itertools
import json
import sqlite3
import time
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from crawlkit.metadata import PARSED_BY, REQUISITE, first
from crawlkit.urls import address_of, mark_of
from crawlstore.pages import Visit
from crawlstore.rows import timestamp
from crawlstore.warc.cdxj import index_line
from crawlstore.warc.members import stored_bytes, stored_records
from fluxcrawl.errors import UsageError
from fluxcrawl.export.table import scratch_database

BLOCK_LINES = 1024
"""The index is gzipped in blocks of this many lines, so that a replay loads only those it needs."""
_SCHEMA = "CREATE TABLE lines (line); CREATE TABLE blocks (line)"


def write_wacz(file: IO[bytes], current: Iterable[Visit], archives: Sequence[Path]) -> None:
    if not archives:
        raise UsageError("a WACZ package is made of WARC files, and this crawl has none.")
    with zipfile.ZipFile(file, "w") as package, scratch_database(_SCHEMA) as sql:
        resources = [
            _add(package, f"archive/{name}", _indexed(path, name, sql))
            for name, path in _named(archives).items()
        ]
        resources.append(_add(package, "indexes/index.cdx.gz", _blocks(sql)))
        meta = json.dumps({"format": "cdxj-gzip-1.0", "filename": "index.cdx.gz"})
        blocks = (line for (line,) in sql.execute("SELECT line FROM blocks ORDER BY rowid"))
        lines = itertools.chain([f"!meta 0 {meta}\n"], blocks)
        resources.append(_add(package, "indexes/index.idx", map(str.encode, lines)))
        resources.append(_add(package, "pages/pages.jsonl", map(_json_line, _pages(current))))
        described = {
            "profile": "data-package",
            "wacz_version": "1.1.1",
            "software": "fluxcrawl",
            "created": timestamp(time.time()),
            "resources": resources,
        }
        added = _add(package, "datapackage.json", [json.dumps(described, indent=2).encode()])
        digest = {"path": added["path"], "hash": added["hash"]}
        _add(package, "datapackage-digest.json", [_json_line(digest)])


def _named(archives: Sequence[Path]) -> dict[str, Path]:
    """Names that differ, even if several folders' files are alike."""
    named: dict[str, Path] = {}
    for number, path in enumerate(archives):
        name = path.name.removesuffix(".open").lower()  # The package's format allows no capitals.
        named[f"{number}-{name}" if name in named else name] = path
    return named


def _add(package: zipfile.ZipFile, path: str, pieces: Iterable[bytes]) -> dict[str, Any]:
    """Store a file uncompressed, so that a replay can seek in it, and describe it."""
    digest, size = hashlib.sha256(), 0
    entry = zipfile.ZipInfo(path, time.gmtime()[:6])
    entry.external_attr = 0o644 << 16
    with package.open(entry, "w", force_zip64=True) as stored:
        for piece in pieces:
            digest.update(piece)
            size += stored.write(piece)
    name = path.rpartition("/")[2]
    return {"name": name, "path": path, "hash": f"sha256:{digest.hexdigest()}", "bytes": size}


def _indexed(path: Path, name: str, sql: sqlite3.Connection) -> Iterator[bytes]:
    """Index a WARC file, and give its bytes. Of an open one, those are the whole records so far."""
    end = 0
    for record in stored_records(path):
        end = record.offset + record.length
        if line := index_line(record, name):
            sql.execute("INSERT INTO lines VALUES (?)", [line])
    yield from stored_bytes(path, 0, end)


def _blocks(sql: sqlite3.Connection) -> Iterator[bytes]:
    rows, offset = sql.execute("SELECT line FROM lines ORDER BY line"), 0
    while lines := [line for (line,) in rows.fetchmany(BLOCK_LINES)]:
        block = gzip.compress("".join(lines).encode(), 6, mtime=0)
        digest = f"sha256:{hashlib.sha256(block).hexdigest()}"
        place = json.dumps({"offset": offset, "length": len(block), "digest": digest})
        sql.execute("INSERT INTO blocks VALUES (?)", [f"{lines[0].partition(' {')[0]} {place}\n"])
        offset += len(block)
        yield block


def _pages(current: Iterable[Visit]) -> Iterator[dict[str, str]]:
    yield {"format": "json-pages-1.0", "id": "pages", "title": "All Pages"}
    for number, visit in enumerate(visit for visit in current if visit.is_page):
        content = visit.content()
        is_opened = mark_of(visit.url).startswith("#GET") or not mark_of(visit.url)
        if is_opened and REQUISITE not in content.metadata and first(content.metadata, PARSED_BY):
            url = address_of(visit.url)
            title, at = content.title or url, timestamp(visit.time)
            yield {"id": str(number), "url": url, "ts": at, "title": title}


def _json_line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"
