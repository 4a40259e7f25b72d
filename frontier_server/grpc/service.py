"""Answers URLFrontier's calls, other than the puts, from a store.

All calls run on one thread, and GetURLs is one transaction, so two clients can never both get past
a queue's delay. Calls that visit many URLs yield to the others between pages.
"""

import asyncio
import logging
from collections.abc import AsyncIterator

import msgspec
from google.protobuf.wrappers_pb2 import BytesValue

from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import wire
from frontier_client.grpc.wire import crawl_or_default
from frontier_client.interface import Block, OperatorBlock, StoredUrl, Swap
from frontier_client.settings import full_address
from frontier_server.grpc.generation import ServerGeneration
from frontier_server.grpc.worker_list import WorkerList
from frontier_server.store import FrontierStore, QueueInfo
from topology import clock
from topology.metrics import Counter

DEFAULT_LEASE_S = 30
DEFAULT_PAGE = 100
MAX_HAND_OUT = 10_000
"""The most URLs in one reply, whatever was asked for."""

SERVED = Counter("fluxcrawl_frontier_server_served_total", "URLs handed out.")

_LOG_LEVELS = {"TRACE": "DEBUG", "WARN": "WARNING"}


class NotFoundError(Exception):
    """Becomes the gRPC status NOT_FOUND."""


class BadRequestError(Exception):
    """Becomes the gRPC status INVALID_ARGUMENT."""


