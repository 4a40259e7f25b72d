"""Requests with another method than GET, and with a body."""

import pytest

from crawlkit.protocols.http.response import StaleConnection
from tests.crawlkit.protocols.http.servers import response, then_close


async def test_a_body_is_sent_with_its_own_length_whatever_the_headers_say(raw, client):
    site, http = raw({}), client()
    headers = {"Content-Type": "text/plain", "content-length": "1", "Transfer-Encoding": "chunked"}

    await http.get(site.url(), method="POST", body=b"one\r\n\r\n", headers=headers)
    await http.get(site.url(), method="POST")
    await http.get(site.url(), headers=headers)

    assert site.sent == [("POST", b"one\r\n\r\n"), ("POST", b""), ("GET", b"")]
    assert [request.get("Content-Length") for request in site.requests] == ["7", "0", None]
    assert not any("Transfer-Encoding" in request for request in site.requests)


async def test_the_answer_to_head_has_no_body(raw, client):
    site, http = raw(response(b"", "Content-Encoding: gzip", length=500)), client()

    pages = [await http.get(site.url(), method="HEAD") for _ in range(2)]

    assert [(page.content, page.truncated) for page in pages] == [(b"", "")] * 2
    assert len(site.peers) == 1


async def test_a_post_on_a_stale_connection_is_not_to_be_repeated(raw, client):
    site, http = raw({"/mute": then_close(b"")}), client()
    await http.get(site.url())

    error = await http.failure(site.url("/mute"), method="POST", body=b"order")

    assert error.reason == "connection lost" and not isinstance(error, StaleConnection)
    assert site.sent == [("GET", b""), ("POST", b"order")]


@pytest.mark.parametrize("method", ["", "GET / HTTP/1.1\r\nX:", "CONNECT", "trace"])
async def test_an_unusable_method_is_not_sent(raw, client, method):
    site = raw({})

    assert (await client().failure(site.url(), method=method)).reason == "bad request header"
    assert not site.peers
