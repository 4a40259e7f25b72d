"""The entry point of a worker process."""

import asyncio
import contextlib
import ctypes
import gc
import importlib
import logging
import logging.handlers
import multiprocessing.connection
import os
import signal
import sys
import threading
from collections.abc import MutableSequence

from topology import clock
from topology.local.control_messages import ControlMessage, WorkerSpec
from topology.local.worker_main import LocalWorkerMain

if sys.platform == "win32":
    PipeEnd = multiprocessing.connection.PipeConnection
    # The last is the only one that a process can send to another there.
    STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGBREAK}
else:
    PipeEnd = multiprocessing.connection.Connection
    STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
PR_SET_PDEATHSIG = 1
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3


class _SupervisorPipe:
    """The pipe to the supervisor. Log records go through it too, so that one process prints."""

    def __init__(self, pipe: PipeEnd) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()

    def put_nowait(self, message: object) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._pipe.send(message)

    def listen(self, commands: asyncio.Queue[ControlMessage]) -> None:
        loop = asyncio.get_running_loop()

        def relay() -> None:
            try:
                while True:
                    command = self._pipe.recv()
                    with contextlib.suppress(RuntimeError):  # The loop has closed.
                        loop.call_soon_threadsafe(commands.put_nowait, command)
            except (EOFError, OSError):
                os._exit(1)  # The supervisor was killed. An orphan must not go on crawling.

        threading.Thread(target=relay, daemon=True).start()


def preload(*, on_kafka: bool) -> None:
    """Import before a fork what each worker would import after it."""
    importlib.import_module("uvloop")
    if on_kafka:
        importlib.import_module("topology.kafka.worker_main")


def _keep_freed_memory() -> None:
    """Stop glibc from returning a large tuple's memory to the kernel, as the next one needs it."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_TRIM_THRESHOLD, 64 << 20)
        mallopt(M_MMAP_THRESHOLD, 4 << 20)
        mallopt(M_TOP_PAD, 2 << 20)


def main(spec: WorkerSpec, pipe: PipeEnd, running_tree: MutableSequence[int]) -> None:
    clock.set_epoch(spec.clock_epoch)
    gc.set_threshold(20_000)  # Tuples make few cycles.
    # A terminal or a service manager signals the whole group; only the supervisor acts on it.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    if sys.platform == "linux":
        # Have the kernel kill us when the supervisor dies. The thread that reads its pipe cannot do
        # so while a stuck bolt holds the interpreter's lock.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        _keep_freed_memory()
    supervisor = _SupervisorPipe(pipe)
    logging.root.handlers = [logging.handlers.QueueHandler(supervisor)]  # type: ignore[arg-type]
    for name, level in spec.log_levels.items():
        logging.getLogger(name).setLevel(level)

    async def run_worker() -> int:
        commands: asyncio.Queue[ControlMessage] = asyncio.Queue()
        supervisor.listen(commands)
        if not spec.on_kafka:
            return await LocalWorkerMain(spec, supervisor.put_nowait, running_tree).run(commands)
        from topology.kafka.worker_main import KafkaWorkerMain  # Loads Faust.

        code = 1
        try:
            code = await KafkaWorkerMain(spec, supervisor.put_nowait, running_tree).run(commands)
        except Exception:
            logging.getLogger(__name__).exception("the worker crashed")
        sys.stdout.flush()
        os._exit(code)  # Without a broker, Faust's threads and tasks may never end.

    if sys.platform == "win32":
        sys.exit(asyncio.run(run_worker()))
    else:
        import uvloop

        sys.exit(uvloop.run(run_worker()))
