"""Decides which of a page's links a crawl follows, as which URLs, and what they carry."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from crawlkit import metadata as keys
from crawlkit.filters.conditions import URL_TESTS, Filter, Link
from crawlkit.identity import unstamped
from crawlkit.links.canonical import Canonicalizer, CanonicalSettings
from crawlkit.metadata import Metadata, MetadataSettings, first, make_transfer, number
from crawlkit.records import Outlinks
from crawlkit.scope import Scope, ScopeSettings
from crawlkit.urls import normalize
from topology.settings import Problem, Settings, SettingsError, group, setting

# These describe one document. Its links do not inherit them, but its new address does.
_OWN_KEYS = (keys.PRIORITY, keys.IS_SITEMAP, keys.IS_FEED, keys.SCOPE_SOURCE, keys.REDIRECT_COOKIE)


class LinkSettings(Settings):
    filters: Any = setting(
        "filters.links",
        None,
        "What a link must satisfy to be followed: `domains`, `prefix`, `pattern`, `depth` and "
        "`metadata`, joined by `and`, `or` and `not`.",
    )
    canonical: CanonicalSettings = group(CanonicalSettings)
    scope: ScopeSettings = group(ScopeSettings)
    metadata: MetadataSettings = group(MetadataSettings)


class Verdict(NamedTuple):
    link: str
    url: str = ""
    """What the link is followed as; empty if it is dropped."""
    dropped_by: str = ""
    metadata: Metadata = {}


class LinkPolicy:
    def __init__(
        self, settings: LinkSettings, folders: Sequence[Path], load_class: Callable[[str], type]
    ) -> None:
        """Raises `SettingsError` for a bad filter, file or class."""
        self._settings = settings
        self.canonicalizer = Canonicalizer(settings.canonical)
        self._scope = Scope(settings.scope)
        try:
            key = "filters.links"
            self._filter = Filter(settings.filters, URL_TESTS, folders)
            key = "metadata.transfer.class"
            self.transfer = make_transfer(settings.metadata, load_class)
        except Exception as error:
            raise SettingsError([Problem(f"{key}: {error}", key=key)]) from None

    def verdicts(
        self, page: Outlinks, unseen: Callable[[list[str]], list[str]] = list
    ) -> list[Verdict]:
        """One for each link that `unseen` lets through: by default, all. Nothing is counted."""
        # Nearly all links are repeats, so they go before anything else is spent on them.
        links = unseen(page.links)
        source = links and normalize(page.url)
        return list(self._judged(page, source, links)) if source else []

    def _judged(self, page: Outlinks, source: str, links: Iterable[str]) -> Iterator[Verdict]:
        out_of_scope = self._scope.judge(source, page.metadata, page.redirect)
        inherited = self._inherited(page, source)
        for link in links:
            url = self.canonicalizer.canonical(link)
            if url is None:
                yield Verdict(link, dropped_by="unusable")
                continue
            metadata = inherited | page.details[link] if link in page.details else inherited
            is_sitemap = first(metadata, keys.IS_SITEMAP).lower() == "true"
            refusal = out_of_scope(url, is_sitemap)
            if self._filter and not (refusal or is_sitemap):
                clause = self._filter.refusal(Link(url, page.metadata | metadata))
                refusal = clause and f"filters.links: {clause}"
            yield Verdict(link, dropped_by=refusal) if refusal else Verdict(link, url, "", metadata)

    def _inherited(self, page: Outlinks, source: str) -> Metadata:
        metadata = unstamped(self.transfer.for_links(source, page.metadata))
        metadata |= self._scope.inherited(source, page.metadata, page.redirect)
        if not page.redirect:
            return {key: values for key, values in metadata.items() if key not in _OWN_KEYS}
        metadata[keys.DEPTH] = [str(number(page.metadata, keys.DEPTH))]  # It is the same page.
        metadata[keys.REDIRECTS] = [*page.metadata.get(keys.REDIRECTS, ()), source]
        return metadata | {key: page.metadata[key] for key in _OWN_KEYS if key in page.metadata}
