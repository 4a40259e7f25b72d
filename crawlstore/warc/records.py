"""WARC 1.1 records, each as one gzip member."""

import base64
import functools
import http
import json
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from isal import isal_zlib

from crawlkit.discovery.sniffing import sniff
from crawlkit.fetching.outcomes import validators_of
from crawlkit.links.stored_requests import StoredRequest, stored_request
from crawlkit.metadata import (
    FOR_BROWSER,
    FOR_ROBOTS,
    POSTED,
    REQUEST,
    STREAMED_BYTES,
    VALIDATORS,
    Metadata,
    first,
)
from crawlkit.parsing.media import is_text, media_type
from crawlkit.protocols.rendered import as_sent
from crawlkit.records import Page, digest_of
from crawlkit.urls import address_of, mark_of
from topology import clock

# Headers that describe the body on the wire, and not as it is stored, get other names.
RENAMED_PREFIX = "X-Crawler-"
WIRE_HEADERS = {"content-encoding", "transfer-encoding", "content-length"}
MEMBER_START = b"\x1f\x8b\x08"
"""How each gzip member begins."""
ROBOTS_FIELD = "Fluxcrawl-Robots"
"""Marks the answer to a request for robots.txt, which is no page of the crawl."""
BROWSER_FIELD = "Fluxcrawl-Browser"
"""Marks what a browser loaded for a page, with the request's method. Nor is that a page."""
RENDERED_FIELD = "Fluxcrawl-Rendered"
"""Marks a response whose DOM is in the next record. It holds the `render.*` metadata as JSON."""
REQUEST_FIELD = "Fluxcrawl-Request"
"""The mark that tells a request with a method, headers or a body from the others for its URL."""
QUERY_FIELD = "Fluxcrawl-Replay-Query"
"""What replay tools add to the URL of such a request, unless it is a GET, to look it up."""
FETCH_TIME_FIELD = "Fluxcrawl-Fetch-Ms"
"""Gives the milliseconds that the request took."""
STREAMED_FIELD = "Fluxcrawl-Streamed"
"""Gives the size of a body that was too large for memory. It comes early in the header."""
STREAMED_PARSED_BYTES = 10 << 20
SMALLEST_REPEAT = 1024
"""A revisit record for a shorter body would save next to nothing."""
_PROFILES = "http://netpreserve.org/warc/1.1/revisit/"
_HTTP_RESPONSE = "application/http; msgtype=response"
_PHRASES = {status.value: status.phrase for status in http.HTTPStatus}


class Original(NamedTuple):
    """The record that a revisit record refers to."""

    url: str
    date: str
    record_id: str
    digest: str


class Capture(NamedTuple):
    """A response's record, with what it takes to write a revisit record in its place."""

    url: str
    date: str
    record_id: str
    fields: dict[str, str]
    head: bytes
    record: Iterable[bytes]
    validators: str = ""
    digest: str = ""
    """Empty unless a later 304 could confirm this body."""
    may_repeat: bool = False
    is_not_modified: bool = False

    def as_original(self) -> Original:
        return Original(self.url, self.date, self.record_id, self.digest)


def info_record(filename: str, about: Mapping[str, str] = {}) -> bytes:
    """A warcinfo record. `about` adds fields, but cannot override `format`."""
    named = {name.strip(": "): value for name, value in about.items()}
    told = {"software": "fluxcrawl", **named, "format": "WARC File Format 1.1"}
    fields = {"WARC-Filename": filename, "Content-Type": "application/warc-fields"}
    return _record("warcinfo", _date(0), fields, _warc_fields(told.items()))


def response_record(page: Page, record_id: str = "") -> bytes:
    """A response record; a revisit record for a 304, or a resource record for a file by FTP."""
    return b"".join(capture_of(page, record_id or new_record_id()).record)


