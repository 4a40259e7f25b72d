"""The charts and sections of a report, each from a query on the survey."""

import http
import itertools
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from crawlstore.rows import timestamp
from fluxcrawl.cli.not_fetched import held_back_by_pattern
from fluxcrawl.crawling.progress import size
from fluxcrawl.export.broken_links import redirects_from
from fluxcrawl.report.model import Cell, Chart, Line, Report, Section, Tone
from fluxcrawl.report.survey import WAITING, Survey

MAX_ROWS, MAX_EXAMPLES, MAX_HOPS, TOP, MAX_DEPTH = 100, 3, 10, 10, 10

# A page that is not to be indexed, or that prefers another, needs no title of its own.
_INDEXABLE = "NOT noindex AND canonical = ''"
_ALL_BROKEN = "“fluxcrawl export --broken-links” lists them all."
_NEEDED_AS = {"link": "", "fragment": "", "other": "", "sitemap": "lists it", "feed": "lists it"}
_RULES = {
    "scope": "Outside the crawl's scope",
    "depth": "Beyond the depth limit",
    "scheme": "Of a scheme that is not crawled, such as ftp:",
    "nofollow": "Marked nofollow",
    "unusable": "Not a web address, such as mailto:",
}
_PHRASES = {str(status.value): status.phrase for status in http.HTTPStatus}
_TONES: dict[str, Tone] = {"2": "good", "3": "warn", "R": "warn", "4": "bad", "5": "bad"}

_LISTED = """
CREATE TABLE listed AS SELECT DISTINCT target AS url, crawl_id
FROM links JOIN sources ON id = source WHERE kind = 'sitemap';
CREATE INDEX listed_urls ON listed (url, crawl_id);
CREATE INDEX redirect_targets ON redirects (target, crawl_id);
CREATE INDEX finding_urls ON findings (url, source);
CREATE INDEX held_urls ON urls (held) WHERE held NOT NULL;
CREATE INDEX titles ON pages (title, url);
CREATE INDEX descriptions ON pages (description, url)
"""
_CONFLICTS = """
SELECT url, 'It has noindex and also a canonical URL', canonical FROM pages
WHERE noindex AND canonical != ''
UNION SELECT page.url, CASE
    WHEN broken.url NOT NULL THEN 'Its canonical URL is broken'
    WHEN redirects.url NOT NULL THEN 'Its canonical URL redirects'
    WHEN other.noindex THEN 'Its canonical URL has noindex'
    WHEN other.canonical != '' THEN 'Its canonical URL names another in turn'
END AS conflict, page.canonical FROM pages page
LEFT JOIN broken ON (broken.url, broken.crawl_id) = (page.canonical, page.crawl_id)
LEFT JOIN redirects ON (redirects.url, redirects.crawl_id) = (page.canonical, page.crawl_id)
LEFT JOIN pages other ON (other.url, other.crawl_id) = (page.canonical, page.crawl_id)
WHERE conflict NOT NULL
UNION SELECT url, iif(noindex, 'It is in a sitemap, but has noindex',
    'It is in a sitemap, but prefers another URL'), canonical
FROM pages JOIN listed USING (url, crawl_id) WHERE noindex OR canonical != ''
UNION SELECT url, 'It is in a sitemap, but redirects', target
FROM redirects JOIN listed USING (url, crawl_id)
ORDER BY 2, 1
"""
_ORPHANS = """
WITH RECURSIVE reached (url, crawl_id) AS (
    SELECT target, crawl_id FROM links JOIN sources ON id = source
    WHERE kind NOT IN ('sitemap', 'feed')
    UNION SELECT url, crawl_id FROM seeds
    UNION SELECT target, crawl_id FROM reached JOIN redirects USING (url, crawl_id)
)
SELECT url, title FROM (SELECT url, crawl_id FROM pages EXCEPT SELECT * FROM reached)
JOIN pages USING (url, crawl_id) ORDER BY url
"""
_CHAINS = """
SELECT url, crawl_id FROM redirects first WHERE target != end_url AND NOT EXISTS (
    SELECT 1 FROM redirects WHERE (target, crawl_id) = (first.url, first.crawl_id)
) ORDER BY url
"""


