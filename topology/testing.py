"""For unit tests of a `ManualBolt`, with no runtime."""

import asyncio
from collections.abc import Callable

from topology import clock
from topology.records import Failure, Output

__all__ = ["RecordingTicket"]


class RecordingTicket:
    """A `Ticket` that keeps what is done with it, and refuses what the runtime refuses."""

    def __init__(self, timeout_s: float = 30) -> None:
        self.deadline = clock.now() + timeout_s
        self.emitted: list[Output] = []
        self.acked = False
        self.note = ""
        self.failure: Failure | None = None
        self._then: Callable[[], None] | None = None
        self._finished = asyncio.Event()

    @property
    def expired(self) -> bool:
        return self.failure is not None or clock.now() >= self.deadline

    @property
    def parked(self) -> bool:
        """Whether the bolt has called `when_last`, and waits for `release`."""
        return self._then is not None

    def emit(self, output: Output) -> None:
        self._require_held()
        self.emitted.append(output)

    def ack(self, note: str = "") -> None:
        self._require_held()
        self.acked, self.note = True, note
        self._finished.set()

    def fail(self, reason: str, *, own_fault: bool = True) -> None:
        self.failure = self.failure or Failure(reason, own_fault)
        self._then = None
        self._finished.set()

    def when_last(self, then: Callable[[], None]) -> None:
        self._require_held()
        self._then = then

    def release(self) -> None:
        """Act as if the rest of the tree were acked."""
        then, self._then = self._then, None
        if then is None:
            raise RuntimeError("this tuple is not parked")
        then()

    async def finished(self) -> None:
        """Wait for the ack or the failure. Raises TimeoutError at the deadline."""
        async with asyncio.timeout(self.deadline - clock.now()):
            await self._finished.wait()

    def _require_held(self) -> None:
        if self._finished.is_set() or self.parked:
            raise RuntimeError("this tuple was already acked, failed or parked")
