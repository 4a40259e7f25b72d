"""Through tinyproxy and microsocks. Each connects from an address of its own."""

import asyncio
import contextlib

import pytest

from tests.command import free_port
from tests.crawlkit.protocols.http.servers import listening, response, then_close

SOURCES = {"http": "127.0.3.1", "socks5": "127.0.3.2"}


@pytest.fixture(scope="module")
def ports(tmp_path_factory):
    http, socks = free_port(), free_port()
    file = tmp_path_factory.mktemp("tinyproxy") / "conf"
    file.write_text(
        f"Port {http}\nListen 127.0.0.1\nBind {SOURCES['http']}\nTimeout 60\nBasicAuth me pw\n"
    )
    flags = ["-i", "127.0.0.1", "-p", socks, "-b", SOURCES["socks5"], "-u", "me", "-P", "pw"]
    with contextlib.ExitStack() as stack:
        stack.enter_context(listening(http, "tinyproxy", "-d", "-c", file))
        stack.enter_context(listening(socks, "microsocks", *flags))
        yield {"http": http, "socks5": socks}


@pytest.fixture
def proxy(ports):
    return lambda scheme, password="pw": f"{scheme}://me:{password}@127.0.0.1:{ports[scheme]}"


@pytest.mark.parametrize("secure", [False, True])
async def test_proxies_take_turns_and_a_dead_one_is_passed_over(
    raw, client, proxy, authority, secure
):
    site = raw({}, tls=authority.server("localhost") if secure else None)
    dead = [f"{scheme}://127.0.0.1:{free_port()}" for scheme in SOURCES]
    proxies = [*dead, *map(proxy, SOURCES)]
    http = client({"http.proxy": proxies, "http.tls.ca.file": str(authority.file)})

    pages = [await http.get(site.url(host="localhost")) for _ in range(6)]

    assert [page.content for page in pages] == [b"hello"] * 6
    assert set(site.peers) == set(SOURCES.values())
    assert [request["target"] for request in site.requests] == ["/"] * 6
    assert not any("Proxy-Authorization" in request for request in site.requests)


@pytest.mark.parametrize(("kind", "scheme"), [("HTTP", "http"), ("socks", "socks5")])
async def test_a_proxy_given_in_parts(raw, client, ports, kind, scheme):
    parts = {"host": "localhost", "port": ports[scheme], "type": kind, "user": "me", "pass": "pw"}
    site = raw({})

    await client({f"http.proxy.{key}": value for key, value in parts.items()}).get(site.url())

    assert site.peers == [SOURCES[scheme]]


@pytest.mark.parametrize("scheme", SOURCES)
@pytest.mark.parametrize("secure", [False, True])
async def test_a_proxys_failure_is_not_the_urls(raw, client, ports, authority, scheme, secure):
    site = raw({}, tls=authority.server("localhost") if secure else None)

    for address in (f"me:hunter2@127.0.0.1:{free_port()}", f"127.0.0.1:{ports[scheme]}"):
        http = client({"http.proxy": f"{scheme}://{address}"})
        error = await http.failure(site.url(host="localhost"))
        assert (error.reason, error.sent) == ("proxy failed", False)
        assert "hunter2" not in str(error)
    assert not site.peers


@pytest.mark.parametrize("scheme", SOURCES)
async def test_a_hosts_failure_is_not_the_proxys(raw, client, proxy, authority, scheme):
    site, http = raw({}, tls=authority.server("localhost")), client({"http.proxy": proxy(scheme)})

    untrusted = await http.failure(site.url(host="localhost"))
    down = await http.failure(f"https://127.0.0.1:{free_port()}/")

    assert (untrusted.reason, down.reason) == ("TLS certificate rejected", "cannot connect")


