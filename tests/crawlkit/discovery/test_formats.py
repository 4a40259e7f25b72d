"""Sitemaps and feeds as they are found on the web."""

import gzip
import random

import pytest

from crawlkit.discovery.feeds import FeedParser
from crawlkit.discovery.settings import FeedSettings, SitemapSettings
from crawlkit.discovery.sitemaps import SitemapParser
from crawlkit.discovery.sniffing import ListingKind, sniff
from crawlkit.discovery.unpacking import UnpackedText
from crawlkit.discovery.xml_records import RecordScanner
from crawlkit.records import Page
from tests.crawlkit.discovery.lists import index, urlset

A, B = "http://h/a", "http://h/b?x=1&copy=2"
PLAIN = urlset(A, B.replace("&", "&amp;"))
MARKED = {"issitemap": ["true"]}
NOW = 1_700_000_000  # 2023-11-14


def read(listings, body, metadata=MARKED, url="http://h/dir/map", **page):
    """Each link's details; None if the page is not recognised."""
    page = Page(url, body.encode() if isinstance(body, str) else body, metadata, **page)
    if (kind := listings.recognize(page)) is None:
        return None
    found = listings.links(page, kind, UnpackedText(page.content, listings.limit_bytes), NOW)
    return {
        link: outlinks.details.get(link, {})
        for outlinks in found
        if outlinks
        for link in outlinks.links
    }


def sitemap(body, metadata=MARKED, config=(), **page):
    return read(SitemapParser(SitemapSettings.read(dict(config))), body, metadata, **page)


def feed(body, config=()):
    return read(FeedParser(FeedSettings.read(dict(config))), body, {})


SITEMAPS = {
    "plain": PLAIN,
    "gzip": gzip.compress(PLAIN),
    "gzip members and padding": gzip.compress(PLAIN[:9]) + gzip.compress(PLAIN[9:]) + bytes(50),
    "BOM and blanks": b"\xef\xbb\xbf\r\n  " + PLAIN,
    "UTF-16": PLAIN.decode().encode("utf-16"),
    "UTF-16 without BOM": PLAIN.decode().encode("utf-16-be"),
    "false UTF-16": PLAIN.replace(b"UTF-8", b"UTF-16"),
    "no charset": PLAIN.replace(b"UTF-8", b"zlib"),
    "bare ampersand": urlset(A, B),
    "numeric references": urlset("http://h/&#97;", B.replace("&", "&#x26;")),
    "CDATA": urlset(f"\n <![CDATA[{A}]]>\n", f"<![CDATA[ {B} ]]>"),
    "relative": urlset("../a", "/b?x=1&copy=2"),
    "cut in a URL": urlset(A, B, "http://h/cut-here")[:-30],
    "cut after a URL": urlset(A, B).rpartition(b"</url>")[0],
    "unclosed entries": urlset(A, B).replace(b"</url>", b""),
    "unusable entries": urlset("", A, "http://[", "x" * 200_000, B),
    "two places in an entry": f"<urlset><url><loc>{A}</loc><loc>{B}</loc></url></urlset>",
    "prefix and capitals": f"<s:URLSET><s:URL><s:Loc>{A}</s:Loc></s:URL><s:url><s:loc>{B}</s:loc>",
    "extensions and comments": f"""<?xml-stylesheet href="a.xsl"?><!-- <html> --><urlset>
        <url><image:image><image:loc>/i.png</image:loc></image:image><loc>{A}</loc></url>
        <!-- <url><loc>/gone</loc></url> -->
        <url><xhtml:link title="a>b" href="/de"/><loc>{B}</loc></url></urlset>""",
}


@pytest.mark.parametrize("metadata", [{}, MARKED])
@pytest.mark.parametrize("name", SITEMAPS)
def test_every_spelling_of_a_sitemap_gives_the_same_links(name, metadata):
    assert list(sitemap(SITEMAPS[name], metadata)) == [A, B]


