"""What sitemaps and feeds have in common: they list URLs, some with a date."""

import contextlib
import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from crawlkit import metadata as keys
from crawlkit.discovery.sniffing import ListingKind, sniff
from crawlkit.discovery.unpacking import MAX_TEXT, UnpackedText
from crawlkit.links.scope import DROPPED
from crawlkit.metadata import Metadata, first
from crawlkit.records import Outlinks, Page
from crawlkit.urls import parse, resolve

LINKS_PER_TUPLE = 1000
_PADDING = " \t\ufeff"


class ListedUrl(NamedTuple):
    """One entry of a sitemap or feed, with the URL as it is written there."""

    reference: str
    details: Metadata = {}
    date: str = ""


class ListingParser:
    """The base of the sitemap and feed parsers. It does no I/O, and is told the time."""

    name: str
    mark: str
    """The metadata key that says whether a URL is one of these."""
    kinds: tuple[ListingKind, ...]
    limit_bytes: int
    _sniff: bool
    _window: int = 4096
    _max_age_h: float

    def recognize(self, page: Page) -> ListingKind | None:
        marked = first(page.metadata, self.mark).lower()
        if marked == "false" or not (marked or self._sniff or keys.IS_SITEMAP in page.metadata):
            return None
        kind = sniff(page.content, self._window, expected=bool(marked))
        if kind is ListingKind.TEXT and not marked and "sitemap" not in page.url.lower():
            return None  # Any text may start with a URL.
        return kind if kind in self.kinds else None

    def links(
        self, page: Page, kind: ListingKind, text: UnpackedText, now: float
    ) -> Iterator[Outlinks | None]:
        """Yields None between pieces of the text, so that the caller can do other work."""
        base = parse(page.url)
        oldest = now - self._max_age_h * 3600 if self._max_age_h >= 0 else None
        found: dict[str, Metadata] = {}
        for entry in self._entries(page, kind, text):
            if entry is None:
                yield None
            elif oldest is not None and _moment(entry.date) < oldest:
                DROPPED.inc("too old")
            elif not (
                base
                and 0 < len(entry.reference) < MAX_TEXT
                and (link := resolve(base, entry.reference))
            ):
                DROPPED.inc("unusable")
            elif self._may_list(page, link):
                found[link] = entry.details
                if len(found) == LINKS_PER_TUPLE:
                    yield _outlinks(page, found)
                    found = {}
        if found:
            yield _outlinks(page, found)

    def _entries(
        self, page: Page, kind: ListingKind, text: UnpackedText
    ) -> Iterator[ListedUrl | None]:
        raise NotImplementedError

    def _may_list(self, page: Page, link: str) -> bool:
        return True


def lines_of(page: Page, text: UnpackedText) -> Iterator[str | None]:
    """Trimmed lines, and None between pieces of the text."""
    unfinished = ""
    for piece in text:
        *lines, unfinished = (unfinished[:MAX_TEXT] + piece).replace("\r", "\n").split("\n")
        yield from (line.strip(_PADDING) for line in lines)
        yield None
    if not (page.truncated or text.cut):  # Half a URL is another URL.
        yield unfinished.strip(_PADDING)


def _outlinks(page: Page, found: dict[str, Metadata]) -> Outlinks:
    details = {link: own for link, own in found.items() if own}
    return Outlinks(page.url, page.metadata, list(found), details=details)


def _moment(date: str) -> float:
    """ISO 8601 or RFC 822. An entry without a readable date is never too old."""
    from email.utils import parsedate_to_datetime

    for read in (datetime.fromisoformat, parsedate_to_datetime):
        with contextlib.suppress(ValueError, OverflowError):
            moment = read(date)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return math.inf
