"""`fluxcrawl frontier mark` and `requeue`, on a crawl folder, a server, or a folder's server."""

import asyncio
import contextlib
import time
from argparse import Namespace
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from crawlkit.fetching.host_keys import PartitionSettings, key_of
from crawlkit.metadata import Metadata, MetadataSettings, MetadataTransfer
from crawlkit.records import Status
from crawlkit.urls import mark_of, normalize
from crawlstore import pages
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Content, PageWriter, Visit, kept_metadata
from fluxcrawl import results
from fluxcrawl.cli import logs
from fluxcrawl.cli.commands.frontier.client import read_client_config
from fluxcrawl.cli.commands.frontier.selection import condition, counted, own_frontier
from fluxcrawl.crawling.rescheduling import BY_HAND, due_anew
from fluxcrawl.errors import UsageError
from frontier_client import DEFAULT_CRAWL, FrontierUrl, KnownUrl
from frontier_client.grpc.nodes import FrontierNodes
from frontier_server import EmbeddedFrontier
from frontier_server.access import FrontierSettings
from frontier_server.sqlite.store import SqliteFrontierStore
from topology import clock

_BATCH = 1000


class _Editor:
    """Finds the frontier's records of the URLs that `mark` and `requeue` change."""

    def __init__(
        self,
        folder: CrawlFolder | None,
        frontier: EmbeddedFrontier | FrontierNodes,
        config: dict[str, Any],
    ) -> None:
        self.folder, self.frontier = folder, frontier
        self.crawl_id = FrontierSettings.read(config).crawl_id
        self._mode = PartitionSettings.read(config).mode
        self._transfer = MetadataTransfer(MetadataSettings.read(config))

    async def find(self, url: str, crawl_id: str, visit: Visit | None) -> FrontierUrl:
        """The URL's record, with the visit's metadata if the frontier no longer has any."""
        key = key_of(url, self._mode)
        for each in dict.fromkeys([key, key_of(url, "byHost"), key_of(url, "byDomain")]):
            if stored := await self.frontier.lookup(url, each, crawl_id):
                if stored.known.due is not None:
                    return stored.known.info
                key = each
                break
        recalled = self._transfer.to_store(visit.content().metadata) if visit else {}
        return FrontierUrl(url, key, crawl_id, recalled)

    async def visited(self, statuses: list[Status]) -> AsyncIterator[tuple[FrontierUrl, Metadata]]:
        """Each URL's record, and all that is known of it: the frontier keeps only some keys."""
        if self.folder:
            for visit in pages.latest(results.visits(self.folder)):
                if visit.status in (statuses or list(Status)) and self.crawl_id in (
                    None,
                    visit.crawl_id,
                ):
                    info = await self.find(visit.url, visit.crawl_id, visit)
                    yield info, visit.content().metadata | info.metadata
        elif isinstance(self.frontier, FrontierNodes):
            async for stored in self.frontier.urls(self.crawl_id or DEFAULT_CRAWL):
                # One that is due may be in flight, and would be handed out a second time.
                if stored.known.due is None or stored.known.due > clock.now():
                    yield stored.known.info, stored.known.info.metadata


def mark(args: Namespace) -> None:
    if not (url := normalize(args.url)):
        raise UsageError(f"{args.url} is not a URL such as https://example.com/.")
    url += mark_of(args.url)
    if args.reason and not args.directory:
        raise UsageError("a server keeps no reasons. Name the crawl folder too.")

    async def act(editor: _Editor) -> None:
        folder, crawl_id = editor.folder, editor.crawl_id or DEFAULT_CRAWL
        visits = pages.latest(results.visits(folder, url=url)) if folder else iter(())
        last = next((visit for visit in visits if visit.crawl_id == crawl_id), None)
        info, waits = await editor.find(url, crawl_id, last), args.status is Status.DISCOVERED
        if isinstance(editor.frontier, EmbeddedFrontier):
            _refuse_if_reserved(editor.frontier.store, info.key)
        if folder:
            packed = Content(metadata=kept_metadata(info.metadata)).pack()
            reason = args.reason.encode(errors="replace").decode()
            visit = Visit(url, crawl_id, time.time(), args.status, None, BY_HAND, reason, packed)
            with contextlib.closing(PageWriter(folder.page_file("marks", 0))) as writer:
                await writer.write([visit])
        await editor.frontier.update([due_anew(info) if waits else KnownUrl(info, None)])
        fate = "is due now" if waits else "will not be fetched"
        logs.say(f"Marked 1 URL as {args.status} in crawl {crawl_id}: {url} {fate}.")

    _edit(args, act, dry_run=False)


def requeue(args: Namespace) -> None:
    if not (args.pattern or args.where or args.status):
        raise UsageError(
            "say which URLs with --status, --pattern or --where. `--pattern .` is all."
        )
    if args.status and not args.directory:
        raise UsageError("a server keeps no statuses. Name the crawl folder too.")
    holds = condition(args)

    async def act(editor: _Editor) -> None:
        count, batch = 0, []
        async for info, metadata in editor.visited(args.status):
            if not holds(info.url, metadata):
                continue
            count += 1
            if args.dry_run:
                print(logs.printable(info.url))
            else:
                batch.append(due_anew(info))
            if len(batch) == _BATCH:
                await editor.frontier.update(batch)
                batch = []
        if batch:
            await editor.frontier.update(batch)
        logs.say(f"{'Would requeue' if args.dry_run else 'Requeued'} {counted(count)}.")

    _edit(args, act, dry_run=args.dry_run)


def _refuse_if_reserved(store: SqliteFrontierStore, key: str) -> None:
    for name, reserved in store.reserved_queues().items():
        if key in reserved:
            raise UsageError(f"{key} is lent to the fetch list {name}. Merge that first.")


def _edit(args: Namespace, act: Callable[[_Editor], Awaitable[None]], *, dry_run: bool) -> None:
    folder = results.open_folder(args.directory) if args.directory else None
    config = read_client_config(args, PartitionSettings, MetadataSettings, folder=folder)
    is_named = any(key.lower() in ("urlfrontier.address", "urlfrontier.host") for key in config)

    async def connected() -> None:
        if folder and folder.frontier():
            if args.address:
                raise UsageError(f"{folder.path} has a frontier of its own. Leave out --address.")
            with own_frontier(folder, dry_run=dry_run) as embedded:
                await act(_Editor(folder, embedded, config))
        elif folder and not is_named:
            raise UsageError(f"{folder.path} was crawled from a server. Name it with --address.")
        else:
            async with FrontierNodes(FrontierSettings.read(config).connection) as frontier:
                await frontier.connect()
                await act(_Editor(folder, frontier, config))

    asyncio.run(connected())