@pytest.mark.parametrize(
    ("scheme", "host"), [("http", "127.0.0.1"), ("http", "localhost"), ("socks5", "other.test")]
)
async def test_the_filter_judges_the_addresses_that_it_can_know(
    raw, client, proxy, dns, scheme, host
):
    dns.point("other.test")
    site = raw({})
    http = client({"http.proxy": proxy(scheme), "http.filter.ipaddress.exclude": "loopback"})

    assert (await http.failure(site.url(host=host))).reason == "address not allowed"
    assert not site.peers


@pytest.mark.parametrize("secure", [False, True])
async def test_a_proxy_that_is_reached_by_tls(raw, client, ports, authority, secure):
    async def copy(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def relay(reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", ports["http"])
        await asyncio.gather(copy(reader, inner_writer), copy(inner_reader, writer))

    body, context = bytes(range(256)) * 2000, authority.server("localhost")
    site = raw(response(body), tls=context if secure else None)
    async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context) as front:
        config = {"http.proxy": f"https://me:pw@localhost:{front.sockets[0].getsockname()[1]}"}
        trusting = client(config | {"http.tls.ca.file": str(authority.file)})

        page = await trusting.get(site.url(host="localhost"))
        error = await client(config).failure(site.url(host="localhost"))
        await trusting.close()

    assert (page.content == body, site.peers) == (True, [SOURCES["http"]])
    assert (error.reason, error.sent) == ("proxy failed", False)


@pytest.mark.parametrize("answer", [b"", b"SSH-2.0-OpenSSH\r\n"])
async def test_a_proxy_that_does_not_answer_connect_has_failed(raw, client, answer):
    proxy = raw({"a.test:443": then_close(answer)})

    error = await client({"http.proxy": proxy.url()}).failure("https://a.test/")

    assert (error.reason, error.sent, len(proxy.requests)) == ("proxy failed", False, 1)


@pytest.mark.parametrize("rotation", ["ROUND_ROBIN", "RANDOM"])
async def test_stormcrawlers_proxy_file(raw, client, proxy, tmp_path, rotation):
    file, site = tmp_path / "proxies.txt", raw(response(b"", "Connection: close"))
    file.write_text(f"# Ours\n// and theirs\n\n{proxy('http')}\n{proxy('socks5')}\n")
    manager = "org.apache.stormcrawler.proxy.MultiProxyManager"
    config = {"manager": manager, "file": str(file), "rotation": rotation}
    http = client({f"http.proxy.{key}": value for key, value in config.items()})

    for _ in range(40):
        await http.get(site.url())

    assert set(site.peers) == set(SOURCES.values())


@pytest.mark.parametrize(
    ("variable", "secure", "no_proxy", "is_proxied"),
    [
        ("http_proxy", False, "", True),
        ("HTTPS_PROXY", True, "other.test,calhost", True),
        ("all_proxy", True, "localhost:1", True),
        ("https_proxy", False, "", False),
        ("http_proxy", False, "a.test, .localhost", False),
        ("http_proxy", False, "*", False),
    ],
)
async def test_the_environments_proxy(
    raw, client, proxy, authority, monkeypatch, variable, secure, no_proxy, is_proxied
):
    monkeypatch.setenv(variable, proxy("http"))
    monkeypatch.setenv("no_proxy", no_proxy)
    site = raw({}, tls=authority.server("localhost") if secure else None)

    await client({"http.tls.ca.file": str(authority.file)}).get(site.url(host="localhost"))

    assert site.peers == [SOURCES["http"] if is_proxied else "127.0.0.1"]


async def test_no_proxy_takes_networks_and_leaves_the_settings_alone(
    raw, client, proxy, monkeypatch
):
    monkeypatch.setenv("http_proxy", proxy("http"))
    monkeypatch.setenv("no_proxy", "127.0.0.0/8")
    site = raw({})

    for config in ({}, {"http.proxy": proxy("socks5")}):
        await client(config).get(site.url())

    assert site.peers == ["127.0.0.1", SOURCES["socks5"]]
