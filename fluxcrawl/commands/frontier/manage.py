"""The `fluxcrawl frontier` commands that inspect or steer a server."""

import asyncio
import contextlib
import functools
import gzip
import json
import logging
import sys
import time
from argparse import Namespace
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

import msgspec

from fluxcrawl import logs
from fluxcrawl.commands.frontier.client import connect, read_client_config
from frontier_client import DEFAULT_CRAWL, jsonlines, wire
from frontier_client.remote import RemoteFrontier
from frontier_server.access import FrontierSettings

Action = Callable[[RemoteFrontier, str | None, Namespace], Awaitable[None]]
"""Its second argument is the crawl id, if the user named one."""


def _connected(action: Action) -> Callable[[Namespace], None]:
    @functools.wraps(action)
    def command(args: Namespace) -> None:
        settings = FrontierSettings.read(read_client_config(args))

        async def act() -> None:
            async with connect(settings) as frontier:
                await action(frontier, settings.crawl_id or None, args)

        asyncio.run(act())

    return command


@_connected
async def stats(frontier: RemoteFrontier, crawl: str | None, args: Namespace) -> None:
    if args.key:
        counts = await frontier.queue_stats(args.key, crawl or DEFAULT_CRAWL)
    else:
        counts = await frontier.stats(crawl)
    facts = msgspec.structs.asdict(counts)
    facts |= {"paused": await frontier.paused(), "crawls": await frontier.crawls()}
    if args.json:
        print(json.dumps(facts))
        return
    facts |= {"paused": "yes" if facts["paused"] else "no", "crawls": ", ".join(facts["crawls"])}
    for name, value in facts.items():
        print(f"{name.replace('_', ' '):14} {value}".rstrip())


@_connected
async def queues(frontier: RemoteFrontier, crawl: str | None, args: Namespace) -> None:
    keys = await frontier.queues(
        crawl or DEFAULT_CRAWL, include_inactive=args.all, limit=args.limit
    )
    for key in keys:
        print(logs.printable(key))


@_connected
async def urls(frontier: RemoteFrontier, crawl: str | None, args: Namespace) -> None:
    where = (crawl or DEFAULT_CRAWL, args.key)
    match = {"containing": args.contains, "ignore_case": args.ignore_case}
    if args.count:
        print(await frontier.count(*where, **match))
        return
    async for stored in frontier.urls(*where, **match, limit=args.limit):
        due = stored.known.due
        plain = (
            f"{logs.printable(stored.known.info.url)}\t{'completed' if due is None else _date(due)}"
        )
        print(jsonlines.format_line(stored) if args.json else plain)


@_connected
async def dump(frontier: RemoteFrontier, crawl: str | None, args: Namespace) -> None:
    crawls = await frontier.crawls()  # First, so that a server that is down empties no file.
    count = 0
    with _writer(args.output) as output:
        for each in [crawl] if crawl else crawls:
            async for stored in frontier.urls(each):
                output.write(jsonlines.format_line(stored) + "\n")
                count += 1
    logs.say(f"Dumped {count} URLs.")


@_connected
async def pause(frontier: RemoteFrontier, crawl: str | None, args: Namespace) -> None:
    await frontier.set_paused(True)
    print("The frontier hands out nothing, in any crawl, until `fluxcrawl frontier resume`.")


@_connected
async def resume(frontier: RemoteFrontier, crawl: str | None, args: Namespace) -> None:
    await frontier.set_paused(False)
    print("The frontier hands out URLs.")


@_connected
async def delay(frontier: RemoteFrontier, crawl: str | None, args: Namespace) -> None:
    await frontier.set_delay(args.key, crawl or DEFAULT_CRAWL, args.seconds)
    subject = f"The delay of {args.key}" if args.key else "The default delay, in every crawl,"
    print(f"{subject} is {wire.whole(args.seconds)} s.")
    await _mention_if_unknown(frontier, args.key, crawl)


@_connected
async def block(frontier: RemoteFrontier, crawl: str | None, args: Namespace) -> None:
    until = time.time() + args.seconds if args.seconds else 0
    await frontier.block(args.key, crawl or DEFAULT_CRAWL, until)
    print(f"{args.key} is {f'blocked until {_date(until)}' if until else 'not blocked'}.")
    await _mention_if_unknown(frontier, args.key, crawl)


@_connected
async def limit(frontier: RemoteFrontier, crawl: str | None, args: Namespace) -> None:
    await _mention_if_unknown(frontier, args.key, crawl)
    await frontier.set_limit(args.key, crawl or DEFAULT_CRAWL, args.count)
    print(
        f"{args.key} {f'stops at {args.count} completed URLs' if args.count else 'has no limit'}."
    )


@_connected
async def delete(frontier: RemoteFrontier, crawl: str | None, args: Namespace) -> None:
    crawl = crawl or DEFAULT_CRAWL
    if args.older_than is not None:
        count = await frontier.purge(args.older_than, crawl, args.key or "")
    elif args.key:
        count = await frontier.delete_queue(args.key, crawl)
    else:
        count = await frontier.delete_crawl(crawl)
    print(f"Deleted {count} URLs from crawl {crawl}.")


async def _mention_if_unknown(frontier: RemoteFrontier, key: str, crawl: str | None) -> None:
    crawl = crawl or DEFAULT_CRAWL
    if key and not (await frontier.queue_stats(key, crawl)).queues:
        logs.say(
            f"Crawl {crawl} has no queue {key!r} yet. fluxcrawl's server keeps the setting for it; "
            "the Java server does not.",
            logging.WARNING,
        )


def _date(seconds: float) -> str:
    return datetime.fromtimestamp(wire.date(seconds, 0), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _writer(path: Path | None) -> contextlib.AbstractContextManager[TextIO]:
    if path is None:
        return contextlib.nullcontext(sys.stdout)
    if path.suffix == ".gz":
        return gzip.open(path, "wt", compresslevel=3, encoding="utf-8")
    return path.open("w", encoding="utf-8")
