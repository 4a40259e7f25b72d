"""WARC 1.1 records, each as one gzip member."""

import base64
import hashlib
import http
import time
import uuid

from isal import isal_zlib

from crawlkit.records import Page

# The body is stored decoded, so the headers that describe it on the wire get other names.
_WIRE_HEADERS = {"content-encoding", "transfer-encoding", "content-length"}
_PHRASES = {status.value: status.phrase for status in http.HTTPStatus}


def info_record(filename: str) -> bytes:
    fields = {"WARC-Filename": filename, "Content-Type": "application/warc-fields"}
    block = b"software: fluxcrawl\r\nformat: WARC File Format 1.1\r\n"
    return _record("warcinfo", time.time(), fields, block)


def response_record(page: Page) -> bytes:
    lines = [f"HTTP/1.1 {page.http_status} {_PHRASES.get(page.http_status, 'Unknown')}"]
    for name, value in page.headers:
        prefix = "X-Crawler-" if name.lower() in _WIRE_HEADERS else ""
        lines.append(f"{prefix}{name}: {value}")
    lines.append(f"Content-Length: {len(page.content)}")
    fields = {
        "WARC-Target-URI": page.url,
        "WARC-Payload-Digest": _digest(page.content),
        "Content-Type": "application/http; msgtype=response",
    }
    if page.truncated:
        fields["WARC-Truncated"] = page.truncated
    block = _head(lines).encode("latin-1", "replace") + page.content
    return _record("response", page.fetched_at or time.time(), fields, block)


def _record(kind: str, when: float, fields: dict[str, str], block: bytes) -> bytes:
    head = _head(
        [
            "WARC/1.1",
            f"WARC-Type: {kind}",
            f"WARC-Record-ID: <urn:uuid:{uuid.uuid4()}>",
            time.strftime("WARC-Date: %Y-%m-%dT%H:%M:%SZ", time.gmtime(when)),
            *(f"{name}: {value}" for name, value in fields.items()),
            f"WARC-Block-Digest: {_digest(block)}",
            f"Content-Length: {len(block)}",
        ]
    )
    return isal_zlib.compress(b"".join((head.encode(), block, b"\r\n\r\n")), 2, wbits=31)


def _head(lines: list[str]) -> str:
    """A line break in crawled text must not start a header of its own."""
    return "".join(line.replace("\r", " ").replace("\n", " ") + "\r\n" for line in lines) + "\r\n"


def _digest(data: bytes) -> str:
    return "sha1:" + base64.b32encode(hashlib.sha1(data, usedforsecurity=False).digest()).decode()
