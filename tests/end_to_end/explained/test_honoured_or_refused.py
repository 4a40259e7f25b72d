"""Nothing that would change what is fetched, or by which route, is ignored."""

import asyncio
import contextlib

import pytest

import flux
from bolts.partitioner import PartitionerBolt, PartitionerSettings
from crawlkit import FetchError, Middleware, Page, Request
from crawlkit.protocols.base import Surroundings
from crawlkit.protocols.browser.pacing import PacedSender, PacingSettings
from crawlkit.protocols.http.addresses import AddressFilter, AddressSettings
from crawlkit.protocols.http.request_metadata import unsupported_key
from crawlkit.protocols.middlewares import ProtocolStack, StackSettings
from crawlkit.records import CrawlUrl
from tests.command import FAST, ROOT, export, fluxcrawl, free_port
from tests.crawlkit.protocols.http.servers import StubDns
from tests.web import page
from topology.testing import RecordingTicket

PACKAGE = "org.apache.stormcrawler."


def errors(*overrides):
    document = flux.read_flux(ROOT / "configs/crawler.flux", overrides=overrides)
    with pytest.raises(flux.FluxError) as caught:
        flux.validate(document)
    return str(caught.value)


def stack(config=(), load=None):
    addresses = AddressFilter(AddressSettings(), lambda _host: True)
    config = dict(config)
    return ProtocolStack(StackSettings.read(config), Surroundings(config, addresses, None), load)


@pytest.mark.parametrize(
    "setting",
    [
        f"http.protocol.implementation={PACKAGE}protocol.playwright.HttpProtocol",
        f"https.protocol.implementation={PACKAGE}protocol.selenium.RemoteDriverProtocol",
        f"http.protocol.implementation={PACKAGE}protocol.DelegatorProtocol",
        "http.protocol.implementation=com.example.stormcrawler.TorProtocol",
        "http.proxy.manager=com.example.Manager",
        "http.proxy.file=missing.txt",
        "http.allow.redirects=true",
        "http.protocol.versions=[h3]",
        "http.robots.parser.class=com.example.Parser",
        "http.skip.robots=true",
        'http.agent.description="a\\nb"',
        'http.agent.url="a\\nb"',
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_where_it_was_given(setting):
    assert errors(setting).startswith(f"-c {setting.partition('=')[0]}: ")


def test_a_clash_with_a_default_is_blamed_on_the_setting_that_was_given():
    key = "scheduler.adaptive.fetchInterval.max"

    assert errors(f"{key}=1").startswith(f"-c {key}: ")


def test_a_bad_proxy_is_named_without_its_password(tmp_path, monkeypatch):
    file = tmp_path / "proxies.txt"
    file.write_text("# Ours\ngopher://me:hunter2@a.test\n")
    monkeypatch.setenv("https_proxy", "gopher://me:hunter2@a.test")

    of_file, of_variable = errors(f"http.proxy.file={file}"), errors()

    assert "proxies.txt:2: this is not a proxy" in of_file
    assert of_variable.startswith("environment: the variable https_proxy names no proxy")
    assert "hunter2" not in of_file + of_variable


async def test_ftp_does_not_go_around_the_environments_proxy(monkeypatch):
    monkeypatch.setenv("ftp_proxy", "http://127.0.0.1:1")

    async with contextlib.AsyncExitStack() as cleanup:
        cleanup.push_async_callback((protocols := stack()).close)
        with pytest.raises(FetchError, match="ftp_proxy is not used for FTP"):
            await protocols.fetch(Request(f"ftp://127.0.0.1:{free_port()}/"))


@pytest.mark.parametrize(
    "key",
    ["protocol.set-header", "http.proxy", "crawl.delay"],
)
def test_metadata_that_asks_for_another_request_is_named_without_its_value(key):
    refusal = unsupported_key({"depth": ["0"], key: ["hunter2"]})

    assert key in refusal and "hunter2" not in refusal


def test_a_seed_that_asks_for_a_proxy_is_not_fetched_without(web, out):
    site = web.site({"/direct": page(), "/proxied": page()})
    seeds = f"{site.url('/proxied')}\thttp.proxy=x\n{site.url('/direct')}\thttp.method=GET\n"

    done = fluxcrawl("crawl", "--seeds", "-", "--out", out, *FAST, input=seeds)

    assert "/direct" in site.paths and "/proxied" not in site.paths
    assert "http.proxy is not supported" in done.stderr + str(export(out))


def answering(**fields):
    class Answer(Middleware):
        def request(self, request):
            return Page(request.url, **fields)

    return stack({"fetcher.middlewares": "Answer"}, lambda _name: Answer)


async def test_a_middleware_may_give_headers_as_a_dict():
    answer = await answering(headers={"Content-Type": "text/html"}).fetch(Request("http://a.test/"))

    assert answer.header("content-type") == "text/html"


@pytest.mark.parametrize(
    "fields",
    [
        {"headers": {"Age": 5}},
        {"content": "text"},
        {"http_status": "200"},
        {"metadata": {"a": "b"}},
    ],
)
async def test_a_middlewares_bad_field_is_named(fields):
    with pytest.raises(TypeError, match=f"Answer.request returned bad {next(iter(fields))}"):
        await answering(**fields).fetch(Request("http://a.test/"))


async def test_by_ip_asks_the_configured_name_servers():
    ticket, bolt = RecordingTicket(), PartitionerBolt()
    with contextlib.closing(StubDns()) as dns:
        dns.point("a.test", at="127.0.0.9")
        config = {"partition.url.mode": "byIP", "http.dns.servers": dns.address}
        bolt.settings = PartitionerSettings.read(config)
        await bolt.open()
        bolt.accept(CrawlUrl("http://a.test/"), ticket)
        await ticket.finished()
        await bolt.close()

    assert ticket.emitted[0].key == "127.0.0.9"


async def test_rendering_gives_a_host_its_own_number_of_connections():
    together = asyncio.Barrier(3)

    async def send(request):
        await together.wait()
        return Page(request.url)

    turns = PacedSender(PacingSettings.read({"fetcher.maxThreads.a.test": 3}), send)
    requests = [Request(f"http://a.test/{number}", timeout_s=20) for number in range(3)]

    pages = await asyncio.gather(*(turns.fetch(request, None) for request in requests))

    assert [answer.url for answer in pages] == [request.url for request in requests]
