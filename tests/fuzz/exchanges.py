"""What the HTTP and FTP clients read besides a head, and what they write."""

import re

from crawlkit.protocols.ftp.listings import entries
from crawlkit.protocols.http.codings import BodyDecoder
from crawlkit.protocols.http.cookies import SITE_BYTES, CookieJar
from crawlkit.protocols.http.framing import Chunked
from crawlkit.protocols.http.origins import origin_in, target_in
from crawlkit.protocols.http.response import FetchError
from crawlkit.urls import host_of, normalize
from tests.fuzz import target


def _pieces(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def _dechunked(pieces):
    framing, body = Chunked(), b""
    for piece in pieces:
        body += framing.feed(piece)
    return body, framing.ended, framing.broken, framing.surplus


@target(b"2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\nTrailer: z\r\n\r\n", b"A \n0123456789\n0\n\nmore")
def chunked_body(data):
    assert _dechunked([data]) == _dechunked(_pieces(data, 1)) == _dechunked(_pieces(data, 7))
    framed = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*_pieces(data, 19), b""])
    assert _dechunked(_pieces(framed, 5)) == (data, True, False, False)


@target(
    bytes.fromhex("1f8b0800000000000203cb48cdc9c9070086a6103605000000"),
    bytes.fromhex("28b52ffd200529000068656c6c6f"),
    bytes.fromhex("0b028068656c6c6f03"),
)
def coded_body(data):
    for codings in ("gzip", "br", "zstd, deflate"):
        body = BodyDecoder(codings, 1000)
        try:
            for piece in _pieces(data, 300):
                if not body.overflowed:
                    body.feed(piece)
            assert len(body.content()) == body.size <= 1000
        except FetchError as error:
            assert error.reason == "bad content encoding"


@target(b"a=1; Domain=a.test; Path=/; Max-Age=9\nb=2; Expires=Thu, 01 Jan 2099 00:00:01 GMT")
def set_cookie(data):
    jar = CookieJar()
    jar.store(data.decode("latin-1").split("\n"), "www.a.test", "/docs/page", 100)
    sent = jar.header("www.a.test", "/docs/page", True, 101)
    assert sent.isprintable() and len(sent) <= SITE_BYTES
    assert not jar.header("b.test", "/docs/page", True, 101)


@target(b"http://a.test./a b?c=\r\n#d", b"https://[::1]:8443/%C3%A9?q", b"http://.:8/")
def request_line(data):
    text = data.decode(errors="surrogateescape")
    assert re.fullmatch(r"/[!-~]*", target_in(f"http://a.test/{text}"))
    if (url := normalize(text)) and url.startswith(("http:", "https:")):
        try:
            origin = origin_in(url)
        except FetchError:
            assert re.match(r"https?://\.+[:/]", url)
            return
        assert origin.host == host_of(url)  # The host that the filters have judged.
        assert re.fullmatch(r"[!-~]+", origin.authority)


@target(
    b"drwxr-xr-x 2 me us 4096 Jan  1 12:00 docs\r\nlrwxrwxrwx 1 0 0 3 2020-01-01 10:00 a -> b",
    b"01-02-20  03:04PM <DIR> docs\r\ntype=dir;size=1; name",
)
def ftp_listing(data):
    for entry in (*entries(data, mlsd=True), *entries(data, mlsd=False)):
        assert entry.name not in (b"", b".", b"..") and not re.search(rb"[/\r\n]", entry.name)
