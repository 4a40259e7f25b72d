"""Looks for `/sitemap.xml` on a seed's host whose robots.txt names no sitemap.

The request is made before the seed's, as that for robots.txt is. It never enters the frontier, so
an absent sitemap leaves no status and uses up no limit. One that exists is treated as if robots.txt
had named it. This module does no I/O.
"""

import logging
from typing import NamedTuple

from crawlkit import metadata as keys
from crawlkit.discovery.robots_sitemaps import MAX_ORIGINS
from crawlkit.discovery.settings import SitemapSettings
from crawlkit.discovery.sniffing import ListingKind, sniff
from crawlkit.metadata import Metadata, first, number
from crawlkit.protocols.http.response import FetchError, redirect_target
from crawlkit.records import Page
from crawlkit.robots.rules import Rules
from crawlkit.urls import origin_of
from topology.lru import LruCache, SizedLruCache

log = logging.getLogger(__name__)

MAX_REDIRECTS, MAX_KEPT_BYTES = 3, 64 << 20
# These say nothing about the file. Many sites answer 500 for any unknown path.
_BUSY_CODES = (429, 502, 503, 504)


class Guess(NamedTuple):
    """How far the search on one origin has come."""

    to_request: str = ""
    found: tuple[str, ...] = ()
    redirects: int = 0
    is_retry: bool = False


class UsualSitemaps:
    """Remembers which origins have a sitemap at the usual place."""

    def __init__(self, settings: SitemapSettings, max_depth: int) -> None:
        self._settings, self._max_depth = settings, max_depth
        self._guesses = LruCache[str, Guess](MAX_ORIGINS)
        self._responses = SizedLruCache[str, Page](MAX_KEPT_BYTES)

    def guess_for(self, url: str, metadata: Metadata, rules: Rules) -> Guess:
        """Empty unless the normalised `url` is a seed whose links are followed."""
        if not (self._settings.guess and first(metadata, keys.DEPTH) == "0"):
            return Guess()
        is_sitemap = keys.is_sitemap(metadata) or _names_a_sitemap(url)
        has_links = number(metadata, keys.MAX_DEPTH, self._max_depth) != 0
        if is_sitemap or not (has_links and url.startswith("http") and rules.allows(url)):
            return Guess()
        origin = origin_of(url)
        guess = self._guesses.get(origin) or Guess(f"{origin}/sitemap.xml")
        return guess if guess.found or (guess.to_request and rules.allows(guess[0])) else Guess()

    def learn(self, url: str, result: Page | FetchError) -> None:
        origin, guess = origin_of(url), Guess()
        _, _, redirects, is_retry = self._guesses.get(origin) or guess
        if isinstance(result, Page) and result.http_status in _BUSY_CODES:
            if is_retry:
                advice = "If that sitemap exists, give it as a seed."
                log.warning("%s: HTTP %d, twice. %s", url, result.http_status, advice)
            else:
                guess = Guess(url, (), redirects, is_retry=True)
        elif isinstance(result, Page) and (target := redirect_target(result.replace(url=url))):
            # Many sites send every unknown path to their front page or to a login.
            if origin_of(target) == origin and _names_a_sitemap(target):
                guess = Guess(target, (), redirects + 1) if redirects < MAX_REDIRECTS else guess
        elif isinstance(result, Page) and result.http_status == 200:
            kind = sniff(result.content, self._settings.window, expected=True)
            if kind in (ListingKind.SITEMAP, ListingKind.TEXT):
                guess = Guess(found=(url,))
                if result.truncated in ("", "length"):
                    self._responses.put(
                        url, result, len(result.content) + len(result.gzipped) + 4096
                    )
        self._guesses.put(origin, guess)

    def take_response(self, url: str) -> Page | None:
        """The response by which a sitemap was found, so that it need not be requested again."""
        return self._responses.pop(url) if self._responses else None


def _names_a_sitemap(url: str) -> bool:
    return "sitemap" in url[len(origin_of(url)) :].partition("?")[0].lower()
