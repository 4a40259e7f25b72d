"""How far a crawl reaches: schemes, hosts, depth and length."""

import functools
from collections.abc import Callable
from typing import Literal

from crawlkit import metadata as keys
from crawlkit.metadata import Metadata, first, number
from crawlkit.protocols.schemes import SchemeSettings
from crawlkit.urls import host_of, normalize, origin_of, same_site
from topology.metrics import Counter
from topology.settings import Settings, group, setting

DROPPED = Counter("fluxcrawl_links_dropped_total", "Links not followed, by filter.", "filter")

Reach = Literal["host", "domain", "prefix", "any"]


class ScopeSettings(Settings):
    chosen: Reach | None = setting(
        "crawl.scope",
        None,
        "Follow links on the linking page's host, in its registered domain, under the seed's "
        "directory, or anywhere. Unset, it is `host`, unless StormCrawler's HostURLFilter decides.",
    )
    fringe: bool = setting(
        "crawl.scope.fringe",
        False,
        "Also fetch the links that leave the scope, and their redirects, but none of their links.",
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

    @property
    def scope(self) -> Reach:
        return self.chosen or "host"


class Scope:
    """Tests links against the scope settings.

    All URLs are in normal form. A host and its `www.` count as one site.
    """

    def __init__(self, settings: ScopeSettings, *, default: Reach = "host") -> None:
        self._settings = settings
        self._reach = settings.chosen or default
        self._prefixes = functools.lru_cache(maxsize=64)(self._allowed_prefixes_for)

    def judge(
        self, source: str, metadata: Metadata, redirect: bool
    ) -> Callable[[str, bool], str | None]:
        """Return a test for the links on the page `source`.

        The test takes a link and whether it is a sitemap, and returns the rule that drops it, if
        any.
        """
        settings = self._settings
        max_depth = number(metadata, keys.MAX_DEPTH, settings.max_depth)
        if not redirect and 0 <= max_depth <= number(metadata, keys.DEPTH):
            return lambda _link, _is_sitemap: "depth"
        prefixes = self._prefixes(source.partition(":")[0])
        scope_source = _scope_source(source, metadata)
        in_scope = self._test(scope_source, metadata, redirect)

        def refusal(link: str, is_sitemap: bool) -> str | None:
            if not link.startswith(prefixes):
                return "scheme"
            if len(link) > settings.max_length:
                return "length"
            return None if in_scope(link) or (is_sitemap and may_hold_sitemap(link)) else "scope"

        def may_hold_sitemap(link: str) -> bool:
            # robots.txt may name one anywhere, which sitemaps.org calls a cross submit.
            if keys.SCOPE_SOURCE in metadata if redirect else not keys.is_sitemap(metadata):
                return True
            return any(same_site(host_of(link), host_of(url)) for url in (scope_source, source))

        return refusal

    def requisite_refusal(self, source: str, link: str) -> str | None:
        """Only its scheme and its length can rule out a requisite."""
        if not link.startswith(self._prefixes(source.partition(":")[0])):
            return "scheme"
        return "length" if len(link) > self._settings.max_length else None

    def judge_origins(self, source: str, metadata: Metadata) -> Callable[[str], str | None]:
        """Like `judge`, but the test takes an origin's root, and holds for every link to it."""
        refusal = self.judge(source, metadata, redirect=False)
        prefix = prefix_of(source, metadata).removeprefix("www.") if self._reach == "prefix" else ""

        def refusal_of_all(root: str) -> str | None:
            has_prefix = prefix.startswith(root.partition("://")[2].removeprefix("www."))
            return None if has_prefix else refusal(root, False)

        return refusal_of_all

    def inherited(self, source: str, metadata: Metadata, redirect: bool) -> Metadata:
        """What the scope needs the links of `source` to carry."""
        if self._reach != "prefix" or _is_seed_redirect(metadata, redirect):
            return {}
        return {keys.SCOPE_PREFIX: [prefix_of(_scope_source(source, metadata), metadata)]}

    def _allowed_prefixes_for(self, scheme: str) -> tuple[str, ...]:
        """What the links on a page of this scheme may start with."""
        return tuple(f"{followed}:" for followed in self._settings.schemes.followed_from(scheme))

    def _test(self, source: str, metadata: Metadata, redirect: bool) -> Callable[[str], bool]:
        scope, here, www = self._reach, origin_of(source) + "/", "www."
        host = host_of(source).removeprefix(www)
        if scope == "any":
            return lambda _: True
        # Where a seed redirects within its own site is where its owner wants a crawl to start.
        if scope == "domain" or _is_seed_redirect(metadata, redirect):
            return lambda link: link.startswith(here) or same_site(host_of(link), host)
        if scope == "prefix":
            prefix = prefix_of(source, metadata).removeprefix(www)
            return lambda link: link.partition("://")[2].removeprefix(www).startswith(prefix)
        return lambda link: link.startswith(here) or host_of(link).removeprefix(www) == host


def _scope_source(source: str, metadata: Metadata) -> str:
    """The page whose scope applies: a sitemap or feed is read on behalf of another."""
    named = first(metadata, keys.SCOPE_SOURCE)
    return (named and normalize(named)) or source


def _is_seed_redirect(metadata: Metadata, redirect: bool) -> bool:
    return redirect and number(metadata, keys.DEPTH) <= 0 and keys.SCOPE_SOURCE not in metadata


def prefix_of(source: str, metadata: Metadata) -> str:
    """Without the scheme, so that a move to https stays in scope."""
    path = source.partition("://")[2].partition("?")[0]
    return first(metadata, keys.SCOPE_PREFIX) or path[: path.rindex("/") + 1]


def counted(name: str, links: list[str], kept: list[str]) -> list[str]:
    """Return `kept`, and count the other links as dropped by the filter `name`."""
    if dropped := len(links) - len(kept):
        DROPPED.inc(name, by=dropped)
    return kept
