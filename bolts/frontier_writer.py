"""Writes the status updater's discovered links and finished URLs to the frontier, in batches."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from typing import NamedTuple

from bolts.link_follower import LinkFollower
from crawlkit.fetching.queue_delays import QueueBlocks
from crawlkit.links.seen import seen_key
from frontier_client import FrontierUrl, KnownUrl
from frontier_server.access import FrontierSettings
from topology import Context, Settings, clock, setting
from topology.batching import Batch, Batcher
from topology.metrics import Counter, Gauge
from topology.settings import group

DISCOVERED = Counter("fluxcrawl_urls_discovered_total", "Links that were new to the frontier.")
IN_FLIGHT = Gauge("fluxcrawl_frontier_writes_in_flight", "URLs sent and not yet acknowledged.")

# What a Java server reads ahead on its batch stream.
BATCHES_IN_FLIGHT = 16


class FrontierWriterSettings(Settings):
    batch_size: int = setting(
        "urlfrontier.batch.size",
        100,
        "Discovered URLs in one message. A partial batch leaves after a second at the latest; "
        "0 sends each URL by itself.",
    )
    max_in_flight: int = setting(
        "urlfrontier.max.messages.in.flight",
        100_000,
        "URLs that one updater task may have sent without an acknowledgement.",
        minimum=1,
    )
    max_in_flight_override: int | None = setting(
        "urlfrontier.updater.max.messages", None, "The same limit; if set, it wins.", minimum=1
    )
    throttle_ms: float = setting(
        "urlfrontier.throttling.time.msec",
        10.0,
        "Has no effect: a write that waits at that limit starts the moment there is room.",
    )
    frontier: FrontierSettings = group(FrontierSettings)


class KnownWrite(NamedTuple):
    """An update of a known URL on one frontier node, and until when to block its queue."""

    node: int
    url: KnownUrl
    block_until: float = 0.0


class _PendingLink(NamedTuple):
    url: FrontierUrl
    name: tuple[str, str]
    """The link's crawl id, and its key in the cache of seen links."""
    distance: int


class FrontierWriter:
    """Batches writes, limits how many are unconfirmed, and calls back when each is confirmed."""

    def __init__(
        self, settings: FrontierWriterSettings, context: Context, follower: LinkFollower
    ) -> None:
        self.frontiers, self._follower = follower.frontiers, follower
        self._blocks = QueueBlocks()
        self._batched = settings.batch_size > 0
        self._permits = settings.max_in_flight_override or settings.max_in_flight
        self._freed = asyncio.Event()
        self._unconfirmed: dict[tuple[str, str], tuple[int, Batch[_PendingLink]]] = {}
        self._links = Batcher(
            "links",
            self._write_links,
            context,
            size=min(settings.batch_size if self._batched else 100, self._permits),
            wait_s=1.0 if self._batched else 0.0,
            concurrency=BATCHES_IN_FLIGHT,
        )
        self._known = Batcher(
            "known",
            self._write_known,
            context,
            size=min(500, self._permits),
            wait_s=0.0,
            concurrency=BATCHES_IN_FLIGHT,
        )

    def discover(self, urls: Iterable[FrontierUrl], then: Callable[[], None]) -> None:
        """Call `then` once the frontier has confirmed all of these."""
        batches, metadata, distance = set(), None, 0
        for url in urls:
            if url.metadata is not metadata:  # A page's links mostly share theirs.
                metadata, distance = url.metadata, self._follower.distance(url.metadata)
            # A repeat waits for the first copy: until that is confirmed, it may yet be lost.
            name = url.crawl_id, seen_key(url.url, url.metadata)
            sent = self._unconfirmed.get(name)
            if sent is None or distance < sent[0]:
                batch = self._links.add(_PendingLink(url, name, distance))
                sent = self._unconfirmed[name] = distance, batch
            batches.add(sent[1])
        left = len(batches)

        def one_written() -> None:
            nonlocal left
            left -= 1
            if not left:
                then()

        for batch in batches:
            batch.on_written.append(one_written)
        if not batches:
            then()

    def update(self, write: KnownWrite, then: Callable[[], None]) -> None:
        self._known.add(write, then)

    def flush(self) -> None:
        self._links.flush()

    async def close(self) -> None:
        await asyncio.gather(self._links.close(), self._known.close())

    async def _write_links(self, links: list[_PendingLink]) -> None:
        async with self._permitted(len(links)):
            new = await self._follower.follow([link.url for link in links], batched=self._batched)
        DISCOVERED.inc(by=new)
        for _, name, distance in links:
            if name in self._unconfirmed and self._unconfirmed[name][0] == distance:
                del self._unconfirmed[name]

    async def _write_known(self, writes: list[KnownWrite]) -> None:
        by_node = defaultdict(list)
        blocks, now = {}, clock.now()
        for node, url, until in writes:
            by_node[node].append(url)
            queue = node, url.info.key, url.info.crawl_id
            if end := self._blocks.to_send(queue, until, now):
                blocks[queue] = end
        # Block first, or each freed lease would be filled with a URL that cannot start either.
        for (node, key, crawl_id), until in blocks.items():
            await self.frontiers[node].block(key, crawl_id, until)
        async with self._permitted(len(writes)):
            for node, share in by_node.items():
                await self.frontiers[node].update(share)

    @contextlib.asynccontextmanager
    async def _permitted(self, count: int) -> AsyncIterator[None]:
        while self._permits < count:
            self._freed.clear()
            await self._freed.wait()
        self._permits -= count
        IN_FLIGHT.inc(by=count)
        try:
            yield
        finally:
            self._permits += count
            IN_FLIGHT.inc(by=-count)
            self._freed.set()
