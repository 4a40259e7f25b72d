"""A TCP connection that one coroutine writes to and reads from."""

import asyncio
import math
from collections.abc import Callable
from time import monotonic
from typing import Self, cast

MOST_UNREAD_BYTES = 128 * 1024


class SilenceError(TimeoutError):
    """Nothing came for too long, though the deadline is still ahead."""


class TcpConnection(asyncio.Protocol):
    """A TCP connection with a deadline and a limit on silence.

    Unlike asyncio's streams, it keeps its own time limits, and sets no timer for each read.
    """

    _transport: asyncio.Transport

    def __init__(self, silence_s: float) -> None:
        self.deadline = math.inf
        self._silence_s = silence_s
        self._loop = asyncio.get_running_loop()
        self._unread = b""
        self._ended = False
        self._failure: Exception | None = None
        self._reader: asyncio.Future[None] | None = None
        self._on_idle_end: Callable[[TcpConnection], None] | None = None
        self._idle_since = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._due = self._timer_at = math.inf

    @property
    def connection(self) -> Self:
        return self

    @property
    def reusable(self) -> bool:
        return not (self._unread or self._ended)

    def write(self, data: bytes) -> None:
        if not self._transport.is_closing():  # Otherwise the next read tells what happened.
            self._transport.write(data)

    async def read(self) -> bytes:
        """Empty at an orderly end. Whatever came before a failure is returned first."""
        if not (self._unread or self._ended):
            now = monotonic()
            if now < self.deadline:
                self._time_out_at(min(now + self._silence_s, self.deadline))
                self._reader = self._loop.create_future()
                await self._reader
            if not (self._unread or self._ended):
                raise TimeoutError if monotonic() >= self.deadline else SilenceError
        data, self._unread = self._unread, b""
        if len(data) > MOST_UNREAD_BYTES and not self._ended:
            self._transport.resume_reading()
        elif not data and self._failure:
            raise self._failure
        return data

    def start_idle(self, longest_s: float, on_end: Callable[["TcpConnection"], None]) -> None:
        """Mark it as idle. Until `end_idle`, it closes if time runs out or data arrives."""
        self._on_idle_end, self._idle_since = on_end, monotonic()
        self._time_out_at(self._idle_since + longest_s)

    def end_idle(self) -> float:
        """Return how long the connection was idle, or infinity if it is closing."""
        self._on_idle_end = None
        return math.inf if self._transport.is_closing() else monotonic() - self._idle_since

    def close(self) -> None:
        self._transport.abort()
        self._end()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._on_idle_end:  # It would be taken for the answer to the next request.
            self.close()
            return
        self._unread += data
        if len(self._unread) > MOST_UNREAD_BYTES:
            self._transport.pause_reading()
        self._wake_reader()

    def connection_lost(self, exc: Exception | None) -> None:
        self._failure = exc
        self._end()

    def _end(self) -> None:
        self._ended = True
        if self._timer:
            self._timer.cancel()
        self._wake_reader()
        if on_end := self._on_idle_end:
            self._on_idle_end = None
            on_end(self)

    def _wake_reader(self) -> None:
        if self._reader and not self._reader.done():
            self._reader.set_result(None)

    def _time_out_at(self, due: float) -> None:
        """Set the timeout. An earlier timer stays, and sets the next when it fires."""
        self._due = due
        if due < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = due
            self._timer = self._loop.call_later(due - monotonic(), self._on_timer)

    def _on_timer(self) -> None:
        self._timer, self._timer_at = None, math.inf
        if monotonic() < self._due:
            self._time_out_at(self._due)
        elif self._on_idle_end:
            self.close()
        else:
            self._wake_reader()