class FrontierService:
    """Has one method for each gRPC call, named as in the protocol."""

    def __init__(
        self, store: FrontierStore, address: str, generation: ServerGeneration, workers: WorkerList
    ) -> None:
        self._workers = workers
        self._generation = generation
        self._store = store
        self._address = address

    async def GetURLs(self, request: pb.GetParams, holder: str) -> AsyncIterator[pb.URLInfo]:
        crawl_id = _crawl_or_all(request)
        if request.key and crawl_id is None:
            return
        urls = self._store.take(
            max_queues=request.max_queues,
            max_per_queue=request.max_urls_per_queue,
            lease_s=request.delay_requestable or DEFAULT_LEASE_S,
            crawl_id=crawl_id,
            key=request.key,
            holder=holder,
            max_urls=MAX_HAND_OUT,
        )
        SERVED.inc(by=len(urls))
        for url in urls:
            yield wire.write_info(pb.URLInfo(), url)

    async def ReleaseLeases(self, request: pb.GetParams, holder: str) -> pb.Empty:
        if holder:  # No client may end the leases of all.
            self._store.release_leases(_crawl_or_all(request), holder)
        return pb.Empty()

    async def SetDelay(self, request: pb.QueueDelayParams) -> pb.Empty:
        crawl_id = crawl_or_default(request.crawlID)
        self._store.set_delay(request.key, crawl_id, request.delay_requestable)
        return pb.Empty()

    async def BlockQueueUntil(self, request: pb.BlockQueueParams) -> pb.Empty:
        until = self._from_wire(request.time)
        self._store.block(_required(request.key), crawl_or_default(request.crawlID), until)
        return pb.Empty()

    async def SetOperatorBlock(self, request: pb.BlockQueueParams) -> pb.Empty:
        until = self._from_wire(request.time)
        block = OperatorBlock(_required(request.key), request.crawlID or None, until)
        self._store.set_operator_block(block)
        return pb.Empty()

    async def ListOperatorBlocks(self, request: pb.Empty) -> AsyncIterator[pb.BlockQueueParams]:
        for block in self._store.operator_blocks():
            yield self._listed(block)

    async def ListCrawlerBlocks(
        self, request: pb.QueueWithinCrawlParams
    ) -> AsyncIterator[pb.BlockQueueParams]:
        for page in self._store.crawler_blocks(request.crawlID or None, request.key):
            for block in page:
                yield self._listed(block)
            await asyncio.sleep(0)

    async def SwapValues(self, request: BytesValue) -> BytesValue:
        try:
            crawl_id, swaps = msgspec.msgpack.decode(request.value, type=tuple[str, list[Swap]])
        except msgspec.DecodeError as error:
            raise BadRequestError(str(error)) from error
        held = self._store.swap_values(crawl_or_default(crawl_id), swaps)
        return BytesValue(value=msgspec.msgpack.encode(held))

    async def AnnounceWorker(self, request: pb.StringList) -> pb.Empty:
        self._workers.announce(*_worker(request))
        return pb.Empty()

    async def WithdrawWorker(self, request: pb.StringList) -> pb.Empty:
        self._workers.withdraw(_worker(request)[0])
        return pb.Empty()

    async def SetCrawlLimit(self, request: pb.CrawlLimitParams) -> pb.Empty:
        crawl_id = crawl_or_default(request.crawlID)
        self._store.set_limit(_required(request.key), crawl_id, request.limit)
        return pb.Empty()

    async def SetActive(self, request: pb.Active) -> pb.Empty:
        self._store.set_paused(not request.state)
        return pb.Empty()

    async def GetActive(self, request: pb.Local) -> pb.Boolean:
        return pb.Boolean(state=not self._store.paused())

    async def GetStats(self, request: pb.QueueWithinCrawlParams) -> pb.Stats:
        crawl_id = crawl_or_default(request.crawlID)
        counts = {}
        if request.key:
            stats = self._store.queue_stats(request.key, crawl_id)
        else:
            stats = self._store.stats(crawl_id)
            due = self._store.next_due(crawl_id)
            counts[wire.NEXT_DUE_MS] = 0 if due is None else self._wire_ms(due)
        counts |= {
            wire.OUR_SERVER: wire.WITH_PACKED_BATCHES,
            wire.IDENTITY: self._store.identity,
            wire.GENERATION: int(self._generation.current()),
            wire.STEADY_MS: int(clock.now() * 1000),
            wire.NOW_MS: self._wire_ms(self._store.clock()),
        }
        return pb.Stats(
            size=stats.scheduled,
            inProcess=stats.leased,
            numberOfQueues=stats.queues,
            counts=counts | {"completed": stats.completed, "active_queues": stats.active_queues},
            crawlID=crawl_id,
        )

    async def ListNodes(self, request: pb.Empty) -> pb.StringList:
        return pb.StringList(values=[self._address])

    async def ListCrawls(self, request: pb.Local) -> pb.StringList:
        return pb.StringList(values=self._store.crawls())

    async def ListQueues(self, request: pb.Pagination) -> pb.QueueList:
        crawl_id = crawl_or_default(request.crawlID)
        now = self._store.clock()

        def listed(queue: QueueInfo) -> bool:
            if request.include_inactive:
                return queue.scheduled + queue.completed > 0
            return queue.scheduled > 0 and queue.blocked_until <= now

        size = request.size or DEFAULT_PAGE
        skip = request.start
        keys: list[str] = []
        for page in self._store.queue_pages(crawl_id):
            matches = [queue.key for queue in page if listed(queue)]
            keys += matches[skip:][: size - len(keys)]
            skip = max(skip - len(matches), 0)
            if len(keys) == size:
                break
            await asyncio.sleep(0)
        return pb.QueueList(values=keys, start=request.start, size=len(keys), crawlID=crawl_id)

    async def ListURLs(self, request: pb.ListUrlParams) -> AsyncIterator[pb.URLItem]:
        skip, wanted = request.start, request.size or DEFAULT_PAGE
        async for page in self._matches(request):
            for stored in page[skip:][:wanted]:
                yield self._item(stored)
                wanted -= 1
            skip = max(skip - len(page), 0)
            if not wanted:
                return

    async def CountURLs(self, request: pb.CountUrlParams) -> pb.Long:
        if request.filter.strip():
            return pb.Long(value=sum([len(page) async for page in self._matches(request)]))
        key, crawl_id = request.key, crawl_or_default(request.crawlID)
        stats = self._store.queue_stats(key, crawl_id) if key else self._store.stats(crawl_id)
        return pb.Long(value=stats.scheduled + stats.completed)

    async def GetURLStatus(self, request: pb.URLStatusRequest) -> pb.URLItem:
        key = _required(request.key or wire.default_key(request.url))
        stored = self._store.lookup(request.url, key, crawl_or_default(request.crawlID))
        if stored is None:
            raise NotFoundError("there is no such URL")
        return self._item(stored)

    async def DeleteQueue(self, request: pb.QueueWithinCrawlParams) -> pb.Long:
        crawl_id = crawl_or_default(request.crawlID)
        return pb.Long(value=self._store.delete_queues([request.key], crawl_id))

    async def DeleteCrawl(self, request: pb.DeleteCrawlMessage) -> pb.Long:
        crawl_id = crawl_or_default(request.value)
        counts = [self._store.delete_queues(keys, crawl_id) async for keys in self._keys(crawl_id)]
        self._store.delete_values(crawl_id)
        return pb.Long(value=sum(counts))

    async def PurgeURLs(self, request: pb.PurgeUrlParams) -> pb.Long:
        crawl_id = crawl_or_default(request.crawlID)
        before = self._store.clock() - request.days * 86400
        pages = self._keys(crawl_id, request.key)
        return pb.Long(value=sum([self._store.purge(k, crawl_id, before) async for k in pages]))

    async def SetLogLevel(self, request: pb.LogLevelParams) -> pb.Empty:
        if request.level not in pb.LogLevelParams.Level.values():
            raise BadRequestError(f"there is no log level {request.level}")
        level = pb.LogLevelParams.Level.Name(request.level)
        logging.getLogger(request.package).setLevel(_LOG_LEVELS.get(level, level))
        return pb.Empty()

    def _listed(self, block: Block | OperatorBlock) -> pb.BlockQueueParams:
        until = wire.date(block.until + self._generation.skew_s, 0)
        return pb.BlockQueueParams(key=block.key, crawlID=block.crawl_id, time=until)

    def _from_wire(self, date: int) -> float:
        return date and date - self._generation.skew_s

    def _wire_ms(self, moment: float) -> int:
        return max(round((moment + self._generation.skew_s) * 1000), 1)

    def _item(self, stored: StoredUrl) -> pb.URLItem:
        skew_s = self._generation.skew_s
        return wire.write_stored(wire.shift_stored(stored, skew_s), self._store.clock() + skew_s)

    async def _keys(self, crawl_id: str, only: str = "") -> AsyncIterator[list[str]]:
        if only:
            yield [only]
            return
        for page in self._store.queue_pages(crawl_id):
            yield [queue.key for queue in page]
            await asyncio.sleep(0)

    async def _matches(
        self, request: pb.ListUrlParams | pb.CountUrlParams
    ) -> AsyncIterator[list[StoredUrl]]:
        crawl_id = crawl_or_default(request.crawlID)
        fold = str.lower if request.ignoreCase else str
        text = fold(request.filter) if request.filter.strip() else ""
        async for keys in self._keys(crawl_id, request.key):
            for key in keys:
                for page in self._store.url_pages(key, crawl_id):
                    yield [stored for stored in page if text in fold(stored.known.info.url)]
                    await asyncio.sleep(0)


def _crawl_or_all(request: pb.GetParams) -> str | None:
    return crawl_or_default(request.crawlID) if request.HasField("crawlID") else None


def _worker(request: pb.StringList) -> tuple[str, str]:
    try:
        address, topology = (value[:255] for value in request.values)
        return full_address(address), topology
    except ValueError:
        raise BadRequestError("this call needs HOST:PORT and a topology's name") from None


def _required(key: str) -> str:
    if not key:
        raise BadRequestError("this call needs a queue's key")
    return key