def report_of(survey: Survey) -> Report:
    sql = survey.sql
    sql.executescript(_LISTED)
    urls, start, end = sql.execute("SELECT count(*), min(time), max(time) FROM urls").fetchone()
    pages, waiting = _count(sql, "pages"), _count(sql, f"urls WHERE held = '{WAITING}'")
    origins = sql.execute(
        "SELECT substr(url, 1, 7 + instr(substr(url, 9), '/')) AS origin FROM "
        f"{'pages' if pages else 'urls'} GROUP BY origin ORDER BY count(*) DESC LIMIT 1"
    ).fetchone()
    days = dict.fromkeys(timestamp(time)[:10] for time in (start, end) if time)
    summary = f"{_counted(pages, 'page')} among {_counted(urls, 'URL')}"
    notes = [survey.link_gap]
    if waiting:
        notes.append(f"The crawl has yet to fetch {_counted(waiting, 'URL')}, so this is partial.")
    if not _count(
        sql, "(SELECT 1 FROM links WHERE kind NOT IN ('link', 'sitemap', 'feed') LIMIT 1)"
    ):
        notes.append(
            "The crawl met no images, styles or scripts. It looks for them only with --requisites."
        )
    sections = [
        _broken_links(sql),
        _missing_fragments(sql, survey.link_gap),
        _redirect_chains(sql),
        _conflicts(sql),
        *_missing_and_repeated(sql, "title", "Browser tabs and search results show the title."),
        *_missing_and_repeated(sql, "description", "Search results show the meta description."),
        _orphans(sql, waiting),
        _slowest(sql),
        _largest(sql),
        _held_back(survey),
    ]
    return Report(
        origins[0] if origins else "",
        summary + (f", crawled {' to '.join(days)}" if days else ""),
        list(filter(None, notes)),
        [_statuses(sql), _depths(sql)],
        sections,
    )


def _statuses(sql: sqlite3.Connection) -> Chart:
    bars: list[tuple[str, int, Tone]] = []
    for outcome, count in sql.execute("SELECT outcome, count(*) FROM urls GROUP BY 1 ORDER BY 1"):
        tone: Tone = "bad" if outcome == "No answer" else _TONES.get(outcome[0], "plain")
        bars.append((f"{outcome} {_PHRASES.get(outcome, '')}".strip(), count, tone))
    return Chart("URLs by status", bars)


def _depths(sql: sqlite3.Connection) -> Chart:
    names = {None: "Not recorded", 0: "Start", MAX_DEPTH: f"{MAX_DEPTH} steps or more"}
    rows = sql.execute(f"SELECT min(depth, {MAX_DEPTH}), count(*) FROM pages GROUP BY 1 ORDER BY 1")
    return Chart(
        "Pages by depth",
        [(names.get(depth) or _counted(depth, "step"), count, "plain") for depth, count in rows],
    )


def _broken_links(sql: sqlite3.Connection) -> Section:
    advice = "These lead to an error or to no answer. The most often linked come first."
    rows, total = _findings(sql, "kind IS NOT 'fragment'")
    return Section(
        "Broken links", advice, ("URL", "Problem", "Found on"), rows, total, "bad", more=_ALL_BROKEN
    )


def _missing_fragments(sql: sqlite3.Connection, gap: str) -> Section:
    advice = "The page exists, but has no place of this name, so visitors land at its top."
    rows, total = _findings(sql, "kind = 'fragment'")
    rows = [(url, sources) for url, _, sources in rows]
    return Section(
        "Missing #fragments", advice, ("Link", "Found on"), rows, total, "warn", gap, _ALL_BROKEN
    )


