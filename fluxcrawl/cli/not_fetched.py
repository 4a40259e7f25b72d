"""Says why a crawl has not fetched a URL: a rule, a trap guard or a block."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from crawlkit.fetching.host_keys import key_of
from crawlkit.links.traps.guard import TrapSettings
from crawlkit.shell import quoted
from crawlkit.urls import address_of
from crawlstore import link_log
from crawlstore.folder import CrawlFolder
from crawlstore.link_log import EXCLUDED, DroppedLink
from crawlstore.rows import timestamp
from fluxcrawl import results
from fluxcrawl.cli.tables import counts
from fluxcrawl.crawling.saved_settings import SavedSettings
from frontier_client.interface import OperatorBlock

_RULES_SHOWN, _PATTERNS_SHOWN = 3, 10

UNRECORDED_RULE = "a rule that was not recorded"


def why_not_followed(folders: Sequence[CrawlFolder], url: str) -> Iterator[str]:
    """A line for each rule that dropped a link to `url`, with a page that has the link."""
    return map(describe, with_sources(folders, url, dropped_by_rule(folders, [url]).get(url, ())))


def dropped_by_rule(
    folders: Sequence[CrawlFolder], urls: Sequence[str]
) -> dict[str, list[DroppedLink]]:
    """What the link logs say of those of `urls` that they know, once for each rule."""
    found: dict[str, dict[str, DroppedLink]] = {}
    for log in (log for folder in folders for log in folder.link_logs()):
        for url, dropped in link_log.dropped_links(log, urls):
            found.setdefault(url, {}).setdefault(dropped.rule, dropped)
    return {url: _distinct(by_rule.values()) for url, by_rule in found.items()}


def with_sources(
    folders: Sequence[CrawlFolder], url: str, logged: Iterable[DroppedLink]
) -> list[DroppedLink]:
    """Takes from the stored pages what a link log lacks. The rule is empty if none has it."""
    found = [
        dropped._replace(source=address_of(dropped.source or _a_page_linking_to(folders, url)))
        for dropped in _distinct(logged) or [DroppedLink("", "")]
    ]
    return [dropped for dropped in found if dropped.rule or dropped.source]


def describe(dropped: DroppedLink) -> str:
    rule, source, pattern = dropped
    verdict = f"Held back as a possible trap ({pattern})" if pattern else "Not followed"
    cause = f"the rule '{rule}'" if rule else UNRECORDED_RULE
    return f"{verdict}, by {cause}." + (f" It is linked from {source}" if source else "")


def _distinct(logged: Iterable[DroppedLink]) -> list[DroppedLink]:
    by_rule: dict[str, DroppedLink] = {}
    for dropped in logged:
        by_rule.setdefault(dropped.rule, dropped)
    if EXCLUDED in by_rule and len(by_rule) > 1:
        del by_rule[EXCLUDED]
    return list(by_rule.values())[:_RULES_SHOWN]


def held_back_links(folder: CrawlFolder) -> Iterator[str]:
    if not (held := held_back_by_pattern(folder)):
        return
    yield from counts("Links held back as a possible trap", dict(held.most_common(_PATTERNS_SHOWN)))
    if (more := len(held) - _PATTERNS_SHOWN) > 0:
        yield f"  and {more:,} more patterns"
    budget = TrapSettings.read(SavedSettings.read_or_empty(folder).config).max_variations * 10
    yield "The crawl is incomplete if these are real pages. To go on with them:"
    path = quoted(folder.path)
    yield f"  fluxcrawl crawl --out {path} -c traps.max.variations={budget}"


def blocked_hosts(folder: CrawlFolder) -> Iterator[str]:
    with results.frontier_of(folder) as frontier:
        yield from block_lines(frontier.operator_blocks() if frontier else [])


def block_lines(blocks: Sequence[OperatorBlock]) -> Iterator[str]:
    if blocks:
        yield ""
        yield "Blocked by `fluxcrawl frontier block`"
    for block in blocks[:_PATTERNS_SHOWN]:
        yield f"  {block.key} until {timestamp(block.until)}"
    if (more := len(blocks) - _PATTERNS_SHOWN) > 0:
        yield f"  and {more:,} more"


def held_back_by_pattern(folder: CrawlFolder) -> Counter[str]:
    """By pattern, the links that a trap guard holds back and that no other page has led to."""
    held = Counter[str]()
    with results.frontier_of(folder) as frontier:
        for log in folder.link_logs():
            for url, _, pattern in link_log.held_links(log):
                keys = key_of(url, "byHost"), key_of(url, "byDomain")
                visits = results.visits(folder, url=url, content=False)
                is_known = bool(frontier.find(url, keys) if frontier else next(visits, None))
                if not is_known:
                    held[pattern] += 1
    return held


def _a_page_linking_to(folders: Sequence[CrawlFolder], url: str) -> str:
    visits = results.visits(*folders)
    return next(
        (visit.url for visit in visits if visit.packed and url in visit.content().links), ""
    )
