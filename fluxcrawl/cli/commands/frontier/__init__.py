"""`fluxcrawl frontier`: serve a frontier, or manage a server's or a crawl folder's."""

import functools
import importlib
import math
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path

from crawlkit.records import Status
from fluxcrawl.cli.commands import options
from frontier_client.settings import DEFAULT_PORT
from topology.settings import split_address

_LARGEST = 2**31 - 1
_MODULES = {"serve": "serve", "inject": "inject", "mark": "url_status", "requeue": "url_status"}
_MODULES |= {"generate": "fetch_lists", "merge": "fetch_lists", "copy": "copying"}
_MODULES |= {"block": "blocking", "blocks": "blocking"}


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "frontier", "serve a frontier, or manage one", run)
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    serve = _action(actions, "serve", "offer a frontier over gRPC")
    serve.add_argument("--dir", type=Path, help="where it is kept, if not in PostgreSQL or Redis")
    serve.add_argument(
        "--address",
        type=_place,
        default=f"127.0.0.1:{DEFAULT_PORT}",
        metavar="HOST:PORT",
        help="where to listen (default: %(default)s)",
    )

    inject = _client(
        actions, "inject", "add URLs: plain, with tab-separated metadata, or JSON lines"
    )
    inject.add_argument("file", metavar="FILE", help="plain or gzip; - for standard input")

    stats = _client(actions, "stats", "count the URLs and queues of all crawls, or of one")
    stats.add_argument("--key", default="", help="only this queue")
    stats.add_argument("--json", action="store_true", help="print one JSON object")

    queues = _client(actions, "queues", "list the keys of a crawl's queues")
    queues.add_argument("--all", action="store_true", help="also blocked and finished ones")

    urls = _client(actions, "urls", "list a crawl's URLs with their due dates")
    urls.add_argument("--key", default="", help="only this queue")
    urls.add_argument("--contains", default="", metavar="TEXT", help="only URLs with this text")
    urls.add_argument("--ignore-case", action="store_true", help="for --contains")
    urls.add_argument("--count", action="store_true", help="print only how many there are")
    urls.add_argument("--json", action="store_true", help="print JSON lines, with metadata")
    for listing in (queues, urls):
        listing.add_argument("--limit", type=_count, default=0, metavar="N", help="at most N")

    _client(actions, "pause", "stop handing out URLs, in all crawls", of_a_crawl=False)
    _client(actions, "resume", "end a pause", of_a_crawl=False)

    delay = _client(actions, "delay", "set the least time between a queue's hand-outs")
    delay.add_argument("key", nargs="?", default="", metavar="KEY", help="without it: the default")
    delay.add_argument("seconds", type=_seconds, metavar="SECONDS", help="rounded up")

    block = _client(actions, "block", "request nothing from a host for a while, in all crawls")
    block.add_argument("key", type=_name, metavar="KEY", help="a host, a URL on it, or a queue")
    block.add_argument("seconds", type=_seconds, metavar="SECONDS", help="0 lifts the block")
    blocks = _client(actions, "blocks", "list blocks, with who set them and until when")
    blocks.add_argument("--key", default="", help="only those of this host or queue")
    blocks.add_argument("--json", action="store_true", help="print JSON lines")
    for blocking in (block, blocks):
        about = "a crawl's or a service's folder, in place of a server"
        blocking.add_argument("--dir", type=Path, help=about)

    limit = _client(actions, "limit", "stop serving a queue after so many completed URLs")
    limit.add_argument("key", type=_name, metavar="KEY", help="the queue, usually a host")
    limit.add_argument("count", type=_count, metavar="N", help="0 lifts the limit")

    delete = _client(actions, "delete", "forget a queue or a whole crawl")
    what = delete.add_mutually_exclusive_group(required=True)
    what.add_argument("--key", type=_name, help="this queue")
    what.add_argument("--all", action="store_true", help="every queue of the crawl")
    delete.add_argument(
        "--older-than", type=_count, metavar="DAYS", help="only URLs first seen before then"
    )

    dump = _client(actions, "dump", "write every URL as JSON lines that inject can read")
    dump.add_argument("-o", "--output", type=Path, metavar="FILE", help="gzip if it ends in .gz")

    copy = _action(actions, "copy", "copy a whole frontier, to move it or to back it up")
    add = functools.partial(copy.add_argument, action="append", required=True, metavar="PLACE")
    add(
        "--from",
        dest="sources",
        help="a folder, a postgresql:// or redis:// URL, or a server's settings file; "
        "repeat it for each shard",
    )
    add("--to", dest="targets", help="an empty one, named likewise; repeat it to make shards")
    _register_tools(actions)


