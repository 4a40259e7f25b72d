"""`fluxcrawl frontier block`, on servers or on the frontier of a crawl's or service's folder."""

import asyncio
import contextlib
import functools
import logging
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from crawlkit.fetching.host_keys import PartitionSettings
from crawlkit.urls import PartitionMode
from crawlstore.folder import CrawlFolder
from fluxcrawl.cli import logs
from fluxcrawl.cli.commands.frontier.client import iso_date, read_client_config, sample_on_servers
from fluxcrawl.cli.commands.frontier.keys import SAMPLE_SIZE, key_for
from fluxcrawl.errors import CommandError, UsageError
from frontier_client.grpc.nodes import FrontierNodes
from frontier_client.interface import OperatorBlock
from frontier_server.access import FrontierSettings
from frontier_server.lock import InUseError, locked
from frontier_server.sqlite.database import FILE_NAME
from frontier_server.sqlite.store import SqliteFrontierStore
from topology import clock


def block(args: Namespace) -> None:
    folder = CrawlFolder(args.dir) if args.dir else None
    config = read_client_config(args, PartitionSettings, folder=folder)
    settings, mode = FrontierSettings.read(config), PartitionSettings.read(config).mode
    if args.dir and args.address:
        raise UsageError("give either --dir or --address.")
    if directory := args.dir or (None if args.address else settings.directory):
        asyncio.run(_in_folder(_frontier_in(directory), settings.crawl_id, mode, args))
    else:
        asyncio.run(_on_servers(settings, mode, args))


async def _in_folder(
    directory: Path, crawl_id: str | None, mode: PartitionMode, args: Namespace
) -> None:
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(SqliteFrontierStore(directory, sync=True))
        try:
            stack.enter_context(locked(directory))
        except InUseError:
            store.join_clock()
        crawls = [crawl_id] if crawl_id else store.crawls()

        async def sample(key: str) -> list[str] | None:
            pages = (next(store.url_pages(key, crawl)) for crawl in crawls)
            return [url.known.info.url for page in pages for url in page[:SAMPLE_SIZE]] or None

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


def _frontier_in(folder: Path) -> Path:
    crawl = CrawlFolder(folder)
    for directory in (folder, crawl.frontier(), crawl.default_frontier):
        if directory and (directory / FILE_NAME).is_file():
            return directory
    raise UsageError(f"{folder} has no frontier of its own. Name its server with --address.")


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
