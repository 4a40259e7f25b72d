"""Credentials reach only their site, and nothing that the crawl stores."""

import gzip

import pytest

from crawlkit.links.canonical import Canonicalizer, CanonicalSettings
from crawlkit.protocols.http.credentials import CredentialSettings, SeedSites, SeveralSitesError
from crawlstore.warc.records import response_record
from tests.command import FAST, Running, export, fetched, fluxcrawl, settings
from tests.crawlkit.protocols.http.servers import response
from tests.web import Reply, flat_site, page, redirect, robots

TOKEN = "tok3n-SECRET"
INSECURE = {"http.credentials.allow.insecure": True}


@pytest.mark.parametrize(
    "name", ["X-Api-Key", "apikey", "X-Auth-Token", "Private-Token", "X-Session-Id", "X-Sig"]
)
async def test_a_header_whose_name_suggests_a_secret_stays_off_plain_http(raw, client, name):
    site = raw({})
    http = client({"http.custom.headers": [f"{name}=x", "X-Author=me"]}, seeds=[site.host])

    await http.get(site.url())

    assert (name in site.requests[0], site.requests[0]["X-Author"]) == (False, "me")


async def test_a_cookie_received_while_logged_in_stays_off_plain_http(raw, client, authority):
    plain = raw({})
    secure = raw(response(b"", "Set-Cookie: sid=1"), tls=authority.server("localhost"))
    config = {"http.basicauth.user": "me", "http.tls.ca.file": str(authority.file)}
    http = client(config, seeds=["localhost"])

    for site in (secure, plain, secure):
        await http.get(site.url(host="localhost"))

    assert (plain.requests[0].get("Cookie"), secure.requests[1]["Cookie"]) == (None, "sid=1")


@pytest.mark.parametrize(
    ("config", "is_refused"),
    [
        ({"http.custom.headers": "X-Api-Key=k"}, True),
        ({"http.custom.query": "k=v"}, True),
        ({"http.custom.cookies": "k=v"}, True),
        ({"http.basicauth.user": "me"}, True),
        ({"http.basicauth.user": "me", "http.credentials.hosts": "a.test"}, False),
        ({"http.custom.cookies": "k=v; Domain=a.test"}, False),
        ({"http.custom.headers": "X-Team=blue"}, False),
    ],
)
def test_a_second_site_is_refused_if_only_the_seeds_say_who_gets_credentials(config, is_refused):
    sites = SeedSites(CredentialSettings.read(config))
    sites.add(["a.test", "www.a.test", "file:"])

    try:
        sites.add(["shop.a.test", "b.test"])
    except SeveralSitesError as error:
        assert is_refused and "(a.test and b.test)" in str(error)
    else:
        assert not is_refused


def test_a_seed_added_later_on_another_site_gets_no_credentials(web, out):
    ours, other = web.site(flat_site(1)), web.site(flat_site(1))
    config = settings({"http.custom.headers": "X-Api-Key=k"} | INSECURE)
    fluxcrawl("crawl", ours.url(), "--out", out, *FAST, *config)

    with Running("crawl", other.url(), "--out", out, *FAST, *config) as crawl:
        crawl.wait_for_log("http.credentials.hosts")
        assert crawl.process.wait(60) != 0

    assert other.hits == []


@pytest.mark.parametrize(
    ("echo", "left"),
    [
        ('href="/a?key=a/b c"', 'href="/a?"'),
        ("/a?key=a%2Fb+c&x=1", "/a?x=1"),
        ("/a?x=1&amp;key=a%2fb%20c&amp;lang=en&amp;y=2#top", "/a?x=1&amp;y=2#top"),
        (r'"/a?x=1\u0026key=a\/b c"', '"/a?x=1"'),
        ("/in?next=%2Fa%3Fkey%3Da%252Fb%2Bc", "/in?next=%2Fa%3Fkey%3D"),
        (f"/a?x=1&access_token={TOKEN}", "/a?x=1"),
        ("<html lang=en> /a?lang=english&slang=en", "<html lang=en> /a?lang=english&slang=en"),
    ],
)
def test_an_echo_is_removed_however_it_is_spelled(echo, left):
    config = {
        "http.custom.query": ["key=a/b c", "lang=en"],
        "http.custom.headers": f"Authorization=Bearer {TOKEN}",
    }
    redactor = CredentialSettings.read(config).redactor()

    assert redactor.scrub_body(echo.encode()) == left.encode()
    assert gzip.decompress(redactor.scrub_body(gzip.compress(echo.encode()))) == left.encode()


