"""Reads all that a report needs of a crawl into a temporary database."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from crawlkit import metadata as keys
from crawlkit.fetching.outcomes import is_broken
from crawlkit.links.canonical import CanonicalSettings
from crawlkit.metadata import first, number
from crawlkit.parsing.text import label
from crawlkit.records import Page, Status
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Content, Visit
from fluxcrawl import results
from fluxcrawl.export import broken_links
from fluxcrawl.export.broken_links import LinkCheck, is_own
from fluxcrawl.export.fragments import ArchivedHtml
from fluxcrawl.export.table import scratch_database
from fluxcrawl.export.truncation import TruncationReport

_SCHEMA = """
CREATE TABLE urls (url, time, outcome, held);
-- The site's own HTML pages. NULL is what the folder does not tell.
CREATE TABLE pages (
    url, crawl_id, depth, title, description, canonical, noindex, bytes, fetch_ms,
    PRIMARY KEY (url, crawl_id)
);
CREATE TABLE seeds (url, crawl_id)
"""
_FROM_ARCHIVE = "UPDATE pages SET description = ?, bytes = ?, fetch_ms = ? WHERE url = ?"
WAITING = "Not fetched yet"


class Survey(NamedTuple):
    sql: sqlite3.Connection
    """With the tables above, and those of `broken_links.SCHEMA`."""
    folders: Sequence[CrawlFolder]
    link_gap: str
    """What the link check could not read."""


@contextlib.contextmanager
def surveyed(
    current: Iterable[Visit], folders: Sequence[CrawlFolder], canonical: CanonicalSettings
) -> Iterator[Survey]:
    with scratch_database(broken_links.SCHEMA + _SCHEMA) as sql:

        def note_html(page: Page, html: ArchivedHtml | None) -> None:
            size = number(page.metadata, keys.STREAMED_BYTES, len(page.content))
            facts = html and _description(html), size, page.fetch_ms or None
            sql.execute(_FROM_ARCHIVE, (*facts, page.url))

        check = LinkCheck(sql, TruncationReport(), canonical)
        for visit in current:
            content = visit.content()
            check.note(visit, content)
            _note(sql, visit, content)
        check.finish(results.archives(*folders), note_html)
        yield Survey(sql, folders, check.gap())


def _note(sql: sqlite3.Connection, visit: Visit, content: Content) -> None:
    metadata = content.metadata
    row = visit.url, visit.time or None, _outcome(visit), _held(visit, content)
    sql.execute("INSERT INTO urls VALUES (?, ?, ?, ?)", row)
    if first(metadata, keys.DEPTH) == "0":
        sql.execute("INSERT INTO seeds VALUES (?, ?)", visit[:2])
    is_html = visit.is_page and first(metadata, keys.PARSED_BY) == "html"
    if is_html and visit.http_status != 300 and is_own(metadata):
        depth = number(metadata, keys.DEPTH) if keys.DEPTH in metadata else None
        facts = depth, content.title, content.canonical, "robots.noindex" in metadata
        insert = "INSERT INTO pages VALUES (?, ?, ?, ?, NULL, ?, ?, NULL, NULL)"
        sql.execute(insert, (*visit[:2], *facts))


def _outcome(visit: Visit) -> str:
    if visit.status == Status.DISCOVERED:
        return WAITING
    if visit.status == Status.REDIRECTION and (visit.http_status or 0) < 300:
        return "Refresh"
    if visit.http_status and visit.reason != "banned":
        return str(visit.http_status)
    return "No answer" if is_broken(visit.status, visit.http_status, visit.reason) else "Held back"


def _held(visit: Visit, content: Content) -> str | None:
    """Why the report has nothing, or not all, of a URL that is not known to be broken."""
    if visit.status == Status.DISCOVERED:
        return WAITING
    if visit.status == Status.FETCHED:
        if visit.reason == "filtered":
            return "Left out by a content filter"
        return "Fetched only in part" if content.truncated else None
    if visit.status == Status.REDIRECTION or is_broken(
        visit.status, visit.http_status, visit.reason
    ):
        return None
    if visit.reason == "banned":
        return "Refused by a ban or a firewall's challenge"
    return visit.reason[:1].upper() + visit.reason[1:]


def _description(html: ArchivedHtml) -> str:
    for tag in html.tree.iter_elements("meta"):
        if (tag.attr("name") or "").strip().lower() == "description":
            return label(tag.attr("content") or "", 2000)
    return ""
