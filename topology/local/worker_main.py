"""What every worker process does for its supervisor, and what a local one does besides."""

import asyncio
import gc
import logging
import time
from collections.abc import Callable, MutableSequence

from topology import clock, metrics
from topology.local.control_messages import (
    RESTART_ME,
    AskIfIdle,
    Drain,
    Fatal,
    Hold,
    Order,
    Posting,
    Report,
    Reset,
    Start,
    Stop,
)
from topology.local.mesh import Mesh
from topology.records import FatalError
from topology.runtime.messages import Transport
from topology.runtime.process_metrics import Usage
from topology.runtime.worker import Activity, Worker

log = logging.getLogger(__name__)

REPORT_EVERY_S = 0.2


class RestartError(Exception):
    """The way out of this is a fresh process."""


class Life:
    def __init__(
        self, posting: Posting, tell: Callable[[object], None], watch: MutableSequence[int]
    ) -> None:
        self.posting = posting
        self.topology = posting.build()
        self.epoch = posting.epoch
        self._tell = tell
        self._watch = watch
        self._worker: Worker | None = None
        self._draining = False
        self._usage = Usage(str(posting.address))

    @property
    def ready(self) -> bool:
        """Whether its tasks are at work."""
        raise NotImplementedError

    def activity(self) -> Activity:
        raise NotImplementedError

    async def open(self) -> bool:
        raise NotImplementedError

    async def work(self) -> None:
        """Runs beside the supervisor's orders."""

    async def obey(self, order: Order) -> None:
        raise NotImplementedError

    async def close(self) -> None:
        raise NotImplementedError

    async def run(self, orders: asyncio.Queue[Order]) -> int:
        """Returns the process's exit code."""
        code = 0
        try:
            if await self.open():
                async with asyncio.TaskGroup() as group:
                    chores = [group.create_task(it) for it in (self.work(), self._keep_reporting())]
                    while not isinstance(order := await orders.get(), Stop):
                        await self.obey(order)
                        self._draining |= isinstance(order, Drain)
                        self.report()
                    self.report()
                    for chore in chores:
                        chore.cancel()
        except* FatalError as errors:
            self._tell(Fatal(_first(errors)))
        except* RestartError as errors:
            log.warning("Worker %d starts afresh: %s.", self.posting.address, _first(errors))
            code = RESTART_ME
        await self.close()
        return code

    def make_worker(self, transport: Transport, *, under_way: bool = False) -> Worker:
        if self.posting.on_kafka:
            # Workers that began at different times must agree. After a rebalance nothing is
            # waiting, so all of them start again from the system's time.
            clock.set_epoch(clock.epoch() + clock.skew())
        return Worker(
            self.topology,
            transport,
            watch=self._watch,
            on_idle=self.report,
            on_fatal=lambda reason: self._tell(Fatal(FatalError(reason))),
            restarted=under_way or self.posting.epoch > 0,
        )

    def report(self) -> None:
        self._usage.measure(time.monotonic())
        self._tell(
            Report(
                self.epoch,
                self.ready,
                self._draining,
                self.activity(),
                self._usage.memory_bytes,
                metrics.REGISTRY,
            )
        )

    async def _keep_reporting(self) -> None:
        gc.freeze()  # What start-up made is here to stay.
        while True:
            self.report()
            await asyncio.sleep(REPORT_EVERY_S)


def _first(errors: BaseException) -> BaseException:
    while isinstance(errors, BaseExceptionGroup):
        errors = errors.exceptions[0]
    return errors


class LocalLife(Life):
    _worker: Worker
    _started = False

    @property
    def ready(self) -> bool:
        return self._started

    def activity(self) -> Activity:
        return self._worker.activity()

    async def open(self) -> bool:
        self._mesh = mesh = Mesh(self.topology, self.posting.address, self.epoch)
        self._worker = self.make_worker(mesh)
        mesh.receive, mesh.behind = self._worker.receive, self._worker.behind
        if not await self._worker.open():
            return False
        for sibling, link in self.posting.links.items():
            await mesh.connect(sibling, link)
        return True

    async def obey(self, order: Order) -> None:
        match order:
            case Start(suspects):
                self._worker.start(suspects)
            case Reset(epoch, sibling, link):
                await self._mesh.connect(sibling, link)
                self.epoch = epoch
                self._mesh.reset(epoch)
                self._worker.reset("a worker was lost")
            case AskIfIdle(round_):
                self._worker.ask_if_idle(round_)
            case Hold():
                self._worker.pause()
                gc.collect()
            case Drain():
                self._worker.drain()
        if not isinstance(order, AskIfIdle):
            self._started = isinstance(order, Start)

    async def close(self) -> None:
        await self._worker.close()
