"""Tells sitemaps and feeds from other pages by their first bytes. Every page comes this way."""

import enum
import re

from crawlkit.byte_order_marks import UTF_16_MARKS
from crawlkit.discovery.unpacking import GZIP_MAGIC, UnpackedText


class ListingKind(enum.Enum):
    SITEMAP = enum.auto()
    TEXT = enum.auto()
    """One URL on each line."""
    FEED = enum.auto()


_ROOTS = {
    b"urlset": ListingKind.SITEMAP,
    b"sitemapindex": ListingKind.SITEMAP,
    b"rss": ListingKind.FEED,
    b"feed": ListingKind.FEED,
    b"rdf": ListingKind.FEED,
}
_START = re.compile(
    rb"""(?: \s+ | \xef\xbb\xbf | <\?[^>]*> | <!--.*?--> | <!doctype[^>\[]*(?:\[.*?\]\s*)?> )*+
         (?: <(?:[\w.-]+:)?([\w.-]+) | https?:// )""",
    re.DOTALL | re.IGNORECASE | re.VERBOSE,
)
_LATE_ROOT = re.compile(rb"<(urlset|sitemapindex|rss|feed)[\s>]")
_LATE_URL = re.compile(rb"^https?://", re.MULTILINE)
_RSS_IN_RDF = re.compile(rb"purl\.org/rss/1\.0|netscape\.com/rdf|<channel[\s>]")
_PACKED = (GZIP_MAGIC, *UTF_16_MARKS)
_USUAL_HTML = (b"<!DOCTYPE html", b"<!doctype html", b"<html")
_EXTENDED_SNIFF_BYTES = 65536


def sniff(content: bytes, window: int, *, expected: bool = False) -> ListingKind | None:
    """Return the kind of listing that `content` is, or None for any other page.

    If a listing is `expected`, it may start with junk, such as a PHP warning.
    """
    if expected:
        window = max(window, _EXTENDED_SNIFF_BYTES)
    elif content.startswith(_USUAL_HTML):
        return None
    if content.startswith(_PACKED) or 0 in content[:2]:  # UTF-16 without its mark has a zero.
        content = "".join(UnpackedText(content[: 2 * window + 1024], window)).encode()
    start = _START.match(content, 0, window)
    if start and not start[1]:
        return ListingKind.TEXT
    root = start[1].lower() if start else b""
    if root == b"rdf" and not _RSS_IN_RDF.search(content, 0, window):
        return None
    if root in _ROOTS or not expected:
        return _ROOTS.get(root)
    if late := _LATE_ROOT.search(content, 0, window):
        return _ROOTS[late[1]]
    return ListingKind.TEXT if not root and _LATE_URL.search(content, 0, window) else None
