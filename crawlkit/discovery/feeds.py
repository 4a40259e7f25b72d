"""Feeds: RSS 0.9x, 1.0 and 2.0, and Atom (RFC 4287)."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from crawlkit import metadata as keys
from crawlkit.discovery.listings import ListedUrl, ListingParser
from crawlkit.discovery.settings import FeedSettings
from crawlkit.discovery.sniffing import ListingKind
from crawlkit.discovery.unpacking import UnpackedText
from crawlkit.records import Page
from crawlkit.urls import parse, resolve

if TYPE_CHECKING:
    from crawlkit.discovery.xml_records import XmlElement, XmlRecord

MAX_DETAIL = 500
"""Characters of a title or description. They are stored with every link."""

_DATES = ("pubdate", "published", "issued", "dc:date", "updated", "modified")
_FIELDS = frozenset({"link", "atom:link", "guid", "id", "title", "description", "summary", *_DATES})
_WEB = ("http://", "https://")


class FeedParser(ListingParser):
    """Reads the links of an RSS or Atom feed, each with its title, date and description."""

    name, mark, kinds = "feed", keys.IS_FEED, (ListingKind.FEED,)
    limit_bytes = 50 << 20

    def __init__(self, settings: FeedSettings) -> None:
        self._sniff, self._max_age_h = settings.sniff, settings.max_age_h

    def _entries(
        self, page: Page, kind: ListingKind, text: UnpackedText
    ) -> Iterator[ListedUrl | None]:
        from crawlkit.discovery.xml_records import RecordScanner  # Most crawls meet no feed.

        scanner = RecordScanner({"item", "entry"}, _FIELDS)
        for record in scanner.read(text):
            if record is None:
                yield None
            elif reference := _link_of(record):
                date = record.text(*_DATES)
                said = {
                    "feed.title": record.text("title"),
                    "feed.publisheddate": date,
                    "feed.description": record.text("description", "summary"),
                }
                details = {key: [value[:MAX_DETAIL]] for key, value in said.items() if value}
                yield ListedUrl(
                    _rebased(reference, page.url, scanner.root, record.element), details, date
                )


def _link_of(record: "XmlRecord") -> str:
    if link := record.text("link"):
        return link
    for field in record.fields:
        if field.name.endswith("link"):
            attributes = field.attributes
            if attributes.get("rel", "alternate") == "alternate" and attributes.get("href"):
                return attributes["href"]
    for field in record.fields:
        is_name = field.name in ("guid", "id") and field.text.startswith(_WEB)
        if is_name and field.attributes.get("ispermalink", "").lower() != "false":
            return field.text
    return record.element.attributes.get("rdf:about", "")


def _rebased(reference: str, url: str, *around: "XmlElement | None") -> str:
    """Applies the `xml:base` of the elements around a link."""
    bases = [
        element.attributes.get("xml:base", "")
        for element in around
        if element and "xml:base" in element.markup
    ]
    if not bases:
        return reference
    for step in (*bases, reference):
        base = parse(url)
        url = (base and resolve(base, step)) or ""
    return url