def records_of(page: Page, record_id: str) -> list[Capture | bytes]:
    """A page's response, and then its DOM if it was rendered, and any request of its own."""
    if page.sources and (sent := as_sent(page)):
        flags = {key: values for key, values in sent.metadata.items() if key.startswith("render.")}
        capture = capture_of(sent, record_id, {RENDERED_FIELD: json.dumps(flags)})
        # Under the page's own URL, pywb would replay it in place of the response.
        fields = {"WARC-Target-URI": f"urn:dom:{address_of(page.url)}", "WARC-Refers-To": record_id}
        fields["Content-Type"] = page.header("content-type")
        dom = _record("conversion", capture.date, fields, page.content)
        return [capture, dom, *_own_request(page, record_id)]
    if POSTED in page.metadata:
        content_type, body = page.metadata[POSTED]
        headers = {"Content-Type": content_type, "Content-Length": str(len(body))}
        request = request_record(page, headers, record_id, "POST", body.encode("latin-1"))
        return [capture_of(page, record_id), request]
    return [capture_of(page, record_id), *_own_request(page, record_id)]


def _own_request(page: Page, response_id: str) -> list[bytes]:
    """The record of a link's own method, headers and body, in which each secret is redacted."""
    if not (request := stored_request(page.metadata)):
        return []
    body = request.content
    headers = request.headers | ({"Content-Length": str(len(body))} if body else {})
    return [request_record(page, headers, response_id, request.method, body)]


def capture_of(page: Page, record_id: str, marks: Mapping[str, str] = {}) -> Capture:
    date, fields = _date(page.fetched_at), {**_response_fields(page), **marks}
    if page.http_status == 304 and not page.metadata.keys().isdisjoint(VALIDATORS):
        validators = _validators(page.metadata)
        capture = Capture(
            page.url, date, record_id, fields, b"", (), validators, is_not_modified=True
        )
        return capture._replace(record=[revisit_record(capture, None)])
    stays_gzipped = _may_stay_gzipped(page)
    payload = page.gzipped if stays_gzipped else page.content
    digest = digest_of(payload) if stays_gzipped or not page.digest else page.digest
    kind, head = "response", _http_head(page, len(payload), stays_gzipped)
    if page.url.startswith(("http:", "https:")):
        fields["WARC-Payload-Digest"] = _labelled_digest(digest)
    elif page.url.startswith(("ftp:", "ftps:")) and page.http_status == 200:
        kind, head = "resource", b""
        fields["Content-Type"] = page.header("content-type") or "application/octet-stream"
        fields["WARC-Payload-Digest"] = _labelled_digest(digest)
    else:  # Other readers do not look for HTTP's headers here, and would count them as payload.
        head, payload = head + payload, b""
    record = _record(kind, date, fields, head, record_id, payload, deflate=not stays_gzipped)
    return _capture(page, date, record_id, fields, head, [record], len(payload))


def streamed_records(page: Page, size: int, payload: Iterable[bytes]) -> list[Capture | bytes]:
    """The records for a body of `size` bytes that is not in memory. `page.digest` is its digest."""
    page = page.replace(fetch_ms=round((clock.now() - page.fetched_at) * 1000))
    record_id, head = new_record_id(), _http_head(page, size, stays_gzipped=False)
    fields = _response_fields(page) | {"WARC-Payload-Digest": _labelled_digest(page.digest)}
    marked, date = {STREAMED_FIELD: str(size)} | fields, _date(page.fetched_at)
    start = _warc_head("response", date, marked, record_id, len(head) + size) + head

    def member() -> Iterator[bytes]:
        stream = isal_zlib.compressobj(1, wbits=31)
        yield stream.compress(start)
        yield from map(stream.compress, payload)
        yield stream.compress(b"\r\n\r\n") + stream.flush()

    # With a short record last, a quick look shows that the file is whole.
    took = _warc_fields([("fetchTimeMs", str(page.fetch_ms))])
    about = _concurrent_fields(page, record_id, "application/warc-fields")
    return [
        _capture(page, date, record_id, fields, head, member(), size),
        *_own_request(page, record_id),
        _record("metadata", date, about, took),
    ]