def test_a_declared_charset_is_used():
    body = urlset("/é").decode().replace("UTF-8", "ISO-8859-1").encode("latin-1")
    assert list(sitemap(body)) == ["http://h/%C3%A9"]


def test_where_the_text_is_split_makes_no_difference():
    def records(pieces):
        scanner = RecordScanner({"url"}, {"loc"})
        return [record for piece in pieces for record in scanner.feed(piece)] + list(scanner.end())

    for text in (SITEMAPS["extensions and comments"], SITEMAPS["CDATA"].decode(), PLAIN.decode()):
        assert len(whole := records([text])) == 2
        assert records(text) == whole


def test_junk_may_come_first_only_where_a_sitemap_is_expected():
    body = b"<br /><b>Warning</b>: something in index.php\n" + PLAIN
    assert list(sitemap(body)) == [A, B]
    assert sitemap(body, {}) is None


@pytest.mark.parametrize("metadata", [{}, MARKED])
@pytest.mark.parametrize(
    "body", [b"", b"<!doctype html><p>\nhttp://h/a", b"\x1f\x8bjunk", b"%PDF-1.4", b"<rss>"]
)
def test_other_pages_are_not_sitemaps(body, metadata):
    assert sitemap(body, metadata) is None


def test_sniffing_can_be_switched_off():
    assert sitemap(PLAIN, {"issitemap": ["false"]}) is None
    assert sitemap(PLAIN, {}, {"sitemap.sniffContent": False}) is None
    assert sitemap(PLAIN, MARKED, {"sitemap.sniffContent": False})
    assert feed("<rss>", {"feed.sniffContent": False}) is None


def test_a_text_sitemap_needs_a_mark_or_a_telling_name():
    text = f"\ufeff{A}\r\n\r\nnot a URL\r  {B}"
    assert list(sitemap(text)) == list(sitemap(gzip.compress(text.encode("utf-16")))) == [A, B]
    assert list(sitemap(text, {}, url="http://h/sitemap.txt")) == [A, B]
    assert list(sitemap(text, truncated="length")) == [A]
    assert sitemap(text, {}) is None


def test_further_columns_of_a_text_sitemap_are_no_part_of_the_url():
    assert list(sitemap(f"{A}\t2024-01-01\n{B}")) == [A, B]


def test_an_index_marks_its_children_and_passes_on_whose_they_are():
    on_behalf = MARKED | {"scope.source": ["http://h/docs/"]}
    assert sitemap(index(A), on_behalf) == {A: on_behalf}
    assert sitemap(index(A), {}) == {A: MARKED | {"scope.source": ["http://h/dir/map"]}}


def test_entities_are_neither_expanded_nor_fetched(tmp_path):
    (secret := tmp_path / "secret").write_text("secret")
    dtd = f'<!DOCTYPE urlset [<!ENTITY big "lol"><!ENTITY file SYSTEM "{secret.as_uri()}">]>'
    body = f"{dtd}<urlset><url><loc>/&big;&file;</loc></url></urlset>"
    assert list(sitemap(body, {})) == ["http://h/&big;&file;"]


def test_unpacking_stops_at_the_limit():
    bomb = gzip.compress(urlset(A)[:-9]) + gzip.compress(b" " * 10**7) * 1000 + gzip.compress(PLAIN)
    text = UnpackedText(bomb, 10**6)
    assert sum(map(len, text)) == 10**6
    assert text.cut
    assert list(sitemap(bomb, config={"sitemap.content.limit": 10**6})) == [A]


