"""Carries tuples and acks between the workers of one machine, over a socket for each pair.

A worker with too much to do "spills" tuples to an idle one. The receiver sends receipts for the
tuples that it has processed, which bounds how many are on their way.
"""

import asyncio
import contextlib
import socket
import struct
import time
from collections.abc import Callable, Iterable
from typing import cast

import msgspec

from topology.graph import Topology
from topology.runtime.messages import RemoteTuple, Signal

# Enough to keep a sibling at work while its receipts are on their way back.
SPILL_WINDOW = 60
# A worker that wanted to spill this recently has no time for the work of others.
BUSY_FOR_S = 0.01

_LENGTH = struct.Struct("<Q")


class _Frame(msgspec.Struct, array_like=True):
    epoch: int
    busy_until: float
    receipts: int
    signals: list[Signal]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Frame).decode


def _weight(remote_tuple: RemoteTuple) -> int:
    """A large tuple counts as many, so that the window also bounds memory."""
    return 1 + len(remote_tuple.body) // 100_000


class _PeerConnection(asyncio.BufferedProtocol):
    """The socket to one other worker. It reads each frame straight into a buffer of its size."""

    def __init__(self, on_frame: Callable[["_PeerConnection", _Frame], None]) -> None:
        self.outbox: list[Signal] = []
        self.unreceipted = 0
        self.receipts_owed = 0
        self.busy_until = 0.0
        self._on_frame = on_frame
        self._length = bytearray(_LENGTH.size)
        self._packed: bytearray | None = None
        self._unfilled = memoryview(self._length)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._unfilled

    def buffer_updated(self, nbytes: int) -> None:
        self._unfilled = self._unfilled[nbytes:]
        if self._unfilled:
            return
        if (packed := self._packed) is None:
            self._packed = bytearray(_LENGTH.unpack(self._length)[0])
            self._unfilled = memoryview(self._packed)
        else:
            self._packed, self._unfilled = None, memoryview(self._length)
            self._on_frame(self, _decode(packed))

    def write(self, epoch: int, busy_until: float) -> None:
        packed = _encode(_Frame(epoch, busy_until, self.receipts_owed, self.outbox))
        self.outbox, self.receipts_owed = [], 0
        if not self.transport.is_closing():  # If it is, the supervisor is about to reset us.
            self.transport.writelines((_LENGTH.pack(len(packed)), packed))


class LocalTransport:
    """The local `Transport`. Task i of every component lives in worker i modulo the workers."""

    receive: Callable[[Signal], None]
    behind: Callable[[], bool]
    moves_tasks = False

    def __init__(self, topology: Topology, address: int, epoch: int) -> None:
        self.address = address
        self.epoch = epoch
        self._topology = topology
        self._workers = topology.settings.workers
        self._links: dict[int, _PeerConnection] = {}
        self._busy_until = 0.0
        self._scheduled = False

    async def connect(self, worker: int, connection: socket.socket) -> None:
        if old := self._links.get(worker):
            old.transport.abort()
        with contextlib.suppress(OSError):  # macOS may refuse a size that Linux would only cap.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
        _, self._links[worker] = await asyncio.get_running_loop().connect_accepted_socket(
            lambda: _PeerConnection(self._on_frame), connection
        )

    def reset(self, epoch: int) -> None:
        """Forget what was on its way: all those trees have failed."""
        self.epoch = epoch
        for link in self._links.values():
            link.outbox, link.unreceipted, link.receipts_owed = [], 0, 0

    def owns_tasks(self) -> bool:
        return True

    def tasks(self, component: str) -> int:
        return self._topology.tasks(self._topology.node(component))

    def runs(self, component: str, task: int) -> bool:
        return task % self._workers == self.address

    def deliver(self, remote_tuple: RemoteTuple) -> None:
        worker = remote_tuple.task % self._workers
        self._links[worker].unreceipted += _weight(remote_tuple)
        self.send(worker, remote_tuple)

    def idle_task(self, component: str, tasks: Iterable[int]) -> int | None:
        """Choose one of these tasks in other processes that has time to spare, if there is one."""
        now = time.monotonic()
        self._busy_until = now + BUSY_FOR_S
        best, least = None, SPILL_WINDOW
        for task in tasks:
            link = self._links[task % self._workers]
            if link.busy_until < now and link.unreceipted < least:
                best, least = task, link.unreceipted
        return best

    def send(self, worker: int, signal: Signal) -> None:
        self._links[worker].outbox.append(signal)
        self._schedule_flush()

    def broadcast(self, signal: Signal) -> None:
        for worker in self._links:
            self.send(worker, signal)

    def flush(self) -> None:
        for link in self._links.values():
            if link.outbox:
                link.write(self.epoch, self._busy_until)

    def _schedule_flush(self) -> None:
        if not self._scheduled:
            self._scheduled = True
            asyncio.get_running_loop().call_soon(self._end_of_turn)

    def _end_of_turn(self) -> None:
        self._scheduled = False
        self.flush()

    def _on_frame(self, link: _PeerConnection, frame: _Frame) -> None:
        if frame.epoch != self.epoch:
            return
        link.busy_until = frame.busy_until
        link.unreceipted -= frame.receipts
        received = 0
        for signal in frame.signals:
            received += _weight(signal) if type(signal) is RemoteTuple else 0
            self.receive(signal)
        if received:
            # Queued behind the run of those tuples, so a receipt means that they are done.
            asyncio.get_running_loop().call_soon(self._add_receipts, link, received, self.epoch)

    def _add_receipts(self, link: _PeerConnection, receipts: int, epoch: int) -> None:
        if self.behind():
            asyncio.get_running_loop().call_soon(self._add_receipts, link, receipts, epoch)
        elif epoch == self.epoch:
            link.receipts_owed += receipts
            if link.receipts_owed >= SPILL_WINDOW // 3:
                link.write(epoch, self._busy_until)
