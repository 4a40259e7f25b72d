"""`fluxcrawl inspect`: fetch one page, and show what a crawl would make of it."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from typing import TYPE_CHECKING

import msgspec

from flux.files import resource
from fluxcrawl.cli.commands import options
from fluxcrawl.errors import CommandError

if TYPE_CHECKING:
    from fluxcrawl.inspect.report import PageReport

WIDEST = 120


def register(commands: options.Commands) -> None:
    summary = "fetch one page; show its fields, its records, and each link kept or dropped"
    parser = options.add_command(commands, "inspect", summary, run)
    parser.add_argument("url", metavar="URL", help="it is treated as a seed")
    parser.add_argument("--json", action="store_true", help="print everything, as JSON")
    parser.add_argument(
        "--flux", type=options.own_or_shipped, metavar="FILE", help="a topology of your own"
    )
    options.add_parse_option(parser)
    options.add_flux_options(parser)


def run(args: argparse.Namespace) -> None:
    from fluxcrawl.inspect.display import Display

    with tempfile.TemporaryDirectory(prefix="fluxcrawl-inspect-") as scratch:
        report = _inspect(args, scratch)
    if args.json:  # Escaped to ASCII, which leaves no control code for a terminal.
        print(json.dumps(msgspec.to_builtins(report), indent=2))
    else:
        bold = sys.stdout.isatty() and os.getenv("TERM") != "dumb" and not os.getenv("NO_COLOR")
        width = min(shutil.get_terminal_size((100, 24)).columns, WIDEST)
        print("\n".join(Display(width, bold).lines(report)).lstrip("\n"))
    if report.status == "FETCH_ERROR":
        sys.stdout.flush()
        raise CommandError(f"{report.url} could not be fetched: {report.reason}.")


def _inspect(args: argparse.Namespace, scratch: str) -> "PageReport":
    from fluxcrawl.inspect.inspector import inspect

    document = options.read_document(args.flux or resource("crawler.flux"), args)
    if args.parse:
        document = document.with_config({"crawl.parse": args.parse})
    return inspect(options.validated(document), args.url, scratch)[0]
