"""Heads and bodies as servers really send them."""

import gzip
import io
import random
import zlib

import brotli
import pytest
from warcio import ArchiveIterator

from crawlkit.protocols.http.codings import zstd
from crawlkit.protocols.http.head import HeadReader
from crawlkit.protocols.http.response import FetchError
from crawlstore.warc.reading import read_pages
from crawlstore.warc.records import response_record
from tests.crawlkit.protocols.http.servers import (
    CHUNKED,
    OK,
    chunk,
    for_ever,
    response,
    then_close,
    then_hang,
    then_reset,
)

TEXT = b"<!doctype html>" + random.Random(1).randbytes(700).hex().encode()
FIVE = b"Content-Length: 5\r\n\r\nhello"
SLOPPY = {
    "no phrase": b"HTTP/1.1 200\r\n" + FIVE,
    "lower case": b"http/1.1   200  ok\r\n" + FIVE,
    "odd version": b"HTTP/2 200 \xe9\r\n" + FIVE,
    "no version": b"HTTP 200OK\r\n" + FIVE,
    "bare line feeds": b"HTTP/1.0 200 OK\nA: b\n\nhello",
    "no headers": OK + b"\r\nhello",
    "junk first": b"\r\n\xef\xbb\xbf" + OK + FIVE,
    "interim": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: x\r\n\r\n" + OK + FIVE,
    "bad lines": OK + b"no colon\r\n: x\r\nA b: c\r\nD : \x00\x01\xff\r\n" + FIVE,
    "many headers": OK + b"Content-Type: text/html\r\n" * 500 + FIVE,
    "long header": OK + b"A: " + b"a" * 100_000 + b"\r\n" + FIVE,
    "length twice": OK + b"Content-Length: 5, 5\r\n" + FIVE,
    "senseless length": OK + b"Content-Length: -1\r\n\r\nhello",
    "short length": OK + FIVE + b" and more",
    "length and chunks": OK
    + b"Content-Length: 2\r\n"
    + CHUNKED[17:]
    + chunk(b"hello")
    + chunk(b""),
    "loose chunks": CHUNKED + b"2 \r\nhe\r\n3;x=y\r\nllo\r\n0\r\nTrailer: z\r\n\r\n",
}


@pytest.mark.parametrize("name", SLOPPY)
async def test_what_browsers_accept_is_accepted(raw, client, name):
    page = await client().get(raw(then_close(SLOPPY[name])).url())

    assert (page.http_status, page.content, page.truncated) == (200, b"hello", "")
    assert page.wire_bytes == len(SLOPPY[name])


def test_a_head_may_come_a_byte_at_a_time():
    reader, data = HeadReader(), b"\r\nHTTP/1.1 100\n\nHTTP/1.1 404\r\nA : b\r\n\tc\r\n\r\n"

    *early, (head, rest) = (reader.feed(bytes([byte])) for byte in data)

    assert not any(early)
    assert (head.status, head.headers, rest) == (404, [("A", "b c")], b"")


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (then_hang(b"SSH-2.0-OpenSSH\r\n"), "bad response"),
        (b"HTTP/1.1 2000 OK\r\n\r\n", "bad response"),
        (OK + b"Content-Length: 4\r\n" + FIVE, "bad response"),
        (for_ever(OK, b"A: b\r\n" * 999), "bad response"),
        (for_ever(b"", b"HTTP/1.1 100 Continue\r\n\r\n" * 99), "bad response"),
        (then_close(OK + b"Content-"), "connection lost"),
        (then_reset(b""), "connection lost"),
        (then_close(response(b"", length=9)), "incomplete response"),
        (response(b"\x1f\x8bnonsense", "Content-Encoding: gzip"), "bad content encoding"),
    ],
)
async def test_what_is_no_response_is_named_and_not_repeated(raw, client, answer, reason):
    site, http = raw({"/bad": answer}), client()
    await http.get(site.url())  # Other clients repeat a request on a reused connection.

    error = await http.failure(site.url("/bad"))

    assert (error.reason, error.sent, len(site.requests)) == (reason, True, 2)


