"""`fluxcrawl status`: how far a crawl has come, or what happened to one URL."""

import argparse
import logging
import re
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from crawlkit.fetching.host_keys import key_of
from crawlkit.links.canonical import Canonicalizer, CanonicalSettings
from crawlkit.records import Status
from crawlkit.revisits.history import RevisitResult
from crawlkit.urls import address_of, mark_of, normalize
from crawlstore.folder import CrawlFolder
from crawlstore.hosts import latest_bans
from crawlstore.pages import Visit, marked_links
from crawlstore.retention.record import Deleted
from crawlstore.rows import explanation, request_columns, timestamp
from fluxcrawl import results
from fluxcrawl.cli.commands import options
from fluxcrawl.cli.logs import printable, say
from fluxcrawl.cli.not_fetched import (
    UNRECORDED_RULE,
    block_lines,
    blocked_hosts,
    held_back_links,
    why_not_followed,
)
from fluxcrawl.cli.tables import counts, table
from fluxcrawl.crawling.saved_settings import SavedSettings
from fluxcrawl.errors import CommandError, UsageError
from fluxcrawl.overview import overview
from frontier_client import DEFAULT_CRAWL, FrontierError, KnownUrl
from frontier_client.interface import OperatorBlock
from frontier_server.access import FrontierSettings

if TYPE_CHECKING:
    from fluxcrawl.cli.frontier_records import ServerReport

HOSTS_SHOWN = 20
RECENT_VISITS = 10  # Of earlier ones, those that found nothing new are left out.
REQUESTS_SHOWN = 20
_ASK_SERVER = "URLs that still wait are only in the frontier server. Name it with --address."
_SCHEME = re.compile(r"\s*[a-zA-Z][a-zA-Z0-9+.-]+:")  # One letter would be a Windows drive.


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "status", "show progress by status, host and reason; or one URL's story", run
    )
    parser.usage = "%(prog)s [options] [DIR ...] [URL]"
    parser.add_argument(
        "urls", nargs="*", metavar="DIR", help="several are read as one crawl; a URL may follow"
    )
    parser.add_argument(
        "--address",
        type=options.frontier_address,
        action="append",
        metavar="HOST:PORT",
        help="also ask this frontier server; repeat it for several (default: urlfrontier.address)",
    )
    parser.set_defaults(crawl_id=None)
    options.add_settings_options(parser)


def run(args: argparse.Namespace) -> None:
    directories, url = _split(args.urls)
    folders = results.open_folders(map(Path, directories))
    spellings = _spellings(folders, url) if url else []
    server = _ask_server(args, folders, spellings)
    lines = _url_report(folders, spellings, server) if url else _overview(folders, server)
    for line in list(lines):
        print(printable(line))


def _ask_server(
    args: argparse.Namespace, folders: list[CrawlFolder], spellings: list[str]
) -> "ServerReport | None":
    """Ask the server that the command names, or else the one that the folder was crawled from."""
    is_given = bool(args.address or args.conf or args.overrides)
    if folders and all(folder.frontier() for folder in folders):
        if args.address:
            raise UsageError(f"{folders[0].path} has a frontier of its own. Leave out --address.")
        return None
    from fluxcrawl.cli.commands.frontier.client import read_client_config  # These load grpc.
    from fluxcrawl.cli.frontier_records import ask_server

    config = read_client_config(args, folder=next(iter(folders), None))
    if not any(key.lower() in ("urlfrontier.address", "urlfrontier.host") for key in config):
        if not folders:
            raise UsageError("name a crawl folder, or a frontier server with --address.")
        return None
    try:
        return ask_server(FrontierSettings.read(config), set(spellings), _keys(spellings))
    except FrontierError as error:
        if is_given:
            raise
        say(f"warning: {error} This is what the folder knows.", logging.WARNING)
        return None


def _split(places: list[str]) -> tuple[list[str], str | None]:
    *directories, last = places or [""]
    if CrawlFolder(Path(last)).exists or not (directories or _SCHEME.match(last)):
        return places, None
    if not _SCHEME.match(last):
        raise UsageError(f"{last} is not a crawl folder, nor a URL such as https://example.com/.")
    return directories, last


def _overview(folders: list[CrawlFolder], server: "ServerReport | None") -> Iterator[str]:
    if folders:
        yield from _folders_overview(folders)
    if server:
        stats = server.stats
        waiting = {"queued": stats.scheduled - stats.leased, "in flight": stats.leased}
        title = f"In the frontier at {server.address}{', which is paused' * server.is_paused}"
        yield from list(counts(title, waiting | {"completed": stats.completed}))[not folders :]
        yield from block_lines(server.blocks)
    elif _lacks_server(folders, server):
        yield ""
        yield _ASK_SERVER


def _lacks_server(folders: list[CrawlFolder], server: "ServerReport | None") -> bool:
    return not server and not all(folder.frontier() for folder in folders)


def _folders_overview(folders: list[CrawlFolder]) -> Iterator[str]:
    totals = overview(*folders)
    statuses, hosts = totals.urls, totals.hosts
    yield f"{statuses.total():,} URLs on {len(hosts):,} host{'s' * (len(hosts) != 1)}"
    yield from counts(
        "By status", {status: statuses[status] for status in Status if statuses[status]}
    )
    yield from counts("Why URLs failed", totals.failures)
    yield from counts("Records, by name", totals.records)
    yield from counts("Values that do not fit their type, and are null", totals.unconverted)
    yield from counts("Pages cut short at a limit, by part", totals.cut_pages)
    yield from counts("Links not followed, by filter", totals.dropped_links)
    for folder in folders:
        yield from blocked_hosts(folder)
        yield from held_back_links(folder)
    yield from _bans(folders)
    deleted = Deleted.in_any(folders)
    if notes := list(filter(None, [deleted.archives_note, deleted.visits_note])):
        yield from ["", *notes]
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


