"""Checks that a crawler did the whole job. Each returns its faults, one sentence a kind."""

import json
import subprocess
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from benchmarks.expected import Page, without_spaces
from benchmarks.nginx import Request
from benchmarks.prerequisites import console_script, system_program

# Parsers recover from bad markup in different ways; a truncated page still falls short of this.
MIN_TEXT_SHARE = 0.9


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
    return [
        *fault("pages not in the output", expected.keys() - by_url.keys()),
        *fault("pages twice in the output", _repeats(row["url"] for row in rows)),
        *fault("pages with the wrong title", wrong_title),
        *fault("pages with text missing", short_text),
    ]


def export(crawl_dir: Path, expected: Mapping[str, Page]) -> list[str]:
    command = [console_script("fluxcrawl"), "export", str(crawl_dir)]
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode != 0:
        return [f"export failed: {result.stderr.decode(errors='replace').strip()}"]
    rows = map(json.loads, result.stdout.splitlines())
    fetched = [row for row in rows if row["status"] == "FETCHED" and row["http_status"] == 200]
    return titles_and_text(fetched, expected)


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


def fault(what: str, urls: Collection[str]) -> list[str]:
    return [f"{what}: {len(urls):,}, such as {', '.join(sorted(urls)[:3])}"] if urls else []
