"""The life of one worker process."""

import asyncio
import contextlib
import ctypes
import gc
import logging
import logging.handlers
import os
import signal
import sys
import threading
from collections.abc import MutableSequence
from multiprocessing.connection import Connection

from topology import metrics
from topology.local.mesh import Mesh
from topology.local.orders import (
    AskIfIdle,
    Drain,
    Fatal,
    Order,
    Posting,
    Report,
    Reset,
    Start,
    Stop,
)
from topology.worker import Worker

REPORT_EVERY_S = 0.2
STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
PR_SET_PDEATHSIG = 1


class _Uplink:
    """The pipe to the supervisor. Log records go through it too, so that one process prints."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()

    def put_nowait(self, message: object) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._pipe.send(message)

    def listen(self, orders: asyncio.Queue[Order]) -> None:
        loop = asyncio.get_running_loop()

        def relay() -> None:
            try:
                while True:
                    order = self._pipe.recv()
                    with contextlib.suppress(RuntimeError):  # The loop has closed.
                        loop.call_soon_threadsafe(orders.put_nowait, order)
            except (EOFError, OSError):
                os._exit(1)  # The supervisor was killed. An orphan must not go on crawling.

        threading.Thread(target=relay, daemon=True).start()


class _WorkerProcess:
    def __init__(self, posting: Posting, uplink: _Uplink, watch: MutableSequence[int]) -> None:
        topology = posting.build()
        self._posting = posting
        self._uplink = uplink
        self._draining = False
        self._mesh = Mesh(posting.address, topology.settings.workers, posting.epoch)
        self._worker = Worker(
            topology,
            self._mesh,
            watch=watch,
            on_idle=self._report,
            on_fatal=lambda reason: uplink.put_nowait(Fatal(reason)),
        )
        self._mesh.receive = self._worker.receive
        self._mesh.behind = self._worker.behind

    async def run(self) -> None:
        orders: asyncio.Queue[Order] = asyncio.Queue()
        self._uplink.listen(orders)
        if await self._worker.open():
            for sibling, link in self._posting.links.items():
                await self._mesh.connect(sibling, link)
            # What start-up made is here to stay, and pages make few cycles: collect less.
            gc.freeze()
            gc.set_threshold(20_000)
            reporter = asyncio.create_task(self._keep_reporting())
            while not isinstance(order := await orders.get(), Stop):
                await self._obey(order)
                self._report()
            reporter.cancel()
            self._report()
        await self._worker.close()

    async def _obey(self, order: Order) -> None:
        match order:
            case Start(suspects):
                self._worker.start(suspects)
            case Reset(epoch, sibling, link):
                await self._mesh.connect(sibling, link)
                self._mesh.reset(epoch)
                self._worker.reset("a worker was lost")
            case AskIfIdle(round_):
                self._worker.ask_if_idle(round_)
            case Drain():
                self._draining = True
                self._worker.drain()

    async def _keep_reporting(self) -> None:
        while True:
            self._report()
            await asyncio.sleep(REPORT_EVERY_S)

    def _report(self) -> None:
        activity = self._worker.activity()
        self._uplink.put_nowait(
            Report(self._mesh.epoch, self._draining, activity, metrics.REGISTRY)
        )


def main(posting: Posting, pipe: Connection, watch: MutableSequence[int]) -> None:
    # A terminal or a service manager signals the whole group; only the supervisor acts on it.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    if sys.platform == "linux":
        # The uplink's thread cannot end an orphan whose bolt is stuck with the interpreter's lock.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    uplink = _Uplink(pipe)
    logging.root.handlers = [logging.handlers.QueueHandler(uplink)]  # type: ignore[arg-type]
    for name, level in posting.log_levels.items():
        logging.getLogger(name).setLevel(level)

    async def serve() -> None:
        await _WorkerProcess(posting, uplink, watch).run()

    if sys.platform == "win32":
        asyncio.run(serve())
    else:
        import uvloop

        uvloop.run(serve())
