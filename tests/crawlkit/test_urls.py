import random

import pytest

from bolts import PartitionerBolt
from bolts.partitioner import PartitionerSettings
from crawlkit.links.scope import Scope, ScopeSettings
from crawlkit.records import CrawlUrl
from crawlkit.seeds.lines import parse_seed
from crawlkit.urls import host_of, normalize, origin_of, parse, queue_key, resolve
from topology.settings import ConfigError
from topology.testing import RecordingTicket


@pytest.mark.parametrize(
    ("given", "normal"),
    [
        ("HTTP://Example.TEST:80/a/./b/../c#top", "http://example.test/a/c"),
        ("https://example.test", "https://example.test/"),
        ("http://example.test/caf%c3%a9?q=é", "http://example.test/caf%C3%A9?q=%C3%A9"),
        ("http://example.test/%7Euser/%2f", "http://example.test/~user/%2F"),
        ("http://example.test/do\ncs/", "http://example.test/docs/"),
        ("http://user:secret@bücher.test/", "http://xn--bcher-kva.test/"),
        ("http://example.test/z?#", "http://example.test/z"),
        ("http://0x7f.1/", "http://127.0.0.1/"),
        ("http://example.test/%%34%31", "http://example.test/%%34%31"),
        ("http://[oops/", None),
        ("http://example.test:99999/", None),
        ("http://example.test/\ud800", None),
        ("javascript:void(0)", None),
        ("javascript://void(0)", None),
        ("mailto:ann@example.test", None),
        ("FTP://ann:secret@A:21/%7e#x", "ftp://a/~"),
        ("ftps://ann:secret@Bücher.TEST:21", "ftps://xn--bcher-kva.test:21/"),
        ("ftps://0x7f.1/a/%2e%2e/b c", "ftps://127.0.0.1/b%20c"),
        ("ftps:///a", None),
        ("file://localhost/srv/../a#x", "file:///a"),
        ("file://share/a", None),
    ],
)
def test_normal_forms(given, normal):
    assert normalize(given) == normal


@pytest.mark.parametrize("origin", ["http://example.test", "ftp://a", "ftps://a", "file://"])
def test_normalising_twice_equals_normalising_once(origin):
    chance = random.Random(7)
    pieces = [
        *"ab/.?#&=@:%\\ é[]~",
        "%2e",
        "%2E%2e",
        "%41",
        "%25",
        "%2f",
        "%3",
        "//",
        "..",
        "http:",
    ]
    base, usable = parse(f"{origin}/a/b?c"), 0
    for _ in range(20_000):
        url = resolve(base, "".join(chance.choices(pieces, k=chance.randint(0, 9))))
        if url:
            usable += 1
            assert normalize(url) == url
            assert "#" not in url
            assert url.startswith(origin_of(url) + "/")
            assert host_of(url)
    assert usable > 15_000


@pytest.mark.parametrize(
    ("url", "host", "domain"),
    [
        ("http://www.shop.co.uk.:8080/a:b", "www.shop.co.uk", "shop.co.uk"),
        ("http://127.1.2.3/", "127.1.2.3", "127.1.2.3"),
        ("http://[::1]:80/", "[::1]", "[::1]"),
        ("http://intranet/", "intranet", "intranet"),
        ("ftps://ftp.shop.co.uk:21/", "ftp.shop.co.uk", "shop.co.uk"),
        ("file:///srv/a", "file:", "file:"),
    ],
)
def test_queue_keys(url, host, domain):
    assert (queue_key(url, "byHost"), queue_key(url, "byDomain")) == (host, domain)


LINKS = [
    "https://example.com:8443/docs/a",
    "https://example.com/docs/a",
    "http://example.com/blog",
    "http://www.example.com/docs/",
    "http://shop.example.com/docs/",
    "http://example.com.evil.org/docs/",
]


@pytest.mark.parametrize(
    ("scope", "depth", "redirect", "kept"),
    [
        ("host", 0, False, LINKS[:4]),
        ("host", 0, True, LINKS[:5]),
        ("host", 1, True, LINKS[:4]),
        ("domain", 1, False, LINKS[:5]),
        ("prefix", 0, False, [LINKS[1], LINKS[3]]),
        ("any", 1, False, LINKS),
    ],
)
def test_scopes(scope, depth, redirect, kept):
    rules, metadata = Scope(ScopeSettings(chosen=scope)), {"depth": [str(depth)]}

    refusal = rules.judge("http://example.com/docs/?to=/x/", metadata, redirect)
    assert [link for link in LINKS if not refusal(link, False)] == kept


@pytest.mark.parametrize(
    ("protocols", "source", "kept"),
    [
        (None, "https://a/", ["http"]),
        (None, "ftp://a/", ["http", "ftp"]),
        (None, "file:///", ["http", "file"]),
        ("http,ftp,file", "http://a/", ["http", "ftp"]),
        ("ftp,file", "ftp://a/", ["ftp"]),
    ],
)
def test_which_schemes_a_page_may_lead_to(tmp_path, protocols, source, kept):
    config = {"crawl.scope": "any", "protocols": protocols, "file.protocol.root": str(tmp_path)}
    links = ["http://a/x", "ftp://a/x", "ftps://a/x", "file:///x", "gopher://a/x"]

    for redirect in (False, True):
        refusal = Scope(ScopeSettings.read(config)).judge(source, {}, redirect)
        assert [link.partition(":")[0] for link in links if not refusal(link, False)] == kept


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("ftps://a/", "set protocols=http,ftp,ftps"),
        ("gopher://a/", "gopher.protocol.implementation"),
        ("ftp://ann:secret@a/", "ftp.credentials"),
    ],
)
def test_a_seed_that_cannot_be_fetched_says_what_to_set(line, fix):
    with pytest.raises(ConfigError, match=fix):
        parse_seed(line, ["http", "ftp"])


async def test_the_partitioner_keys_by_host_domain_or_address():
    async def key(mode, url):
        bolt, ticket = PartitionerBolt(), RecordingTicket()
        bolt.settings = PartitionerSettings(mode=mode)
        await bolt.open()
        bolt.accept(CrawlUrl(url), ticket)
        await ticket.finished()
        await bolt.close()
        return ticket.emitted[0].key

    assert await key("byHost", "http://WWW.example.com:81/") == "www.example.com"
    assert await key("byDomain", "http://www.example.com/") == "example.com"
    assert await key("byIP", "http://localhost/") == "127.0.0.1"
    assert await key("byIP", "not a url") == "_DEFAULT_"
