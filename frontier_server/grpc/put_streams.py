"""The put streams: flow control, and one commit for all the writes that arrive together."""

import asyncio
import itertools
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from frontier_client import FrontierError, FrontierUrl, KnownUrl
from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import wire
from frontier_client.grpc.packed_batches import PackedBatch
from frontier_server.deadlines import DEADLINE, require_in_time
from frontier_server.grpc.generation import ServerGeneration
from frontier_server.store import FrontierStore
from topology import clock
from topology.metrics import Counter, Histogram

Url = FrontierUrl | KnownUrl
Status = pb.AckMessage.Status
Request = TypeVar("Request", pb.URLItem, pb.DiscoveredBatch, PackedBatch)

LINGER_S = 0.002
"""How long a write waits for others to share its commit, which costs a dozen URLs' time."""
FULL_GROUP = 800
SYNCING_GROUPS = 3
"""How many groups may wait for the disk at once. Later writes gather in the next."""
# A stream is not read while this many of its messages are unacked.
UNACKED_URLS, UNACKED_BATCHES = 1024, 32

PUTS = Counter("fluxcrawl_frontier_server_puts_total", "URLs received, by their ack.", "status")
COMMITS = Histogram("fluxcrawl_frontier_server_commit_seconds", "Time to store a group of puts.")

log = logging.getLogger("frontier_server")


@dataclass(eq=False)
class _Group:
    """Writes that share a commit."""

    rollbacks: int
    """The store's count when the first of them came."""
    deadline: float = math.inf
    urls: list[Url] = field(default_factory=list)
    messages: list[tuple[int, asyncio.Future[list[Status]]]] = field(default_factory=list)
    """The number of URLs in each message, and the future of their statuses."""
    has_updates: bool = False
    is_due: bool = False

    def answer(self, statuses: list[Status]) -> None:
        for status in set(statuses):
            PUTS.inc(Status.Name(status), by=statuses.count(status))
        start = 0
        for count, stored in self.messages:
            if not stored.cancelled():
                stored.set_result(statuses[start : start + count])
            start += count


