"""`fluxcrawl frontier generate` and `merge`."""

import contextlib
from argparse import Namespace

from crawlkit.records import Status
from crawlkit.shell import quoted
from crawlstore import pages
from fluxcrawl import results
from fluxcrawl.cli import logs
from fluxcrawl.cli.commands.frontier.selection import condition, counted, own_frontier
from fluxcrawl.crawling import fetch_lists
from fluxcrawl.errors import CommandError, UsageError
from frontier_client import KnownUrl


def generate(args: Namespace) -> None:
    folder, holds = results.open_folder(args.directory), condition(args)
    # Visits come in the order in which the frontier lists its URLs, so one pass joins the two.
    visits = pages.latest(results.visits(folder, content=False))
    visit = next(visits, None) if args.status else None

    def wanted(known: KnownUrl) -> bool:
        nonlocal visit
        name = known.info.url, known.info.crawl_id
        while visit and visit[:2] < name:
            visit = next(visits, None)
        status = visit.status if visit and visit[:2] == name else Status.DISCOVERED
        return status in (args.status or [status]) and holds(known.info.url, known.info.metadata)

    with own_frontier(folder, dry_run=args.dry_run) as frontier:
        store = frontier.store
        if store.is_fetch_list:
            raise UsageError(f"{folder.path} is a fetch list itself.")
        offered = fetch_lists.available(store, wanted)
        with contextlib.closing(
            fetch_lists.UrlSelection(offered, args.top, args.per_host)
        ) as selection:
            size = f"{counted(selection.size)} on {counted(len(selection.keys), 'host')}"
            if args.dry_run:
                for known in selection:
                    print(logs.printable(known.info.url))
                logs.say(f"Would list {size}.")
                return
            if not selection.size:
                raise CommandError("no URL is due that matches, on a host that is free.")
            fetch_lists.generate(folder, store, selection, args.list)
    crawl, listed = quoted(folder.path), quoted(args.list)
    logs.say(
        f"Listed {size}. {folder.path} leaves these hosts alone until the merge.\n"
        f"  fetch   fluxcrawl crawl --out {listed}\n"
        f"  merge   fluxcrawl frontier merge {crawl} {listed}"
    )


def merge(args: Namespace) -> None:
    folder = results.open_folder(args.directory)
    with own_frontier(folder) as frontier:
        store = frontier.store
        visited, new = fetch_lists.merge(folder, store, args.list)
    logs.say(
        f"Merged {counted(visited, 'visited URL')} and {counted(new, 'new link')}. "
        f"{folder.path} has the list's hosts back."
    )
