"""How a link is judged: whether a crawl follows it, as which URL, and with what metadata.

`LinkPolicy.decide` takes each link through these steps, and the first refusal drops it:

1. A link that was seen lately is skipped (`seen`).
2. It is rewritten to its canonical form (`canonical`), and by StormCrawler's URL filters.
3. Its depth, scheme, length and host must be in `scope`, or it is one of the `scope_exceptions`.
4. In a crawl that is logged in, it must not be a logout link.
5. Its path must not be too deep or repetitive (`traps`).
6. It must satisfy `filters.links` (`filters`).
7. If it looks like part of an endless series, the series must have budget left (`traps`).

`decide_requisites` applies only the scheme, the length, step 4, `filters.requisites` and a budget.

robots.txt is checked later, by the fetcher.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from crawlkit import metadata as keys
from crawlkit.discovery.seed_lists import IS_SEED_LIST
from crawlkit.links import requisites
from crawlkit.links.canonical import Canonicalizer, CanonicalSettings
from crawlkit.links.filters.conditions import URL_TESTS, FilterClauses, LinkCandidate
from crawlkit.links.requisites import RequisiteFilterSettings, RequisiteSettings
from crawlkit.links.scope import Scope, ScopeSettings
from crawlkit.links.scope_exceptions import ScopeExceptions
from crawlkit.links.seen import seen_key
from crawlkit.links.traps.guard import TrapGuard, TrapRefusal, TrapSettings, TrapStore
from crawlkit.metadata import (
    FrontierLocation,
    Metadata,
    MetadataSettings,
    first,
    make_transfer,
    number,
    without_location,
)
from crawlkit.mistakes import Mistakes
from crawlkit.protocols.http.credentials import CredentialSettings
from crawlkit.protocols.http.sessions import SessionSettings
from crawlkit.records import Outlinks
from crawlkit.urls import address_of, directories_above, mark_of, normalize, origin_of
from topology.settings import Problem, Settings, SettingsError, group, setting

# These describe one document. Its links do not inherit them, but its new address does.
_OWN_KEYS = (*keys.DOCUMENT_KEYS, keys.REDIRECT_COOKIE, IS_SEED_LIST)
_NOT_BY_SITE = (keys.SCOPE_SOURCE, IS_SEED_LIST, keys.REQUISITE)


class AnchorSettings(Settings):
    track: bool = setting("track.anchors", False, "Give a link its text as the metadata `anchors`.")


class UrlFilterSettings(Settings):
    file: str | None = setting(
        "urlfilters.config.file", None, "StormCrawler's list of URL filters, applied to links."
    )


class LinkSettings(Settings):
    filters: Any = setting(
        "filters.links",
        None,
        "What a link must satisfy to be followed: `domains`, `prefix`, `pattern`, `depth` and "
        "`metadata`, joined by `and`, `or` and `not`.",
    )
    ascend: bool = setting(
        "crawl.path.ascending", False, "After `/a/b/page`, also try `/a/b/`, `/a/` and `/`."
    )
    anchors: AnchorSettings = group(AnchorSettings)
    canonical: CanonicalSettings = group(CanonicalSettings)
    chain: UrlFilterSettings = group(UrlFilterSettings)
    credentials: CredentialSettings = group(CredentialSettings)
    requisites: RequisiteSettings = group(RequisiteSettings)
    requisite_filter: RequisiteFilterSettings = group(RequisiteFilterSettings)
    session: SessionSettings = group(SessionSettings)
    scope: ScopeSettings = group(ScopeSettings)
    traps: TrapSettings = group(TrapSettings)
    metadata: MetadataSettings = group(MetadataSettings)


class LinkDecision(NamedTuple):
    """Whether one link is followed, and the rule that dropped it if not."""

    link: str
    url: str = ""
    """What the link is followed as; empty if it is dropped."""
    dropped_by: str = ""
    metadata: Metadata = {}
    pattern: str = ""
    """Set for a link that a trap guard holds back because it cannot decide."""


class LinkPolicy:
    """Applies all of a crawl's rules for links."""

    def __init__(
        self,
        settings: LinkSettings,
        folders: Sequence[Path],
        load_class: Callable[[str], type],
        store: TrapStore | None = None,
        is_seed_host: Callable[[str], bool] | None = None,
    ) -> None:
        """Raises `SettingsError`. Without a `store`, no trap's budget ever runs out."""
        self._chain = None
        with Mistakes() as mistakes:
            with mistakes.within(key := "filters.links", setting=key):
                self._filter = FilterClauses(settings.filters, URL_TESTS, folders)
            with mistakes.within(key := "filters.requisites", setting=key):
                spec = settings.requisite_filter.filters
                self._requisite_filter = FilterClauses(spec, URL_TESTS, folders)
            try:
                key = "urlfilters.config.file"
                if settings.chain.file:
                    from crawlkit.stormcrawler.url_filters import FilterChain

                    self._chain = FilterChain(settings.chain.file, folders)
                key = "metadata.transfer.class"
                self.transfer = make_transfer(settings.metadata, load_class)
            except Exception as error:  # The last runs a user's own code.
                raise SettingsError([Problem(f"{key}: {error}", key=key)]) from None
        self._settings = settings
        self._session = settings.session if settings.credentials.may_log_in else None
        self.canonicalizer = Canonicalizer(settings.canonical)
        self._scope = Scope(
            settings.scope, default="any" if self._chain and self._chain.limits_hosts else "host"
        )
        self._traps = TrapGuard(settings.traps, store)
        self.scope_exceptions = ScopeExceptions(settings.scope, store, is_seed_host)

    def decide(
        self, page: Outlinks, unseen: Callable[[list[str]], list[str]] = list
    ) -> list[LinkDecision]:
        """Return a decision for each link that `unseen` lets through, which by default is all.

        No metric is counted here.
        """
        if keys.REQUISITE in page.metadata:
            if page.redirect:
                kind = first(page.metadata, keys.REQUISITE)
                return self.decide_requisites(page, dict.fromkeys(page.links, kind))
            return [LinkDecision(link, dropped_by=requisites.OF_A_REQUISITE) for link in page.links]
        # Nearly all links are repeats, so they go before anything else is spent on them.
        if page.details:
            news = {seen_key(link, page.details.get(link, {})): link for link in page.links}
            links = [news[key] for key in unseen(list(news))]
        else:
            links = unseen(page.links)
        source = links and normalize(page.url)
        if not source:
            return []
        page = page if source == page.url else page.replace(url=source)
        decisions = [
            decision
            for decision in self._judged(page, links)
            if decision.url in ("", decision.link)
            or unseen([seen_key(decision.url, decision.metadata)])
        ]
        return self._within_budgets(page, decisions)

    def decide_requisites(self, page: Outlinks, kinds: dict[str, str]) -> list[LinkDecision]:
        """Return a decision for each of these files, which the page needs or redirects to."""
        if not (kinds and self._settings.requisites.enabled):
            return [LinkDecision(link, dropped_by="crawl.requisites") for link in kinds]
        inherited, decisions = self._inherited(page), []
        by_kind = {
            kind: requisites.marked(inherited, page.metadata, kind, redirect=page.redirect)
            for kind in set(kinds.values())
        }
        source = normalize(page.url) or page.url
        for link, kind in kinds.items():
            refusal = self._scope.requisite_refusal(source, link)
            if not (refusal or page.redirect):
                refusal = requisites.nesting_refusal(page.metadata, kind)
            if not refusal and self._session and self._session.skips(link):
                refusal = "logout link"
            if not refusal and self._requisite_filter:
                candidate = LinkCandidate(link, page.metadata | by_kind[kind])
                clause = self._requisite_filter.refusal(candidate)
                refusal = clause and f"filters.requisites: {clause}"
            decisions.append(
                LinkDecision(link, dropped_by=refusal)
                if refusal
                else LinkDecision(link, link, "", by_kind[kind])
            )
        if page.redirect or number(page.metadata, keys.REQUISITE_LEVEL) < requisites.USUAL_LEVEL:
            return decisions
        location = FrontierLocation.of(page.metadata)
        kept = [decision.url for decision in decisions if decision.url]
        refused = self._traps.nested_requisites(location.crawl_id if location else "", kept)
        return self._without_trapped(decisions, refused)

    def dropped_by_origin(self, page: Outlinks) -> dict[str, str]:
        """Return the links that their origin alone rules out, each with its rule.

        They need not go through `decide`. Many of a page's links lead to a few other sites, and
        here each site is judged only once.
        """
        if not (self._goes_by_origin(page) and (source := normalize(page.url))):
            return {}
        own, by_root = origin_of(source) + "/", defaultdict(list)
        for link in page.links:
            if not link.startswith(own):
                by_root[link[: link.find("/", len("https://")) + 1]].append(link)
        if not by_root:
            return {}
        refusal, dropped = self._scope.judge_origins(source, page.metadata), dict[str, str]()
        for root, links in by_root.items():
            url = self.canonicalizer.canonical(root)
            if rule := url and refusal(self.canonicalizer.normal(url)):
                dropped |= dict.fromkeys(links, rule)
        return dropped

    def parent_directories(self, url: str, metadata: Metadata) -> Outlinks | None:
        """The directories above a finished URL as its links, if they are asked for."""
        if not self._settings.ascend or keys.is_sitemap(metadata) or not (normal := normalize(url)):
            return None
        return Outlinks(url, metadata, directories_above(normal))

    def _judged(self, page: Outlinks, links: list[str]) -> Iterator[LinkDecision]:
        out_of_scope = self._scope.judge(page.url, page.metadata, page.redirect)
        inherited = self._inherited(page)
        session = self._settings.session if keys.LOGIN in page.metadata else self._session
        for link in links:
            metadata = inherited | page.details[link] if link in page.details else inherited
            is_sitemap = keys.is_sitemap(metadata)
            url, refusal = self._rewritten(page, link, is_sitemap)
            normal = self.canonicalizer.normal(url)
            if not refusal:
                refusal = out_of_scope(normal, is_sitemap)
            granted = (
                self.scope_exceptions.granted(page, normal, metadata)
                if refusal == "scope"
                else None
            )
            if granted is not None:
                refusal, metadata = None, granted
            if session and session.skips(normal, page.anchors.get(link, "")):
                refusal = refusal or "logout link"
            refusal = refusal or self._traps.refusal(normal)
            if self._filter and not (refusal or is_sitemap):
                clause = self._filter.refusal(LinkCandidate(normal, page.metadata | metadata))
                refusal = clause and f"filters.links: {clause}"
            if refusal:
                yield LinkDecision(link, dropped_by=refusal)
                continue
            if is_sitemap and keys.SCOPE_SOURCE in page.metadata:
                metadata = {keys.SCOPE_SOURCE: page.metadata[keys.SCOPE_SOURCE]} | metadata
            if self._settings.anchors.track and (anchor := page.anchors.get(link)):
                metadata = metadata | {"anchors": [anchor]}
            if keys.REQUEST in metadata:
                url = address_of(url) + mark_of(link)
            yield LinkDecision(link, url, "", metadata)

    def _goes_by_origin(self, page: Outlinks) -> bool:
        """Whether nothing but the scope has a say in the page's links to other sites."""
        if page.redirect or page.details or self._chain or self._settings.scope.fringe:
            return False
        return page.metadata.keys().isdisjoint(_NOT_BY_SITE) and not keys.is_sitemap(page.metadata)

    def _rewritten(self, page: Outlinks, link: str, is_sitemap: bool) -> tuple[str, str | None]:
        """The URL that a link stands for, and what rejects it on the way there."""
        url = self.canonicalizer.canonical(link, guess=not page.redirect)
        if url is None:
            return link, "unusable"
        if self._chain:
            normal = self.canonicalizer.normal(url)
            result, refusal = self._chain.apply(page, normal, is_sitemap=is_sitemap)
            if refusal:
                return url, refusal
            url = url if result == normal else result
        # A server that sends us back to what our rules removed needs it.
        if page.redirect and url in (page.url, *page.metadata.get(keys.REDIRECTS, ())):
            url = normalize(link) or url
        return url, None

    def _within_budgets(self, page: Outlinks, decisions: list[LinkDecision]) -> list[LinkDecision]:
        """Apply the trap budgets. This is last, so that dropped links do not use them up."""
        normal, location = self._real_url, FrontierLocation.of(page.metadata)
        kept = [normal(decision.url) for decision in decisions if decision.url]
        if not kept or page.redirect:
            return decisions
        crawl_id = location.crawl_id if location else ""
        is_list = keys.is_sitemap(page.metadata) or first(page.metadata, keys.IS_FEED) == "true"
        is_list |= keys.CALLED in page.metadata  # A function has chosen each of these links.
        refused = {} if is_list else self._traps.endless(crawl_id, page, kept, time.gmtime()[0])
        over_limit = self._traps.links_over_limit(
            crawl_id, [link for link in kept if link not in refused]
        )
        refused |= {link: TrapRefusal(rule) for link, rule in over_limit.items()}
        return self._without_trapped(decisions, refused)

    def _without_trapped(
        self, decisions: list[LinkDecision], refused: dict[str, TrapRefusal]
    ) -> list[LinkDecision]:
        if not refused:
            return decisions
        return [
            LinkDecision(decision.link, dropped_by=trap.rule, pattern=trap.pattern)
            if (trap := refused.get(self._real_url(decision.url)))
            else decision
            for decision in decisions
        ]

    def _real_url(self, link: str) -> str:
        return self.canonicalizer.normal(address_of(link) if "#" in link else link)

    def _inherited(self, page: Outlinks) -> Metadata:
        metadata = without_location(self.transfer.for_links(page.url, page.metadata))
        metadata |= self._scope.inherited(page.url, page.metadata, page.redirect)
        if not page.redirect:
            return {key: values for key, values in metadata.items() if key not in _OWN_KEYS}
        metadata[keys.DEPTH] = [str(number(page.metadata, keys.DEPTH))]  # It is the same page.
        metadata[keys.REDIRECTS] = [*page.metadata.get(keys.REDIRECTS, ()), page.url]
        return metadata | {key: page.metadata[key] for key in _OWN_KEYS if key in page.metadata}
