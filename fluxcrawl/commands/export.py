"""`fluxcrawl export`: every stored URL, in its latest state."""

import argparse
import contextlib
import sys
from pathlib import Path

import msgspec

from crawlstore.rows import page_row
from fluxcrawl import results
from fluxcrawl.commands import options


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "export", "print one JSON line for each URL", run)
    parser.add_argument(
        "directories", nargs="+", type=Path, metavar="DIR", help="several are read as one crawl"
    )
    parser.add_argument("--format", choices=("jsonl",), type=str.lower, default="jsonl")
    parser.add_argument("-o", "--output", metavar="FILE", default="-", help="write to a file")


def run(args: argparse.Namespace) -> None:
    folders = results.open_folders(args.directories)
    encode = msgspec.json.Encoder().encode
    with contextlib.ExitStack() as stack:
        to_file = args.output != "-"
        out = stack.enter_context(Path(args.output).open("wb")) if to_file else sys.stdout.buffer
        for visit in results.current(*folders, content=True):
            out.write(encode(page_row(visit)) + b"\n")
