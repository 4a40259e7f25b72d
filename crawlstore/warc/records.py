"""WARC 1.1 records, each as one gzip member."""

import base64
import http
import time
import uuid
import zlib
from collections.abc import Iterable, Mapping

from isal import isal_zlib

from crawlkit.metadata import VALIDATORS
from crawlkit.records import Page, digest_of
from topology import clock

# Headers that describe the body on the wire, and not as it is stored, get other names.
RENAMED_PREFIX = "X-Crawler-"
WIRE_HEADERS = {"content-encoding", "transfer-encoding", "content-length"}
MEMBER_START = b"\x1f\x8b\x08"
"""How each gzip member begins."""
_NOT_MODIFIED = "http://netpreserve.org/warc/1.1/revisit/server-not-modified"
_PHRASES = {status.value: status.phrase for status in http.HTTPStatus}


def info_record(filename: str, about: Mapping[str, str] = {}) -> bytes:
    """A warcinfo record. `about` adds fields, but cannot override `format`."""
    named = {name.strip(": "): value for name, value in about.items()}
    told = {"software": "fluxcrawl", **named, "format": "WARC File Format 1.1"}
    fields = {"WARC-Filename": filename, "Content-Type": "application/warc-fields"}
    return _record("warcinfo", 0, fields, _warc_fields(told.items()))


def response_record(page: Page, record_id: str = "") -> bytes:
    """A response record, or a revisit record for a 304 to a conditional request."""
    stays_gzipped = _may_stay_gzipped(page)
    payload = page.gzipped if stays_gzipped else page.content
    masked = WIRE_HEADERS - {"content-encoding"} if stays_gzipped else WIRE_HEADERS
    lines = [f"HTTP/1.1 {page.http_status} {_PHRASES.get(page.http_status, 'Unknown')}"]
    for name, value in page.headers:
        prefix = RENAMED_PREFIX if name.lower() in masked else ""
        lines.append(f"{prefix}{name}: {value}")
    lines.append(f"Content-Length: {len(payload)}")
    head = _head(lines).encode("latin-1", "replace")
    fields = {"WARC-Target-URI": page.url, "Content-Type": "application/http; msgtype=response"}
    if page.protocol:  # The status line stays that of HTTP/1.1, which is all that readers parse.
        fields["WARC-Protocol"] = page.protocol
    if page.http_status == 304 and not page.metadata.keys().isdisjoint(VALIDATORS):
        fields |= {"WARC-Profile": _NOT_MODIFIED, "WARC-Refers-To-Target-URI": page.url}
        return _record("revisit", page.fetched_at, fields, head, record_id)
    digest = digest_of(payload) if stays_gzipped or not page.digest else page.digest
    fields["WARC-Payload-Digest"] = _labelled_digest(digest)
    if page.truncated:
        fields["WARC-Truncated"] = page.truncated
    return _record(
        "response", page.fetched_at, fields, head, record_id, payload, deflate=not stays_gzipped
    )


def request_record(page: Page, headers: Mapping[str, str], response_id: str) -> bytes:
    host, _, target = page.url.partition("://")[2].partition("/")
    lines = [f"GET /{target} HTTP/1.1", f"Host: {host}"]
    lines += (f"{name}: {value}" for name, value in headers.items())
    fields = _concurrent_fields(page, response_id, "application/http; msgtype=request")
    return _record("request", page.fetched_at, fields, _head(lines).encode(errors="replace"))


def metadata_record(page: Page, keys: Iterable[str], response_id: str) -> bytes:
    """A record of the page's metadata under these keys; empty if it has none of them."""
    block = _warc_fields(
        (key, value) for key in keys for value in page.metadata.get(key.lower(), ())
    )
    fields = _concurrent_fields(page, response_id, "application/warc-fields")
    return block and _record("metadata", page.fetched_at, fields, block)


def new_record_id() -> str:
    return f"<urn:uuid:{uuid.uuid4()}>"


def _may_stay_gzipped(page: Page) -> bool:
    """Whether to store the body as it arrived. Readers such as warcio cannot undo br or zstd."""
    # Inside a record, a gzipped WARC file would look like a record to whoever reads past damage.
    if not page.gzipped or page.content.startswith(b"WARC/"):
        return False
    codings = [value.lower() for name, value in page.headers if name.lower() == "content-encoding"]
    return codings == ["gzip"]


def _concurrent_fields(page: Page, response_id: str, content_type: str) -> dict[str, str]:
    return {
        "WARC-Target-URI": page.url,
        "WARC-Concurrent-To": response_id,
        "Content-Type": content_type,
    }


def _warc_fields(pairs: Iterable[tuple[str, str]]) -> bytes:
    return _head([f"{name}: {value}" for name, value in pairs])[:-2].encode(errors="replace")


def _record(
    kind: str,
    when: float,
    fields: dict[str, str],
    block: bytes,
    record_id: str = "",
    payload: bytes = b"",
    *,
    deflate: bool = True,
) -> bytes:
    """One gzipped record, whose content is `block` followed by `payload`."""
    date = time.gmtime(clock.to_system(when) if when else time.time())
    if not payload:  # That has its own digest, and gzip's checksum covers the rest.
        fields["WARC-Block-Digest"] = _labelled_digest(digest_of(block))
    head = _head(
        [
            "WARC/1.1",
            f"WARC-Type: {kind}",
            f"WARC-Record-ID: {record_id or new_record_id()}",
            time.strftime("WARC-Date: %Y-%m-%dT%H:%M:%SZ", date),
            *[f"{name}: {value}" for name, value in fields.items()],
            f"Content-Length: {len(block) + len(payload)}",
        ]
    )
    record = b"".join((head.encode(), block, payload, b"\r\n\r\n"))
    if deflate:
        return isal_zlib.compress(record, 2, wbits=31)
    return zlib.compress(record, zlib.Z_NO_COMPRESSION, wbits=31)  # isal has no such level.


def _head(lines: list[str]) -> str:
    """Join header lines. A line break in crawled text must not start a header of its own."""
    if "\n" in (text := "".join(lines)) or "\r" in text:
        lines = [line.replace("\r", " ").replace("\n", " ") for line in lines]
    return "\r\n".join([*lines, "\r\n"])


def _labelled_digest(digest: str) -> str:
    return "sha1:" + base64.b32encode(bytes.fromhex(digest)).decode()
