"""DNS, the address filter, TLS and the pool."""

import asyncio
import ssl
import subprocess
import sys

import pytest

from crawlkit.protocols.http.dns import DnsCache, DnsSettings
from crawlkit.protocols.http.response import FetchError
from tests.command import ROOT, free_port
from tests.crawlkit.protocols.http.servers import installed, response, then_close


async def test_new_connections_follow_a_change_of_address(raw, client, dns):
    old = raw(then_close(response(b"old", "Connection: close")), "127.0.2.1")
    raw(response(b"new"), "127.0.2.2", old.port)
    dns.point("a.test", at=old.host, ttl=2)
    http, url = client(), old.url(host="a.test")
    assert (await http.get(url)).content == b"old"

    dns.point("a.test", at="127.0.2.2")

    async with asyncio.timeout(30):
        while (await http.get(url)).content != b"new":
            await asyncio.sleep(0.2)
    assert dns.asked.count("a.test") == 2


async def test_answers_and_failures_are_shared_expire_and_are_evicted(dns, monkeypatch):
    monkeypatch.setattr("crawlkit.protocols.http.dns.MOST_NAMES", 2)
    now = 0
    cache = DnsCache(DnsSettings(servers=(dns.address,)), lambda: now)
    with pytest.raises(FetchError, match="unknown host"):
        await cache.addresses("a.test")
    dns.point("a.test", "b.test", "c.test", ttl=0)  # With more, c-ares would keep them too.
    with pytest.raises(FetchError, match="unknown host"):
        await cache.addresses("a.test")
    dns.asked.clear()

    now = 6
    assert await asyncio.gather(*map(cache.addresses, ["a.test"] * 9)) == [["127.0.0.1"]] * 9
    for name in "bacab":
        await cache.addresses(f"{name}.test")

    assert dns.asked == ["a.test", "b.test", "c.test", "b.test"]
    await cache.close()


async def test_a_name_servers_failure_is_not_remembered(raw, client, dns):
    url, http = raw({}).url(host="a.test"), client()
    dns.names["a.test"] = 2

    error = await http.failure(url)
    dns.point("a.test")

    assert (error.reason, error.sent, error.lasting) == ("unknown host", False, False)
    assert (await http.get(url)).content == b"hello"


async def test_hosts_that_cannot_be_reached(client):
    http = client()

    refused = await http.failure(f"http://localhost:{free_port()}/")
    odd = [await http.failure(f"http://{name}.test/") for name in ("a" * 70, "a.", "a_b$")]

    assert (refused.reason, refused.sent) == ("connection refused", False)
    assert {error.sent for error in odd} == {False}
    assert (await http.failure("http://.:8/")).reason == "malformed URL"


async def test_the_filter_judges_the_address_behind_a_name(raw, client, dns):
    dns.point("seed.test", "other.test")
    site = raw({})
    http = client({"http.filter.ipaddress.exclude": "loopback"}, seeds=["seed.test"])

    await http.get(site.url(host="seed.test"))

    for host in ("other.test", "localhost", "127.0.0.1", "[::ffff:7f00:1]"):
        assert (await http.failure(site.url(host=host))).reason == "address not allowed"
    assert len(site.peers) == 1


@pytest.mark.parametrize(
    ("name", "days", "trusted", "detail", "way_out"),
    [
        ("a.test", 1, False, "issuer", {"http.trust.everything": True}),
        ("a.test", -1, True, "expired", {"http.trust.everything": True}),
        ("b.test", 1, True, "mismatch", {"http.verify.hostnames": False}),
    ],
)
async def test_certificates(raw, client, dns, authority, name, days, trusted, detail, way_out):
    dns.point("a.test")
    url = raw({}, tls=authority.server(name, days)).url(host="a.test")
    config = {"http.tls.ca.file": str(authority.file)} if trusted else {}

    error = await client(config).failure(url)

    assert (error.reason, error.sent, error.lasting) == ("TLS certificate rejected", False, True)
    assert detail in error.detail
    assert (await client(config | way_out).get(url)).content == b"hello"


@pytest.fixture(params=["small DHE first", "RSA only"])
def old_server(request, authority, tmp_path):
    """Its TLS context, the ciphers that fail with it, and the ciphers that get through."""
    context = authority.server("a.test")
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    if request.param == "RSA only":
        context.set_ciphers("AES128-GCM-SHA256")
        return context, "ECDHE", "DEFAULT"
    context.set_ciphers("DHE-RSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256:@SECLEVEL=0")
    if not any(cipher["name"].startswith("DHE") for cipher in context.get_ciphers()):
        pytest.skip("this OpenSSL has no DHE ciphers")
    command = [installed("openssl"), "dhparam", "-out", tmp_path / "dh", "1024"]
    subprocess.run(command, check=True, capture_output=True)
    context.load_dh_params(tmp_path / "dh")
    return context, "DEFAULT", "DEFAULT:!DH"


async def test_an_old_key_exchange_works_unless_the_cipher_setting_rules_it_out(
    raw, client, dns, authority, old_server
):
    context, failing, working = old_server
    dns.point("a.test")
    site, trust = raw({}, tls=context), {"http.tls.ca.file": str(authority.file)}
    url = site.url(host="a.test")
    elsewhere, here = (
        {"http.tls.ciphers": [f"*={failing}", f"{letter}.test={working}"]} for letter in "ba"
    )

    error = await client(trust | elsewhere).failure(url)

    assert (error.reason, error.lasting, site.requests) == ("TLS handshake failed", True, [])
    assert "http.tls.ciphers" in error.detail
    assert (await client(trust).get(url)).content == b"hello"
    assert (await client(trust | here).get(url)).content == b"hello"
    assert (await client(here).failure(url)).reason == "TLS certificate rejected"


async def test_connections_are_reused_and_few_stay_idle(raw, client, dns, monkeypatch):
    monkeypatch.setattr("crawlkit.protocols.http.pool.KEEP_ALIVE_S", 600)
    names = [f"h{number}.test" for number in range(60)]
    dns.point("busy.test", *names)
    site, http = raw({}), client({"http.pool.max.idle": 5})

    for name in names:
        await http.get(site.url(host=name))
        await http.get(site.url(host="busy.test"))

    def settles():
        with site.changed:
            return site.changed.wait_for(lambda: site.open == 5, 30)

    assert await asyncio.to_thread(settles)
    assert len(site.peers) == 61


def test_libraries_load_only_when_needed():
    absent = {"aiohttp", "aiodns", "aiohappyeyeballs", "python_socks"}
    code = f"import sys, crawlkit.protocols.http.client; sys.exit({absent} & set(sys.modules) or 0)"

    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