def _spellings(folders: list[CrawlFolder], given: str) -> list[str]:
    """The URL in normal form, as given, and last in the crawl's canonical form."""
    if mark := mark_of(given):
        return [url + mark for url in _spellings(folders, address_of(given))]
    config = SavedSettings.read_or_empty(folders[0]).config if folders else {}
    canonical = Canonicalizer(CanonicalSettings.read(config)).canonical(given)
    return [*dict.fromkeys(filter(None, [normalize(given), given])), canonical or given]


def _keys(spellings: list[str]) -> list[str]:
    return list({key_of(url, mode) for url in spellings for mode in ("byHost", "byDomain")})


def _url_report(
    folders: list[CrawlFolder], spellings: list[str], server: "ServerReport | None"
) -> Iterator[str]:
    *given, canonical = spellings
    known, blocks, is_paused = list(server.records) if server else [], [], False
    for folder in folders:
        with results.frontier_of(folder) as frontier:
            if frontier:
                known += [r for url in set(spellings) for r in frontier.find(url, _keys(spellings))]
                blocks += frontier.operator_blocks()
    if server:
        blocks, is_paused = blocks + server.blocks, server.is_paused
    for urls in (given, [canonical]):  # A link is queued in its canonical form.
        visits = [visit for url in urls for visit in results.visits(*folders, url=url)]
        records = [record for record in known if record.info.url in urls]
        if visits or records:
            break
    is_done = not visits and all(record.due is None for record in records)
    reasons = list(why_not_followed(folders, canonical)) if is_done else []
    others = list(_other_requests(folders, spellings))
    if not (visits or records):
        recorded = [reason for reason in reasons if UNRECORDED_RULE not in reason]
        others = others or ([] if recorded else list(_waiting_requests(folders, spellings)))
        if others:
            yield from [given[0], *(f"  {reason}" for reason in recorded), *others]
            return
    if not (visits or records or reasons):
        if _lacks_server(folders, server):
            raise CommandError(f"there is no visit to {given[-1]} here. {_ASK_SERVER}")
        raise CommandError(f"{given[-1]} is not part of this crawl: no page of it links there.")

    yield urls[0] if visits or records else given[0]
    yield from (f"  {line}" for line in reasons)
    yield from map("  Request: {}".format, filter(None, map(_request, visits[-1:])))
    yield from _history(visits)
    if visits and visits[0].time <= (deleted := Deleted.in_any(folders)).visits_until:
        yield f"  {deleted.visits_note}"
    if server and is_done and not reasons:
        yield "  Finished. Its visit is in the folder of the worker that made it."
    for record in records:
        yield from _schedule(record, "" if visits else f"{Status.DISCOVERED}: ", blocks)
    if is_paused and not is_done and any(record.due is not None for record in records):
        yield "  The frontier is paused."
    yield from others


def _other_requests(folders: list[CrawlFolder], spellings: list[str]) -> Iterator[str]:
    """The visits to a URL with a method, headers or a body, under each one's request."""
    files = [file for folder in folders for file in folder.page_files()]
    links = sorted({link for url in set(spellings) for link in marked_links(files, url)})
    for link in links[:REQUESTS_SHOWN]:
        if visits := list(results.visits(*folders, url=link)):
            yield f"  {mark_of(link)}  {_request(visits[-1])}"
            yield from (f"  {line}" for line in _history(visits))
    if hidden := len(links[REQUESTS_SHOWN:]):
        yield f"  Not listed: {hidden:,} of {len(links):,} requests. `export` has them all."


def _waiting_requests(folders: list[CrawlFolder], spellings: list[str]) -> Iterator[str]:
    """This reads the whole frontier, so it is only for a URL of which nothing else is known."""
    for folder in folders:
        with results.frontier_of(folder) as frontier:
            urls = (known.info.url for known in frontier.scheduled()) if frontier else ()
            if count := sum(address_of(url) in spellings for url in urls):
                yield f"  {Status.DISCOVERED}: {count:,} with a method or a body of their own."


def _request(visit: Visit) -> str:
    columns = request_columns(visit.url, visit.content().metadata)
    return f"{columns['method'] or ''} {columns['request_body'] or '':.200}".strip()


def _schedule(record: KnownUrl, state: str, blocks: list[OperatorBlock]) -> Iterator[str]:
    url = record.info
    if record.due is None:
        yield "  Not scheduled again."
        return
    when = "now" if record.due <= time.time() else f"at {timestamp(record.due)}"
    crawl = "" if url.crawl_id == DEFAULT_CRAWL else f" of crawl {url.crawl_id}"
    yield f"  {state}Due {when}, in queue {url.key}{crawl}."
    for block in blocks:
        if block.key == url.key and block.crawl_id in (None, url.crawl_id):
            yield f"  That queue is blocked until {timestamp(block.until)}."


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
        *(
            f"{name}.{field} does not fit its type ({text!r})"
            for name, field, _, text in (
                content.extraction.unconverted if content.extraction else ()
            )
        ),
        content.truncated and f"truncated ({content.truncated})",
        visit.is_page and visit.detail,
        content.duplicate
        and f"{content.duplicate} duplicate of {address_of(content.duplicate_of)}",
    ]
    return ", ".join(str(fact) for fact in facts if fact)