def as_streamed(page: Page, size: int, read: Callable[[int], bytes]) -> Page:
    """A page whose body stays on disk. Its content is the start of a text, and else empty."""
    start = read(1 << 16)
    if is_text(media_type(page.header("content-type"), start)) or sniff(start, 4096):
        start += read(STREAMED_PARSED_BYTES - len(start))
        page = page.replace(truncated=page.truncated or ("length" if size > len(start) else ""))
    else:
        start = b""
    metadata = page.metadata | {STREAMED_BYTES: [str(size)]}
    return page.replace(content=start, digest=page.digest, metadata=metadata)


def revisit_record(capture: Capture, original: Original | None) -> bytes:
    """A 304's has no block, since a replay would show that 304 in place of the page."""
    profile = "server-not-modified" if capture.is_not_modified else "identical-payload-digest"
    fields = capture.fields | {"WARC-Profile": _PROFILES + profile}
    fields["WARC-Refers-To-Target-URI"] = original.url if original else address_of(capture.url)
    if original:
        fields["WARC-Refers-To-Date"], fields["WARC-Refers-To"] = original.date, original.record_id
        fields["WARC-Payload-Digest"] = original.digest
    return _record("revisit", capture.date, fields, capture.head, capture.record_id)


def request_record(
    page: Page, headers: Mapping[str, str], response_id: str, method: str = "GET", body: bytes = b""
) -> bytes:
    host, _, target = address_of(page.url).partition("://")[2].partition("/")
    lines = [f"{method} /{target} HTTP/1.1", f"Host: {host}"]
    lines += (f"{name}: {value}" for name, value in headers.items())
    fields = _concurrent_fields(page, response_id, "application/http; msgtype=request")
    return _record(
        "request", _date(page.fetched_at), fields, _head(lines).encode(errors="replace") + body
    )


def metadata_record(page: Page, keys: Iterable[str], response_id: str) -> bytes:
    """A record of the page's metadata under these keys; empty if it has none of them."""
    block = _warc_fields(
        (key, value) for key in keys for value in page.metadata.get(key.lower(), ())
    )
    fields = _concurrent_fields(page, response_id, "application/warc-fields")
    return block and _record("metadata", _date(page.fetched_at), fields, block)


def new_record_id() -> str:
    """A random UUID. The `uuid` module takes three times as long to write one."""
    bits = os.urandom(16).hex()
    return f"<urn:uuid:{bits[:8]}-{bits[8:12]}-4{bits[13:16]}-8{bits[17:20]}-{bits[20:]}>"


def _response_fields(page: Page) -> dict[str, str]:
    fields = {"WARC-Target-URI": page.url, "Content-Type": _HTTP_RESPONSE}
    if mark := mark_of(page.url):
        fields |= {"WARC-Target-URI": address_of(page.url), REQUEST_FIELD: mark[1:]}
    if (request := stored_request(page.metadata)) and request.method != "GET":
        fields[QUERY_FIELD] = _replay_query(request)
    if page.protocol:  # The status line stays that of HTTP/1.1, which is all that readers parse.
        fields["WARC-Protocol"] = page.protocol
    if page.truncated:
        fields["WARC-Truncated"] = page.truncated
    if page.fetch_ms:
        fields[FETCH_TIME_FIELD] = str(page.fetch_ms)
    if FOR_ROBOTS in page.metadata:
        fields[ROBOTS_FIELD] = "true"
    if FOR_BROWSER in page.metadata:
        fields[BROWSER_FIELD] = "POST" if POSTED in page.metadata else "GET"
    return fields


def _replay_query(request: StoredRequest) -> str:
    from crawlstore.warc.replay_queries import replay_query

    return replay_query(request.method, request.content_type, request.content)


