"""A body beyond `http.content.limit` reaches the archive whole, and never fills memory."""

import contextlib
import gzip
import hashlib
import io
import random
import shutil
import signal
import threading
import zlib
from types import SimpleNamespace

import brotli
import pytest

from crawlkit.fetching.bans import BanDetector, BanSettings
from crawlkit.protocols.http.codings import decoded_pieces, zstd
from crawlkit.protocols.http.response import FetchError
from crawlkit.records import Page
from crawlstore.warc.files import WarcWriter
from crawlstore.warc.large_files import RESERVED_BYTES, SpooledBody
from tests.command import FAST, Running, export, fluxcrawl, peak_mb, settings
from tests.crawlstore.warc.archives import records_in
from tests.web import Reply, page

MEGABYTE = random.Random(1).randbytes(1 << 20)
SMALL_LIMIT = ["--requisites", *FAST, *settings({"http.content.limit": 10_000})]


def video(megabytes, midway=lambda: None):
    """It names no length, and calls `midway` after its first megabyte."""

    def answer(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: video/mp4\r\n\r\n" + MEGABYTE)
        midway()
        for _ in range(megabytes - 1):
            handler.wfile.write(MEGABYTE)

    return answer


def site_with(web, reply):
    return web.site({"/": page(body="<video src=v.mp4></video>"), "/v.mp4": reply})


def test_crawl_and_exports_take_less_memory_than_the_file(web, out, tmp_path):
    site, size = site_with(web, video(200)), 200 << 20

    peaks = [
        peak_mb("crawl", site.url(), "--out", out, "--requisites", *FAST),
        peak_mb("export", out, "--mirror", tmp_path / "mirror", "--offline"),
        peak_mb("export", out, "--wacz", tmp_path / "a.wacz"),
    ]

    assert max(peaks) < 150
    with next(tmp_path.glob("mirror/*/v.mp4")).open("rb") as file:
        assert all(file.read(1 << 20) == MEGABYTE for _ in range(200))
        assert not file.read()
    row = export(out)[site.url("/v.mp4")]
    assert (row["truncated"], row["metadata"]["warc.streamed.bytes"]) == (None, [str(size)])


def test_coded_repeated_and_endless_bodies(web, out, tmp_path):
    css = b"/*" + b" " * 50_000 + b"*/ p { background: url(late.gif) }"
    coded = Reply(brotli.compress(css), 200, {"Content-Encoding": "br"}, "text/css")
    bomb = Reply(gzip.compress(bytes(9 << 20)), 200, {"Content-Encoding": "gzip"}, "video/mp4")
    twin = Reply(MEGABYTE, content_type="application/pdf")
    pages = {"/s.css": coded, "/bomb.mp4": bomb, "/v.mp4": video(9), "/a.pdf": twin, "/b.pdf": twin}
    site = web.site({"/": page(*pages), **pages})
    one_by_one = {"warc.content.limit": 2 << 20, "fetcher.threads.per.queue": 1}
    fluxcrawl("crawl", site.url(), "--out", out, *SMALL_LIMIT, *settings(one_by_one))
    before = export(out)

    fluxcrawl("crawl", "--out", out, "-c", "content.main.text=true")  # It reads them again.
    fluxcrawl("export", out, "--mirror", tmp_path / "mirror")

    files = {file.name: file.read_bytes() for file in tmp_path.glob("mirror/*/*")}
    del files["index.html"]
    assert files == {
        "s.css": css,
        "a.pdf": MEGABYTE,
        "b.pdf": MEGABYTE,
        "bomb.mp4.partial": bytes(2 << 20),
        "v.mp4.partial": MEGABYTE * 2,
    }
    assert "/late.gif" in site.paths
    assert not site.repeats()
    assert [record.kind for record in records_in(out / "warc")].count("revisit") == 1
    for rows in (before, export(out)):
        row = rows[site.url("/b.pdf")]
        assert (row["truncated"], row["digest"]) == (None, hashlib.sha1(MEGABYTE).hexdigest())
        assert rows[site.url("/v.mp4")]["truncated"] == "length"


@pytest.mark.parametrize("header", ["Content-Type: multipart/x-mixed-replace", "icy-name: Jazz"])
def test_a_live_stream_is_not_taken_for_a_large_file(web, out, header):
    head = f"HTTP/1.1 200 OK\r\n{header}\r\n\r\n".encode()
    site = site_with(web, lambda handler: handler.wfile.write(head + MEGABYTE[:30_000]) and None)

    fluxcrawl("crawl", site.url(), "--out", out, *SMALL_LIMIT)

    assert export(out)[site.url("/v.mp4")]["truncated"] == "length"


@pytest.mark.parametrize("step", ["announced", "download", "copy"])
def test_a_large_file_leaves_room_on_the_disk(tmp_path, monkeypatch, step):
    disk = SimpleNamespace(total=1 << 40, free=RESERVED_BYTES + (3 << 20))
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: disk)
    body = SpooledBody("", 1000, 1 << 30, tmp_path, lambda: None)

    def download():
        body.spool(2 << 20 if step == "announced" else 0)
        for _ in range(9 if step == "download" else 2):
            body.feed(MEGABYTE)
        disk.free = RESERVED_BYTES if step == "copy" else disk.free
        body.archive(Page("http://a.test/"), WarcWriter(tmp_path, 1))

    with contextlib.closing(body), pytest.raises(FetchError, match="disk nearly full"):
        download()
    assert not list(tmp_path.iterdir())


