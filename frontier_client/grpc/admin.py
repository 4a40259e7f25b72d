"""The calls that inspect and manage a frontier server."""

import asyncio
from collections.abc import AsyncGenerator, Hashable

import grpc

from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import wire
from frontier_client.grpc.connection import Connection
from frontier_client.grpc.reconnecting import Link, Refused, closed_under_us
from frontier_client.interface import (
    DEFAULT_CRAWL,
    FrontierError,
    FrontierStats,
    OperatorBlock,
    StoredUrl,
)

SCAN_TIMEOUT_S = 6 * 3600.0
"""The deadline of calls that visit every URL."""


class FrontierAdmin:
    """An empty `key` means every queue of the crawl."""

    _link: Link

    async def nodes(self) -> list[str]:
        return list((await self._link.ask("ListNodes", lambda _: pb.Empty())).values)

    async def identity(self) -> Hashable:
        """Equal for servers that answer for the same URLs: ours on one Redis, or Java's shards."""
        if number := (await self._link.connection()).identity:
            return number
        shards = await self.nodes()
        return frozenset(shards) if len(shards) > 1 else self._link.address

    async def has_operator_blocks(self) -> bool:
        """False for a Java server, where any client's block replaces any other."""
        return (await self._link.connection()).has_operator_blocks

    async def set_operator_block(self, block: OperatorBlock) -> None:
        """No crawler can shorten it. A time of 0 lifts every block on the key."""

        async def attempt(via: Connection) -> None:
            until = wire.date(block.until + via.ahead_s, 0) if block.until else 0
            request = pb.BlockQueueParams(key=block.key, crawlID=block.crawl_id, time=until)
            await via.rpc["SetOperatorBlock"](request, timeout=self._link.timeout_s)

        await self._link.persist(attempt)

    async def operator_blocks(self) -> list[OperatorBlock]:
        """Those that are in force."""

        async def attempt(via: Connection) -> list[OperatorBlock]:
            if not via.has_operator_blocks:
                return []
            listing = via.rpc["ListOperatorBlocks"](pb.Empty(), timeout=self._link.timeout_s)
            return [
                OperatorBlock(block.key, block.crawlID or None, block.time - via.ahead_s)
                async for block in listing
            ]

        return await self._link.persist(attempt)

    async def crawls(self) -> list[str]:
        async def attempt(via: Connection) -> list[str]:
            reply = await via.rpc["ListCrawls"](pb.Local(), timeout=self._link.timeout_s)
            return sorted(map(via.spell, reply.values))

        return await self._link.persist(attempt)

    async def queues(
        self,
        crawl_id: str = DEFAULT_CRAWL,
        *,
        include_inactive: bool = False,
        start: int = 0,
        limit: int = 0,
    ) -> list[str]:
        """Queue keys. A queue is inactive if it is blocked or has nothing scheduled."""
        size = min(limit or wire.MAX_COUNT, wire.MAX_COUNT - start - 1)

        async def attempt(via: Connection) -> list[str]:
            page = pb.Pagination(
                crawlID=via.spell(crawl_id),
                include_inactive=include_inactive,
                start=start,
                size=size,
            )
            reply = await via.rpc["ListQueues"](page, timeout=SCAN_TIMEOUT_S)
            return list(map(via.spell, reply.values[:size]))  # Before 2.6 there is one too many.

        return await self._link.persist(attempt)

    async def queue_stats(self, key: str, crawl_id: str = DEFAULT_CRAWL) -> FrontierStats:
        reply, _ = await self._raw_stats(key, crawl_id)
        return FrontierStats(
            scheduled=reply.size if reply.size < 2**63 else 0,  # Java's count can drift below 0.
            leased=reply.inProcess,
            completed=reply.counts["completed"],
            queues=reply.numberOfQueues,
            active_queues=reply.counts["active_queues"],
        )

    async def urls(
        self,
        crawl_id: str = DEFAULT_CRAWL,
        key: str = "",
        *,
        containing: str = "",
        ignore_case: bool = False,
        start: int = 0,
        limit: int = 0,
    ) -> AsyncGenerator[StoredUrl]:
        """URLs in any state. A listing cannot be resumed, so an outage raises FrontierError."""
        via = await self._link.connection()
        request = pb.ListUrlParams(
            crawlID=via.spell(crawl_id),
            key=via.spell(key),
            filter=containing,
            ignoreCase=ignore_case,
            start=start,
            size=min(limit or wire.MAX_COUNT, wire.MAX_COUNT - start),
        )
        call = via.rpc["ListURLs"](request, timeout=SCAN_TIMEOUT_S)
        try:
            async for item in call:
                yield wire.moved_record(wire.read_stored(item, via.spell), -via.ahead_s)
        except grpc.aio.AioRpcError as error:
            raise Refused(self._link.address, error) from None
        except asyncio.CancelledError:
            if closed_under_us(via):
                reason = f"lost the frontier at {self._link.address}: {via.failure.result()}."
                raise FrontierError(reason) from None
            raise
        finally:
            call.cancel()

    async def count(
        self,
        crawl_id: str = DEFAULT_CRAWL,
        key: str = "",
        *,
        containing: str = "",
        ignore_case: bool = False,
    ) -> int:
        reply = await self._link.ask(
            "CountURLs",
            lambda spell: pb.CountUrlParams(
                crawlID=spell(crawl_id), key=spell(key), filter=containing, ignoreCase=ignore_case
            ),
            SCAN_TIMEOUT_S,
        )
        return int(reply.value)

    async def lookup(
        self, url: str, key: str = "", crawl_id: str = DEFAULT_CRAWL
    ) -> StoredUrl | None:
        """One URL's record. Here an empty key stands for the URL's host."""

        async def attempt(via: Connection) -> StoredUrl:
            request = pb.URLStatusRequest(
                url=url, key=via.spell(key or wire.default_key(url)), crawlID=via.spell(crawl_id)
            )
            item = await via.rpc["GetURLStatus"](request, timeout=self._link.timeout_s)
            return wire.moved_record(wire.read_stored(item, via.spell), -via.ahead_s)

        try:
            return await self._link.persist(attempt)
        except Refused as refusal:
            if refusal.code == grpc.StatusCode.NOT_FOUND:
                return None
            raise

    async def set_paused(self, paused: bool) -> None:
        """A paused frontier hands out nothing, in any crawl, but still takes writes."""
        await self._link.ask("SetActive", lambda _: pb.Active(state=not paused))

    async def paused(self) -> bool:
        return not (await self._link.ask("GetActive", lambda _: pb.Local())).state

    async def delete_queue(self, key: str, crawl_id: str = DEFAULT_CRAWL) -> int:
        """Returns how many URLs went."""
        self._link.orders.forget(crawl_id, key)
        reply = await self._link.ask(
            "DeleteQueue",
            lambda spell: pb.QueueWithinCrawlParams(key=spell(key), crawlID=spell(crawl_id)),
            SCAN_TIMEOUT_S,
        )
        return int(reply.value) if reply.value < 2**63 else 0  # One back end says -1 for none.

    async def delete_crawl(self, crawl_id: str) -> int:
        """Returns how many URLs went."""
        self._link.orders.forget(crawl_id)
        reply = await self._link.ask(
            "DeleteCrawl",
            lambda spell: pb.DeleteCrawlMessage(value=spell(crawl_id)),
            SCAN_TIMEOUT_S,
        )
        return int(reply.value)

    async def purge(self, days: int, crawl_id: str = DEFAULT_CRAWL, key: str = "") -> int:
        """Forget the URLs first seen more than `days` ago. Returns how many."""
        reply = await self._link.ask(
            "PurgeURLs",
            lambda spell: pb.PurgeUrlParams(key=spell(key), crawlID=spell(crawl_id), days=days),
            SCAN_TIMEOUT_S,
        )
        return int(reply.value)

    async def _raw_stats(self, key: str, crawl_id: str) -> tuple[pb.Stats, float]:
        """With how far its times are ahead of ours."""

        async def attempt(via: Connection) -> tuple[pb.Stats, float]:
            request = pb.QueueWithinCrawlParams(key=via.spell(key), crawlID=via.spell(crawl_id))
            return await via.rpc["GetStats"](request, timeout=self._link.timeout_s), via.ahead_s

        return await self._link.persist(attempt)