def _findings(sql: sqlite3.Connection, condition: str) -> tuple[list[tuple[Cell, ...]], int]:
    groups, total = _first(
        sql.execute(
            "SELECT url, error, redirects_to, count(source) FROM findings "
            f"WHERE {condition} GROUP BY url ORDER BY 4 DESC, url"
        )
    )
    rows: list[tuple[Cell, ...]] = []
    for url, error, end, count in groups:
        query = "SELECT source, anchor, kind FROM findings WHERE url = ? AND source NOT NULL"
        sources = (
            Line(source, f"“{anchor}”" if anchor else _NEEDED_AS.get(kind, f"as {kind}"))
            for source, anchor, kind in sql.execute(query, [url])
        )
        target = [Line(url), *([Line(end, "is where it redirects")] if end else [])]
        rows.append((target, error, _examples(sources, count) or "No page: a seed, or robots.txt"))
    return rows, total


def _redirect_chains(sql: sqlite3.Connection) -> Section:
    starts, total = _first(sql.execute(_CHAINS))
    rows: list[tuple[Cell, ...]] = []
    for url, crawl_id in starts:
        hops = list(dict.fromkeys(redirects_from(sql, url, crawl_id)))
        loops = hops[-1][0] in dict(hops[:-1])
        lines = (Line(hop, _redirect_name(code)) for hop, code in hops)
        rows.append(
            (_examples(lines, len(hops), MAX_HOPS), "A loop" if loops else str(len(hops) - 1))
        )
    advice = "Each redirect costs visitors a request. Point the first straight at the last URL."
    return Section("Redirect chains", advice, ("Chain", "Redirects"), rows, total, "warn")


def _redirect_name(code: int | None) -> str:
    return "" if code is None else f"{code if code >= 300 else 'refresh'} ↓"


def _conflicts(sql: sqlite3.Connection) -> Section:
    found, total = _first(sql.execute(_CONFLICTS))
    return Section(
        "Canonical and noindex conflicts",
        "These pages give search engines signals that contradict each other.",
        ("Page", "Conflict", "Points to"),
        [([Line(url)], conflict, [Line(other)] if other else "") for url, conflict, other in found],
        total,
        "warn",
    )


def _missing_and_repeated(sql: sqlite3.Connection, column: str, why: str) -> Iterator[Section]:
    unknown = _unknown(sql, column, f"The {column}", "it is read from the WARC files")
    pages = f"FROM pages WHERE {_INDEXABLE} AND {column}"
    found, total = _first(sql.execute(f"SELECT url {pages} = '' ORDER BY depth, url"))
    rows: list[tuple[Cell, ...]] = [([Line(url)],) for (url,) in found]
    advice = f"{why} Pages with noindex or another canonical URL are left out."
    yield Section(f"Missing {column}s", advice, ("Page",), rows, total, "warn", unknown)

    query = f"SELECT {column}, count(DISTINCT url) AS n {pages} != '' GROUP BY 1 HAVING n > 1"
    found, total = _first(sql.execute(f"{query} ORDER BY n DESC, 1"))
    query = f"SELECT DISTINCT url {pages} = ?"
    rows = [
        (text, _examples((Line(url) for (url,) in sql.execute(query, [text])), count))
        for text, count in found
    ]
    advice = (
        f"Pages that share a {column} are hard to tell apart. Reword it, or name one canonical."
    )
    yield Section(
        f"Repeated {column}s", advice, (column.title(), "Pages"), rows, total, "warn", unknown
    )


def _orphans(sql: sqlite3.Connection, waiting: int) -> Section:
    found, total = _first(sql.execute(_ORPHANS))
    unknown = "A page that is not fetched yet may link to these." if waiting and total else ""
    if not (total or _count(sql, "sources WHERE type IN ('sitemap', 'feed')")):
        unknown = "The crawl met no sitemap or feed, which is where orphans show."
    advice = "A sitemap or feed lists these, but no crawled page links to them."
    rows: list[tuple[Cell, ...]] = [([Line(url)], title) for url, title in found]
    return Section("Orphan pages", advice, ("Page", "Title"), rows, total, "warn", unknown)