def _http_head(page: Page, length: int, stays_gzipped: bool) -> bytes:
    masked = WIRE_HEADERS - {"content-encoding"} if stays_gzipped else WIRE_HEADERS
    lines = [f"HTTP/1.1 {page.http_status} {_PHRASES.get(page.http_status, 'Unknown')}"]
    for name, value in page.headers:
        prefix = RENAMED_PREFIX if name.lower() in masked else ""
        lines.append(f"{prefix}{name}: {value}")
    lines.append(f"Content-Length: {length}")
    return _head(lines).encode("latin-1", "replace")


def _capture(
    page: Page,
    date: str,
    record_id: str,
    fields: dict[str, str],
    head: bytes,
    record: Iterable[bytes],
    size: int,
) -> Capture:
    is_page = head and page.http_status == 200 and ROBOTS_FIELD not in fields
    is_page = is_page and POSTED not in page.metadata and REQUEST not in page.metadata
    digest = fields.get("WARC-Payload-Digest", "") if is_page else ""
    may_repeat = bool(digest) and size >= SMALLEST_REPEAT and not page.truncated
    validators = _validators(validators_of(page)) if digest else ""
    return Capture(page.url, date, record_id, fields, head, record, validators, digest, may_repeat)


def _validators(metadata: Metadata) -> str:
    return "".join([first(metadata, key) for key in VALIDATORS])


def _may_stay_gzipped(page: Page) -> bool:
    """Whether to store the body as it arrived. Readers such as warcio cannot undo br or zstd."""
    # Inside a record, a gzipped WARC file would look like a record to whoever reads past damage.
    if not page.gzipped or page.content.startswith(b"WARC/"):
        return False
    codings = [value.lower() for name, value in page.headers if name.lower() == "content-encoding"]
    return codings == ["gzip"]


def _concurrent_fields(page: Page, response_id: str, content_type: str) -> dict[str, str]:
    return {
        "WARC-Target-URI": address_of(page.url),
        "WARC-Concurrent-To": response_id,
        "Content-Type": content_type,
    }


def _warc_fields(pairs: Iterable[tuple[str, str]]) -> bytes:
    return _head([f"{name}: {value}" for name, value in pairs])[:-2].encode(errors="replace")


def _record(
    kind: str,
    date: str,
    fields: dict[str, str],
    block: bytes,
    record_id: str = "",
    payload: bytes = b"",
    *,
    deflate: bool = True,
) -> bytes:
    """One gzipped record, whose content is `block` followed by `payload`."""
    if not payload:  # That has its own digest, and gzip's checksum covers the rest.
        fields = fields | {"WARC-Block-Digest": _labelled_digest(digest_of(block))}
    head = _warc_head(kind, date, fields, record_id, len(block) + len(payload))
    record = b"".join((head, block, payload, b"\r\n\r\n"))
    if deflate:
        return isal_zlib.compress(record, 2, wbits=31)
    return zlib.compress(record, zlib.Z_NO_COMPRESSION, wbits=31)  # isal has no such level.


def _warc_head(kind: str, date: str, fields: dict[str, str], record_id: str, size: int) -> bytes:
    lines = [
        "WARC/1.1",
        f"WARC-Type: {kind}",
        f"WARC-Record-ID: {record_id or new_record_id()}",
        f"WARC-Date: {date}",
        *[f"{name}: {value}" for name, value in fields.items()],
        f"Content-Length: {size}",
    ]
    return _head(lines).encode()


def _date(when: float) -> str:
    return _date_of_second(int(clock.to_system(when) if when else time.time()))


@functools.lru_cache(maxsize=16)
def _date_of_second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def _head(lines: list[str]) -> str:
    """Join header lines. A line break in crawled text must not start a header of its own."""
    if "\n" in (text := "".join(lines)) or "\r" in text:
        lines = [line.replace("\r", " ").replace("\n", " ") for line in lines]
    return "\r\n".join([*lines, "\r\n"])


def _labelled_digest(digest: str) -> str:
    return "sha1:" + base64.b32encode(bytes.fromhex(digest)).decode()
