"""Streams writes to the frontier. Each is kept until its ack, and resent after a reconnect."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import grpc

from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import wire
from frontier_client.grpc.connection import GrpcConnection, describe
from frontier_client.grpc.health import ConnectionHealth, pause_s
from frontier_client.grpc.packed_batches import PackedBatch
from frontier_client.interface import FrontierError, FrontierUrl, KnownUrl
from topology import clock

Url = TypeVar("Url")
Message = pb.URLItem | pb.DiscoveredBatch | PackedBatch
# Batches that are waiting to be packed share a message, up to about this size.
_SHARED_URLS, _SHARED_BYTES = 800, 2**20
_OK, _FAIL = pb.AckMessage.OK, pb.AckMessage.FAIL


class NoBatchingError(Exception):
    """The server does not offer the PutDiscovered call, so URLs must be sent one by one."""


@dataclass(slots=True)
class _Write(Generic[Url]):
    """The URLs of one call. `unsettled` has the positions of those that are not stored yet."""

    urls: Sequence[Url]
    ordering_key: Hashable | None
    done: asyncio.Future[list[bool]]
    unsettled: Sequence[int]
    accepted: list[bool] = field(default_factory=list)
    failures: int = 0
    sent_at: float = 0.0
    has_deadline: bool = False

    def unsettled_urls(self) -> list[Url]:
        return [self.urls[position] for position in self.unsettled]


class PutStream(Generic[Url]):
    """A queue of writes for one streaming call, which outlives any single connection."""

    rpc: str
    window: int
    """The most unacked messages. It keeps the ack timeout from counting time spent in a queue."""

    def __init__(self, health: ConnectionHealth, ack_timeout_s: float, fail_fast: bool) -> None:
        self._health = health
        self._ack_timeout_s = ack_timeout_s
        self._fail_fast = fail_fast
        self._ids = map(str, itertools.count())
        self._unresolved: set[asyncio.Future[list[bool]]] = set()
        self._queued: deque[_Write[Url]] = deque()
        self._unacked: dict[str, list[_Write[Url]]] = {}
        self._waiting_by_key: dict[Hashable, deque[_Write[Url]]] = {}
        self._wake = asyncio.Event()

    def send(
        self, urls: Sequence[Url], ordering_key: Hashable = None
    ) -> asyncio.Future[list[bool]]:
        """Resolves to which URLs were accepted. Cancelling withdraws what is not yet sent.

        Servers may apply writes in any order, so those with one `ordering_key` go one at a time.
        """
        done = asyncio.get_running_loop().create_future()
        write = _Write(urls, ordering_key, done, range(len(urls)), [False] * len(urls))
        self._unresolved.add(done)
        if ordering_key in self._waiting_by_key:
            self._waiting_by_key[ordering_key].append(write)
        else:
            if ordering_key is not None:
                self._waiting_by_key[ordering_key] = deque()
            self._enqueue(write)
        return done

    def abandon(self, error: Exception) -> None:
        """Fail every write that has not been acked."""
        for done in self._unresolved:
            if not done.done():
                done.set_exception(error)
        for collection in (self._unresolved, self._queued, self._unacked, self._waiting_by_key):
            collection.clear()

    async def run(self, connection: GrpcConnection) -> None:
        """Send writes until the connection fails.

        The stream stays open while idle, so that a restart of the server is noticed.
        """
        call = connection.rpc[self._rpc_on(connection)]()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._write(call, connection))
                tasks.create_task(self._read(call))
                tasks.create_task(self._watch())
        except* (grpc.RpcError, ConnectionError) as errors:
            connection.fail(describe(errors.exceptions[0]))
        finally:
            self._queued.extendleft(reversed([*itertools.chain(*self._unacked.values())]))
            self._unacked.clear()

    def _rpc_on(self, connection: GrpcConnection) -> str:
        return self.rpc

    def _encode(self, urls: list[Url], connection: GrpcConnection) -> Message:
        raise NotImplementedError

    def _message(
        self, first: _Write[Url], connection: GrpcConnection
    ) -> tuple[Message, list[_Write[Url]]]:
        """The message for a write, and all the writes that it carries."""
        return self._encode(first.unsettled_urls(), connection), [first]

    def _statuses(self, ack: Any) -> Sequence[int]:
        raise NotImplementedError

    async def _write(self, call: Any, connection: GrpcConnection) -> None:
        while True:
            while not self._queued or len(self._unacked) >= self.window:
                self._wake.clear()
                await self._wake.wait()
            write = self._queued.popleft()
            if write.done.cancelled():
                self._finish(write)
                continue
            message, writes = self._message(write, connection)
            message.ID = next(self._ids)
            if connection.deadline:
                message.ID += wire.DEADLINE_MARK + connection.deadline
                write.has_deadline = True  # So a FAIL may only mean that it came too late.
            write.sent_at = time.monotonic()
            self._unacked[message.ID] = writes
            try:
                await call.write(message)
            except asyncio.InvalidStateError:
                return  # The stream has ended, and its reader knows why.

    async def _read(self, call: Any) -> None:
        async for ack in call:
            if writes := self._unacked.pop(ack.ID, None):
                statuses = itertools.chain(self._statuses(ack), itertools.repeat(_FAIL))
                for write in writes:
                    self._handle_ack(write, statuses)
                if self._queued:
                    self._wake.set()
        raise ConnectionError(f"it ended the {self.rpc} stream")

    async def _watch(self) -> None:
        while True:
            oldest = next(iter(self._unacked.values()), None)
            waited_s = time.monotonic() - oldest[0].sent_at if oldest else 0
            if waited_s >= self._ack_timeout_s:
                raise ConnectionError(f"it has not confirmed a write in {self._ack_timeout_s:g} s")
            await asyncio.sleep(self._ack_timeout_s - waited_s)

    def _handle_ack(self, write: _Write[Url], statuses: Iterator[int]) -> None:
        failed = []
        for position, status in zip(write.unsettled, statuses, strict=False):
            write.accepted[position] = status == _OK
            if status == _FAIL:
                failed.append(position)
        write.unsettled = failed
        if not failed:
            self._finish(write)
        elif self._fail_fast and write.failures == (6 if write.has_deadline else 2):
            trouble = f"the frontier at {self._health.address} cannot store URLs. See its log."
            self._finish(write, FrontierError(trouble))
        else:
            self._health.note("write", "could not store a write. Sending it again")
            asyncio.get_running_loop().call_later(pause_s(write.failures), self._enqueue, write)
            write.failures += 1

    def _finish(self, write: _Write[Url], error: Exception | None = None) -> None:
        self._unresolved.discard(write.done)
        if not write.done.done():
            if error:
                write.done.set_exception(error)
            else:
                write.done.set_result(write.accepted)
        if behind := self._waiting_by_key.get(write.ordering_key):
            self._enqueue(behind.popleft())
        else:
            self._waiting_by_key.pop(write.ordering_key, None)

    def _enqueue(self, write: _Write[Url]) -> None:
        self._queued.append(write)
        self._wake.set()


class PutUrlsStream(PutStream[FrontierUrl | KnownUrl]):
    """Sends one URL a message: every update, and new URLs if the server takes no batches."""

    rpc = "PutURLs"
    window = 1024

    def _encode(self, urls: list[FrontierUrl | KnownUrl], connection: GrpcConnection) -> pb.URLItem:
        ahead_s = connection.ahead_s
        return wire.write_item(
            wire.shift_due(urls[0], ahead_s), clock.now() + ahead_s, connection.escape
        )

    def _statuses(self, ack: pb.AckMessage) -> Sequence[int]:
        return [ack.status]


class PutDiscoveredStream(PutStream[FrontierUrl]):
    """Sends new URLs in batches."""

    rpc = "PutDiscovered"
    window = 32

    async def run(self, connection: GrpcConnection) -> None:
        if connection.batching:
            await super().run(connection)
            return
        while True:
            self._wake.clear()
            self.abandon(NoBatchingError())
            await self._wake.wait()

    def _rpc_on(self, connection: GrpcConnection) -> str:
        return "PutPacked" if connection.packs_batches else self.rpc

    def _message(
        self, first: _Write[FrontierUrl], connection: GrpcConnection
    ) -> tuple[Message, list[_Write[FrontierUrl]]]:
        if not connection.packs_batches:
            return super()._message(first, connection)
        writes, urls = [first], first.unsettled_urls()
        while self._queued and len(urls) < _SHARED_URLS and not self._queued[0].done.cancelled():
            writes.append(self._queued.popleft())
            urls += writes[-1].unsettled_urls()
        batch = wire.pack_batch(urls)
        if len(batch.rows) > _SHARED_BYTES and len(writes) > 1:
            self._queued.extendleft(reversed(writes[1:]))
            return wire.pack_batch(first.unsettled_urls()), [first]
        return batch, writes

    def _encode(self, urls: list[FrontierUrl], connection: GrpcConnection) -> pb.DiscoveredBatch:
        batch = pb.DiscoveredBatch()
        add, escape = batch.items.add, connection.escape
        for url in urls:
            wire.write_info(add(), url, escape)
        return batch

    def _statuses(self, ack: pb.BatchAck) -> Sequence[int]:
        return ack.statuses
