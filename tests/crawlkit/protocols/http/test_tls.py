"""Servers that browsers connect to, and that OpenSSL's defaults turn away."""

import asyncio
import ssl
import subprocess

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

from crawlkit.protocols.http.issuers import LARGEST_FILE, MOST_URLS
from crawlkit.protocols.http.tls import browser_like_context
from tests.command import FAST, fluxcrawl, settings
from tests.crawlkit.protocols.http.certificates import Certificate, WithoutRfc5746
from tests.crawlkit.protocols.http.servers import installed, response, then_hang

REJECTED = "TLS certificate rejected"
ROOT = Certificate("Root")
MIDDLE = Certificate("Middle", ROOT)
CREDENTIALS = {
    "http.credentials.hosts": ["*"],
    "http.basicauth.user": "me",
    "http.basicauth.password": "secret-1",
    "http.custom.headers": ["X-Api-Key=secret-2", "X-Team=search"],
    "http.custom.query": ["token=secret-3"],
    "http.custom.cookies": ["sid=secret-4"],
}


@pytest.fixture
def trust(tmp_path):
    return ROOT.trusted(tmp_path)


@pytest.fixture
def incomplete(raw):
    """Makes a site that sends only its own certificate, and the site where that has its issuer."""

    def make(answer, issuer=MIDDLE, at="127.0.0.1", **options):
        publisher = raw({"/ca": answer}, at)
        own = issuer.issue(issuer_url=publisher.url("/ca"), **options)
        return raw({}, tls=own.server()), publisher

    return make


async def test_a_server_without_rfc_5746_is_fetched_and_verified(raw, client, trust, tmp_path):
    site = raw(response(b"hello", "Set-Cookie: gate=1"), tls=WithoutRfc5746(ROOT.issue(), tmp_path))
    http = client(trust | {"http.pool.max.idle": 0})

    assert [(await http.get(site.url())).content for _ in range(2)] == [b"hello"] * 2
    assert len(site.peers) == 3
    assert site.requests[1]["Cookie"] == "gate=1"
    assert (await client().failure(site.url())).reason == REJECTED


@pytest.mark.parametrize("allow_insecure", [False, True])
async def test_it_never_gets_credentials(raw, client, trust, tmp_path, caplog, allow_insecure):
    modern = raw(response(b"", "Set-Cookie: session=secret-5"), tls=ROOT.issue().server())
    old = raw({}, tls=WithoutRfc5746(ROOT.issue(), tmp_path))
    (tmp_path / "cookies.txt").write_text("127.0.0.1\tFALSE\t/\tFALSE\t0\tid\tsecret-6")
    more = {"http.cookies.file": str(tmp_path / "cookies.txt")}
    http = client(trust | CREDENTIALS | more | {"http.credentials.allow.insecure": allow_insecure})

    for site in (modern, old, old, modern):
        await http.get(site.url(), headers={"X-Auth": "secret-7"})

    assert all(f"secret-{number}" in str(modern.requests[1]) for number in range(2, 8))
    assert "secret" not in str(old.requests) and "Authorization" not in str(old.requests)
    assert [request["X-Team"] for request in old.requests] == ["search"] * 2
    assert caplog.text.count("RFC 5746") == 1


async def test_nor_does_a_proxy_without_it(raw, client, trust, tmp_path):
    proxy = raw({}, tls=WithoutRfc5746(ROOT.issue(), tmp_path))
    http = client(trust | {"http.proxy": f"https://me:secret@127.0.0.1:{proxy.port}"})

    assert (await http.failure("http://a.test/")).reason == "proxy failed"
    assert not proxy.requests


@pytest.mark.parametrize(
    "published",
    [
        MIDDLE.der,
        MIDDLE.pem,
        pkcs7.serialize_certificates([ROOT.parsed, MIDDLE.parsed], Encoding.DER),
    ],
    ids=["DER", "PEM", "PKCS 7"],
)
async def test_a_missing_issuer_is_fetched_once_and_anonymously(
    incomplete, client, trust, published
):
    site, publisher = incomplete(response(published))
    http = client(trust | CREDENTIALS | {"http.credentials.allow.insecure": True})

    pages = await asyncio.gather(*(http.get(site.url()) for _ in range(3)))

    assert [page.content for page in pages] == [b"hello"] * 3
    (asked,) = publisher.requests
    assert set(asked) == {"target", "Host", "User-Agent"} | {
        f"Accept{ending}" for ending in ("", "-Language", "-Encoding")
    }
    assert asked["target"] == "/ca"