def _slowest(sql: sqlite3.Connection) -> Section:
    rows: list[tuple[Cell, ...]] = [
        ([Line(url)], f"{ms:,} ms") for url, ms in _top(sql, "fetch_ms")
    ]
    unknown = _unknown(sql, "fetch_ms", "The time", "the WARC files lack it, as those of 0.1.0 do")
    advice = "From the start of the request to its last byte, as the crawler saw it once."
    return Section("Slowest pages", advice, ("Page", "Time"), rows, len(rows), "plain", unknown)


def _largest(sql: sqlite3.Connection) -> Section:
    rows: list[tuple[Cell, ...]] = [
        ([Line(url)], _size(count)) for url, count in _top(sql, "bytes")
    ]
    unknown = _unknown(sql, "bytes", "The size", "it is read from the WARC files")
    advice = "The HTML alone, without compression. Of a rendered page, it is the DOM."
    return Section("Largest pages", advice, ("Page", "Size"), rows, len(rows), "plain", unknown)


def _size(count: int) -> str:
    return f"{count} bytes" if count < 1000 else size(count)


def _held_back(survey: Survey) -> Section:
    sql, rows = survey.sql, list[tuple[Cell, ...]]()
    reasons = "SELECT held, count(*) FROM urls WHERE held NOT NULL GROUP BY 1 ORDER BY 2 DESC"
    for reason, count in _first(sql.execute(reasons))[0]:
        urls = sql.execute("SELECT url FROM urls WHERE held = ?", [reason])
        rows.append(
            (reason, _counted(count, "URL"), _examples((Line(url) for (url,) in urls), count))
        )
    traps, dropped = Counter[str](), Counter[str]()
    for folder in survey.folders:
        traps += held_back_by_pattern(folder)
        dropped.update(folder.read_manifest().dropped_links)
    for pattern, count in traps.most_common(TOP):
        rows.append(("Possibly an endless series", _counted(count, "URL"), pattern))
    for rule, count in dropped.most_common(TOP):
        rows.append(
            (_RULES.get(rule, f"Not followed, by the rule “{rule}”"), _counted(count, "link"), "")
        )
    has_log = all(folder.link_logs() for folder in survey.folders)
    return Section(
        "Held back",
        "What the crawl left out, and so could not check. “fluxcrawl status” explains any URL.",
        ("Reason", "Count", "Examples"),
        rows,
        len(rows),
        "plain",
        ""
        if has_log
        else "The folder does not say what trap guards held back, as 0.1.0 kept no record.",
    )


def _top(sql: sqlite3.Connection, column: str) -> Iterable[tuple[str, int]]:
    query = f"SELECT url, {column} FROM pages WHERE {column} NOT NULL ORDER BY 2 DESC, url"
    return sql.execute(f"{query} LIMIT {TOP}")


def _unknown(sql: sqlite3.Connection, column: str, what: str, why: str) -> str:
    count = _count(sql, f"pages WHERE {column} IS NULL")
    return f"{what} of {_counted(count, 'page')} is not known: {why}." if count else ""


def _first(rows: Iterator[Sequence[Any]]) -> tuple[list[Sequence[Any]], int]:
    """The rows to show, and how many there are in all."""
    shown = list(itertools.islice(rows, MAX_ROWS))
    return shown, len(shown) + sum(1 for _ in rows)


def _examples(lines: Iterable[Line], total: int, most: int = MAX_EXAMPLES) -> list[Line]:
    shown = list(itertools.islice(lines, most))
    return shown + [Line(remark=f"and {total - len(shown):,} more")] * (total > len(shown))


def _count(sql: sqlite3.Connection, rows: str) -> int:
    return int(sql.execute(f"SELECT count(*) FROM {rows}").fetchone()[0])


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