async def test_damaged_responses_raise_nothing_but_fetch_errors(raw, client):
    chance, site, http = random.Random(5), raw({}), client()
    samples = [body for body in SLOPPY.values() if len(body) < 200]
    samples.append(response(gzip.compress(b"hi"), "Content-Encoding: br, gzip"))
    samples.append(response(b"", "Set-Cookie: a=b; Max-Age=9; Expires=1 Jan 2099 0:0:0; Domain=x"))
    pages = 0
    for number in range(400):
        data = bytearray(chance.choice(samples))
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.choice(b"\0\r\n :;,-09\xb2\xff")
        site.answers[f"/{number}"] = then_close(data)
        try:
            pages += bool(await http.get(site.url(f"/{number}")))
        except FetchError as error:
            assert error.sent
    assert pages > 100


@pytest.mark.parametrize("first", [response(b"one"), b"HTTP/1.1 304 Same\r\n\r\n"])
async def test_surplus_bytes_do_not_answer_the_next_request(raw, client, first):
    site, http = raw({"/1": first + response(b"stale"), "/2": response(b"two")}), client()

    await http.get(site.url("/1"))

    assert (await http.get(site.url("/2"))).content == b"two"


@pytest.mark.parametrize("claimed", ["gzip", "deflate", "br", "zstd", "gzip, gzip"])
async def test_a_claimed_coding_may_be_wrong_or_absent(raw, client, claimed):
    png = b"\x89PNG\r\n\x1a\n" + bytes(300)
    cases = [
        (body, body) for body in (TEXT, b"\n" + TEXT, b"ok", b"", "<p>é".encode("latin-1") * 99)
    ]
    cases += [(gzip.compress(TEXT), TEXT), (zstd.compress(TEXT) + b"\r\n", TEXT)]
    cases += {
        "gzip": [(png, png), (zlib.compress(TEXT), TEXT)],
        "deflate": [(zlib.compress(TEXT), TEXT), (zlib.compress(TEXT, wbits=-15), TEXT)],
        "br": [(brotli.compress(TEXT), TEXT), (brotli.compress(b"ok"), b"ok")],
    }.get(claimed, [])
    http = client()
    for sent, meant in cases:
        page = await http.get(raw(response(sent, f"Content-Encoding: {claimed}")).url())
        assert (page.content, page.truncated) == (meant, "")


async def test_a_gzip_file_loses_only_the_coding_that_was_declared(raw, client):
    file, coded, http = gzip.compress(TEXT), "Content-Encoding: gzip", client()

    for answer in (response(file), response(gzip.compress(file), coded)):
        assert (await http.get(raw(answer).url())).content == file


@pytest.mark.parametrize("lost", [0, 200])
async def test_gzip_under_too_large_a_length_is_kept_and_flagged(raw, client, lost):
    coded = gzip.compress(TEXT)
    site = raw(then_close(response(coded[: -lost or None], "Content-Encoding: gzip", length=9000)))

    page = await client().get(site.url())

    assert page.truncated == "disconnect"
    assert len(page.content) > 500 and TEXT.startswith(page.content)
    assert (page.content == TEXT) == (not lost)


@pytest.mark.parametrize(
    "answer",
    [
        then_close(response(TEXT * 999, length=10**7)),
        then_close(CHUNKED + chunk(TEXT) * 999),
        then_hang(CHUNKED + chunk(TEXT) * 999 + b"not a size\r\n"),
    ],
)
async def test_a_body_that_breaks_off_is_kept_unless_that_is_switched_off(raw, client, answer):
    site = raw(answer)

    page = await client().get(site.url())
    error = await client({"http.content.partial.as.trimmed": False}).failure(site.url())

    assert (page.content == TEXT * 999, page.truncated) == (True, "disconnect")
    assert error.reason == "incomplete response"


async def test_a_reset_is_not_the_end_of_a_body_without_a_length(raw, client):
    page = await client().get(raw(then_reset(OK + b"\r\nhello")).url())

    assert (page.content, page.truncated) == (b"hello", "disconnect")