@pytest.mark.parametrize("sent", ["nothing", "the lower", "an expired copy"])
async def test_two_issuers_are_followed_through_a_redirect(raw, client, trust, sent):
    moved = b"HTTP/1.1 301 Moved\r\nLocation: /middle\r\nContent-Length: 0\r\n\r\n"
    publisher = raw({"/old": moved, "/middle": response(MIDDLE.der)})
    lower = Certificate("Lower", MIDDLE, issuer_url=publisher.url("/old"))
    expired = Certificate("Lower", ROOT, key=lower.key, days=-1)
    publisher.answers["/lower"] = response(lower.der)
    chain = {"nothing": [], "the lower": [lower], "an expired copy": [expired]}[sent]
    site = raw({}, tls=lower.issue(issuer_url=publisher.url("/lower")).server(*chain))

    assert (await client(trust).get(site.url())).content == b"hello"


@pytest.mark.parametrize("kind", ["a root", "under another root", "a root in disguise"])
async def test_a_fetched_certificate_is_no_trust_anchor(incomplete, client, trust, kind):
    rogue = Certificate("Rogue")
    published = {
        "a root": rogue,
        "under another root": Certificate("Rogue", Certificate("Other"), key=rogue.key),
        # The names differ as bytes, but OpenSSL takes them for one.
        "a root in disguise": Certificate(
            "Rogue", Certificate("ROGUE", key=rogue.key), key=rogue.key
        ),
    }[kind]
    site, publisher = incomplete(response(published.der), rogue)

    assert (await client(trust).failure(site.url())).reason == REJECTED
    assert publisher.requests and not site.requests


def der(tag, content):
    size = len(content)
    digits = size.to_bytes(1 if size < 256 else 2)
    length = digits if size < 128 else bytes([0x80 + len(digits)]) + digits
    return bytes([tag]) + length + content


async def test_nor_is_one_that_openssl_encodes_anew(incomplete, client, trust):
    rogue = Certificate("Rogue")
    root = Certificate("Rogue", Certificate("ROGUE", key=rogue.key), key=rogue.key).parsed
    # OpenSSL clears the unused bits of this parameter, and checks no signature of a root.
    algorithm = der(0x30, der(0x06, b"\x2a\x03") + der(0x03, b"\x07\xff"))
    published = der(0x30, root.tbs_certificate_bytes + algorithm + der(0x03, b"\0unsigned"))
    site, publisher = incomplete(response(published), rogue)

    assert (await client(trust).failure(site.url())).reason == REJECTED
    assert publisher.requests and not site.requests


async def test_a_completed_chain_must_still_name_the_host(incomplete, client, trust):
    site, _ = incomplete(response(MIDDLE.der), host="other.test")

    assert "mismatch" in (await client(trust).failure(site.url())).detail


async def test_an_issuer_is_subject_to_the_address_filter(incomplete, client, trust):
    site, publisher = incomplete(response(MIDDLE.der), at="127.0.2.9")
    http = client(trust | {"http.filter.ipaddress.exclude": "127.0.2.9"})

    assert (await http.failure(site.url())).reason == REJECTED
    assert not publisher.peers


async def test_an_issuer_is_fetched_through_the_proxy(raw, client, trust, monkeypatch):
    proxy = raw({"http://ca.test/ca": response(MIDDLE.der)})
    site = raw({}, tls=MIDDLE.issue(issuer_url="http://ca.test/ca").server())
    monkeypatch.setenv("http_proxy", proxy.url(""))

    assert (await client(trust).get(site.url())).content == b"hello"
    assert [request["target"] for request in proxy.requests] == ["http://ca.test/ca"]


@pytest.mark.parametrize(
    "answer",
    [response(b"<html>"), response(MIDDLE.pem + b"\n" * LARGEST_FILE), then_hang(b"")],
    ids=["junk", "too large", "silent"],
)
async def test_a_useless_issuer_url_is_asked_once(incomplete, client, trust, answer):
    site, publisher = incomplete(answer)
    http = client(trust | {"http.timeout": 2000})

    assert [(await http.failure(site.url())).reason for _ in range(2)] == [REJECTED] * 2
    assert len(publisher.requests) == 1


