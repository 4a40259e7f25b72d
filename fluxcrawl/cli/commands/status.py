"""`fluxcrawl status`: how far a crawl has come, or what happened to one URL."""

import argparse
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from crawlkit.fetching.host_keys import key_of
from crawlkit.links.canonical import Canonicalizer, CanonicalSettings
from crawlkit.parsing.truncation import parts_of_detail
from crawlkit.records import Status
from crawlkit.revisits.history import RevisitResult
from crawlkit.urls import normalize
from crawlstore import inventory
from crawlstore.folder import CrawlFolder
from crawlstore.hosts import latest_bans
from crawlstore.pages import Visit
from crawlstore.rows import explanation, timestamp
from fluxcrawl import results
from fluxcrawl.cli.commands import options
from fluxcrawl.cli.logs import printable
from fluxcrawl.cli.not_fetched import blocked_hosts, held_back_links, why_not_followed
from fluxcrawl.cli.tables import counts, table
from fluxcrawl.crawling.saved_settings import SavedSettings
from fluxcrawl.errors import CommandError, UsageError
from frontier_client import KnownUrl

HOSTS_SHOWN = 20
RECENT_VISITS = 10  # Of earlier ones, those that found nothing new are left out.
_SCHEME = re.compile(r"\s*[a-zA-Z][a-zA-Z0-9+.-]+:")  # One letter would be a Windows drive.


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "status", "show progress by status, host and reason; or one URL's story", run
    )
    parser.usage = "%(prog)s [-h] DIR [DIR ...] [URL]"
    parser.add_argument(
        "places", nargs="+", metavar="DIR", help="several are read as one crawl; a URL may follow"
    )


def run(args: argparse.Namespace) -> None:
    directories, url = _split(args.places)
    folders = results.open_folders(map(Path, directories))
    for line in list(_url_report(folders, url) if url else _overview(folders)):
        print(printable(line))


def _split(places: list[str]) -> tuple[list[str], str | None]:
    *directories, last = places
    if not directories or CrawlFolder(Path(last)).exists:
        return places, None
    if not _SCHEME.match(last):
        raise UsageError(f"{last} is not a crawl folder, nor a URL such as https://example.com/.")
    return directories, last


def _overview(folders: list[CrawlFolder]) -> Iterator[str]:
    statuses: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    cut: Counter[str] = Counter()
    hosts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for visit in results.current(*folders, content=False):
        statuses[visit.status] += 1
        hosts[key_of(visit.url, "byHost")][visit.status] += 1
        if visit.status in (Status.ERROR, Status.FETCH_ERROR):
            reasons[visit.reason] += 1
        elif visit.status == Status.FETCHED and visit.detail:
            cut.update(parts_of_detail(visit.detail))

    dropped: Counter[str] = Counter()
    for folder in folders:
        inventory.check_archives(folder)
        dropped.update(folder.read_manifest().dropped_links)

    yield f"{statuses.total():,} URLs on {len(hosts):,} host{'s' * (len(hosts) != 1)}"
    yield from counts(
        "By status", {status: statuses[status] for status in Status if statuses[status]}
    )
    yield from counts("Why URLs failed", reasons)
    yield from counts("Pages cut short at a limit, by part", cut)
    yield from counts("Links not followed, by filter", dropped)
    for folder in folders:
        yield from blocked_hosts(folder)
        yield from held_back_links(folder)
    yield from _bans(folders)
    yield from counts("Hosts lent to fetch lists", _reserved_hosts(folders))
    if hosts:
        shown = [status for status in Status if statuses[status]]
        largest = sorted(hosts, key=lambda host: -hosts[host].total())[:HOSTS_SHOWN]
        yield ""
        yield "By host" if len(hosts) <= HOSTS_SHOWN else f"The {HOSTS_SHOWN} largest hosts"
        rows = [[host, *(f"{hosts[host][status]:,}" for status in shown)] for host in largest]
        yield from table([["", *shown], *rows])


