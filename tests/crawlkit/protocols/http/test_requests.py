"""What is sent, and to whom."""

import pytest

from crawlkit import Request
from crawlkit.protocols.http.cookies import SITE_BYTES, CookieJar
from crawlkit.protocols.http.settings import HttpSettings
from tests.crawlkit.protocols.http.servers import response
from topology.settings import SettingsError

SECRETS = {
    "http.custom.headers": ["X-Team=a=b", "X-Key=k"],
    "http.custom.query": "key=s e&cret",
    "http.custom.cookies": "sid=preset",
    "http.basicauth.user": "me",
    "http.basicauth.password": "pw",
    "http.credentials.headers": "x-key",
}
INSECURE = {"http.credentials.allow.insecure": True}
PRIVATE = {"X-Team": "a=b", "X-Key": "k", "Authorization": "Basic bWU6cHc=", "Cookie": "sid=preset"}


def private_part(request):
    return {name: request[name] for name in PRIVATE if name in request}


@pytest.mark.parametrize(
    ("hosts", "trusted"),
    [([], "seed.test"), (["A.test"], "a.test"), (["*.a.test"], "www.a.test")],
)
async def test_secrets_go_only_to_their_hosts(raw, client, dns, hosts, trusted):
    names = ["seed.test", "a.test", "www.a.test", "nota.test"]
    dns.point(*names)
    scope = {"http.credentials.hosts": hosts, "http.credentials.allow.insecure": True}
    site, http = raw({}), client(SECRETS | scope, seeds=["seed.test"])

    for name in names:
        page = await http.get(site.url("/?q=1", name))

        assert page.url == site.url("/?q=1", name)
        sent = site.requests[-1]["target"], private_part(site.requests[-1])
        assert sent == (("/?q=1&key=s%20e%26cret", PRIVATE) if name == trusted else ("/?q=1", {}))


async def test_credentials_need_verified_tls(raw, client, dns, authority, caplog):
    dns.point("a.test")
    plain, secure = raw({}), raw({}, tls=authority.server("a.test"))
    verifying = client(SECRETS | {"http.tls.ca.file": str(authority.file)}, seeds=["a.test"])
    trusting = client(SECRETS | {"http.trust.everything": True}, seeds=["a.test"])

    for http, site in ((verifying, secure), (trusting, secure), (verifying, plain)):
        await http.get(site.url(host="a.test"))

    harmless = {"X-Team": "a=b"}
    assert [request["target"] for request in secure.requests[1:] + plain.requests] == ["/", "/"]
    assert list(map(private_part, secure.requests + plain.requests)) == [PRIVATE, *[harmless] * 2]
    assert "http.credentials.allow.insecure" in caplog.text


async def test_a_redirect_does_not_carry_our_parameter_away(raw, client):
    site = raw(response(b"", "Location: http://other.test/?q=1&key=s+e%26cret#top"))

    page = await client(SECRETS, seeds=[site.host]).get(site.url())

    assert page.header("location") == "http://other.test/?q=1#top"


async def test_each_host_keeps_one_user_agent_of_a_list(raw, client, dns):
    names = [f"h{number}.test" for number in range(12)]
    dns.point(*names)
    site, http = raw({}), client({"http.agent": ["One/1", "Two/2"]})

    for name in names * 2:
        await http.get(site.url(host=name))

    agents = [request["User-Agent"] for request in site.requests]
    assert (set(agents), agents[:12]) == ({"One/1", "Two/2"}, agents[12:])


async def test_metadata_makes_a_request_conditional(raw, client):
    site, http = raw(b"HTTP/1.1 304 Not Modified\r\nContent-Length: 90\r\n\r\n"), client()
    date = "Wed, 21 Oct 2015 07:28:00 GMT"
    stored = {"protocol.etag": ['W/"1"'], "last-modified": [date], "http.accept": ["a/b"]}
    odd = {"protocol.etag": ["a\r\nB: c"], "last-modified": ["2015-10-21T07:28:00Z"]}

    page = await http.get(site.url(), metadata=stored)
    await http.get(site.url(), metadata=stored, for_robots=True)
    await http.get(site.url(), metadata=odd, headers={"accept": "c/d"})

    assert (page.http_status, page.truncated, len(site.peers)) == (304, "", 1)
    sent = [
        (request.get("If-None-Match"), request.get("If-Modified-Since"))
        for request in site.requests
    ]
    assert sent == [('W/"1"', date), (None, None), (None, date)]
    assert site.requests[0]["Accept"] == "a/b"
    assert "Accept" not in site.requests[2]


async def test_a_withdrawn_request_is_not_sent(raw, client):
    site = raw({})

    error = await client().failure(site.url(), withdrawn=lambda: True)

    assert (error.reason, site.requests) == ("withdrawn", [])