@pytest.mark.parametrize("junk", ["<", "<a '", '<a "', "<![CDATA[", "<!--", "&a", "<url>", "a"])
def test_a_megabyte_of_junk_is_got_through(junk):
    assert list(sitemap(urlset(A) + b"<url><loc>" + junk.encode() * (10**6 // 9))) == [A]


def test_damage_anywhere_raises_nothing():
    chance, read_some = random.Random(1), 0
    bodies = [body if isinstance(body, bytes) else body.encode() for body in SITEMAPS.values()]
    for body in [body for body in bodies if len(body) < 1000] * 30:
        damaged = bytearray(body)
        for _ in range(4):
            damaged[chance.randrange(len(body))] = chance.choice(b"<>/&\"'\0\xff:!")
        read_some += bool(sitemap(bytes(damaged)))
    assert read_some > 100


def test_old_entries_and_those_elsewhere_can_be_skipped():
    dates = {"old": "2023-11-01", "new": "2023-11-14T20:00:00Z", "../odd": "yesterday"}
    entries = (
        f"<url><loc>{url}</loc><lastmod>{date}</lastmod></url>" for url, date in dates.items()
    )
    body = "<urlset>" + "".join(entries)
    assert sitemap(body, config={"sitemap.filter.hours.since.modified": 24}) == {
        "http://h/dir/new": {"sitemap.lastmodified": [dates["new"]]},
        "http://h/odd": {"sitemap.lastmodified": ["yesterday"]},
    }
    strict = sitemap(body, config={"sitemap.strict": True})
    assert list(strict) == ["http://h/dir/old", "http://h/dir/new"]


FEEDS = {
    "RSS 0.91": f"""<!DOCTYPE rss PUBLIC "-//Netscape Communications//DTD RSS 0.91//EN" "x.dtd">
        <rss version="0.91"><channel><link>/home</link><image><link>/logo</link></image>
        <item><description>a<br>b <link>/no</link></description><link>{A}</link></item>
        <item><link>{B}</link></item></channel></rss>""",
    "RSS 1.0": f"""<rdf:RDF xmlns="http://purl.org/rss/1.0/"><channel><link>/home</link>
        <items><rdf:Seq><rdf:li resource="/no"/></rdf:Seq></items></channel>
        <item rdf:about="/no"><link>{A}</link></item><item rdf:about="{B}"></item></rdf:RDF>""",
    "RSS 2.0": f"""<rss><channel><item><guid>{A}</guid><enclosure url="/a.mp3"/></item>
        <item><guid isPermaLink="false">http://h/no</guid></item>
        <item><content:encoded><![CDATA[{"<item><link>/no</link>" * 9000}]]></content:encoded>
        <link><![CDATA[{B}]]></link></item>""",
    "Atom": """<feed xml:base="http://h/x/y/"><link href="/home"/><entry xml:base="../">
        <source><link href="/no"/></source><link rel="edit" href="/no"/><link href="../a"/></entry>
        <entry><link rel='alternate' href='/b?x=1&amp;copy=2'></link></entry></feed>""",
}


@pytest.mark.parametrize("name", FEEDS)
def test_every_kind_of_feed_gives_the_same_links(name):
    assert list(feed(FEEDS[name])) == [A, B]


def test_other_rdf_is_no_feed():
    assert feed('<rdf:RDF xmlns:foaf="http://xmlns.com/foaf/0.1/"><foaf:Person/>') is None


def test_a_feed_describes_its_links_and_old_ones_can_be_skipped():
    date = "Tue, 14 Nov 2023 20:00:00 GMT"
    body = f"""<rss><item><link>/old</link><pubDate>Wed, 01 Nov 2023 20:00:00 GMT</pubDate></item>
        <item><title>Caf&eacute; & bar</title><link>{A}</link><pubDate>{date}</pubDate>
        <description>{"x" * 600}</description></item></rss>"""
    assert feed(body, {"feed.filter.hours.since.published": 24}) == {
        A: {
            "feed.title": ["Café & bar"],
            "feed.publisheddate": [date],
            "feed.description": ["x" * 500],
        }
    }


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_text_sitemap_in_utf_16_needs_no_byte_order_mark(encoding):
    assert sniff("http://a.test/\n".encode(encoding), 4096) is ListingKind.TEXT
