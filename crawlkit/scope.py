"""Which links a crawl follows."""

import functools
from collections.abc import Callable
from typing import Literal

from crawlkit import metadata as keys
from crawlkit.metadata import Metadata, first, number
from crawlkit.protocols.schemes import SchemeSettings
from crawlkit.urls import domain_of, host_of, origin_of
from topology.metrics import Counter
from topology.settings import Settings, group, setting

DROPPED = Counter("fluxcrawl_links_dropped_total", "Links not followed, by filter.", "filter")


class ScopeSettings(Settings):
    scope: Literal["host", "domain", "prefix", "any"] = setting(
        "crawl.scope",
        "host",
        "Follow links on the linking page's host, in its registered domain, under the seed's "
        "directory, or anywhere.",
    )
    max_depth: int = setting(
        "crawl.max.depth",
        -1,
        "Links from a seed; 0 fetches only seeds, -1 has no limit. A seed's `max.depth` wins.",
        minimum=-1,
    )
    max_length: int = setting(
        "crawl.max.url.length", 2048, "Longer links are dropped.", minimum=16, maximum=65536
    )
    schemes: SchemeSettings = group(SchemeSettings)


class Scope:
    def __init__(self, settings: ScopeSettings) -> None:
        self._settings = settings
        self._openings = functools.lru_cache(maxsize=64)(self._openings_from)

    def keep(self, source: str, metadata: Metadata, links: list[str], redirect: bool) -> list[str]:
        """The links to follow from the normalised URL `source`. The others are counted."""
        settings = self._settings
        max_depth = number(metadata, keys.MAX_DEPTH, settings.max_depth)
        if not redirect and 0 <= max_depth <= number(metadata, keys.DEPTH):
            return counted("depth", links, [])
        openings = self._openings(source.partition(":")[0])
        links = counted("scheme", links, [it for it in links if it.startswith(openings)])
        links = counted("scope", links, list(filter(self._test(source, metadata, redirect), links)))
        return counted("length", links, [it for it in links if len(it) <= settings.max_length])

    def inherited(self, source: str, metadata: Metadata, redirect: bool) -> Metadata:
        """What the scope needs the links of `source` to carry."""
        carried: Metadata = {}
        if redirect:  # It is the same page under another name, so no deeper.
            carried[keys.DEPTH] = [str(number(metadata, keys.DEPTH))]
            carried[keys.REDIRECTS] = [*metadata.get(keys.REDIRECTS, ()), source]
        if self._settings.scope == "prefix" and not _is_seed_redirect(metadata, redirect):
            carried[keys.SCOPE_PREFIX] = [_prefix(source, metadata)]
        return carried

    def _openings_from(self, scheme: str) -> tuple[str, ...]:
        """What the links on a page of this scheme may start with."""
        return tuple(f"{it}:" for it in self._settings.schemes.followed_from(scheme))

    def _test(self, source: str, metadata: Metadata, redirect: bool) -> Callable[[str], bool]:
        scope, host, here = self._settings.scope, host_of(source), origin_of(source) + "/"
        if scope == "any":
            return lambda _: True
        # Where a seed redirects within its own site is where its owner wants a crawl to start.
        if scope == "domain" or _is_seed_redirect(metadata, redirect):
            return lambda link: link.startswith(here) or _same_site(host_of(link), host)
        if scope == "prefix":
            prefix = _prefix(source, metadata)
            return lambda link: link.partition("://")[2].startswith(prefix)
        return lambda link: link.startswith(here) or host_of(link) == host


def _is_seed_redirect(metadata: Metadata, redirect: bool) -> bool:
    return redirect and number(metadata, keys.DEPTH) == 0


def _same_site(one: str, other: str) -> bool:
    return one == other or domain_of(one) == domain_of(other)


def _prefix(source: str, metadata: Metadata) -> str:
    """Without the scheme, so that a move to https stays in scope."""
    path = source.partition("://")[2].partition("?")[0]
    return first(metadata, keys.SCOPE_PREFIX) or path[: path.rindex("/") + 1]


def counted(name: str, links: list[str], kept: list[str]) -> list[str]:
    """Return `kept`, and count the other links as dropped by the filter `name`."""
    if dropped := len(links) - len(kept):
        DROPPED.inc(name, by=dropped)
    return kept
