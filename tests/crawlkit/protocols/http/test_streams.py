"""Time limits, reuse, back-pressure, and what goes on the wire."""

import asyncio
import contextlib
import socket
import threading
import time

import pytest

from crawlkit.protocols.http.connection import MOST_UNREAD_BYTES, TcpConnection
from crawlkit.protocols.http.dns import DnsCache
from crawlkit.protocols.http.framing import LONGEST_LINE, Chunked
from crawlkit.protocols.http.response import StaleConnection
from tests.crawlkit.protocols.http.servers import (
    CHUNKED,
    OK,
    chunk,
    for_ever,
    response,
    then_close,
    then_hang,
)


async def all_closed(site):
    def wait():
        with site.changed:
            return site.changed.wait_for(lambda: site.peers and not site.open, 30)

    is_closed = await asyncio.to_thread(wait)
    for _ in range(2):  # A whole turn of the loop, in which the client reads the end too.
        await asyncio.sleep(0)
    return is_closed


@pytest.fixture(params=["http", "https"])
def tls(request, authority):
    return authority.server("a.test") if request.param == "https" else None


@pytest.fixture
async def http(client, monkeypatch):
    monkeypatch.setattr("crawlkit.protocols.http.pool.KEEP_ALIVE_S", 600)
    return client({"http.trust.everything": True})


async def test_bodies_of_every_framing_and_size_share_a_connection(raw, http, tls):
    large = bytes(range(256)) * 12_000
    answers = {
        "/empty": (response(b""), b""),
        "/large": (response(large), large),
        "/chunks": (CHUNKED + chunk(large) + chunk(b"!") + b"0\r\nA: b\r\n\r\n", large + b"!"),
        "/small": (response(), b"hello"),
    }
    site = raw({path: sent for path, (sent, _) in answers.items()}, tls=tls)

    for path, (sent, meant) in answers.items():
        page = await http.get(site.url(path))
        assert (page.content == meant, page.truncated, page.wire_bytes) == (True, "", len(sent))
    assert len(site.peers) == 1


@pytest.mark.parametrize(
    "answer",
    [
        response(b"hello", "Connection: close"),
        response().replace(b"1.1", b"1.0"),
        response() + b"more",
        CHUNKED + chunk(b"hello") + chunk(b"") + b"more",
        then_close(response()),
        then_close(OK + b"\r\nhello"),
    ],
    ids=["close", "1.0", "surplus", "surplus after chunks", "closed when idle", "ends at close"],
)
async def test_a_connection_that_is_unfit_is_replaced(raw, http, tls, answer):
    site = raw({"/1": answer}, tls=tls)

    first = await http.get(site.url("/1"))
    assert await all_closed(site)

    assert (first.content, first.truncated) == (b"hello", "")
    assert (await http.get(site.url("/2"))).content == b"hello"


async def test_bytes_that_come_to_an_idle_connection_close_it(raw, http, tls):
    idle = threading.Event()

    def answer(connection):
        connection.sendall(response())
        idle.wait(30)
        then_hang(response(b"stale"))(connection)

    site = raw(answer, tls=tls)
    await http.get(site.url())
    idle.set()

    assert await all_closed(site)


async def test_a_close_notify_ends_a_body(raw, http, authority):
    def answer(connection):
        connection.sendall(OK + b"\r\nhello")
        connection.unwrap()  # Waits for ours, with the socket open.

    page = await http.get(raw(answer, tls=authority.server("a.test")).url())

    assert (page.content, page.truncated) == (b"hello", "")


async def test_a_forged_record_is_not_the_end_of_a_body(raw, http, authority):
    def answer(connection):
        connection.sendall(OK + b"\r\nhello")
        socket.socket.sendall(connection, b"\x17\x03\x03\x00\x20" + bytes(32))

    page = await http.get(raw(answer, tls=authority.server("a.test")).url())

    assert (page.content, page.truncated) == (b"hello", "disconnect")


async def test_an_idle_connection_expires(raw, client, monkeypatch):
    monkeypatch.setattr("crawlkit.protocols.http.pool.KEEP_ALIVE_S", 0.05)
    site = raw({})

    await client().get(site.url())

    assert await all_closed(site)


@pytest.mark.parametrize(("idle_s", "connections"), [(5, 2), (7.5, 1), (10, 2), (15, 2)])
async def test_no_reuse_just_when_servers_close(raw, client, monkeypatch, idle_s, connections):
    site, http, now = raw({}), client(), time.monotonic()
    monkeypatch.setattr("crawlkit.protocols.http.connection.monotonic", lambda: now)
    await http.get(site.url())

    now += idle_s
    await http.get(site.url())

    assert len(site.peers) == connections


async def test_a_reused_connection_that_ends_in_silence_was_stale(raw, http, tls):
    site = raw({"/mute": then_close(b""), "/cut": then_close(b"HTTP/1.1 2")}, tls=tls)

    errors = [await http.failure(site.url("/mute"))]
    for path in ("/cut", "/mute"):
        await http.get(site.url())
        errors.append(await http.failure(site.url(path)))

    assert [isinstance(error, StaleConnection) for error in errors] == [False, False, True]
    assert {error.reason for error in errors} == {"connection lost"}