def test_a_file_that_the_disk_cannot_hold_is_asked_for_once_and_stays_queued(web, out):
    head = f"HTTP/1.1 200 OK\r\nContent-Length: {1 << 60}\r\n\r\n".encode()
    site = site_with(web, lambda handler: handler.wfile.write(head) and None)

    fluxcrawl(
        "crawl", site.url(), "--out", out, *SMALL_LIMIT, "-c", f"warc.content.limit={1 << 60}"
    )

    row = export(out)[site.url("/v.mp4")]
    assert (row["status"], row["error"]) == ("FETCH_ERROR", "disk nearly full")
    assert not site.repeats()


def test_a_download_outlives_its_tuple(web, out):
    site = site_with(web, video(2, midway=lambda: web.closed.wait(7)))
    hurried = {"topology.message.timeout.secs": 5, "http.timeout": 60_000}

    fluxcrawl("crawl", site.url(), "--out", out, *SMALL_LIMIT, *settings(hurried))

    assert not site.repeats()
    assert export(out)[site.url("/v.mp4")]["status"] == "FETCHED"
    assert [record.body for record in records_in(out / "warc")].count(MEGABYTE * 2) == 1


def test_a_kill_leaves_no_temporary_file(web, out):
    sent, killed = threading.Event(), threading.Event()

    def answer(handler):
        # More than the sockets hold, so the crawler has begun to store it.
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: video/mp4\r\n\r\n" + MEGABYTE * 20)
        sent.set()
        killed.wait(60)

    site = site_with(web, answer)
    with Running("crawl", site.url(), "--out", out, *SMALL_LIMIT) as run:
        assert sent.wait(60)
        run.signal_group(signal.SIGKILL)
    killed.set()
    assert not [file for file in out.rglob("*") if file.stat().st_size > 5 << 20]

    fluxcrawl("crawl", "--out", out)

    assert all(file.name.endswith(".warc.gz") for file in (out / "warc").iterdir())
    assert [record.body for record in records_in(out / "warc")].count(MEGABYTE * 20) == 1


@pytest.mark.parametrize(
    ("coding", "pack"),
    [
        ("gzip", lambda data: gzip.compress(data[:99], 1) + gzip.compress(data[99:], 1)),
        ("deflate", zlib.compress),
        ("br", lambda data: brotli.compress(data, quality=1)),
        ("zstd", zstd.compress),
    ],
)
def test_a_coding_is_undone_in_bounded_pieces(coding, pack):
    coded = pack(body := bytes(8 << 20) + MEGABYTE)

    pieces = list(decoded_pieces(coding, io.BytesIO(coded)))

    assert b"".join(pieces) == body
    assert max(map(len, pieces)) <= 2 << 20
    with pytest.raises(EOFError):
        list(decoded_pieces(coding, io.BytesIO(coded[:-99])))


@pytest.mark.parametrize(
    ("metadata", "is_ban"), [({}, True), ({"warc.streamed.bytes": ["9"]}, False)]
)
def test_a_row_of_long_downloads_is_no_sign_of_a_ban(metadata, is_ban):
    detector = BanDetector(BanSettings())
    for number in range(20):
        detector.observe("a.test", Page(f"http://a.test/{number}"), 0.1, number)

    slow = Page("http://a.test/slow", metadata=metadata)
    verdicts = [detector.observe("a.test", slow, 60, 100 + number) for number in range(9)]

    assert any(verdict.ban for verdict in verdicts) == is_ban