def test_a_robots_rule_that_names_our_parameter_keeps_its_meaning():
    redactor = CredentialSettings.read({"http.custom.query": "lang=en"}).redactor()

    scrubbed = redactor.scrub_robots(b"Disallow: /*&lang=en\nSitemap: /map?page=1&lang=en\n")

    assert scrubbed == b"Disallow: /*&lang=en\nSitemap: /map?page=1\n"


def test_a_link_from_a_file_that_cannot_be_edited_loses_the_parameter_too():
    links = Canonicalizer(CanonicalSettings.read({"http.custom.query": "key=a b"}))

    assert links.canonical("http://a.test/?key=a+b") == "http://a.test/"
    assert links.canonical("http://a.test/?key=a%20b&key=c") == "http://a.test/?key=c"


async def test_a_token_that_is_echoed_in_a_gzipped_body_is_not_archived(raw, client):
    site = raw(response(gzip.compress(f"<a href=/a?t={TOKEN}>".encode()), "Content-Encoding: gzip"))
    http = client({"http.custom.query": f"t={TOKEN}"} | INSECURE, seeds=[site.host])

    record = gzip.decompress(response_record(await http.get(site.url())))

    assert record.endswith(b"\r\n\r\n<a href=/a?>\r\n\r\n")


def test_an_echoed_token_and_a_session_cookie_are_stored_nowhere(web, out):
    site, echo = web.site(), f"?token={TOKEN}"
    entries = "".join(f"<url><loc>{site.url(path)}{echo}</loc></url>" for path in ("/a", "/listed"))
    sitemap = f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</urlset>'
    pages = {
        "/robots.txt": robots(f"Sitemap: {site.url('/map.xml.gz')}{echo}"),
        "/map.xml.gz": Reply(gzip.compress(sitemap.encode()), content_type="application/gzip"),
        "/": page("/a", f"/a{echo}", "/moved", f"/files/{TOKEN}/b"),
        "/a": Reply(
            f'<link rel=canonical href="/a{echo}"><p>A',
            headers={"Set-Cookie": "sid=SECRET; Path=/"},
        ),
        "/moved": redirect(f"/a{echo}"),
        "/listed": page(),
        f"/files/{TOKEN}/b": page(title="B"),
    }
    site.pages = {path + echo: reply for path, reply in pages.items()}
    config = {"http.custom.query": f"token={TOKEN}", "sitemap.discovery": True} | INSECURE

    done = fluxcrawl("crawl", site.url(), "--out", out, *FAST, *settings(config))

    assert {hit.path for hit in site.hits} >= site.pages.keys() and not site.repeats()
    assert fetched(out) >= {site.url(path) for path in ("/", "/a", "/listed")}
    assert "B" in {row["title"] for row in export(out).values()}
    assert "SECRET" not in done.stderr
    for file in filter(lambda path: path.is_file(), out.rglob("*")):
        stored = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        assert b"SECRET" not in stored, file
    archive = b"".join(gzip.decompress(file.read_bytes()) for file in out.glob("warc/*.gz"))
    assert b"Set-Cookie: sid=redacted; Path=/" in archive


def test_seeds_on_several_sites_are_refused_before_any_request(web, out, tmp_path):
    seeds = tmp_path / "seeds.txt"
    seeds.write_text(f"{web.site().url()}\n{web.site().url()}\n")
    config = settings({"http.custom.headers": "X-Api-Key=k"})

    done = fluxcrawl("crawl", "--seeds", seeds, "--out", out, *config, expect=2)

    assert "http.credentials.hosts" in done.stderr
    assert web.hits == []
