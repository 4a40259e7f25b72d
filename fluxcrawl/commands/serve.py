"""`fluxcrawl serve`: a crawl service, with a REST API and a web UI."""

import argparse
import asyncio
import contextlib
from pathlib import Path

import flux
from crawlstore.folder import FolderSettings
from fluxcrawl.commands import options
from fluxcrawl.commands.crawl import default_workers, names_a_frontier
from frontier_server.access import FrontierSettings
from frontier_server.lock import locked


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "serve", "take jobs over a REST API and a web UI", run)
    parser.add_argument("--dir", required=True, help="where the service keeps everything")
    parser.add_argument("--address", metavar="HOST:PORT", help="default: 127.0.0.1:8080")
    parser.add_argument("--flux", type=Path, metavar="FILE", help="a topology of your own")
    options.add_flux_options(parser)


def run(args: argparse.Namespace) -> None:
    from fluxcrawl.service import running

    defaults = {"topology.workers": default_workers(), "fetchInterval.default": -1}
    document = options.read_document(args.flux or flux.resource("crawler.flux"), args, defaults)
    flags = {"crawl.dir": args.dir, "service.address": args.address}
    document = document.with_config({key: it for key, it in flags.items() if it is not None})
    folder = FolderSettings.read(document.config).folder
    if not names_a_frontier(document):
        document = document.with_config({"urlfrontier.embedded.path": str(folder.default_frontier)})
    options.validated(document)
    with contextlib.ExitStack() as stack:
        stack.enter_context(folder.locked())
        if directory := FrontierSettings.read(document.config).directory:
            stack.enter_context(locked(directory))
        asyncio.run(running.run(document, ("coordinator", "worker")))
