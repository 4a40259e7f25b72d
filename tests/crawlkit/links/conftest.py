import pkgutil
import re
from collections import Counter, deque
from urllib.parse import urljoin

import pytest

from crawlkit.links.policy import LinkPolicy, LinkSettings
from crawlkit.links.traps.content_summary import summary_of
from crawlkit.records import Document, Outlinks
from crawlstore.folder import CrawlFolder
from crawlstore.traps import TrapBudgetStore

SITE = "http://example.com"


@pytest.fixture
def policy(tmp_path):
    """Builds policies that read their files in one folder, and keep their budgets there."""
    ledgers = []

    def build(config=(), **options):
        ledgers.append(TrapBudgetStore(CrawlFolder(tmp_path)))
        settings = LinkSettings.read(dict(config))
        return LinkPolicy(settings, [tmp_path], pkgutil.resolve_name, ledgers[-1], **options)

    yield build
    for ledger in ledgers:
        ledger.close()


def fates(policy, *links, source="/", metadata=(), **fields):
    """For each link, the path or URL that is followed, or what dropped it in brackets."""
    links = [SITE + link if link.startswith("/") else link for link in links]
    page = Outlinks(urljoin(SITE, source), dict(metadata), links, **fields)
    return [
        verdict.url.removeprefix(SITE) or f"[{verdict.dropped_by}]"
        for verdict in policy.decide(page)
    ]


def walk(policy, links_of, seed, give_up=6000, html_of=lambda _path: ""):
    """Crawl a site that is a function from a path to its links, or to links with their texts."""
    seen, due, dropped = {SITE + seed}, deque([SITE + seed]), Counter()
    while due:
        assert len(seen) < give_up, f"still going at {due[-1]}"
        url = due.popleft()
        found = links_of(url.removeprefix(SITE))
        found = found if isinstance(found, dict) else dict.fromkeys(found, "")
        anchors = {urljoin(url, link): text for link, text in found.items()}
        html = html_of(url.removeprefix(SITE))
        summary = summary_of(
            Document(url, html.encode(), text=re.sub("<.*?>", " ", html), links=anchors)
        )
        page = Outlinks(url, {}, list(anchors), anchors=anchors, gist=summary)
        for verdict in policy.decide(page, lambda links: [x for x in links if x not in seen]):
            if verdict.dropped_by:
                dropped[verdict.dropped_by] += 1
            elif verdict.url not in seen:
                seen.add(verdict.url)
                due.append(verdict.url)
    return {url.removeprefix(SITE) for url in seen}, dropped
