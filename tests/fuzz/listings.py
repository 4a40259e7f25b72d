"""What sites say of themselves: sitemaps, feeds and robots.txt."""

import gzip

from crawlkit.discovery.feeds import FeedParser
from crawlkit.discovery.settings import FeedSettings, SitemapSettings
from crawlkit.discovery.sitemaps import SitemapParser
from crawlkit.discovery.unpacking import MAX_TEXT, UnpackedText
from crawlkit.discovery.xml_records import RecordScanner
from crawlkit.records import Page
from crawlkit.robots.rules import Rules
from crawlkit.urls import normalize
from tests.fuzz import target

READERS = SitemapParser(SitemapSettings(max_age_h=1)), FeedParser(FeedSettings(max_age_h=1))
LIMIT = 100_000


def _links(reader, content):
    page = Page("http://a.test/d/list", content, metadata={reader.mark: ["true"]})
    kind = reader.recognize(page)
    found = reader.links(page, kind, UnpackedText(content, LIMIT), 1e9) if kind else ()
    return [link for outlinks in found if outlinks for link in outlinks.links]


def _records(pieces):
    scanner = RecordScanner({"url", "item"}, {"loc", "link"})
    return [record for piece in pieces for record in scanner.feed(piece)] + list(scanner.end())


@target(
    b'<?xml version="1.0" encoding="cp1252"?><urlset><url><loc>/a?b&amp;c=&#233;</loc>'
    b"<lastmod>2024-01-02T03:04:05+01:00</lastmod></url><!-- x --><url><loc><![CDATA[/b]]></loc>",
    b"<s:sitemapindex xmlns:s='x'><s:sitemap><s:loc>http://b.test/s.gz</s:loc></s:sitemap>",
    b"<rss><item><link>/a</link><pubDate>Tue, 02 Jan 2024 03:04:05 +0100</pubDate></item></rss>",
    b'<feed xml:base="/x/"><entry><link rel="alternate" href="y"/><id>http://c.test/</id></entry>',
    b"http://a.test/1\r\n/2\tx\n",
    "<urlset><url><loc>/\u00e9</loc></url>".encode("utf-16"),
    gzip.compress(b"<urlset><url><loc>/z</loc></url></urlset>", mtime=0),
)
def sitemap_or_feed(data):
    text = "".join(UnpackedText(data, LIMIT))
    assert len(text) <= LIMIT
    for reader in READERS:
        links = _links(reader, data)
        assert all(normalize(link) == link for link in links)
        if not data.startswith(b"\x1f\x8b"):
            assert _links(reader, gzip.compress(data, 1)) == links
    if len(text) < MAX_TEXT:  # Where the pieces end makes no difference.
        size = 3 + len(data) % 29
        pieces = [text[at : at + size] for at in range(0, len(text), size)]
        assert _records(pieces) == _records([text])


def _verdicts(body):
    rules = Rules(body, "bot", ["other"])
    paths = "", "a", "a/b?c=1", "%C3%A9", "x.pdf"
    return [rules.allows(f"http://a.test/{path}") for path in paths], rules.crawl_delay_s


@target(
    b"User-agent: *\nDisallow: /a\nAllow: /a/b$\nCrawl-delay: 2.5\nSitemap: /s.xml\n",
    b"user agent: Bot/1.0 # us\r\nuser-agent: x\r\ndisallow /*.pdf$\r\nDisallow: /\xc3\xa9\r",
    b"User-agent: other\nRequest-rate: 1/5s 0100-0200\nVisit-time: 0100-0200\nHost: a\nDisallow:",
)
def robots_txt(data):
    allowed, delay = _verdicts(data)
    assert delay is None or 0 <= delay < float("inf")
    if not data.startswith((b"\xff\xfe", b"\xfe\xff")):
        assert _verdicts(data.replace(b"\n", b"\r\n")) == (allowed, delay)
        stranger = b"\nDisallow:\nUser-agent: stranger\nDisallow: /\nCrawl-delay: 99\n"
        assert _verdicts(data + stranger) == (allowed, delay)
