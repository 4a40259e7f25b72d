"""The base of spouts that read a list once, and replay for themselves what fails."""

import asyncio
import heapq
import logging
from collections.abc import Iterator
from dataclasses import dataclass

from crawlkit.ack_notes import AckNote
from crawlkit.records import CrawlUrl, Outlinks, Page, Status, StatusUpdate
from topology import Failure, Message, Spout, clock

log = logging.getLogger(__name__)

Item = CrawlUrl | Page | StatusUpdate | Outlinks

MAX_FAULTS = 3
MAX_HELD, MAX_HELD_BYTES = 10_000, 32 << 20
REPLAY_AFTER_S = 1.0


@dataclass
class _PendingItem:
    item: Item
    size: int
    faults: int = 0


class FiniteSpout(Spout):
    """Keeps each item until it is acked. Items with the same URL are emitted one at a time."""

    def items(self) -> Iterator[Item]:
        """The items that this task is to emit. The iterator is read in a thread."""
        raise NotImplementedError

    async def open(self) -> None:
        self._source = self.items()
        self._next: Item | None = None
        self._read_all = False
        self._pending: dict[str, _PendingItem] = {}
        self._pending_bytes = 0
        self._replays: list[tuple[float, str]] = []

    async def poll(self, room: int) -> list[Message]:
        due: list[str] = []
        while self._replays and self._replays[0][0] <= clock.now() and len(due) < room:
            due.append(heapq.heappop(self._replays)[1])
        if not self._read_all:
            room = min(room - len(due), MAX_HELD - len(self._pending), 100)
            for item in await asyncio.to_thread(self._read, room):
                self._pending[item.url] = _PendingItem(item, _size(item))
                self._pending_bytes += _size(item)
                due.append(item.url)
        return [Message(url, self._pending[url].item) for url in due]

    def ack(self, message_id: str, note: str) -> None:
        outcome = AckNote.from_text(note)
        if outcome and outcome.replay_at is not None:
            heapq.heappush(self._replays, (outcome.replay_at, message_id))
        else:
            self._release(message_id)

    def fail(self, message_id: str, failure: Failure) -> None:
        pending = self._pending[message_id]
        pending.faults += failure.own_fault
        if failure.own_fault and pending.faults >= MAX_FAULTS:
            log.warning("Giving up on %s: %s", message_id, failure.reason)
            if pending.faults > MAX_FAULTS:  # Even the report of that has failed.
                self._release(message_id)
                return
            why = "processing failed", failure.reason
            pending.item = StatusUpdate(message_id, pending.item.metadata, Status.ERROR, *why)
        pause_s = 0 if failure.own_fault else REPLAY_AFTER_S
        heapq.heappush(self._replays, (clock.now() + pause_s, message_id))

    async def exhausted(self) -> bool:
        return self._read_all and not self._pending

    def _read(self, room: int) -> list[Item]:
        taken: dict[str, Item] = {}
        size = self._pending_bytes
        while len(taken) < room and size < MAX_HELD_BYTES:
            item = self._next = self._next or next(self._source, None)
            self._read_all = item is None
            if item is None or item.url in taken or item.url in self._pending:
                break
            taken[item.url], self._next = item, None
            size += _size(item)
        return list(taken.values())

    def _release(self, url: str) -> None:
        self._pending_bytes -= self._pending.pop(url).size


def _size(item: Item) -> int:
    return len(item.content) if isinstance(item, Page) else 0