def _reserved_hosts(folders: list[CrawlFolder]) -> dict[str, int]:
    reserved: dict[str, list[str]] = {}
    for folder in folders:
        with results.frontier_of(folder) as frontier:
            reserved |= frontier.reserved_queues() if frontier else {}
    return {name: len(keys) for name, keys in reserved.items()}


def _bans(folders: list[CrawlFolder]) -> Iterator[str]:
    logs = (path for folder in folders for path in folder.host_logs())
    bans = sorted((ban for path in logs for ban in latest_bans(path, HOSTS_SHOWN)), reverse=True)
    if bans:
        yield ""
        yield "Hosts that seemed to ban us"
    for until, host, cause in bans[:HOSTS_SHOWN]:
        state = "paused" if until > time.time() else "was paused"
        yield f"  {host}: {cause}; {state} until {timestamp(until)}"


def _url_report(folders: list[CrawlFolder], given: str) -> Iterator[str]:
    spellings = dict.fromkeys(filter(None, [normalize(given), given]))
    visits = [visit for url in spellings for visit in results.visits(*folders, url=url)]
    keys = [key_of(given, "byHost"), key_of(given, "byDomain")]
    records: list[KnownUrl] = []
    for folder in folders:
        with results.frontier_of(folder) as frontier:
            if frontier:
                records += [known for url in spellings for known in frontier.find(url, keys)]
    reasons = [] if visits or records else _reasons(folders, given)
    if not (visits or records or reasons):
        raise CommandError(f"{given} is not part of this crawl: no page of it links there.")

    yield next(iter(spellings))
    if not visits and all(record.due is None for record in records):
        yield from (f"  {line}" for line in reasons or _reasons(folders, given))
    yield from _history(visits)
    for record in records:
        state = "" if visits else f"{Status.DISCOVERED}: "
        if record.due is None:
            yield "  Not scheduled again."
        elif record.due <= time.time():
            yield f"  {state}Due now, in queue {record.info.key}."
        else:
            yield f"  {state}Due at {timestamp(record.due)}, in queue {record.info.key}."


def _reasons(folders: list[CrawlFolder], given: str) -> list[str]:
    """Why no link to the URL was followed. Links are logged in the crawl's canonical form."""
    config = SavedSettings.read_or_empty(folders[0]).config
    canonical = Canonicalizer(CanonicalSettings.read(config)).canonical(given)
    return list(why_not_followed(folders, canonical or given))


def _history(visits: list[Visit]) -> Iterator[str]:
    lines, found = [], Counter[str]()
    versions: dict[str, str] = {}
    for position, visit in enumerate(visits):
        result = visit.reason if visit.is_repeat else ""
        if visit.is_page and not result:
            version = visit.version()
            if before := versions.get(visit.crawl_id):
                result = RevisitResult.UNCHANGED if version == before else RevisitResult.CHANGED
            versions[visit.crawl_id] = version
        found[result] += 1
        if position >= len(visits) - RECENT_VISITS or result in ("", RevisitResult.CHANGED):
            lines.append(f"  {timestamp(visit.time)}  {visit.status}  {_facts(visit, result)}")
    yield from lines
    if hidden := len(visits) - len(lines):
        yield f"  Not listed: {hidden:,} of {len(visits):,} visits."
    if said := [f"{found[result]:,} {result}" for result in RevisitResult if found[result]]:
        yield f"  Revisits: {', '.join(said)}."


def _facts(visit: Visit, result: str) -> str:
    content = visit.content()
    facts = [
        f"HTTP {visit.http_status}" if visit.is_page else explanation(visit),
        result,
        content.content_type,
        content.title and f'"{content.title}"',
        content.links and f"{len(content.links)} links",
        content.truncated and f"truncated ({content.truncated})",
        visit.is_page and visit.detail,
        content.duplicate and f"{content.duplicate} duplicate of {content.duplicate_of}",
    ]
    return ", ".join(str(fact) for fact in facts if fact)
