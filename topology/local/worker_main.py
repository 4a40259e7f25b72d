"""The main loop of a worker process: follow the supervisor's commands, and report to it."""

import asyncio
import gc
import logging
import time
from collections.abc import Callable, MutableSequence
from typing import Any

from topology import metrics
from topology.local.control_messages import (
    RESTART_EXIT_CODE,
    AskIfIdle,
    ControlMessage,
    Drain,
    Fatal,
    Pause,
    Reset,
    Start,
    Stop,
    WorkerReport,
    WorkerSpec,
)
from topology.local.transport import LocalTransport
from topology.local.worker import LocalWorker
from topology.records import FatalError
from topology.runtime.process_metrics import ProcessUsage
from topology.runtime.worker import Activity

log = logging.getLogger(__name__)

REPORT_EVERY_S = 0.2


class RestartError(Exception):
    """The worker cannot go on, but a new process in its place could."""


class WorkerMain:
    """The part of a worker's main loop that the local and the Kafka runtime share."""

    def __init__(
        self, spec: WorkerSpec, send: Callable[[object], None], running_tree: MutableSequence[int]
    ) -> None:
        self.spec = spec
        self.topology = spec.build()
        self.epoch = spec.epoch
        self._send = send
        self._running_tree = running_tree
        self._draining = False
        self._usage = ProcessUsage(str(spec.address))

    @property
    def ready(self) -> bool:
        """Whether its tasks are at work."""
        raise NotImplementedError

    def activity(self) -> Activity:
        raise NotImplementedError

    async def open(self) -> bool:
        raise NotImplementedError

    async def work(self) -> None:
        """A background job that runs while the supervisor's commands are handled."""

    async def handle(self, command: ControlMessage) -> None:
        raise NotImplementedError

    async def close(self) -> None:
        raise NotImplementedError

    async def run(self, commands: asyncio.Queue[ControlMessage]) -> int:
        """Returns the process's exit code."""
        code = 0
        try:
            if await self.open():
                async with asyncio.TaskGroup() as group:
                    background = [
                        group.create_task(work) for work in (self.work(), self._keep_reporting())
                    ]
                    while not isinstance(command := await commands.get(), Stop):
                        await self.handle(command)
                        self._draining |= isinstance(command, Drain)
                        self.report()
                    self.report()
                    for task in background:
                        task.cancel()
        except* FatalError as errors:
            self._send(Fatal(_first(errors)))
        except* RestartError as errors:
            log.warning("Worker %d starts afresh: %s.", self.spec.address, _first(errors))
            code = RESTART_EXIT_CODE
        await self.close()
        return code

    def totals(self) -> metrics.Snapshot:
        """The shared gauges, summed over all machines."""
        return {}

    def worker_options(self, *, under_way: bool = False) -> dict[str, Any]:
        return {
            "running_tree": self._running_tree,
            "on_idle": self.report,
            "on_fatal": lambda reason: self._send(Fatal(FatalError(reason))),
            "restarted": under_way or self.spec.epoch > 0,
        }

    def report(self) -> None:
        self._usage.measure(time.monotonic())
        self._send(
            WorkerReport(
                self.epoch,
                self.ready,
                self._draining,
                self.activity(),
                self._usage.memory_bytes,
                metrics.REGISTRY,
                self.totals(),
            )
        )

    async def _keep_reporting(self) -> None:
        gc.freeze()  # The objects from start-up live on, so the collector can skip them.
        while True:
            self.report()
            await asyncio.sleep(REPORT_EVERY_S)


def _first(errors: BaseException) -> BaseException:
    while isinstance(errors, BaseExceptionGroup):
        errors = errors.exceptions[0]
    return errors


class LocalWorkerMain(WorkerMain):
    """A worker whose peers are all on this machine."""

    _started = False

    @property
    def ready(self) -> bool:
        return self._started

    def activity(self) -> Activity:
        return self._worker.activity()

    async def open(self) -> bool:
        self._transport = transport = LocalTransport(self.topology, self.spec.address, self.epoch)
        self._worker = LocalWorker(self.topology, transport, **self.worker_options())
        transport.receive, transport.behind = self._worker.receive, self._worker.behind
        if not await self._worker.open():
            return False
        for sibling, link in self.spec.links.items():
            await transport.connect(sibling, link)
        return True

    async def handle(self, command: ControlMessage) -> None:
        match command:
            case Start(suspects):
                self._worker.start(suspects)
            case Reset(epoch, sibling, link):
                await self._transport.connect(sibling, link)
                self.epoch = epoch
                self._transport.reset(epoch)
                self._worker.reset("a worker was lost")
            case AskIfIdle(round_):
                self._worker.ask_if_idle(round_)
            case Pause():
                self._worker.pause()
                gc.collect()
            case Drain():
                self._worker.drain()
        if not isinstance(command, AskIfIdle):
            self._started = isinstance(command, Start)

    async def close(self) -> None:
        await self._worker.close()
