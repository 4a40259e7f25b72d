"""`fluxcrawl crawl`: `run`, with the shipped flux, the embedded frontier and `--until-idle`."""

import argparse
import os
import stat
import sys
from pathlib import Path
from typing import Any

from crawlstore import damage
from flux import bundle
from flux.files import resource
from flux.loading.document import FluxDocument, entries_of
from fluxcrawl.cli.commands import options
from fluxcrawl.crawling.deployment import deploy
from fluxcrawl.crawling.rescheduling import with_first_interval
from fluxcrawl.crawling.saved_settings import ResumedSettings, SavedSettings, folder_of
from fluxcrawl.crawling.seeding import SeedSource
from fluxcrawl.errors import UsageError

# Beyond this the one frontier is the limit, and more processes only take memory.
MOST_WORKERS = 8
# With any of these, the frontier is not the crawl folder's own.
_FRONTIER_KEYS = {
    *(f"urlfrontier.{name}" for name in ("address", "host", "port", "embedded.path")),
    "topology.kafka.brokers",
}


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "crawl", "crawl from seed URLs until done; the same command resumes", run
    )
    parser.add_argument("urls", nargs="*", metavar="URL", help="where to start")
    options.add_seeds_option(parser)
    parser.add_argument("--out", metavar="DIR", help="the crawl folder (default: crawl)")
    parser.add_argument(
        "--scope",
        choices=("host", "domain", "prefix", "any"),
        type=str.lower,
        help="which links to follow (default: host)",
    )
    parser.add_argument(
        "--depth", type=options.at_least(0), metavar="N", help="links from a seed; 0 is seeds only"
    )
    parser.add_argument(
        "--max-pages", type=options.at_least(1), metavar="N", help="stop after this many URLs"
    )
    parser.add_argument(
        "--requisites",
        action=argparse.BooleanOptionalAction,
        help="also fetch the images, styles, scripts, fonts and media of pages, from any host",
    )
    options.add_parse_option(parser)
    parser.add_argument("--cookies", metavar="FILE", help="log in with a browser's cookies.txt")
    parser.add_argument("--index", action="store_true", help="then rank and index the pages")
    parser.add_argument(
        "--index-every",
        type=options.at_least(1),
        metavar="N",
        help="do so in rounds of N URLs, each of which fetches the best-linked first",
    )
    parser.add_argument(
        "--flux", type=options.own_or_shipped, metavar="FILE", help="a topology of your own"
    )
    parser.add_argument(
        "--reset-settings",
        action="store_true",
        help="go by this command alone, and not by the flux and settings that the folder has saved",
    )
    options.add_flux_options(parser)


def run(args: argparse.Namespace) -> None:
    defaults = {
        "topology.workers": default_workers(),
        "fetchInterval.default": -1,
        "crawl.max.run.secs": 7 * 86400,
        "sitemap.guess": True,
    }
    flags = {
        "crawl.dir": args.out,
        "crawl.scope": args.scope,
        "crawl.max.depth": args.depth,
        "crawl.max.pages": args.max_pages,
        "http.cookies.file": args.cookies and str(Path(args.cookies).expanduser().absolute()),
        "crawl.requisites": args.requisites,
        "crawl.parse": args.parse,
    }
    flux = args.flux
    given = _given(args, flux, flags)
    folder = folder_of(given)
    with damage.tolerated():  # The run is about to repair it.
        saved = SavedSettings() if args.reset_settings else SavedSettings.read(folder)
        frontier = folder.frontier()
    if not flux and saved.flux and not saved.flux.graph and bundle.is_bundle(Path(saved.flux.file)):
        flux = Path(saved.flux.file)
        given = _given(args, flux, flags)
    # A topology that `run` has deployed goes on as it was, with its revisits and its frontier.
    command = saved.command if not args.flux else "crawl"
    resumption = ResumedSettings(saved, given, args.conf, flux)
    document = resumption.document(folder, entries_of(defaults if command == "crawl" else {}, None))
    document = with_first_interval(document)
    if not any(entry.key.lower() == "crawl.dir" for entry in document.entries):
        document = document.with_config({"crawl.dir": str(folder.path)})
    elsewhere = names_a_frontier(document) or (command == "run" and not frontier)
    if not elsewhere:
        path = str(frontier or folder.default_frontier)
        document = document.with_config({"urlfrontier.embedded.path": path})
    options.validated(document)
    to_save = resumption.to_save(document, command)
    rounds = None
    if args.index or args.index_every:
        from fluxcrawl.crawling.rounds import IndexingRounds  # Loads numpy.

        rounds = IndexingRounds(document, args.index_every)

    urls = [url for url in args.urls if url != "-"]
    files = args.seeds + ["-"] * ("-" in args.urls)
    implied = not (urls or files)
    if implied and _stdin_is_redirected():
        files = ["-"]
    seeds = SeedSource(urls, files, document.config)
    # A crawl that has begun, or that reads a server's frontier, can do without seeds.
    optional = implied and (folder.exists or elsewhere)
    if not optional and not seeds.has_any():
        raise UsageError("there is no seed to start from. Give a URL, or --seeds FILE.")
    if rounds:
        rounds.run(seeds, to_save)
    else:
        deploy(document, seeds, to_save, until_idle=True)


def _given(args: argparse.Namespace, flux: Path | None, flags: dict[str, Any]) -> FluxDocument:
    document = options.read_document(flux or resource("crawler.flux"), args)
    return document.with_config({key: value for key, value in flags.items() if value is not None})


def default_workers() -> int:
    if sys.platform == "linux":
        return min(len(os.sched_getaffinity(0)), MOST_WORKERS)
    return min(os.cpu_count() or 1, MOST_WORKERS)


def names_a_frontier(document: FluxDocument) -> bool:
    named = {key.lower() for key, value in document.config.items() if value is not None}
    return not _FRONTIER_KEYS.isdisjoint(named)


def _stdin_is_redirected() -> bool:
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode)
