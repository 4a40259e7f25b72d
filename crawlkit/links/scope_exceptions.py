"""The links that are followed although they leave their page's scope. All URLs are normal."""

import sys
from collections.abc import Callable

from crawlkit import metadata as keys
from crawlkit.discovery.seed_lists import is_seed_list
from crawlkit.links.scope import ScopeSettings, prefix_of
from crawlkit.links.traps.guard import TrapStore
from crawlkit.metadata import FrontierLocation, Metadata, is_sitemap
from crawlkit.records import Outlinks
from crawlkit.urls import directories_above, host_of, normalize


class ScopeExceptions:
    """Lets through seed lists, sitemap entries under another seed's prefix, and the fringe.

    The fringe is the pages just outside the scope, which are fetched without following their links.
    """

    def __init__(
        self,
        settings: ScopeSettings,
        store: TrapStore | None,
        is_seed_host: Callable[[str], bool] | None,
    ) -> None:
        by_prefix = settings.chosen == "prefix"
        self._fringe = settings.fringe
        # It keeps the seeds' directories, as the members of a budget without a limit.
        self._store = store if by_prefix else None
        self._is_seed_host = None if by_prefix else is_seed_host

    def note_page(self, url: str, metadata: Metadata) -> bool:
        """Remember the directory of a seed, or of where it redirected, as open to sitemap entries.

        Returns whether a sitemap that was read earlier may have missed that directory.
        """
        if not self._store or keys.SCOPE_PREFIX in metadata or is_sitemap(metadata):
            return False
        if not (normal := normalize(url)):
            return False
        budget, prefix = _seeds(metadata), [prefix_of(normal, metadata)]
        is_known = self._store.admit(budget, prefix, 0, whole=True)
        self._store.admit(budget, prefix, sys.maxsize, whole=True)
        # A kill may have come between noting a redirect's target and telling the sitemaps.
        return not is_known or keys.REDIRECTS in metadata

    def granted(self, page: Outlinks, link: str, metadata: Metadata) -> Metadata | None:
        """Return the metadata to follow an out-of-scope link with, or None to drop it."""
        if is_seed_list(metadata):
            return metadata  # A list may have moved anywhere.
        if is_sitemap(metadata):
            return None
        # A sitemap is read once, on behalf of one seed, and must serve the others too.
        if self._store and is_sitemap(page.metadata):
            above = [directory.partition("://")[2] for directory in directories_above(f"{link}_")]
            if known := self._store.admit(_seeds(page.metadata), above, 0, whole=True):
                return metadata | {keys.SCOPE_PREFIX: [min(known, key=len)]}
        if not self._fringe:
            return None
        # The fringe puts a 0 before the seed's own limit, which a redirect may bring back.
        limit = metadata.get(keys.MAX_DEPTH, [])
        limit = limit[1:] if limit[:1] == ["0"] and keys.number(metadata, keys.DEPTH) else limit
        others = {key: values for key, values in metadata.items() if key != keys.MAX_DEPTH}
        if not self._is_ours(host_of(link)):
            limit = ["0", *limit]
        return others | {keys.MAX_DEPTH: limit} if limit else others

    def _is_ours(self, host: str) -> bool:
        """Whether a host has seeds, and so must not be treated as fringe.

        A URL is fetched only once, so a seed's page that was fetched as fringe would lose its
        links.
        """
        known = self._is_seed_host
        return bool(known and (known(host) or known(host.removeprefix("www."))))


def _seeds(metadata: Metadata) -> str:
    location = FrontierLocation.of(metadata)
    return f"{location.crawl_id if location else ''} seeds"