class PutHandler:
    """Answers PutURLs, PutDiscovered and PutPacked. Writes from all streams share a commit.

    While one group waits for the disk or the database, the next is read.
    """

    def __init__(self, store: FrontierStore, generation: ServerGeneration) -> None:
        self._store = store
        self._generation = generation
        self._group: _Group | None = None
        self._writing: dict[_Group, asyncio.Task[None]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._readers: set[asyncio.Task[None]] = set()
        self._logged_at = -math.inf

    async def put_urls(self, items: AsyncIterator[pb.URLItem]) -> AsyncIterator[pb.AckMessage]:
        async for item, (status,) in self._acked(
            items,
            UNACKED_URLS,
            lambda i: [wire.shift_due(wire.read_item(i), -self._generation.skew_s)],
        ):
            name = item.ID or item.known.info.url or item.discovered.info.url
            yield pb.AckMessage(ID=name, status=status)

    async def put_discovered(
        self, batches: AsyncIterator[pb.DiscoveredBatch]
    ) -> AsyncIterator[pb.BatchAck]:
        async for batch, statuses in self._acked(batches, UNACKED_BATCHES, wire.read_batch):
            yield pb.BatchAck(ID=batch.ID, statuses=statuses)

    async def put_packed(self, batches: AsyncIterator[PackedBatch]) -> AsyncIterator[pb.BatchAck]:
        async for batch, statuses in self._acked(batches, UNACKED_BATCHES, PackedBatch.urls):
            yield pb.BatchAck(ID=batch.ID, statuses=statuses)

    def drain(self) -> None:
        """Read no more. Each stream ends when what it has read is stored and acked."""
        for reader in self._readers:
            reader.cancel()
        self._commit()

    async def wait_until_stored(self) -> None:
        while self._writing:
            await asyncio.wait(self._writing.values())

    async def _acked(
        self,
        requests: AsyncIterator[Request],
        window: int,
        read: Callable[[Request], Sequence[Url]],
    ) -> AsyncIterator[tuple[Request, list[Status]]]:
        generation = self._generation.current()
        room = asyncio.Semaphore(window)
        unacked: asyncio.Queue[tuple[Request, asyncio.Future[list[Status]]] | None] = (
            asyncio.Queue()
        )

        async def receive() -> None:
            await room.acquire()
            async for request in requests:
                self._generation.require(generation)
                unacked.put_nowait((request, self._submit(read(request), _deadline_of(request))))
                await room.acquire()  # While we do not read, HTTP/2 holds the sender back.

        reader = asyncio.create_task(receive())
        reader.add_done_callback(lambda _: unacked.put_nowait(None))
        self._readers.add(reader)
        try:
            while entry := await unacked.get():
                statuses = await entry[1]
                self._generation.require(generation)
                yield entry[0], statuses
                room.release()
            if reader.cancelled():
                raise ConnectionAbortedError("the server is stopping")
            reader.result()
        finally:
            self._readers.discard(reader)
            reader.cancel()

    def _submit(self, urls: Sequence[Url], deadline: float) -> asyncio.Future[list[Status]]:
        loop = asyncio.get_running_loop()
        stored = loop.create_future()
        if clock.now() > deadline:
            stored.set_result([pb.AckMessage.FAIL] * len(urls))
            return stored
        if self._group is None:
            self._group = _Group(self._store.rollbacks)
            self._timer = loop.call_later(LINGER_S, self._commit)
        group = self._group
        group.deadline = min(group.deadline, deadline)
        group.urls += urls
        group.has_updates |= len(urls) == 1 and isinstance(urls[0], KnownUrl)
        group.messages.append((len(urls), stored))
        if len(group.urls) >= FULL_GROUP:
            self._commit()
        return stored

    def _commit(self) -> None:
        """Store the group now, or as soon as an earlier one makes room."""
        if self._timer:
            self._timer.cancel()
        if (group := self._group) is None:
            return
        group.is_due = True
        if self._has_room_for(group):
            self._group, self._writing[group] = None, asyncio.create_task(self._write(group))

    def _has_room_for(self, group: _Group) -> bool:
        if not self._store.puts_on_thread:
            return len(self._writing) < SYNCING_GROUPS
        # One thread may overtake another, which only discoveries may do.
        return len(self._writing) < (1 if group.has_updates else 2)

    async def _write(self, group: _Group) -> None:
        began, statuses = time.monotonic(), [pb.AckMessage.FAIL] * len(group.urls)
        try:
            if self._store.puts_on_thread:
                accepted = await asyncio.to_thread(self._store_group, group)
            else:
                accepted = self._store_group(group)
                if len(group.urls) < FULL_GROUP:  # A thread would cost more than it saves.
                    self._store.sync_puts()
                else:
                    await asyncio.to_thread(self._store.sync_puts)
            COMMITS.observe(time.monotonic() - began)
            ok, skipped = pb.AckMessage.OK, pb.AckMessage.SKIPPED
            statuses = [ok if each else skipped for each in accepted]
        except FrontierError as error:
            if began - self._logged_at > 30:
                self._logged_at = began
                log.error("Answering puts with FAIL: %s", error)
        finally:
            group.answer(statuses)
            del self._writing[group]
            if self._group and self._group.is_due:
                self._commit()

    def _store_group(self, group: _Group) -> list[bool]:
        DEADLINE.set(group.deadline)
        accepted: list[bool] = []
        with self._store.put_group():
            if self._store.rollbacks != group.rollbacks:
                raise FrontierError("the store may lack the writes that came before them.")
            for kind, run in itertools.groupby(group.urls, _kind):
                accepted += self._store_run(kind, list(run))
            require_in_time()  # From here on, the rows' locks keep later writes behind these.
        return accepted

    def _store_run(self, kind: type[Url] | None, urls: list[Any]) -> list[bool]:
        if kind is FrontierUrl:
            return self._store.discover(urls)
        if kind is KnownUrl:
            self._store.update(urls)
        return [kind is not None] * len(urls)


def _deadline_of(request: pb.URLItem | pb.DiscoveredBatch | PackedBatch) -> float:
    """A late discovery does no harm, so only the items of PutURLs are held to their deadline."""
    is_item = isinstance(request, pb.URLItem)
    return wire.read_deadline(request.ID.partition(wire.DEADLINE_MARK)[2] if is_item else "")


def _kind(url: Url) -> type[Url] | None:
    """The URL's type, or None if it must be refused."""
    if isinstance(url, KnownUrl):
        return None if wire.refusal_reason(url.info) else KnownUrl
    return None if wire.refusal_reason(url) else FrontierUrl
