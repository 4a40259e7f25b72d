import gzip

import brotli
import pytest

from crawlkit.records import Page
from crawlstore.warc.reading import WarcError, read_pages
from crawlstore.warc.records import response_record

URL = "http://example.com/"
BODY = b"<p>Hello</p>" * 50


def record(block, kind="response", content_type="application/http;msgtype=response", url=URL):
    head = (
        f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: <{url}>\r\n"
        f"WARC-Date: 2020-01-01T00:00:00Z\r\nContent-Type: {content_type}\r\n"
        f"content-length: {len(block)}\r\n\r\n"
    )
    return head.encode() + block + b"\r\n\r\n"


def response(body, *headers):
    return record("\r\n".join(["HTTP/1.1 200 OK", *headers, "", ""]).encode() + body)


def chunked(body):
    pieces = [body[at : at + 7] for at in range(0, len(body), 7)]
    return b"".join(b"%x;note\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""])


@pytest.fixture
def read(tmp_path):
    def pages(data, name="a.warc", **options):
        (tmp_path / name).write_bytes(data)
        return list(read_pages(tmp_path / name, **options))

    return pages


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_bodies_come_out_as_the_page_was(read, pack):
    zipped, chunks = "Content-Encoding: gzip", "Transfer-Encoding: chunked"
    records = [
        response(BODY),
        response(chunked(gzip.compress(BODY)), zipped, chunks),
        response(brotli.compress(BODY), "Content-Encoding: br"),
        response(BODY, zipped, chunks),
        response(BODY, f"X-Crawler-{zipped}", f"x-crawler-{chunks}"),
        record(BODY, "resource", "text/html"),
    ]
    others = [
        record(b"GET / HTTP/1.1\r\n\r\n", "request"),
        record(b"127.0.0.1", content_type="text/dns", url="dns:example.com"),
        record(b"log", "resource", "text/plain", "metadata://wget/log"),
        record(b"no HTTP at all"),
    ]
    pages = read(pack(b"".join(others + records)))
    assert [(page.url, page.content, page.fetched_at) for page in pages] == [
        (URL, BODY, 1577836800)
    ] * 6


def test_our_own_records_give_back_the_page(read):
    headers = [("Content-Encoding", "gzip"), ("Content-Length", "9"), ("ETag", '"\xe9"')]
    page = Page(URL, gzip.compress(BODY), {}, 203, headers, "time", 1e9)
    assert read(response_record(page)) == [page]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_torn_anywhere_gives_only_whole_pages(read, pack):
    one = pack(response(BODY))
    for length in range(2, len(one) - 1):
        pages = read(one + one[:length])
        assert [page.content for page in pages] in ([BODY], [BODY, BODY])


def test_only_an_open_file_may_end_in_rubbish(read):
    data = response_record(Page(URL, BODY)) + b"rubbish"
    assert len(read(data, "a.warc.gz.open")) == 1
    with pytest.raises(WarcError, match="damaged after 1 records"):
        read(data)


@pytest.mark.parametrize("data", [b"<html>", gzip.compress(b"a,b\n"), b"\n" * 300_000], ids=len)
def test_what_is_no_warc_file_is_refused(read, data):
    with pytest.raises(WarcError, match="is not a WARC file"):
        read(data)


def test_long_bodies_are_cut(read):
    long = b"x" * 3_000_000
    records = response(long), response(gzip.compress(long), "Content-Encoding: gzip")
    pages = read(b"".join([*records, response(b"x" * 100)]), max_body_bytes=100)
    assert [page.truncated for page in pages] == ["length", "length", ""]
    assert {page.content for page in pages} == {b"x" * 100}
