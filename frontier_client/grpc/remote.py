"""A frontier on a URLFrontier server, ours or the Java one."""

import asyncio
from collections.abc import AsyncIterable, Callable, Sequence
from functools import partial
from typing import Any, Self

import grpc
import msgspec
from google.protobuf.wrappers_pb2 import BytesValue

from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import put_messages, wire
from frontier_client.grpc.admin import FrontierAdmin
from frontier_client.grpc.connection import GrpcConnection
from frontier_client.grpc.next_due import estimate
from frontier_client.grpc.queue_settings import DEFAULT_DELAY, QueueSetting
from frontier_client.grpc.reconnecting import ReconnectingChannel, was_closed_during_call
from frontier_client.interface import (
    Frontier,
    FrontierError,
    FrontierStats,
    FrontierUrl,
    KnownUrl,
    Swap,
)
from frontier_client.settings import ClientTlsSettings, ConnectionSettings, full_address

__all__ = ["RemoteFrontier"]


class RemoteFrontier(FrontierAdmin, Frontier):
    """Any number of calls may be under way at once, on one event loop.

    Calls wait out a frontier that is down, late or hung, and can be cancelled. With `fail_fast`
    the first outage raises FrontierError instead, in every call from then on. The delays, blocks
    and limits set through a client are set again on each new connection, before any other call.
    `fallbacks` are other servers of the same frontier, to which it moves when it loses its own.
    """

    def __init__(
        self,
        address: str,
        tls: ClientTlsSettings | None = None,
        *,
        fallbacks: Sequence[str] = (),
        timeout_s: float = 60.0,
        fail_fast: bool = False,
        escape_underscores: bool = True,
    ) -> None:
        try:
            addresses = list(dict.fromkeys(map(full_address, [address, *fallbacks])))
        except ValueError as error:
            raise FrontierError(str(error)) from None
        self.address = addresses[0]
        self._channel = ReconnectingChannel(
            addresses,
            tls or ClientTlsSettings(),
            timeout_s=timeout_s,
            fail_fast=fail_fast,
            escape_underscores=escape_underscores,
        )

    @classmethod
    def connect(
        cls, settings: ConnectionSettings, index: int = 0, *, fail_fast: bool = False
    ) -> Self:
        """The client for task `index`: of n sorted addresses, it uses number `index` mod n.

        This is not a coroutine and touches no network: the first call opens the connection.
        """
        address = settings.addresses[index % len(settings.addresses)]
        return cls(
            address,
            settings.tls,
            fallbacks=settings.fallbacks[address],
            timeout_s=settings.ack_timeout_s,
            fail_fast=fail_fast,
            escape_underscores=settings.escape_underscores,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Calls that are still waiting raise FrontierError."""
        await self._channel.close()

    @property
    def available(self) -> bool:
        return self._channel.health.down_since is None

    def on_reconnect(self, callback: Callable[[], object]) -> None:
        self._channel.reconnect_callbacks.append(callback)

    def flush(self) -> None:
        """A server has done so before it acks a write."""

    async def take(
        self,
        *,
        max_queues: int,
        max_per_queue: int,
        lease_s: float,
        crawl_id: str | None = None,
        key: str | None = None,
        holder: str = "",
    ) -> list[FrontierUrl]:
        async def attempt(crawl: str | None, connection: GrpcConnection) -> list[FrontierUrl]:
            request = pb.GetParams(
                max_queues=wire.to_count(max_queues),
                max_urls_per_queue=wire.to_count(max_per_queue),
                # The Java server counts a lease from the start of the current second.
                delay_requestable=wire.to_count(lease_s if connection.is_fluxcrawl else lease_s + 1)
                or 1,
                key=connection.escape(key or ""),
                crawlID=None if crawl is None else connection.escape(wire.crawl_or_default(crawl)),
            )
            return await _receive(connection, self._call_as(holder, connection, "GetURLs", request))

        # On the wire a key needs a crawl id.
        crawls: Sequence[str | None] = await self._crawls(crawl_id) if key else [crawl_id]
        return [url for c in crawls for url in await self._channel.retry(partial(attempt, c))]

    async def release_leases(self, crawl_id: str | None = None, holder: str = "") -> None:
        async def attempt(connection: GrpcConnection) -> None:
            if connection.is_fluxcrawl:
                await self._call_as(
                    holder, connection, "ReleaseLeases", pb.GetParams(crawlID=crawl_id)
                )

        await self._channel.retry(attempt)

    async def discover(self, urls: Sequence[FrontierUrl], *, batched: bool = True) -> list[bool]:
        """A URL that the server refuses, or that fits in no message, counts as not new."""
        return await put_messages.discover(self._channel, urls, batched)

    async def update(self, urls: Sequence[KnownUrl]) -> None:
        """Updates of one URL are applied in the order of the calls.

        Discoveries need no such order: one that overtakes an update is overwritten by it.
        """
        await put_messages.update(self._channel, urls)

    async def block(self, key: str, crawl_id: str, until: float) -> None:
        await self._channel.set_queue_setting(QueueSetting("BlockQueueUntil", key, crawl_id), until)

    async def set_delay(self, key: str, crawl_id: str, delay_s: float) -> None:
        await self._channel.set_queue_setting(
            QueueSetting("SetDelay", key, crawl_id) if key else DEFAULT_DELAY, delay_s
        )

    async def set_limit(self, key: str, crawl_id: str, limit: int) -> None:
        await self._channel.set_queue_setting(QueueSetting("SetCrawlLimit", key, crawl_id), limit)

    async def swap_values(self, crawl_id: str, swaps: Sequence[Swap]) -> list[str] | None:
        request = BytesValue(value=msgspec.msgpack.encode((crawl_id, swaps)))

        async def attempt(connection: GrpcConnection) -> list[str] | None:
            if not connection.has_shared_values:
                return None
            reply = await connection.rpc["SwapValues"](request, timeout=self._channel.timeout_s)
            return msgspec.msgpack.decode(reply.value, type=list[str])

        return await self._channel.retry(attempt)

    async def stats(self, crawl_id: str | None = None) -> FrontierStats:
        each = [await self.queue_stats("", crawl) for crawl in await self._crawls(crawl_id)]
        return FrontierStats.total(each)

    async def next_due(self, crawl_id: str | None = None) -> float | None:
        """Exact on our server. For a Java server it is an estimate, at least a second away."""
        dates = []
        for crawl in await self._crawls(crawl_id):
            stats, ahead_s = await self._raw_stats("", crawl)
            if wire.NEXT_DUE_MS in stats.counts:
                due_ms = stats.counts[wire.NEXT_DUE_MS]
                dates.append(due_ms and due_ms / 1000 - ahead_s)
            else:
                dates.append(await estimate(self, self._channel.queue_settings, crawl) or 0)
        return min(filter(None, dates), default=None)

    def _call_as(
        self, holder: str, connection: GrpcConnection, rpc: str, request: pb.GetParams
    ) -> Any:
        headers = [(wire.HOLDER, holder.encode())] if holder and connection.is_fluxcrawl else []
        return connection.rpc[rpc](request, timeout=self._channel.timeout_s, metadata=headers)

    async def _crawls(self, crawl_id: str | None) -> list[str]:
        return await self.crawls() if crawl_id is None else [crawl_id]


async def _receive(
    connection: GrpcConnection, call: AsyncIterable[pb.URLInfo]
) -> list[FrontierUrl]:
    urls = []
    try:
        async for info in call:
            urls.append(wire.read_info(info, connection.escape))
    except (grpc.RpcError, asyncio.CancelledError) as error:
        # What arrived before a break is leased to us, and would sit idle if we dropped it.
        if not (urls and (isinstance(error, grpc.RpcError) or was_closed_during_call(connection))):
            raise
    return urls
