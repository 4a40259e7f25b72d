"""What the commands that talk to servers share: their settings, and how they name things."""

import contextlib
from argparse import Namespace
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from crawlstore.folder import CrawlFolder
from fluxcrawl.cli.commands.frontier.keys import SAMPLE_SIZE
from fluxcrawl.crawling.saved_settings import read_folder_config
from fluxcrawl.errors import UsageError
from frontier_client import FrontierError
from frontier_client.grpc import wire
from frontier_client.grpc.nodes import FrontierNodes
from frontier_client.interface import Block, OperatorBlock
from frontier_client.settings import ConnectionSettings
from frontier_server.access import FrontierSettings
from frontier_server.sqlite.database import FILE_NAME
from topology.settings import Settings


def read_client_config(
    args: Namespace, *more: type[Settings], folder: CrawlFolder | None = None
) -> dict[str, Any]:
    """The settings for reaching a frontier: a crawl's own, overridden by the command's options."""
    config = read_folder_config(folder, args.conf, args.overrides, [FrontierSettings, *more])
    options = {"urlfrontier.address": args.address, "urlfrontier.crawlid": args.crawl_id}
    given = {key: value for key, value in options.items() if value}
    replaced = set(given)
    named = ConnectionSettings.read(config)
    if args.address and any(named.address) and set(args.address) != set(named.addresses):
        replaced.add("urlfrontier.fallback.addresses")  # They stand in for another server.
    return {key: value for key, value in config.items() if key.lower() not in replaced} | given


async def sample_on_servers(
    nodes: FrontierNodes, crawl_id: str | None, key: str
) -> list[str] | None:
    """Some URLs of the queue `key` in one crawl or in any, or None if there is no such queue."""
    for crawl in [crawl_id] if crawl_id else await nodes.crawls():
        if (await nodes.queue_stats(key, crawl)).queues:
            with contextlib.suppress(FrontierError):  # Some Java servers cannot list URLs.
                listing = nodes.urls(crawl, key, limit=SAMPLE_SIZE)
                return [stored.known.info.url async for stored in listing]
            return []
    return None


async def blocks_on_servers(
    nodes: FrontierNodes, crawl_id: str | None, key: str
) -> tuple[list[Block], list[str]]:
    """The blocks in force, and the addresses of the servers that do not reveal all theirs."""
    found: list[Block] = []
    silent = []
    for node in nodes.distinct:
        found += operators_among(await node.operator_blocks(), crawl_id, key)
        if (pauses := await node.crawler_blocks(crawl_id, key)) is None:
            silent.append(node.address)
        found += pauses or []
    found.sort(key=lambda block: block.until)  # Of the same block on several nodes, the last stays.
    return list({(each.key, each.crawl_id, each.set_by): each for each in found}.values()), silent


def operators_among(blocks: Iterable[OperatorBlock], crawl_id: str | None, key: str) -> list[Block]:
    """Those that hold in a crawl, or in any, and for a key, or for any."""
    return [
        Block(block.key, block.crawl_id, block.until, "operator")
        for block in blocks
        if key in ("", block.key) and (not crawl_id or block.crawl_id in (None, crawl_id))
    ]


def frontier_in(folder: Path, fix: str) -> Path:
    """The frontier's directory in a crawl's, a service's or a server's folder."""
    crawl = CrawlFolder(folder)
    for directory in (folder, crawl.frontier(), crawl.default_frontier):
        if directory and (directory / FILE_NAME).is_file():
            return directory
    raise UsageError(f"{folder} has no frontier of its own. {fix}")


def iso_date(seconds: float) -> str:
    return datetime.fromtimestamp(wire.date(seconds, 0), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
