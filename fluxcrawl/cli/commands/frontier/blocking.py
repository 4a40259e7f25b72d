"""`fluxcrawl frontier block` and `blocks`, on servers or in a crawl's or service's folder."""

import asyncio
import contextlib
import functools
import itertools
import json
import logging
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crawlkit.fetching.host_keys import PartitionSettings
from crawlkit.urls import PartitionMode
from crawlstore.folder import CrawlFolder
from fluxcrawl.cli import logs
from fluxcrawl.cli.commands.frontier.client import (
    blocks_on_servers,
    frontier_in,
    iso_date,
    operators_among,
    read_client_config,
    sample_on_servers,
)
from fluxcrawl.cli.commands.frontier.keys import SAMPLE_SIZE, key_for
from fluxcrawl.errors import CommandError, UsageError
from frontier_client.grpc.nodes import FrontierNodes
from frontier_client.interface import Block, OperatorBlock
from frontier_server.access import FrontierSettings
from frontier_server.lock import InUseError, locked
from frontier_server.sqlite.fetch_lists import RESERVED_UNTIL
from frontier_server.sqlite.store import SqliteFrontierStore
from topology import clock


def block(args: Namespace) -> None:
    settings, mode, directory = _where(args)
    if directory:
        asyncio.run(_in_folder(directory, settings.crawl_id, mode, args))
    else:
        asyncio.run(_on_servers(settings, mode, args))


def blocks(args: Namespace) -> None:
    settings, mode, directory = _where(args)
    silent: list[str] = []
    if directory:
        found = asyncio.run(_listed_in_folder(directory, settings.crawl_id, mode, args.key))
    else:
        found, silent = asyncio.run(_listed_on_servers(settings, mode, args.key))
    rows = [("KEY", "CRAWL", "SET BY", "UNTIL")]
    for each in sorted(found, key=lambda each: (each.key, each.crawl_id or "", each.set_by)):
        until = None if each.set_by == "fetch list" else iso_date(each.until)
        if args.json:
            print(json.dumps(msgspec.structs.asdict(each) | {"until": until}))
        crawl = logs.printable(each.crawl_id or "(all)")
        rows.append((logs.printable(each.key), crawl, each.set_by, until or "it is merged"))
    if found and not args.json:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())
    if silent:
        raise CommandError(f"the server at {', '.join(silent)} does not reveal all its blocks.")
    if not found:
        logs.say("Nothing is blocked.")


def _where(args: Namespace) -> tuple[FrontierSettings, PartitionMode, Path | None]:
    """The settings, and the frontier's directory unless it is on servers."""
    folder = CrawlFolder(args.dir) if args.dir else None
    config = read_client_config(args, PartitionSettings, folder=folder)
    settings, mode = FrontierSettings.read(config), PartitionSettings.read(config).mode
    if args.dir and args.address:
        raise UsageError("give either --dir or --address.")
    directory = args.dir or (None if args.address else settings.directory)
    return settings, mode, directory and frontier_in(directory, "Name its server with --address.")


async def _listed_in_folder(
    directory: Path, crawl_id: str | None, mode: PartitionMode, name: str
) -> list[Block]:
    with SqliteFrontierStore(directory, read_only=True) as store:
        store.adopt_stored_clock()
        key = name and await key_for(name, functools.partial(_sample, store, crawl_id), mode)
        found = operators_among(store.operator_blocks(), crawl_id, key)
        for each in itertools.chain.from_iterable(store.crawler_blocks(crawl_id, key)):
            is_lent = each.until >= RESERVED_UNTIL
            found.append(replace(each, set_by="fetch list") if is_lent else each)
        shift_s = round(clock.now() - store.clock())
        return [replace(each, until=each.until + shift_s) for each in found]


async def _listed_on_servers(
    settings: FrontierSettings, mode: PartitionMode, name: str
) -> tuple[list[Block], list[str]]:
    async with FrontierNodes(settings.connection) as nodes:
        await nodes.connect()
        sample = functools.partial(sample_on_servers, nodes, settings.crawl_id)
        key = name and await key_for(name, sample, mode)
        return await blocks_on_servers(nodes, settings.crawl_id, key)


async def _sample(store: SqliteFrontierStore, crawl_id: str | None, key: str) -> list[str] | None:
    pages = (
        next(store.url_pages(key, name)) for name in ([crawl_id] if crawl_id else store.crawls())
    )
    return [url.known.info.url for page in pages for url in page[:SAMPLE_SIZE]] or None


async def _in_folder(
    directory: Path, crawl_id: str | None, mode: PartitionMode, args: Namespace
) -> None:
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(SqliteFrontierStore(directory, sync=True))
        try:
            stack.enter_context(locked(directory))
        except InUseError:
            store.join_clock()
        sample = functools.partial(_sample, store, crawl_id)
        key = await key_for(args.key, sample, mode)
        until = store.clock() + args.seconds if args.seconds else 0
        store.set_operator_block(OperatorBlock(key, crawl_id, until))
        _report(key, crawl_id, store.operator_blocks(), store.clock())
        for fetch_list, keys in store.reserved_queues().items():
            if key in keys and args.seconds:
                raise CommandError(f"{key} is lent to a fetch list. Block it in {fetch_list} too.")
        if args.seconds and await sample(key) is None:
            _mention_unknown(key)


async def _on_servers(settings: FrontierSettings, mode: PartitionMode, args: Namespace) -> None:
    async with FrontierNodes(settings.connection) as nodes:
        await nodes.connect(need_all=False)
        crawl_id = settings.crawl_id
        sample = functools.partial(sample_on_servers, nodes, crawl_id)
        key = await key_for(args.key, sample, mode)
        is_known = await sample(key) is not None
        wanted = OperatorBlock(key, crawl_id, clock.now() + args.seconds if args.seconds else 0)
        in_force, plain = [], []
        for node in nodes.reachable:
            if await node.has_operator_blocks():
                await node.set_operator_block(wanted)
                in_force += await node.operator_blocks()
            else:
                plain.append(node.address)
                for crawl in [crawl_id] if crawl_id else await node.crawls():
                    await node.block(key, crawl, wanted.until)
        if plain and args.seconds:
            if not (is_known or in_force):
                raise CommandError(
                    f"there is no queue {key!r}, and this server needs one to block."
                )
            in_force.append(wanted)
            logs.say(
                f"{', '.join(plain)} cannot tell an operator's block from a crawler's. URLs that "
                "are handed out are still fetched, and a pause or a restart can end the block.",
                logging.WARNING,
            )
        _report(key, crawl_id, in_force, clock.now())
        if args.seconds and not is_known:
            _mention_unknown(key)
        nodes.require_all()


def _report(key: str, crawl_id: str | None, blocks: Iterable[OperatorBlock], now: float) -> None:
    """Says what holds now, since a block in all crawls outlasts a change to one of them."""
    covering = [each for each in blocks if each.key == key and each.crawl_id in (None, crawl_id)]
    longest = max(covering, key=lambda each: each.until, default=None)
    scope = longest.crawl_id if longest else crawl_id
    where = f"crawl {scope}" if scope else "every crawl"
    if longest:
        print(f"{key} is blocked until {iso_date(clock.now() + longest.until - now)}, in {where}.")
    else:
        print(f"{key} is not blocked in {where if scope else 'any crawl'}.")


def _mention_unknown(key: str) -> None:
    logs.say(f"There is no queue {key!r} yet. The block will hold for it.", logging.WARNING)
