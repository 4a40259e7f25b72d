"""Reads the responses in a WARC file, whoever wrote it."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from crawlkit.records import Page


def read_pages(path: Path) -> Iterator[Page]:
    """Each response record, in the file's order, with its codings undone."""
    from warcio.archiveiterator import ArchiveIterator

    with path.open("rb") as file:
        for record in ArchiveIterator(file):
            if record.rec_type == "response" and record.http_headers:
                yield Page(
                    record.rec_headers["WARC-Target-URI"],
                    record.content_stream().read(),
                    http_status=int(record.http_headers.get_statuscode()),
                    headers=record.http_headers.headers,
                    truncated=record.rec_headers.get("WARC-Truncated", ""),
                    fetched_at=datetime.fromisoformat(record.rec_headers["WARC-Date"]).timestamp(),
                )
