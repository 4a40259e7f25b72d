"""HTTP/2 against nginx and against servers that misbehave, and the choice of a version."""

import gzip
import logging
import random
import socket

import pytest
from warcio import ArchiveIterator

from crawlkit.protocols.http.http2 import WINDOW_BYTES
from crawlkit.protocols.http.response import StaleConnection
from tests.command import FAST, export, fluxcrawl, settings
from tests.crawlkit.protocols.http import http2_servers as h2
from tests.crawlkit.protocols.http.certificates import Certificate
from tests.crawlkit.protocols.http.http2_servers import DATA, frame, go_away, head, reset
from tests.crawlkit.protocols.http.servers import for_ever, listening, response, then_close

ROOT = Certificate("Root")
OWN = ROOT.issue()
KEY = "http.protocol.versions"
BOTH = ["h2", "http/1.1"]
PART = head() + frame(DATA, b"part")
REFUSED_STREAM, INTERNAL_ERROR, HTTP_1_1_REQUIRED = 7, 2, 13


@pytest.fixture
def trust(tmp_path):
    return ROOT.trusted(tmp_path)


@pytest.fixture
async def http(client, trust):
    return client(trust | {KEY: BOTH})


@pytest.fixture
def upstream(raw):
    return raw({})


@pytest.fixture
def nginx(tmp_path, upstream):
    server = h2.Nginx(tmp_path, OWN, upstream.url(""))
    (server.site / "index.html").write_text("<title>Home</title><a href=a.html>A</a>" * 9)
    (server.site / "a.html").write_text("<title>A</title>")
    with server.running():
        yield server


@pytest.fixture
def frames():
    made = []

    def make(answers, to_http1=None, alpn=("h2",)):
        made.append(h2.FrameSite(answers, OWN.server(alpn=alpn), to_http1))
        return made[-1]

    yield make
    for site in made:
        site.close()


@pytest.mark.parametrize(
    ("versions", "used"),
    [(None, "http/1.1"), ([], "http/1.1"), (BOTH, "h2"), ("h2", "h2"), (["http/1.0"], "http/1.1")],
)
async def test_the_setting_chooses_the_version(nginx, client, trust, versions, used):
    page = await client(trust | {KEY: versions}).get(nginx.url())

    assert (page.protocol, page.content) == (used, (nginx.site / "index.html").read_bytes())
    assert gzip.decompress(page.gzipped) == page.content


async def test_h2c(nginx, client):
    page = await client({KEY: ["h2c"]}).get(f"http://127.0.0.1:{nginx.plain_port}/a.html")

    assert (page.protocol, page.content) == ("h2c", b"<title>A</title>")


async def test_a_server_without_it_gets_http_1_if_that_is_allowed(raw, client, trust, http):
    site = raw({}, tls=OWN.server())

    assert (await http.get(site.url())).protocol == "http/1.1"
    assert KEY in (await client(trust | {KEY: ["h2"]}).failure(site.url())).detail


async def test_a_connection_is_reused_until_nginx_says_goaway(nginx, http):
    pages = [await http.get(nginx.url("/a.html")) for _ in range(12)]

    assert {(page.content, page.truncated) for page in pages} == {(b"<title>A</title>", "")}
    assert len({page.header("x-connection") for page in pages}) == 3


async def test_answers_without_a_body(nginx, http):
    heading = await http.get(nginx.url("/a.html"), method="HEAD")
    same = await http.get(nginx.url("/a.html"), headers={"If-None-Match": heading.header("etag")})

    assert [(page.http_status, page.content, page.truncated) for page in (heading, same)] == [
        (200, b"", ""),
        (304, b"", ""),
    ]


async def test_bodies_beyond_the_windows_and_the_limit(nginx, upstream, http):
    large = random.randbytes(2 * WINDOW_BYTES + 999_999)
    (nginx.site / "large").write_bytes(large)

    whole = await http.get(nginx.url("/large"), limit_bytes=len(large))
    cut = await http.get(nginx.url("/large"), limit_bytes=1000)
    await http.get(nginx.url("/echo"), method="POST", body=large[:300_000])

    assert (whole.content == large, whole.truncated) == (True, "")
    assert (cut.content, cut.truncated) == (large[:1000], "length")
    assert upstream.sent == [("POST", large[:300_000])]


async def test_credentials_cookies_and_redaction(nginx, upstream, client, trust, caplog):
    caplog.set_level(logging.DEBUG)
    upstream.answers["/echo"] = response(b"key: sesame-1234", "Set-Cookie: a=1", "Set-Cookie: b=2")
    config = {KEY: BOTH, "http.custom.headers": ["X-Api-Key=sesame-1234"]}
    http = client(trust | config, seeds=["127.0.0.1"])

    pages = [await http.get(nginx.url("/echo"), headers={"Connection": "x"}) for _ in range(2)]

    assert (
        upstream.requests[1].items() >= {"x-api-key": "sesame-1234", "cookie": "a=1; b=2"}.items()
    )
    assert pages[0].content.startswith(b"key: redacted-")
    assert "sesame" not in caplog.text


async def test_through_a_proxy(nginx, client, trust):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    http = client(trust | {KEY: BOTH, "http.proxy": f"socks5://127.0.0.1:{port}"})

    assert (await http.failure(nginx.url())).reason == "proxy failed"
    with listening(port, "microsocks", "-i", "127.0.0.1", "-p", port):
        assert (await http.get(nginx.url())).protocol == "h2"


@pytest.mark.parametrize("answer", [reset(REFUSED_STREAM), go_away(0)], ids=["refused", "goaway"])
async def test_what_was_not_processed_may_be_asked_again_unless_it_is_a_post(frames, http, answer):
    site = frames(answer)

    errors = [await http.failure(site.url(), method=method) for method in ("GET", "POST")]

    assert [isinstance(error, StaleConnection) for error in errors] == [True, False]
    assert len(site.requests) == 2