def _register_tools(actions: options.Commands) -> None:
    mark = _client(actions, "mark", "set a URL's status by hand")
    requeue = _client(actions, "requeue", "have visited URLs fetched again")
    for tool in (mark, requeue):
        about = "a crawl folder; without it, a server"
        tool.add_argument("directory", nargs="?", type=Path, metavar="DIR", help=about)
    mark.add_argument("url", metavar="URL")
    mark.add_argument(
        "status",
        type=_one_of(Status.DISCOVERED, Status.FETCHED, Status.ERROR),
        metavar="STATUS",
        help="discovered makes it due; fetched and error end it",
    )
    mark.add_argument("--reason", default="", metavar="TEXT", help="for status and export to show")

    generate = options.add_command(actions, "generate", "make a fetch list of due URLs", run)
    merge = options.add_command(actions, "merge", "take a fetch list's results and hosts back", run)
    for tool in (generate, merge):
        tool.add_argument("directory", type=Path, metavar="DIR", help="a crawl folder")
        tool.add_argument("list", type=Path, metavar="LIST", help="the fetch list's folder")
    positive = options.at_least(1)
    generate.add_argument("--top", type=positive, metavar="N", help="the N of highest priority")
    generate.add_argument("--per-host", type=positive, metavar="N", help="at most N of each host")

    for tool in (requeue, generate):
        add = functools.partial(tool.add_argument, action="append", default=[])
        add("--status", type=_one_of(*Status), help="only URLs with this status; may be repeated")
        add("--pattern", metavar="REGEX", help="only URLs in which this is found")
        add("--where", metavar="FILTER", help="only URLs that pass, as in '{depth: 2}'")
        tool.add_argument("--dry-run", action="store_true", help="list the URLs; change nothing")


def run(args: Namespace) -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # Our own messages say the same, readably.
    # Imported only now, so that no other command pays for loading grpc.
    module = _MODULES.get(args.action, "manage")
    getattr(importlib.import_module(f"{__name__}.{module}"), args.action)(args)


def _action(actions: options.Commands, name: str, summary: str) -> ArgumentParser:
    parser = options.add_command(actions, name, summary, run)
    options.add_settings_options(parser)
    return parser


def _client(
    actions: options.Commands, name: str, summary: str, *, of_a_crawl: bool = True
) -> ArgumentParser:
    parser = _action(actions, name, summary)
    parser.add_argument(
        "--address",
        type=options.frontier_address,
        action="append",
        metavar="HOST:PORT",
        help="the server; repeat it for several "
        f"(default: urlfrontier.address, or localhost:{DEFAULT_PORT})",
    )
    parser.set_defaults(crawl_id=None)
    if of_a_crawl:
        about = "default: urlfrontier.crawlid"
        parser.add_argument("--crawl-id", type=_name, metavar="ID", help=about)
    return parser


def _place(text: str) -> tuple[str, int]:
    try:
        return split_address(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _one_of(*statuses: Status) -> Callable[[str], Status]:
    def status(text: str) -> Status:
        if text.upper() not in statuses:
            raise ArgumentTypeError(f"{text!r} is not one of {', '.join(statuses).lower()}")
        return Status(text.upper())

    return status


def _name(text: str) -> str:
    if not (text.strip() and text.isprintable()):
        raise ArgumentTypeError(f"{text!r} is not a name")
    return text


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) <= _LARGEST):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0 to {_LARGEST}")
    return int(text)


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= _LARGEST:
        raise ArgumentTypeError(f"{text!r} is not a number of seconds from 0 to {_LARGEST}")
    return seconds
