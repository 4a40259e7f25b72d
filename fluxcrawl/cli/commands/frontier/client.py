"""What the commands that talk to servers share: their settings, and how they name things."""

import contextlib
from argparse import Namespace
from datetime import UTC, datetime
from typing import Any

from crawlstore.folder import CrawlFolder
from fluxcrawl.cli.commands.frontier.keys import SAMPLE_SIZE
from fluxcrawl.crawling.saved_settings import read_folder_config
from frontier_client import FrontierError
from frontier_client.grpc import wire
from frontier_client.grpc.nodes import FrontierNodes
from frontier_server.access import FrontierSettings
from topology.settings import Settings


def read_client_config(
    args: Namespace, *more: type[Settings], folder: CrawlFolder | None = None
) -> dict[str, Any]:
    """The settings for reaching a frontier: a crawl's own, overridden by the command's options."""
    config = read_folder_config(folder, args.conf, args.overrides, [FrontierSettings, *more])
    options = {"urlfrontier.address": args.address, "urlfrontier.crawlid": args.crawl_id}
    given = {key: value for key, value in options.items() if value}
    return {key: value for key, value in config.items() if key.lower() not in given} | given


class ServedQueues:
    """The queues on frontier servers, of one crawl or of all."""

    def __init__(self, nodes: FrontierNodes, crawl_id: str | None) -> None:
        self._nodes = nodes
        self._crawl_id = crawl_id

    async def sample(self, key: str) -> list[str] | None:
        for crawl in [self._crawl_id] if self._crawl_id else await self._nodes.crawls():
            if (await self._nodes.queue_stats(key, crawl)).queues:
                with contextlib.suppress(FrontierError):  # Some Java servers cannot list URLs.
                    listing = self._nodes.urls(crawl, key, limit=SAMPLE_SIZE)
                    return [stored.known.info.url async for stored in listing]
                return []
        return None


def iso_date(seconds: float) -> str:
    return datetime.fromtimestamp(wire.date(seconds, 0), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
