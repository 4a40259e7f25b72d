"""Checks that a crawler did the whole job. Each returns its faults, one sentence a kind."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.expected import Page, without_spaces
from benchmarks.features import EXTRACTOR, MOST_PAGES, Feature
from benchmarks.nginx import Request
from benchmarks.prerequisites import console_script, system_program

# Parsers recover from bad markup in different ways; a truncated page still falls short of this.
MIN_TEXT_SHARE = 0.9
# Among real pages a few have a wrong charset or markup so broken that parsers disagree outright.
MAX_ODD_PAGES = 0.01


def same_pages(requests: Iterable[Request], expected: Mapping[str, Page]) -> list[str]:
    served = {request.url for request in requests if request.is_page}
    return [
        *fault("pages never fetched", expected.keys() - served),
        *fault("pages outside the work", served - expected.keys()),
    ]


def fetched_once(requests: Iterable[Request]) -> list[str]:
    return fault("URLs requested twice", _repeats(request.url for request in requests))


def gaps(requests: Iterable[Request]) -> Iterator[tuple[float, Request]]:
    """Each request but a host's first, with the seconds since the one before it began."""
    latest: dict[str, float] = {}
    for request in sorted(requests, key=lambda request: request.started_at):
        if request.host in latest:
            yield request.started_at - latest[request.host], request
        latest[request.host] = request.started_at


def titles_and_text(rows: Collection[dict[str, Any]], expected: Mapping[str, Page]) -> list[str]:
    by_url = {row["url"]: row for row in rows}
    wrong_title, short_text = [], []
    for url in expected.keys() & by_url.keys():
        page, row = expected[url], by_url[url]
        if without_spaces(row["title"] or "") != without_spaces(page.title):
            wrong_title.append(url)
        if len(without_spaces(row["text"] or "")) < MIN_TEXT_SHARE * page.text_length:
            short_text.append(url)
    allowed = MAX_ODD_PAGES * len(expected)
    return [
        *fault("pages not in the output", expected.keys() - by_url.keys()),
        *fault("pages twice in the output", _repeats(row["url"] for row in rows)),
        *fault("pages with the wrong title", wrong_title, allowed),
        *fault("pages with text missing", short_text, allowed),
    ]


def filled(rows: Collection[dict[str, Any]], columns: Mapping[str, float], pages: int) -> list[str]:
    """Each column must have a value for at least its share of the pages."""
    counts = {column: sum(bool(row.get(column)) for row in rows) for column in columns}
    return [
        f"only {count:,} of {pages:,} pages have {column}"
        for column, count in counts.items()
        if count < columns[column] * pages
    ]


def exported(program: Sequence[str], crawl_dir: Path, *options: str) -> list[dict[str, Any]]:
    """The rows of `fluxcrawl export`; none if it fails, and then its errors are shown."""
    command = [*program, "export", str(crawl_dir), *options]
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode != 0:
        sys.stderr.buffer.write(result.stderr)
        return []
    return [json.loads(line) for line in result.stdout.splitlines()]


def export(
    program: Sequence[str], crawl_dir: Path, expected: Mapping[str, Page], feature: Feature
) -> list[str]:
    rows = exported(program, crawl_dir)
    fetched = [row for row in rows if row["status"] == "FETCHED" and row["http_status"] == 200]
    columns = dict(feature.columns)
    if "content.structured.data" in feature.settings:
        columns["json_ld"] = MOST_PAGES * mean(page.has_json_ld for page in expected.values())
    faults = titles_and_text(fetched, expected) + filled(fetched, columns, len(expected))
    if "content.duplicates" in feature.settings and not (crawl_dir / "duplicates.sqlite").exists():
        faults.append("no page was compared with another")
    if feature.has_records:
        records = exported(program, crawl_dir, "--records", EXTRACTOR)
        faults += filled(records, {"title": MOST_PAGES}, len(expected))
    return faults


def warc_files(crawl_dir: Path) -> list[str]:
    files = sorted(crawl_dir.glob("warc/*.warc.gz"))
    if not files:
        return ["no WARC file was written"]
    checkers = {
        "warcio check": [console_script("warcio"), "check"],
        "gzip -t": [system_program("gzip", package="gzip"), "-t"],
    }
    faults = []
    for name, command in checkers.items():
        result = subprocess.run([*command, *files], capture_output=True, text=True, check=False)
        if result.returncode != 0:
            faults.append(f"{name} failed: {(result.stdout + result.stderr).strip()[-500:]}")
    return faults


def _repeats(urls: Iterable[str]) -> list[str]:
    return [url for url, count in Counter(urls).items() if count > 1]


def fault(what: str, urls: Collection[str], allowed: float = 0) -> list[str]:
    if len(urls) <= allowed:
        return []
    return [f"{what}: {len(urls):,}, such as {', '.join(sorted(urls)[:3])}"]
