"""`fluxcrawl status`: how far a crawl has come, or the story of one URL."""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from crawlkit.partition import key_of
from crawlkit.records import Status
from crawlkit.urls import normalize
from crawlstore import pages
from crawlstore.folder import CrawlFolder
from fluxcrawl import results
from fluxcrawl.commands import options
from fluxcrawl.errors import CommandError
from fluxcrawl.logs import printable
from fluxcrawl.tables import counts, table

HOSTS_SHOWN = 20


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "status", "show progress by status, host and reason; or one URL's story", run
    )
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("url", nargs="?", metavar="URL")


def run(args: argparse.Namespace) -> None:
    folder = results.open_folder(args.directory)
    for line in list(_story(folder, args.url) if args.url else _overview(folder)):
        print(printable(line))


def _overview(folder: CrawlFolder) -> Iterator[str]:
    statuses: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    hosts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for visit in results.current(folder, content=False):
        statuses[visit.status] += 1
        hosts[key_of(visit.url, "byHost")][visit.status] += 1
        if visit.status in (Status.ERROR, Status.FETCH_ERROR):
            reasons[visit.reason] += 1

    yield f"{statuses.total():,} URLs on {len(hosts):,} host{'s' * (len(hosts) != 1)}"
    yield from counts("By status", {it: statuses[it] for it in Status if statuses[it]})
    yield from counts("Why URLs failed", reasons)
    yield from counts("Links not followed, by filter", folder.read_manifest().dropped_links)
    if hosts:
        shown = [status for status in Status if statuses[status]]
        largest = sorted(hosts, key=lambda host: -hosts[host].total())[:HOSTS_SHOWN]
        yield ""
        yield "By host" if len(hosts) <= HOSTS_SHOWN else f"The {HOSTS_SHOWN} largest hosts"
        rows = [[host, *(f"{hosts[host][it]:,}" for it in shown)] for host in largest]
        yield from table([["", *shown], *rows])


def _story(folder: CrawlFolder, given: str) -> Iterator[str]:
    spellings = dict.fromkeys(filter(None, [normalize(given), given]))
    visits = [visit for url in spellings for visit in pages.visits(folder.pages, url)]
    with results.frontier_of(folder) as frontier:
        keys = [key_of(given, "byHost"), key_of(given, "byDomain")]
        records = [it for url in spellings for it in frontier.find(url, keys)] if frontier else []
    if not visits and not records:
        raise CommandError(f"{given} is not part of this crawl: no followed link leads to it.")

    yield next(iter(spellings))
    for visit in visits:
        content = visit.content()
        facts = [
            results.explanation(visit) or f"HTTP {visit.http_status}",
            content.content_type,
            content.title and f'"{content.title}"',
            content.links and f"{len(content.links)} links",
            content.truncated and f"truncated ({content.truncated})",
        ]
        said = ", ".join(str(fact) for fact in facts if fact)
        yield f"  {results.timestamp(visit.time)}  {visit.status}  {said}"
    for record in records:
        state = "" if visits else f"{Status.DISCOVERED}: "
        if record.due is None:
            yield "  Not scheduled again."
        elif record.due <= time.time():
            yield f"  {state}Due now, in queue {record.info.key}."
        else:
            yield f"  {state}Due at {results.timestamp(record.due)}, in queue {record.info.key}."
