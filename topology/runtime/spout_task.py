"""Polls a spout while it has room, and tells it how each of its trees ended."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable

from topology.acking.acker import Acker, origin_of
from topology.acking.tickets import TaskEnvironment
from topology.components import Spout
from topology.metrics import Counter, Gauge, Histogram
from topology.records import TIMED_OUT, Failure, Message

TREES = Counter(
    "fluxcrawl_trees_total",
    "Finished tuple trees, by outcome: acked, failed or timed_out.",
    "component",
    "outcome",
)
PENDING = Gauge("fluxcrawl_trees_pending", "Unfinished tuple trees.", "component")
LATENCY = Histogram("fluxcrawl_tree_seconds", "Time from a spout to the last ack.", "component")

POLL_PATIENCE_S = 2.0
ANY_MESSAGE = 0
"""The origin that stands for a suspect when workers keep dying and no message is to blame yet."""
ISOLATION_S = 30.0
"""For this long after that, spouts have one tree in flight at a time, to find the message."""


class SpoutTask:
    """One task of a spout."""

    def __init__(
        self,
        spout: Spout,
        environment: TaskEnvironment,
        acker: Acker,
        max_pending: int,
        on_idle: Callable[[], None],
    ) -> None:
        self.spout = spout
        self.environment = environment
        self.emitted = 0
        self.idle_in_round: int | None = None
        """The round in which a poll last began that found the spout exhausted."""
        self.suspects: dict[int, str] = {}
        """Messages that crashed a worker, and how. Their next replay fails as their own fault."""
        self.is_handing_over = False
        """A successor may be running, which needs the messages that fail here without delay."""
        self._acker = acker
        self._max_pending = max_pending
        self._on_idle = on_idle
        self._pending = 0
        self._isolated_until = 0.0
        self._active = False
        self._polling_until = 0.0
        self._round: int | None = None
        self._wake = asyncio.Event()
        self._loop: asyncio.Task[None] | None = None

    @property
    def finishing_poll(self) -> bool:
        """Whether a drain should wait for a poll that is under way, which may have leased URLs."""
        return not self._active and time.monotonic() < self._polling_until

    @property
    def is_drained(self) -> bool:
        return not (self._active or self._pending or self.finishing_poll)

    def resume(self) -> None:
        if self.suspects.pop(ANY_MESSAGE, None):
            self._isolated_until = time.monotonic() + ISOLATION_S
        self._active = True
        self._wake.set()
        self._loop = self._loop or asyncio.create_task(self._run())

    def pause(self) -> None:
        self._active = False
        self.idle_in_round = None

    def ask_if_idle(self, round_: int) -> None:
        self._round = round_
        self._wake.set()

    async def stop(self) -> None:
        if self._loop:
            self._loop.cancel()
            await asyncio.wait([self._loop])
        await self.spout.close()

    async def _run(self) -> None:
        try:
            while True:
                self._wake.clear()
                has_room = self._active and self._room() > 0
                if has_room and self._acker.owns_tasks() and await self._poll():
                    await asyncio.sleep(0)
                    continue
                if self.is_handing_over and self._pending and self._acker.owns_tasks():
                    await self._poll_for(0)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self.spout.pause_s):
                        await self._wake.wait()
        except Exception as error:
            self.environment.abort(error)

    def _room(self) -> int:
        limit = 1 if time.monotonic() < self._isolated_until else self._max_pending
        return limit - self._pending

    async def _poll(self) -> bool:
        round_, emitted, was_quiet = self._round, self.emitted, not self._pending
        await self._poll_for(self._room())
        if self.emitted > emitted:
            self.idle_in_round = None
            return True
        if was_quiet and round_ is not None:
            idle_in_round = round_ if await self.spout.exhausted() and self._active else None
            if idle_in_round != self.idle_in_round:
                self.idle_in_round = idle_in_round
                self._on_idle()
        return False

    async def _poll_for(self, room: int) -> None:
        self._polling_until = time.monotonic() + POLL_PATIENCE_S
        messages = await self.spout.poll(room)
        self._polling_until = 0.0
        for message in messages:
            self._emit(message)

    def _emit(self, message: Message) -> None:
        self.emitted += 1
        self._pending += 1
        PENDING.inc(self.environment.name)
        timeout_s = min(message.timeout_s or self.environment.timeout_s, self.environment.timeout_s)
        on_end = functools.partial(self._ended, message.id, time.monotonic())
        branch = self._acker.begin(message.id, timeout_s, on_end)
        if not self._active:
            branch.fail("the topology paused", own_fault=False)
        elif self.suspects and (cause := self.suspects.pop(origin_of(message.id), None)):
            branch.fail(cause, own_fault=True)
        else:
            self.environment.collector.emit(message.output, branch)
            branch.close_one()

    def _ended(self, message_id: str, started: float, result: str | Failure) -> None:
        name = self.environment.name
        self._pending -= 1
        PENDING.inc(name, by=-1)
        self._wake.set()
        try:
            if isinstance(result, Failure):
                TREES.inc(name, "timed_out" if result == TIMED_OUT else "failed")
                self.spout.fail(message_id, result)
            else:
                TREES.inc(name, "acked")
                LATENCY.observe(time.monotonic() - started, name)
                self.spout.ack(message_id, result)
        except Exception as error:
            self.environment.abort(error)