async def test_the_deadline_ends_a_drip_and_the_limit_a_flood(raw, client):
    http = client({"http.content.limit": 50_000})
    nothing = CHUNKED.replace(OK, OK + b"Content-Encoding: deflate\r\n")

    drip = await http.get(raw(for_ever(CHUNKED, chunk(b"x"), 0.1)).url(), timeout_s=2)
    flood = await http.get(raw(for_ever(CHUNKED, chunk(TEXT))).url())
    empty = await http.get(raw(for_ever(nothing, chunk(b"\0\0\0\xff\xff" * 999))).url())

    assert (set(drip.content), drip.truncated) == (set(b"x"), "time")
    assert (len(flood.content), flood.truncated) == (50_000, "length")
    assert (empty.content, empty.truncated) == (b"", "length")


async def test_chunking_does_not_show_in_the_archive(raw, client):
    digests, http = set(), client()
    for size in (7, 100):
        pieces = [chunk(TEXT[at : at + size]) for at in range(0, len(TEXT), size)]
        page = await http.get(raw(CHUNKED + b"".join(pieces) + chunk(b"")).url())
        warc, head, body, _ = gzip.decompress(response_record(page)).split(b"\r\n\r\n")
        assert body == TEXT
        assert head.endswith(b"\nContent-Length: %d" % len(TEXT))
        assert b"\nTransfer-Encoding" not in head
        digests |= {line for line in warc.splitlines() if b"Payload-Digest" in line}
    assert len(digests) == 1


@pytest.mark.parametrize("size", [4096, 4097])
async def test_the_archive_is_flagged_exactly_when_bytes_are_dropped(raw, client, size):
    body, http = b"x" * size, client()
    for answer in (response(body), response(gzip.compress(body), "Content-Encoding: gzip")):
        page = await http.get(raw(answer).url(), metadata={"http.content.limit": ["4096"]})
        assert page.content == body[:4096]
        assert (b"WARC-Truncated: length" in gzip.decompress(response_record(page))) == (
            size > 4096
        )


ZIPPED = gzip.compress(TEXT)
PADDED = ZIPPED[:10] + b"\0\0\0\xff\xff" * 20_000 + ZIPPED[10:]
ARRIVALS = {
    "gzip": ("gzip", ZIPPED, ZIPPED),
    "gzip in capitals": ("GZIP", ZIPPED, ZIPPED),
    "two members": ("gzip", gzip.compress(TEXT[:99]) + gzip.compress(TEXT[99:]), TEXT),
    "one byte after the end": ("gzip", ZIPPED + b"\n", TEXT),
    "padded": ("gzip", PADDED, TEXT),
    "twice": ("gzip, gzip", gzip.compress(ZIPPED), TEXT),
    "never applied": ("gzip", TEXT, TEXT),
    "deflate called gzip": ("gzip", zlib.compress(TEXT), TEXT),
    "gzip called br": ("br", ZIPPED, TEXT),
    "br": ("br", brotli.compress(TEXT), TEXT),
    "zstd": ("zstd", zstd.compress(TEXT), TEXT),
}


@pytest.mark.parametrize("name", ARRIVALS)
async def test_a_body_is_archived_as_it_arrived_if_any_reader_can_undo_that(
    raw, client, tmp_path, name
):
    coding, sent, stored = ARRIVALS[name]
    page = await client().get(raw(response(sent, f"Content-Encoding: {coding}")).url())
    (path := tmp_path / "a.warc.gz").write_bytes(record := response_record(page))

    assert gzip.decompress(record).endswith(b"\r\n\r\n" + stored + b"\r\n\r\n")
    records = ArchiveIterator(io.BytesIO(record), check_digests="raise")
    assert [each.content_stream().read() for each in records] == [TEXT]
    [read] = read_pages(path)
    assert (read.content, read.headers, read.truncated) == (TEXT, page.headers, "")


async def test_a_changed_or_cut_body_is_not_archived_as_it_arrived(raw, client):
    url = raw(response(ZIPPED, "Content-Encoding: gzip")).url()
    whole = await client().get(url)
    cut = await client().get(url, metadata={"http.content.limit": ["100"]})

    for page in (cut, whole.replace(content=TEXT[:100])):
        assert gzip.decompress(response_record(page)).endswith(b"\n%s\r\n\r\n" % TEXT[:100])
