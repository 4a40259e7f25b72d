"""The `fluxcrawl frontier` commands that inspect or steer the servers."""

import asyncio
import contextlib
import functools
import gzip
import json
import logging
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TextIO

import msgspec

from crawlkit.fetching.host_keys import PartitionSettings
from fluxcrawl.cli import logs
from fluxcrawl.cli.commands.frontier.client import (
    blocks_on_servers,
    iso_date,
    read_client_config,
    sample_on_servers,
)
from fluxcrawl.cli.commands.frontier.keys import key_for
from frontier_client import DEFAULT_CRAWL, jsonlines
from frontier_client.grpc import wire
from frontier_client.grpc.nodes import FrontierNodes
from frontier_client.grpc.remote import RemoteFrontier
from frontier_server.access import FrontierSettings

Action = Callable[[FrontierNodes, str | None, Namespace], Awaitable[None]]
"""Its second argument is the crawl id, if the user named one."""

# These act on the nodes that are up, and then fail if one is down.
_STEERING = ("pause", "resume", "delay", "limit")


def _connected(action: Action) -> Callable[[Namespace], None]:
    @functools.wraps(action)
    def command(args: Namespace) -> None:
        config = read_client_config(args, PartitionSettings)
        settings = FrontierSettings.read(config)

        async def act() -> None:
            async with FrontierNodes(settings.connection) as nodes:
                await nodes.connect(need_all=args.action not in _STEERING)
                # `delete` takes a key only as it is: a page's URL must not delete its whole host.
                if getattr(args, "key", "") and args.action != "delete":
                    sample = functools.partial(
                        sample_on_servers, nodes, settings.crawl_id or DEFAULT_CRAWL
                    )
                    args.key = await key_for(args.key, sample, PartitionSettings.read(config).mode)
                await action(nodes, settings.crawl_id or None, args)
                nodes.require_all()

        asyncio.run(act())

    return command


@_connected
async def stats(nodes: FrontierNodes, crawl: str | None, args: Namespace) -> None:
    if args.key:
        counts = await nodes.queue_stats(args.key, crawl or DEFAULT_CRAWL)
    else:
        counts = await nodes.stats(crawl)
    paused = [node.address for node in nodes.reachable if await node.paused()]
    facts = msgspec.structs.asdict(counts)
    facts |= {"paused": len(paused) == len(nodes.reachable), "crawls": await nodes.crawls()}
    if args.key:
        blocks, silent = await blocks_on_servers(nodes, crawl or DEFAULT_CRAWL, args.key)
        last = max(blocks, key=lambda block: block.until, default=None)
        until = last and iso_date(last.until)
        if args.json:
            facts["blocked"] = True if last else None if silent else False
            facts |= {"blocked_until": until, "blocked_by": last and last.set_by}
        elif last:
            facts["blocked"] = f"until {until}, by the {last.set_by}"
        else:
            facts["blocked"] = "the server does not tell" if silent else "no"
    if args.json:
        print(json.dumps(facts))
        return
    some = f"only {', '.join(paused)}" if paused else "no"
    facts |= {"paused": "yes" if facts["paused"] else some, "crawls": ", ".join(facts["crawls"])}
    for name, value in facts.items():
        print(f"{name.replace('_', ' '):14} {value}".rstrip())


@_connected
async def queues(nodes: FrontierNodes, crawl: str | None, args: Namespace) -> None:
    keys: list[str] = []
    for node in nodes.distinct:
        keys += await node.queues(
            crawl or DEFAULT_CRAWL, include_inactive=args.all, limit=args.limit
        )
    for key in list(dict.fromkeys(keys))[: args.limit or None]:
        print(logs.printable(key))


@_connected
async def urls(nodes: FrontierNodes, crawl: str | None, args: Namespace) -> None:
    where = (crawl or DEFAULT_CRAWL, args.key)
    match = {"containing": args.contains, "ignore_case": args.ignore_case}
    if args.count:
        print(sum([await node.count(*where, **match) for node in nodes.distinct]))
        return
    async for stored in nodes.urls(*where, **match, limit=args.limit):
        due = "completed" if stored.known.due is None else iso_date(stored.known.due)
        plain = f"{logs.printable(stored.known.info.url)}\t{due}"
        print(jsonlines.format_line(stored) if args.json else plain)


@_connected
async def dump(nodes: FrontierNodes, crawl: str | None, args: Namespace) -> None:
    crawls = await nodes.crawls()  # First, so that a server that is down empties no file.
    count = 0
    with _writer(args.output) as output:
        for each in [crawl] if crawl else crawls:
            async for stored in nodes.urls(each):
                output.write(jsonlines.format_line(stored) + "\n")
                count += 1
    logs.say(f"Dumped {count} URLs.")


@_connected
async def pause(nodes: FrontierNodes, crawl: str | None, args: Namespace) -> None:
    for node in nodes.reachable:
        await node.set_paused(True)
    print("The frontier hands out nothing, in any crawl, until `fluxcrawl frontier resume`.")


@_connected
async def resume(nodes: FrontierNodes, crawl: str | None, args: Namespace) -> None:
    for node in nodes.reachable:
        await node.set_paused(False)
    print("The frontier hands out URLs.")


@_connected
async def delay(nodes: FrontierNodes, crawl: str | None, args: Namespace) -> None:
    for node in nodes.reachable:
        await node.set_delay(args.key, crawl or DEFAULT_CRAWL, args.seconds)
    subject = f"The delay of {args.key}" if args.key else "The default delay, in every crawl,"
    print(f"{subject} is {wire.to_count(args.seconds)} s.")
    await _mention_if_unknown(nodes, args.key, crawl)


@_connected
async def limit(nodes: FrontierNodes, crawl: str | None, args: Namespace) -> None:
    await _mention_if_unknown(nodes, args.key, crawl)
    queue = (args.key, crawl or DEFAULT_CRAWL)
    willing = [node for node in nodes.reachable if await _accepts_limit(node, *queue)]
    for node in willing or nodes.reachable:
        await node.set_limit(*queue, args.count)
    print(
        f"{args.key} {f'stops at {args.count} completed URLs' if args.count else 'has no limit'}."
    )


@_connected
async def delete(nodes: FrontierNodes, crawl: str | None, args: Namespace) -> None:
    crawl, count = crawl or DEFAULT_CRAWL, 0
    for node in nodes.distinct:
        if args.older_than is not None:
            count += await node.purge(args.older_than, crawl, args.key or "")
        elif args.key:
            count += await node.delete_queue(args.key, crawl)
        else:
            count += await node.delete_crawl(crawl)
    print(f"Deleted {count} URLs from crawl {crawl}.")


async def _accepts_limit(node: RemoteFrontier, key: str, crawl: str) -> bool:
    """A Java server refuses a limit on a queue that it does not have."""
    return await node.has_operator_blocks() or bool((await node.queue_stats(key, crawl)).queues)


async def _mention_if_unknown(nodes: FrontierNodes, key: str, crawl: str | None) -> None:
    crawl = crawl or DEFAULT_CRAWL
    if key and not (await nodes.queue_stats(key, crawl)).queues:
        logs.say(
            f"Crawl {crawl} has no queue {key!r} yet. fluxcrawl's server keeps the setting for it; "
            "the Java server does not.",
            logging.WARNING,
        )


def _writer(path: Path | None) -> contextlib.AbstractContextManager[TextIO]:
    if path is None:
        return contextlib.nullcontext(sys.stdout)
    if path.suffix == ".gz":
        return gzip.open(path, "wt", compresslevel=3, encoding="utf-8")
    return path.open("w", encoding="utf-8")
