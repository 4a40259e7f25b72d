"""Emits the sitemaps that robots.txt names as links of a page from the same origin.

They thus belong to that page's tuple tree, and the page is done only once they are in the frontier.
If the page is replayed, it emits them again. Nothing is stored: after a restart the first page of
each origin repeats them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from crawlkit import metadata as keys
from crawlkit.discovery.seed_lists import is_seed_list
from crawlkit.discovery.settings import SitemapSettings
from crawlkit.metadata import FrontierLocation, Metadata, first, number
from crawlkit.records import Outlinks, Page, Status, StatusUpdate
from crawlkit.urls import origin_of, parse, resolve
from topology.lru import LruCache

FOUND_SITEMAP = "foundsitemap"
MAX_ORIGINS = 10_000


class _Carrier(NamedTuple):
    """The page whose tuple tree last carried an origin's sitemaps."""

    url: str
    depth: int
    sitemaps_hash: int


class RobotsSitemaps:
    """Remembers which page emitted each origin's sitemaps, so that the others need not."""

    def __init__(self, settings: SitemapSettings) -> None:
        # A user's function chooses all links itself.
        is_wanted = settings.discovery and not settings.callbacks.entry
        self._by_default = "true" if is_wanted else "false"
        self._carriers = LruCache[tuple[str, str], _Carrier](MAX_ORIGINS)

    def wanted(self, metadata: Metadata) -> bool:
        asked = first(metadata, "sitemap.discovery", self._by_default).lower() == "true"
        # The host of a list, or of a requisite, is not to be crawled.
        return asked and not is_seed_list(metadata) and keys.REQUISITE not in metadata

    def links(self, target: str, sitemaps: tuple[str, ...], outcome: Any) -> Sequence[Outlinks]:
        """What to emit beside the `outcome` of a request for the normalised URL `target`."""
        # Entries are judged by the page that they are read for. One that redirects to `www.`
        # would put them all out of scope, and so would a sitemap on another host.
        if not _is_settled(outcome) or keys.SCOPE_SOURCE in outcome.metadata:
            return ()
        location = FrontierLocation.of(outcome.metadata)
        name = origin_of(target), location.crawl_id if location else ""
        carrier = _Carrier(target, number(outcome.metadata, keys.DEPTH), hash(sitemaps))
        known = self._carriers.get(name)
        # A deeper page may have lost them to the depth limit.
        covered = (
            known and known.sitemaps_hash == carrier.sitemaps_hash and known.depth <= carrier.depth
        )
        if known and covered and known.url != target:
            return ()
        self._carriers.put(name, carrier)
        robots = parse(f"{name[0]}/robots.txt")
        links = {
            link: None
            for sitemap in sitemaps
            if sitemap and robots and (link := resolve(robots, sitemap))
        }
        details = {link: {keys.IS_SITEMAP: ["true"], keys.SCOPE_SOURCE: [target]} for link in links}
        return [Outlinks(target, outcome.metadata, list(links), details=details)] if links else ()


def _is_settled(outcome: Any) -> bool:
    if isinstance(outcome, StatusUpdate):
        return outcome.status in (Status.FETCHED, Status.ERROR)
    return isinstance(outcome, Page)
