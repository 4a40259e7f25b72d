"""Starts, watches and replaces the worker processes."""

import contextlib
import ctypes
import gc
import itertools
import logging
import multiprocessing
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from topology import clock
from topology.config import EngineSettings
from topology.graph import Topology
from topology.local import entry_point, forking
from topology.local.control_messages import ControlMessage, Reset, WorkerReport, WorkerSpec

# However short the tuple time-out, a worker may be silent for this long.
SILENCE_S = 10.0


@dataclass
class WorkerProcess:
    """The supervisor's handle on one worker process."""

    address: int
    process: BaseProcess
    pipe: Connection
    running_tree: Any
    """Shared memory: the id of the tree whose bolt is running, or the negative of the last."""
    report: WorkerReport | None = None
    stuck_on: int = 0
    stuck_s: float = 0.0
    silent_s: float = 0.0

    def send(self, command: ControlMessage) -> None:
        with contextlib.suppress(OSError):  # It has died, and that is handled where it is seen.
            self.pipe.send(command)

    def observe(self, elapsed_s: float) -> None:
        tree = max(self.running_tree[0], 0)
        self.stuck_s = self.stuck_s + elapsed_s if tree and tree == self.stuck_on else 0.0
        self.stuck_on = tree
        if self.report:  # Opening may take as long as it needs.
            self.silent_s += elapsed_s

    def hung(self, timeout_s: float) -> bool:
        """Whether it is stuck on one tuple, or silent because something blocks its event loop."""
        return self.stuck_s > timeout_s or self.silent_s > max(timeout_s, SILENCE_S)

    def cause_of_death(self) -> str:
        code = self.process.exitcode or 0
        return signal.strsignal(-code) or "a signal" if code < 0 else f"exit code {code}"


class WorkerProcesses:
    """All worker processes of one supervisor, by address."""

    def __init__(self, build: Callable[[], Topology], settings: EngineSettings) -> None:
        self.processes: list[WorkerProcess] = []
        self.epoch = 0
        self._build = build
        self._size = settings.workers
        self._on_kafka = bool(settings.kafka.brokers)
        self._until_idle = False
        self._began = clock.now()

    def start(self, until_idle: bool, *, fork: bool = False) -> None:
        self._until_idle = until_idle
        _raise_open_file_limit()
        links: list[dict[int, socket.socket]] = [{} for _ in range(self._size)]
        for a, b in itertools.combinations(range(self._size), 2):
            links[a][b], links[b][a] = socket.socketpair()
        if fork and forking.is_safe():
            entry_point.preload(on_kafka=self._on_kafka)
        if fork := fork and forking.is_safe():  # Again, since an import can start a thread.
            gc.freeze()  # Collecting would write to pages that the copies can otherwise share.
        for address in range(self._size):
            self.processes.append(self._start_worker(address, links[address], fork=fork))

    def replace(self, lost: WorkerProcess) -> None:
        self.epoch += 1
        lost.pipe.close()
        links = {}
        for worker in self.processes:
            if worker is not lost:
                links[worker.address], theirs = socket.socketpair()
                with theirs:
                    worker.send(Reset(self.epoch, lost.address, theirs))
        self.processes[lost.address] = self._start_worker(lost.address, links, fork=False)

    def send(self, command: ControlMessage) -> None:
        for worker in self.processes:
            worker.send(command)

    def clear(self) -> None:
        """End all workers, so that `start` can be called again."""
        self.kill()
        self.processes = []
        self.epoch += 1

    def kill(self) -> None:
        for worker in self.processes:
            worker.process.kill()
        for worker in self.processes:
            worker.process.join()
            worker.process.close()
            worker.pipe.close()

    def _start_worker(
        self, address: int, links: dict[int, socket.socket], *, fork: bool
    ) -> WorkerProcess:
        ours, theirs = multiprocessing.Pipe()
        running_tree = multiprocessing.RawArray(ctypes.c_int64, 1)
        spec = WorkerSpec(
            self._build,
            address,
            self.epoch,
            links,
            _log_levels(),
            self._on_kafka,
            self._until_idle,
            self._began,
            clock.epoch(),
        )
        name, args = f"worker-{address}", (spec, theirs, running_tree)
        child: BaseProcess
        if fork:
            close = forking.open_descriptors() - {
                theirs.fileno(),
                *(link.fileno() for link in links.values()),
            }
            child = multiprocessing.get_context("fork").Process(
                target=forking.as_if_spawned, args=(close, entry_point.main, *args), name=name
            )
        else:
            _start_resource_tracker()
            context = multiprocessing.get_context("spawn")
            child = context.Process(target=entry_point.main, args=args, name=name)
        with _stop_signals_blocked():
            child.start()
        theirs.close()
        for link in links.values():
            link.close()
        return WorkerProcess(address, child, ours, running_tree)


def _log_levels() -> dict[str, int]:
    loggers = logging.root.manager.loggerDict.items()
    named = {
        name: logger.level
        for name, logger in loggers
        if isinstance(logger, logging.Logger) and logger.level
    }
    return {"": logging.root.level, **named}


def _start_resource_tracker() -> None:
    """Start it now. If spawning did, that would lift the mask of `_stop_signals_blocked`."""
    if sys.platform != "win32":
        from multiprocessing import resource_tracker

        resource_tracker.ensure_running()


@contextlib.contextmanager
def _stop_signals_blocked() -> Iterator[None]:
    """A child inherits the mask, and so survives a Ctrl-C that comes while it is importing."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, entry_point.STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _raise_open_file_limit() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
