"""The calls that inspect and manage a frontier server."""

import asyncio
from collections.abc import AsyncGenerator, Hashable

import grpc

from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import wire
from frontier_client.grpc.connection import GrpcConnection
from frontier_client.grpc.reconnecting import (
    CallRefusedError,
    ReconnectingChannel,
    was_closed_during_call,
)
from frontier_client.interface import (
    DEFAULT_CRAWL,
    Block,
    FrontierError,
    FrontierStats,
    OperatorBlock,
    StoredUrl,
)

SCAN_TIMEOUT_S = 6 * 3600.0
"""The deadline of calls that visit every URL."""


class FrontierAdmin:
    """The management calls of `RemoteFrontier`. An empty `key` means every queue of the crawl."""

    _channel: ReconnectingChannel

    async def nodes(self) -> list[str]:
        return list((await self._channel.call("ListNodes", lambda _: pb.Empty())).values)

    async def identity(self) -> Hashable:
        """A value that is equal for servers that hold the same URLs.

        That is the case for our servers on one database, and for the shards of a Java cluster.
        """
        if number := (await self._channel.connection()).identity:
            return number
        shards = await self.nodes()
        return frozenset(shards) if len(shards) > 1 else self._channel.address

    async def has_operator_blocks(self) -> bool:
        """False for a Java server, where any client's block replaces any other."""
        return (await self._channel.connection()).has_operator_blocks

    async def set_operator_block(self, block: OperatorBlock) -> None:
        """Set a block that no crawler can shorten. A time of 0 lifts every block on the key."""

        async def attempt(connection: GrpcConnection) -> None:
            until = wire.date(block.until + connection.ahead_s, 0) if block.until else 0
            request = pb.BlockQueueParams(key=block.key, crawlID=block.crawl_id, time=until)
            await connection.rpc["SetOperatorBlock"](request, timeout=self._channel.timeout_s)

        await self._channel.retry(attempt)

    async def operator_blocks(self) -> list[OperatorBlock]:
        """The operator's blocks that have not expired."""

        async def attempt(connection: GrpcConnection) -> list[OperatorBlock]:
            if not connection.has_operator_blocks:
                return []
            listing = connection.rpc["ListOperatorBlocks"](
                pb.Empty(), timeout=self._channel.timeout_s
            )
            return [
                OperatorBlock(block.key, block.crawlID or None, block.time - connection.ahead_s)
                async for block in listing
            ]

        return await self._channel.retry(attempt)

    async def crawler_blocks(
        self, crawl_id: str | None = None, key: str = ""
    ) -> list[Block] | None:
        """The pauses that crawlers have asked for, or None if the server does not tell."""

        async def attempt(connection: GrpcConnection) -> list[Block] | None:
            if not connection.lists_crawler_blocks:
                return None
            request = pb.QueueWithinCrawlParams(key=key, crawlID=crawl_id)
            listing = connection.rpc["ListCrawlerBlocks"](request, timeout=SCAN_TIMEOUT_S)
            return [
                Block(block.key, block.crawlID, block.time - connection.ahead_s, "crawler")
                async for block in listing
            ]

        return await self._channel.retry(attempt)

    async def crawls(self) -> list[str]:
        async def attempt(connection: GrpcConnection) -> list[str]:
            reply = await connection.rpc["ListCrawls"](pb.Local(), timeout=self._channel.timeout_s)
            return sorted(map(connection.escape, reply.values))

        return await self._channel.retry(attempt)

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

        async def attempt(connection: GrpcConnection) -> list[str]:
            page = pb.Pagination(
                crawlID=connection.escape(crawl_id),
                include_inactive=include_inactive,
                start=start,
                size=size,
            )
            reply = await connection.rpc["ListQueues"](page, timeout=SCAN_TIMEOUT_S)
            return list(
                map(connection.escape, reply.values[:size])
            )  # Before 2.6 there is one too many.

        return await self._channel.retry(attempt)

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
        connection = await self._channel.connection()
        request = pb.ListUrlParams(
            crawlID=connection.escape(crawl_id),
            key=connection.escape(key),
            filter=containing,
            ignoreCase=ignore_case,
            start=start,
            size=min(limit or wire.MAX_COUNT, wire.MAX_COUNT - start),
        )
        call = connection.rpc["ListURLs"](request, timeout=SCAN_TIMEOUT_S)
        try:
            async for item in call:
                yield wire.shift_stored(
                    wire.read_stored(item, connection.escape), -connection.ahead_s
                )
        except grpc.aio.AioRpcError as error:
            raise CallRefusedError(self._channel.address, error) from None
        except asyncio.CancelledError:
            if was_closed_during_call(connection):
                reason = (
                    f"lost the frontier at {self._channel.address}: {connection.failure.result()}."
                )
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
        reply = await self._channel.call(
            "CountURLs",
            lambda escape: pb.CountUrlParams(
                crawlID=escape(crawl_id), key=escape(key), filter=containing, ignoreCase=ignore_case
            ),
            SCAN_TIMEOUT_S,
        )
        return int(reply.value)

    async def lookup(
        self, url: str, key: str = "", crawl_id: str = DEFAULT_CRAWL
    ) -> StoredUrl | None:
        """One URL's record. Here an empty key stands for the URL's host."""

        async def attempt(connection: GrpcConnection) -> StoredUrl:
            request = pb.URLStatusRequest(
                url=url,
                key=connection.escape(key or wire.default_key(url)),
                crawlID=connection.escape(crawl_id),
            )
            item = await connection.rpc["GetURLStatus"](request, timeout=self._channel.timeout_s)
            return wire.shift_stored(wire.read_stored(item, connection.escape), -connection.ahead_s)

        try:
            return await self._channel.retry(attempt)
        except CallRefusedError as refusal:
            if refusal.code == grpc.StatusCode.NOT_FOUND:
                return None
            raise

    async def set_paused(self, paused: bool) -> None:
        """A paused frontier hands out nothing, in any crawl, but still takes writes."""
        await self._channel.call("SetActive", lambda _: pb.Active(state=not paused))

    async def paused(self) -> bool:
        return not (await self._channel.call("GetActive", lambda _: pb.Local())).state

    async def delete_queue(self, key: str, crawl_id: str = DEFAULT_CRAWL) -> int:
        """Delete a queue, and return how many URLs it had."""
        self._channel.queue_settings.forget(crawl_id, key)
        reply = await self._channel.call(
            "DeleteQueue",
            lambda escape: pb.QueueWithinCrawlParams(key=escape(key), crawlID=escape(crawl_id)),
            SCAN_TIMEOUT_S,
        )
        return int(reply.value) if reply.value < 2**63 else 0  # One back end says -1 for none.

    async def delete_crawl(self, crawl_id: str) -> int:
        """Delete all of a crawl's queues, and return how many URLs they had."""
        self._channel.queue_settings.forget(crawl_id)
        reply = await self._channel.call(
            "DeleteCrawl",
            lambda escape: pb.DeleteCrawlMessage(value=escape(crawl_id)),
            SCAN_TIMEOUT_S,
        )
        return int(reply.value)

    async def purge(self, days: int, crawl_id: str = DEFAULT_CRAWL, key: str = "") -> int:
        """Forget the URLs first seen more than `days` ago. Returns how many."""
        reply = await self._channel.call(
            "PurgeURLs",
            lambda escape: pb.PurgeUrlParams(key=escape(key), crawlID=escape(crawl_id), days=days),
            SCAN_TIMEOUT_S,
        )
        return int(reply.value)

    async def _raw_stats(self, key: str, crawl_id: str) -> tuple[pb.Stats, float]:
        """The server's reply, and how many seconds the server's clock is ahead of ours."""

        async def attempt(connection: GrpcConnection) -> tuple[pb.Stats, float]:
            request = pb.QueueWithinCrawlParams(
                key=connection.escape(key), crawlID=connection.escape(crawl_id)
            )
            return await connection.rpc["GetStats"](
                request, timeout=self._channel.timeout_s
            ), connection.ahead_s

        return await self._channel.retry(attempt)
