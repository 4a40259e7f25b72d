"""What a frontier server knows of a crawl or a URL, for `status`."""

import asyncio
import contextlib
from collections.abc import Collection
from typing import NamedTuple

from frontier_client import FrontierError, FrontierStats, KnownUrl
from frontier_client.grpc import wire
from frontier_client.grpc.nodes import FrontierNodes
from frontier_client.interface import OperatorBlock
from frontier_server.access import FrontierSettings

MAX_URLS_SCANNED = 200_000
"""A URL in a queue of another client's naming is found only by reading all."""


class ServerReport(NamedTuple):
    """A server's counts, state and blocks, and its records of the URL that was asked for."""

    address: str
    stats: FrontierStats
    is_paused: bool
    blocks: list[OperatorBlock]
    records: list[KnownUrl]


def ask_server(
    settings: FrontierSettings, spellings: Collection[str], keys: Collection[str]
) -> ServerReport:
    async def ask() -> ServerReport:
        async with FrontierNodes(settings.connection) as nodes:
            await nodes.connect()
            crawls = [settings.crawl_id] if settings.crawl_id else await nodes.crawls()
            stats = await nodes.stats(settings.crawl_id)
            records = [
                stored.known
                for crawl in crawls
                for url in spellings
                for key in dict.fromkeys(filter(None, [*keys, wire.default_key(url)]))
                if (stored := await nodes.lookup(url, key, crawl))
            ]
            if not records and stats.scheduled + stats.completed <= MAX_URLS_SCANNED:
                with contextlib.suppress(FrontierError):  # Some Java servers cannot list URLs.
                    records = [
                        stored.known
                        for crawl in crawls
                        for url in spellings
                        async for stored in nodes.urls(crawl, containing=url)
                        if stored.known.info.url == url
                    ]
            return ServerReport(
                ", ".join(settings.connection.addresses),
                stats,
                any([await node.paused() for node in nodes.distinct]),
                [block for node in nodes.distinct for block in await node.operator_blocks()],
                records,
            )

    return asyncio.run(ask())