FAULTS = {
    "reset": (reset(INTERNAL_ERROR), "connection lost"),
    "goaway with an error": (go_away(1, 99), "connection lost"),
    "reset in the body": (PART + reset(INTERNAL_ERROR), "disconnect"),
    "closed in the body": (then_close(PART), "disconnect"),
    "too short": (
        head(("content-length", "9")) + frame(DATA, b"part") + frame(DATA, b"", 1),
        "disconnect",
    ),
    "silent": (PART, "time"),
    "endless": (for_ever(head(), frame(DATA, b"x" * 9999)), "length"),
    "pings": (for_ever(b"", frame(h2.PING, bytes(8), stream=0) * 99), "bad response"),
    "empty frames": (for_ever(PART, frame(DATA) * 99), "disconnect"),
    "early hints": (for_ever(b"", head(status="103") * 99), "bad response"),
    "continuations": (for_ever(frame(h2.HEADERS), frame(9, b"\x88" * 999)), "bad response"),
    "header bomb": (
        frame(h2.HEADERS, b"\x88\x40\x01a\x7f\x81\x1e" + b"x" * 3968 + b"\xbe" * 9000, 4),
        "bad response",
    ),
    "line break": (head(("x", "1\r\nSet-Cookie: a=1")), "bad response"),
    "bad status": (head(status="ok"), "bad response"),
    "data first": (frame(DATA, b"x"), "bad response"),
    "push": (frame(h2.PUSH_PROMISE, b"\0\0\0\x02\x82", 4), "bad response"),
    "junk": (b"HTTP/1.1 200 OK\r\n\r\n", "bad response"),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_fault_costs_only_its_page(frames, client, trust, fault):
    answer, outcome = FAULTS[fault]
    site = frames({"/bad": answer}, to_http1=b"")
    http = client(trust | {KEY: ["h2"], "http.timeout": 2000, "http.content.limit": 99_999})

    if outcome in ("disconnect", "time", "length"):
        page = await http.get(site.url("/bad"))
        assert (page.truncated, page.content[:4] in (b"part", b"xxxx")) == (outcome, True)
    else:
        assert (await http.failure(site.url("/bad"))).reason == outcome
    assert (await http.get(site.url())).content == b"hello"


async def test_what_browsers_put_up_with(frames, http):
    fields = ("X-Odd", " spaced "), ("transfer-encoding", "chunked"), ("content-length", "5")
    site = frames(head(status="103") + head(*fields) + frame(DATA, b"hello") + reset(0))

    page = await http.get(site.url())

    assert (page.content, page.truncated, page.header("x-odd")) == (b"hello", "", "spaced")


async def test_a_handshake_that_demands_http_2_costs_no_request(frames, client, trust):
    site, http = frames({}), client(trust)

    assert [(await http.get(site.url())).protocol for _ in range(2)] == ["h2"] * 2
    assert (site.versions, len(site.peers)) == (["h2"] * 2, 3)
    assert KEY in (await client(trust | {KEY: ["http/1.1"]}).failure(site.url())).detail


@pytest.mark.parametrize(
    "refusal",
    [h2.status_only(505), h2.status_only(426), frame(h2.SETTINGS, stream=0), b""],
    ids=["505", "426", "frames", "hangs up"],
)
async def test_a_server_that_turns_http_1_down_gets_http_2_next_time(
    frames, client, trust, refusal
):
    site, http = frames({}, refusal), client(trust)

    assert isinstance(await http.failure(site.url()), StaleConnection) == bool(refusal)
    assert site.versions == ["http/1.1"]
    assert (await http.get(site.url())).protocol == "h2"


async def test_a_505_stands_if_the_server_has_nothing_else(raw, client, trust):
    site, http = raw(h2.status_only(505), tls=OWN.server()), client(trust)
    await http.failure(site.url())

    assert (await http.get(site.url())).http_status == 505


@pytest.mark.parametrize("answer", [reset(HTTP_1_1_REQUIRED), frame(DATA)], ids=["asks", "broken"])
async def test_a_server_that_needs_http_1_gets_it_next_time(frames, http, answer):
    site = frames(answer, response(), alpn=BOTH)

    await http.failure(site.url())

    assert (await http.get(site.url())).protocol == "http/1.1"
    assert site.versions == BOTH


@pytest.mark.parametrize(("versions", "used"), [(None, "http/1.1"), (BOTH, "h2")])
def test_the_archive_names_the_protocol(nginx, trust, out, versions, used):
    fluxcrawl("crawl", nginx.url(), "--out", out, *FAST, *settings(trust | {KEY: versions}))

    assert {row["title"] for row in export(out).values()} >= {"Home", "A"}
    named = set()
    for path in (out / "warc").iterdir():
        with path.open("rb") as file:
            records = (each for each in ArchiveIterator(file) if each.rec_type == "response")
            named |= {record.rec_headers["WARC-Protocol"] for record in records}
    assert named == {used}


def test_a_crawl_changes_the_version_at_the_hosts_pace(frames, trust, out):
    site = frames({"/": reset(HTTP_1_1_REQUIRED)}, response(), alpn=BOTH)
    config = {KEY: BOTH, "fetcher.server.delay": 0.3, "fetcher.retry.delays": []}

    fluxcrawl("crawl", site.url(), "--out", out, *settings(trust | config))

    assert export(out)[site.url()]["status"] == "FETCHED"
    assert site.versions[:4] == ["h2", "h2", "h2", "http/1.1"]
    assert site.times[3] - site.times[2] >= 0.29
