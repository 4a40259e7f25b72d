"""`fluxcrawl report`: a site's faults, as one page to read in a browser."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from fluxcrawl import results
from fluxcrawl.cli import logs
from fluxcrawl.cli.commands import options
from fluxcrawl.crawling.saved_settings import canonical_settings
from fluxcrawl.export.output import write_file


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "report", "write a page on broken links, redirects, titles and more", run
    )
    parser.add_argument(
        "directories", nargs="+", type=Path, metavar="DIR", help="several are read as one crawl"
    )
    parser.add_argument(
        "-o",
        "--output",
        default="report.html",
        metavar="FILE",
        help="or - for standard output (default: report.html)",
    )


def run(args: argparse.Namespace) -> None:
    from fluxcrawl.report import build_report

    folders = results.open_folders(args.directories)

    def page() -> Iterator[bytes]:  # Lazy, so that a bad path is refused before the work.
        current = results.current(*folders, content=True)
        yield build_report(current, folders, canonical_settings(folders[0]))

    if args.output == "-":
        sys.stdout.buffer.writelines(page())
    else:
        write_file(Path(args.output).expanduser(), page())
        logs.say(f"Wrote {args.output}")