@pytest.mark.parametrize("ending", [then_close, lambda stream: for_ever(stream, b"A: b\r\n" * 999)])
async def test_a_body_is_whole_at_its_last_chunk_whatever_follows(raw, http, ending):
    site = raw(ending(CHUNKED + chunk(b"hello") + b"0\r\n"))

    page = await http.get(site.url(), timeout_s=3)

    assert (page.content, page.truncated) == (b"hello", "")
    assert await all_closed(site)


async def test_a_cancelled_fetch_closes_its_connection(raw, http, tls):
    asked = threading.Event()
    site = raw(lambda connection: (asked.set(), connection.recv(1)), tls=tls)
    fetch = asyncio.create_task(http.get(site.url()))
    assert await asyncio.to_thread(asked.wait, 30)

    fetch.cancel()

    assert await all_closed(site)


async def test_each_time_limit_has_its_name(raw, client):
    mute, stalled = raw(then_hang(b"")), raw(then_hang(response(b"hel", length=5)))
    hasty = client({"http.timeout": 1000})
    with socket.create_server(("127.0.0.1", 0)) as unanswered:
        handshake, silence, deadline, page = await asyncio.gather(
            hasty.failure(f"https://127.0.0.1:{unanswered.getsockname()[1]}/"),
            hasty.failure(mute.url()),
            client().failure(mute.url(), timeout_s=1),
            hasty.get(stalled.url()),
        )

    assert (str(handshake), handshake.sent) == ("cannot connect: timed out", False)
    assert str(silence) == "timed out: no data within http.timeout"
    assert str(deadline) == "timed out: the whole fetch took too long"
    assert (page.content, page.truncated) == (b"hel", "time")


async def test_silence_counts_from_the_last_bytes(raw, client):
    def answer(connection):
        for byte in response(b"x" * 30):
            connection.sendall(bytes([byte]))
            time.sleep(0.025)

    page = await client({"http.timeout": 1000}).get(raw(answer).url())

    assert (page.content, page.truncated) == (b"x" * 30, "")


async def test_what_is_not_read_stays_with_the_sender():
    ours, theirs = socket.socketpair()
    loop, sent = asyncio.get_running_loop(), 0
    _, connection = await loop.create_connection(lambda: TcpConnection(30), sock=ours)
    with theirs, contextlib.closing(connection):
        theirs.setblocking(False)
        for _ in range(200):
            with contextlib.suppress(BlockingIOError):
                sent += theirs.send(bytes(65536))
            await asyncio.sleep(0)
        assert sent < 16 * MOST_UNREAD_BYTES

        while sent:
            sent -= len(await connection.read())


async def test_the_next_address_is_tried_if_one_fails(raw, client, authority, monkeypatch):
    wrong = raw({}, "127.0.2.2", tls=authority.server("b.test"))
    right = raw({}, "127.0.2.3", wrong.port, tls=authority.server("a.test"))
    filtered = raw({}, "127.0.2.4", wrong.port)

    async def addresses(_cache, _host):
        return [filtered.host, "127.0.2.1", wrong.host, right.host]

    monkeypatch.setattr(DnsCache, "addresses", addresses)
    config = {"http.tls.ca.file": str(authority.file), "http.filter.ipaddress.exclude": "127.0.2.4"}

    assert (await client(config).get(right.url(host="a.test"))).content == b"hello"
    assert (len(wrong.peers), filtered.peers) == (1, [])


async def test_a_bad_certificate_is_named_though_the_next_address_is_dead(
    raw, client, authority, monkeypatch
):
    site = raw({}, "127.0.2.2", tls=authority.server("a.test"))

    async def addresses(_cache, _host):
        return [site.host, "127.0.2.1"]

    monkeypatch.setattr(DnsCache, "addresses", addresses)
    error = await client().failure(site.url(host="a.test"))

    assert (error.reason, error.lasting) == ("TLS certificate rejected", True)


async def test_a_trailing_dot_is_only_for_dns(raw, client, dns, authority):
    dns.point("a.test")
    context, named = authority.server("a.test"), []
    context.sni_callback = lambda _socket, name, _context: named.append(name)
    site = raw({}, tls=context)

    await client({"http.tls.ca.file": str(authority.file)}).get(site.url(host="a.test."))

    assert (named, site.requests[0]["Host"]) == (["a.test"], f"a.test:{site.port}")


async def test_a_url_cannot_end_the_request_line(raw, http):
    site = raw({})

    await http.get(site.url("/?q=é HTTP/1.1\r\nX: y#fragment"))
    error = await http.failure(f"http://a.test\r\nX:{site.port}/")

    assert [request["target"] for request in site.requests] == ["/?q=%C3%A9%20HTTP/1.1%0D%0AX:%20y"]
    assert (error.reason, error.sent) == ("malformed URL", False)


@pytest.mark.parametrize("headers", [{"A": "hunter2\r\nB: c"}, {"A": "\0"}, {"A: b\r\nC": "d"}])
async def test_a_header_cannot_add_another(raw, http, headers):
    site = raw({})

    error = await http.failure(site.url(), headers=headers)

    assert (error.reason, error.lasting, site.peers) == ("bad request header", True, [])
    assert "hunter2" not in str(error)


@pytest.mark.parametrize(
    "data",
    [b"-1\r\n", b"0x1\r\n", b"1_0\r\n", b"\r\n", b"1\r\nab\r\n", b"1;" + bytes(LONGEST_LINE)],
    ids=range(6),
)
def test_senseless_chunks_break_the_body(data):
    framing = Chunked()

    framing.feed(data)

    assert framing.broken
