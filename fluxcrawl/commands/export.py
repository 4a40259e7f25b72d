"""`fluxcrawl export`: every stored URL, in its latest state."""

import argparse
import contextlib
import sys
from pathlib import Path
from typing import Any

import msgspec

from crawlkit.records import Status
from crawlstore.pages import Visit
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
            out.write(encode(_row(visit)) + b"\n")


def _row(visit: Visit) -> dict[str, Any]:
    content, fetched = visit.content(), visit.status == Status.FETCHED
    return {
        "url": visit.url,
        "status": visit.status,
        "http_status": visit.http_status,
        "title": content.title if fetched else None,
        "text": content.text if fetched else None,
        "error": results.explanation(visit) or None,
        "content_type": content.content_type or None,
        "truncated": content.truncated or None,
        "visited_at": results.timestamp(visit.time) if visit.time else None,
        "crawl_id": visit.crawl_id,
        "metadata": content.metadata,
    }