@pytest.mark.parametrize("host", ["a.test", "127.0.0.1"])
@pytest.mark.parametrize("used", [True, False])
async def test_cookies_return_to_their_site_alone(raw, client, dns, host, used):
    dns.point("a.test", "b.test")
    site = raw(response(b"", "Set-Cookie: sid=1", "Set-Cookie: x=1; Domain=test"))
    http = client({} if used else {"http.use.cookies": False})

    for name in (host, "b.test", host):
        await http.get(site.url(host=name))

    assert [request.get("Cookie") for request in site.requests] == [
        None,
        None,
        "sid=1" if used else None,
    ]


async def test_a_received_cookie_replaces_a_preset_one(raw, client, dns):
    dns.point("www.a.test", "b.test")
    site = raw(response(b"", "Set-Cookie: sid=new"))
    http = client({"http.custom.cookies": "sid=old; Domain=a.test"} | INSECURE)

    for name in ("b.test", "www.a.test", "www.a.test"):
        await http.get(site.url(host=name))

    assert [request.get("Cookie") for request in site.requests] == [None, "sid=old", "sid=new"]


@pytest.mark.parametrize(
    ("attributes", "host", "path", "sent"),
    [
        ("", "www.a.co.uk", "/docs/x", True),
        ("", "www.a.co.uk", "/docsx", False),
        ("", "x.www.a.co.uk", "/docs", False),
        ("; Domain=.A.co.uk; path=/", "shop.a.co.uk", "/", True),
        ("; Domain=co.uk", "www.a.co.uk", "/docs", False),
        ("; Domain=shop.a.co.uk", "shop.a.co.uk", "/docs", False),
        ("; Secure", "www.a.co.uk", "/docs", False),
        ("; Max-Age=5", "www.a.co.uk", "/docs", False),
        ("; Expires=Thu, 01-Jan-1970 00:00:01 GMT", "www.a.co.uk", "/docs", False),
        ("; Max-Age=50; Expires=Thu, 01 Jan 1970 00:00:01 GMT", "www.a.co.uk", "/docs", True),
        ("; Expires=soon", "www.a.co.uk", "/docs", True),
    ],
)
def test_cookie_attributes(attributes, host, path, sent):
    jar = CookieJar()

    jar.store([f"a=1{attributes}"], "www.a.co.uk", "/docs/page", now=100)

    assert jar.header(host, path, secure=False, now=110) == ("a=1" if sent else "")


def test_the_jar_is_bounded_and_keeps_what_is_in_use():
    jar = CookieJar(most_bytes=100_000)
    jar.store([f"c{number}={'x' * 999}" for number in range(500)], "busy.test", "/", 0)

    for number in range(1000):
        jar.store(["a=1"], f"h{number}.test", "/", 0)
        busy = jar.header("busy.test", "/", False, 0)

    assert "c499=" in busy and len(busy) < SITE_BYTES
    assert [jar.header(host, "/", False, 0) for host in ("h0.test", "h999.test")] == ["", "a=1"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("http.custom.headers", "Key: hunter2"),
        ("http.custom.headers", "Key=hunter2\nB=c"),
        ("http.custom.query", "hunter2"),
        ("http.custom.cookies", "hunter2"),
        ("http.credentials.hosts", "https://a.test"),
        ("http.credentials.hosts", "a.test:8080"),
        ("http.proxy", "gopher://me:hunter2@a.test"),
        ("http.proxy.host", "a.test:8080"),
        ("http.dns.servers", "dns.test"),
        ("http.tls.ca.file", "missing.pem"),
        ("http.tls.ciphers", "a.test=NONSENSE"),
        ("http.agent", ["One", "T\nwo"]),
        ("http.agent.description", "T\nwo"),
        ("http.agent.email", "T\nwo"),
        ("http.proxy.manager", "com.example.MyManager"),
        ("http.proxy.manager", "org.apache.stormcrawler.proxy.MultiProxyManager"),
        ("http.session.not.logout", "("),
    ],
)
def test_a_bad_setting_is_refused_without_showing_secrets(key, value):
    with pytest.raises(SettingsError) as refusal:
        HttpSettings.read({key: value})

    assert [problem.key for problem in refusal.value.problems] == [key]
    assert "hunter2" not in str(refusal.value)


async def test_a_secret_parameter_is_neither_echoed_in_headers_nor_added_twice(raw, client):
    echoes = ["Location: http://b.test/?next=%2Fa%3Ftoken%3DSECRET", "Link: </a?token=SECRET>"]
    site = raw(dict.fromkeys(["/a", "/a?token=SECRET"], response(b"", *echoes)))
    http = client({"http.custom.query": "token=SECRET"} | INSECURE, seeds=[site.host])

    for path in ("/a", "/a?token=SECRET"):
        page = await http.fetch(Request(site.url(path)))
        assert page.header("location") == "http://b.test/?next=%2Fa%3Ftoken%3D"
        assert page.header("link") == "</a?>"
    assert str(site.requests).count("SECRET") == 2