async def test_an_endless_chain_is_given_up(raw, client, trust):
    publisher, issuer = raw({}), Certificate("Unknown")
    for number in range(9):
        issuer = Certificate(f"CA {number}", issuer, issuer_url=publisher.url(f"/{number - 1}"))
        publisher.answers[f"/{number}"] = response(issuer.der)
    site = raw({}, tls=issuer.issue(issuer_url=publisher.url("/8")).server())

    assert (await client(trust).failure(site.url())).reason == REJECTED
    assert len(publisher.requests) == MOST_URLS


@pytest.mark.parametrize("trusted", [ROOT, MIDDLE], ids=["root", "intermediate"])
async def test_a_private_authority_needs_no_strict_extensions(raw, client, tmp_path, trusted):
    site = raw({}, tls=MIDDLE.issue().server(MIDDLE))

    assert (await client(trusted.trusted(tmp_path)).get(site.url())).content == b"hello"


def test_an_empty_store_is_filled_and_a_chosen_one_is_left_alone(monkeypatch, tmp_path, trust):
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "none"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "none.pem"))
    assert not ssl.create_default_context().get_ca_certs()
    assert len(browser_like_context().get_ca_certs()) > 50

    monkeypatch.setenv("SSL_CERT_FILE", trust["http.tls.ca.file"])
    assert len(browser_like_context().get_ca_certs()) == 1


@pytest.mark.parametrize(
    ("ciphers", "bits"), [("ECDHE-RSA-AES128-SHA", 2048), ("AES256-SHA", 2048), ("DEFAULT", 1024)]
)
async def test_old_ciphers_and_keys(raw, client, trust, ciphers, bits):
    own = ROOT.issue(key=rsa.generate_private_key(65537, bits))
    site = raw({}, tls=own.server(ciphers=f"{ciphers}:@SECLEVEL=0"))

    assert (await client(trust).get(site.url())).content == b"hello"
    assert (await client().failure(site.url())).reason == REJECTED


async def test_a_small_key_guards_no_login_unless_the_user_says_so(raw, client, trust):
    own = ROOT.issue(key=rsa.generate_private_key(65537, 1024))
    site = raw({}, tls=own.server(ciphers="DEFAULT:@SECLEVEL=0"))

    assert "http.tls.ciphers" in (await client(trust | CREDENTIALS).failure(site.url())).detail
    assert not site.requests
    allowed = {"http.tls.ciphers": ["127.0.0.1=DEFAULT:@SECLEVEL=1"]}
    assert (await client(trust | CREDENTIALS | allowed).get(site.url())).content == b"hello"


def test_a_login_that_was_withheld_stops_the_crawl_and_loses_no_page(raw, trust, tmp_path, out):
    refusal = b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n"
    site = raw({"/": refusal}, tls=WithoutRfc5746(ROOT.issue(), tmp_path))
    login = settings(trust | {"http.basicauth.user": "me", "http.basicauth.password": "secret"})

    log = fluxcrawl("crawl", site.url(), "--out", out, *FAST, *login, expect=1).stderr

    assert "RFC 5746" in log and "still due" in log
    assert "Authorization" not in str(site.requests)


async def test_a_chain_is_completed_to_a_root_in_a_hashed_folder(
    incomplete, client, tmp_path, monkeypatch
):
    (tmp_path / "root.pem").write_bytes(ROOT.pem)
    subprocess.run([installed("openssl"), "rehash", tmp_path], check=True)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    site, _ = incomplete(response(MIDDLE.der))

    assert (await client().get(site.url())).content == b"hello"


async def test_a_wildcard_covers_one_label_with_an_underscore(raw, client, dns, trust):
    site, http = raw({}, tls=ROOT.issue("*.a.test").server()), client(trust)
    dns.point("my_shop.a.test", "my_shop.b.test", "my_shop.b.a.test")

    assert (await http.get(site.url(host="my_shop.a.test"))).content == b"hello"
    for host in ("my_shop.b.test", "my_shop.b.a.test"):
        assert "not valid for" in (await http.failure(site.url(host=host))).detail
    assert (await client().failure(site.url(host="my_shop.a.test"))).reason == REJECTED
