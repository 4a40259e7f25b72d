"""Starts, watches and replaces the worker processes.

The first workers are forked if that is safe, which spares each a third of a second of imports.
"""

import contextlib
import ctypes
import gc
import itertools
import logging
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from topology import clock, metrics
from topology.config import EngineSettings
from topology.graph import Topology
from topology.local import entry_point
from topology.local.control_messages import ControlMessage, Reset, WorkerReport, WorkerSpec

# However short the tuple time-out, a worker may be silent for this long.
SILENCE_S = 10.0


@dataclass
class WorkerProcess:
    """The supervisor's handle on one worker process."""

    address: int
    process: BaseProcess
    pipe: entry_point.PipeEnd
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
        if fork and _can_fork():
            entry_point.preload(on_kafka=self._on_kafka)
        if fork := fork and _can_fork():  # Again, since an import can start a thread.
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
        if sys.platform == "linux" and fork:
            close = _open_descriptors() - {
                theirs.fileno(),
                *(link.fileno() for link in links.values()),
            }
            child = multiprocessing.get_context("fork").Process(
                target=_run_forked, args=(close, entry_point.main, *args), name=name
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


def _can_fork() -> bool:
    """Whether this process has only one thread, counting those of libraries.

    A lock that another thread held during the fork would stay locked in the child.
    """
    with contextlib.suppress(OSError):
        return sys.platform == "linux" and len(list(Path("/proc/self/task").iterdir())) == 1
    return False


def _open_descriptors() -> set[int]:
    listed = list(Path("/proc/self/fd").iterdir())
    # One of them was the listing's own.
    return {int(path.name) for path in listed if path.is_symlink()} - {0, 1, 2}


def _run_forked(close: Collection[int], main: Callable[..., None], *args: object) -> None:
    """Run `main` in a forked child, without the parent's descriptors and metric values.

    An inherited descriptor would hold the parent's file lock, or keep a dead worker's socket open.
    """
    for descriptor in close:
        os.close(descriptor)
    for family in metrics.REGISTRY.values():
        family.values.update(dict.fromkeys(family.values, 0.0))
    main(*args)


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
        for limit in (65536, 10240):  # macOS reports no hard limit, yet may refuse the first.
            wanted = limit if hard == resource.RLIM_INFINITY else min(hard, limit)
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
                return
