"""Tries a job's extractors on one URL.

A trial is a hidden job of the same owner. So the shared fetcher makes its requests, and robots.txt,
each host's turn, the key's addresses and its limits all hold as for any job.
"""

import asyncio
import contextlib
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from crawlkit.extraction.stage import Extraction, ExtractionSettings
from crawlkit.records import Page, Status
from crawlstore.folder import CrawlFolder
from crawlstore.rows import explanation
from fluxcrawl import results
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.job import Job, config_of
from fluxcrawl.service.jobs.job_state import State, failure_report_of, state_of
from fluxcrawl.service.jobs.results import as_json
from fluxcrawl.service.jobs.submitted_seeds import Seeds

WAIT_S = 30
MAX_RECORDS = 100
ONLY_THE_SEED = {
    "crawl.max.depth": 0,
    "crawl.max.pages": 20,  # Room for its redirects.
    "crawl.scope.fringe": False,
    "crawl.path.ascending": False,
    "crawl.requisites": False,
    "sitemap.discovery": False,
    "sitemap.guess": False,
    "fetchInterval.default": -1,
}


class Found(NamedTuple):
    """What one extractor made of the page."""

    name: str
    applies: bool
    total: int
    records: list[dict[str, Any]]
    notes: list[str]


class Outcome(NamedTuple):
    """The page that the URL led to, with its records or why it has none."""

    url: str
    error: str | None
    http_status: int | None = None
    extractors: Sequence[Found] = ()


async def run(coordinator: Coordinator, job: Job, seed: Seeds) -> Outcome:
    """Creates the job, waits for its end, and deletes it."""
    store = coordinator.store
    await coordinator.create(job, seed)
    try:
        while state_of(store, job) is State.RUNNING and not job.is_overdue(time.time()):
            await asyncio.sleep(0.05)
        url = next(iter(seed)).url
        if failure := failure_report_of(store, job):
            return Outcome(url, failure.reason)
        folder, config = await coordinator.results(job), config_of(job, coordinator.config)
        folders = coordinator.document.folders
        return await coordinator.quick_pool.run(_outcome, folder, url, config, folders)
    finally:
        with contextlib.suppress(LookupError):  # The cleaner was first.
            await coordinator.set_desired_state(job.id, "deleted")


def _outcome(
    folder: CrawlFolder, url: str, config: Mapping[str, Any], folders: Sequence[Path]
) -> Outcome:
    visits = sorted(results.stored(folder), key=lambda visit: visit.time)
    if not visits:
        return Outcome(url, f"It was not fetched within {WAIT_S} s. Its host may be slow or busy.")
    visit = next((visit for visit in visits if visit.status != Status.REDIRECTION), visits[-1])
    if visit.status == Status.REDIRECTION:
        error = f"It redirects to {visit.detail}, which was not fetched. Try that URL."
        return Outcome(visit.url, error, visit.http_status)
    if not visit.is_page:
        return Outcome(visit.url, f"It gave no page: {explanation(visit)}.", visit.http_status)

    content, extraction = visit.content(), Extraction(ExtractionSettings.read(config), folders)
    matching = extraction.matching(Page(visit.url, metadata=content.metadata))
    unconverted = content.extraction.unconverted if content.extraction else []
    found = []
    for name in extraction.names:
        records = content.records.get(name, [])
        notes = [
            f"Values of `{field}` that do not fit its type: {count:,}, such as {first!r}."
            for extractor, field, count, first in unconverted
            if extractor == name
        ]
        shown = list(map(as_json, records[:MAX_RECORDS]))
        found.append(Found(name, bool(records) or name in matching, len(records), shown, notes))
    return Outcome(visit.url, None, visit.http_status, found)
