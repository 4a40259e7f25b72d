"""Counts what crawl folders hold, for `status`."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from crawlkit.fetching.host_keys import key_of
from crawlkit.parsing.truncation import parts_of_detail
from crawlkit.records import Status
from crawlstore import inventory
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Visit
from fluxcrawl import results
from fluxcrawl.export.carried_fields import CarriedFields


@dataclass
class Overview:
    """How far a crawl has come. Each URL counts once, in its latest state."""

    urls: Counter[str] = field(default_factory=Counter)
    """By status."""
    failures: Counter[str] = field(default_factory=Counter)
    """By reason."""
    records: Counter[str] = field(default_factory=Counter)
    """By extractor or function."""
    unconverted: Counter[str] = field(default_factory=Counter)
    """Values that are null as they do not fit their `type`, by `extractor.field`."""
    cut_pages: Counter[str] = field(default_factory=Counter)
    """By the part that met a limit."""
    dropped_links: Counter[str] = field(default_factory=Counter)
    """By rule."""
    hosts: dict[str, Counter[str]] = field(default_factory=dict, repr=False)
    """Each host's URLs, by status."""


def overview(*folders: CrawlFolder) -> Overview:
    totals, hosts = Overview(), defaultdict[str, Counter[str]](Counter)
    has_records = any(
        folder.records_marker.exists() or folder.read_manifest().extractors for folder in folders
    )
    with CarriedFields(lambda: results.stored(*folders)) as carried:
        for visit in results.current(*folders, content=has_records):
            status = str(visit.status)
            totals.urls[status] += 1
            hosts[key_of(visit.url, "byHost")][status] += 1
            if status in (Status.ERROR, Status.FETCH_ERROR):
                totals.failures[visit.reason] += 1
            elif status == Status.FETCHED and visit.detail:
                totals.cut_pages.update(parts_of_detail(visit.detail))
            if visit.packed:
                _count_records(visit, carried, totals)
    totals.hosts = dict(hosts)
    for folder in folders:
        inventory.check_archives(folder)
        totals.dropped_links.update(folder.read_manifest().dropped_links)
    return totals


def _count_records(visit: Visit, carried: CarriedFields, totals: Overview) -> None:
    content = visit.content()
    for name in content.records:
        totals.records[name] += len(carried.records(visit, content, name))
    for name, key, count, _ in content.extraction.unconverted if content.extraction else ():
        totals.unconverted[f"{name}.{key}"] += count
