"""Runs this machine's workers until the topology is idle, stopped, or cannot go on."""

import contextlib
import dataclasses
import enum
import logging
import multiprocessing.connection
import signal
import threading
import time
from collections.abc import Callable

from topology import metrics
from topology.acking.acker import origin_in
from topology.graph import Topology
from topology.local.control_messages import (
    RESTART_EXIT_CODE,
    AskIfIdle,
    Drain,
    Fatal,
    Pause,
    Start,
    Stop,
    WorkerReport,
)
from topology.local.memory_kills import KillHistory, MemoryMonitor
from topology.local.worker_processes import WorkerProcess, WorkerProcesses
from topology.metrics import Snapshot
from topology.records import FatalError
from topology.runtime.idleness import IdleDetector
from topology.runtime.spout_task import ANY_MESSAGE, ISOLATION_S

log = logging.getLogger(__name__)

RESTARTS = metrics.Counter("fluxcrawl_worker_restarts_total", "Worker processes replaced.")
WORKERS = metrics.Gauge("fluxcrawl_workers", "Worker processes.")

TURN_S = 0.2
MEMORY_RECOVERY_S = 5.0
# A Kafka worker that has run out of time must still close its tasks and tell the group, which takes
# two rebalances. Without that it would count as lost, and every tree would be replayed.
LEAVE_GROUP_WITHIN_S = 6
CLOSE_WITHIN_S = 10.0
MAX_CRASHES_PER_MINUTE = 5
KILLED = -getattr(signal, "SIGKILL", 9)


class Ending(enum.Enum):
    """Why a run ended: the topology was idle, or it was asked to stop."""

    IDLE = enum.auto()
    STOPPED = enum.auto()


class Supervisor:
    """Starts the worker processes, replaces those that die or hang, and sums their metrics."""

    def __init__(self, build: Callable[[], Topology], *, fork: bool = False) -> None:
        """`build` is pickled for each worker. With `fork`, the first workers may instead be copies
        of this process, which must then have no database or connection in use when `run` begins."""
        self._fork = fork
        self.topology = build()
        self._settings = self.topology.settings
        self._workers = WorkerProcesses(build, self._settings)
        self._stop_requests = 0
        self._fatal: BaseException | None = None
        self._started_epoch = -1
        self._idle_detector = IdleDetector()
        self._suspects: dict[int, str] = {}
        self._kills, self._memory = KillHistory(ISOLATION_S), MemoryMonitor()
        self._crashes: list[float] = []
        self._retired: metrics.Snapshot = {}
        self._retiring = threading.Lock()  # A scrape must count a lost worker exactly once.

    def stop(self) -> None:
        """Drain and end. A second call cuts the drain short. Safe in a signal handler."""
        self._stop_requests += 1

    @property
    def stopping(self) -> bool:
        return self._stop_requests > 0

    def abort(self, reason: str) -> None:
        """End at once, with `run` raising the first reason given. Safe from any thread."""
        self._fatal = self._fatal or FatalError(reason)

    def metrics(self) -> metrics.Snapshot:
        with self._retiring:
            reports = (worker.report for worker in self._workers.processes)
            snapshots = [self._retired, *(report.metrics for report in reports if report)]
        return metrics.total([metrics.REGISTRY, *snapshots])

    def cluster_metrics(self) -> Snapshot:
        """This machine's metrics, but with each shared gauge summed over all machines."""
        totals = (worker.report.totals for worker in self._workers.processes if worker.report)
        return self.metrics() | next(filter(None, totals), {})

    def ready(self) -> bool:
        reports = self._current_reports()
        return bool(reports) and all(report.ready for report in reports)

    def run(
        self,
        may_end: Callable[[], bool] | None,
        on_turn: Callable[[], None] = lambda: None,
        beside: contextlib.AbstractContextManager[object] | None = None,
    ) -> Ending:
        """An idle topology ends once `may_end()` is true. Raises FatalError if it cannot go on.

        `beside` is entered once the workers exist, and so may start threads.
        """
        self._may_end, self._on_turn = may_end, on_turn
        WORKERS.set(self._settings.workers)
        with contextlib.ExitStack() as stack:
            stack.callback(self._workers.kill)
            self._workers.start(may_end is not None, fork=self._fork)  # Before any thread starts.
            if address := self._settings.metrics_address:
                # It is slow to import, and often unused.
                from topology.runtime.metrics_server import serve_metrics

                try:
                    stack.enter_context(serve_metrics(address, self.metrics, self.ready))
                except OSError as error:
                    raise FatalError(str(error)) from error
            stack.enter_context(beside or contextlib.nullcontext())
            while (ending := self._supervise()) is None:
                self._close()
                self._retire(self._workers.processes)
                self._workers.clear()
                self._workers.start(may_end is not None)
            self._close()
        if self._fatal:
            raise self._fatal
        return ending

    def _supervise(self) -> Ending | None:
        """None if the workers have drained in order to be replaced."""
        while not self._fatal:
            if self._stop_requests:
                log.info("Stopping once the work in flight is safe. Signal again to stop at once.")
                self._drain()
                break
            for lost in self._listen():
                self._replace(lost)
            if reports := self._current_reports():
                if self._started_epoch < self._workers.epoch:
                    self._start()
                elif self._confirm_idle(reports):
                    return Ending.IDLE
                elif self._over_cap() and not self._recover_memory():
                    self._drain()
                    return Ending.STOPPED if self._stop_requests or self._fatal else None
        return Ending.STOPPED

    def _start(self) -> None:
        self._started_epoch = self._workers.epoch
        self._workers.send(Start(self._suspects))
        self._suspects = {}
        self._idle_detector.start_over()

    def _confirm_idle(self, reports: list[WorkerReport]) -> bool:
        if not (self._may_end and self._may_end()):
            return False
        round_ = self._idle_detector.round
        idle = self._idle_detector.confirm([report.activity for report in reports])
        if self._idle_detector.round != round_:
            self._workers.send(AskIfIdle(self._idle_detector.round))
        return idle

    def _over_cap(self) -> int:
        """The megabytes of the largest worker, if that is above the cap."""
        largest = (
            max((report.memory_bytes for report in self._current_reports()), default=0) // 1_000_000
        )
        return largest if 0 < self._settings.memory_mb < largest else 0

    def _recover_memory(self) -> bool:
        """Let what is in flight finish. False if that does not bring memory down."""
        over = f"A worker uses {self._over_cap()} MB, above topology.worker.max.memory.mb"
        if not self._settings.kafka.brokers:  # There, others would go on sending it work.
            log.warning("%s. Taking no new work for now.", over)
            self._workers.send(Pause())
            give_up = time.monotonic() + MEMORY_RECOVERY_S
            while time.monotonic() < give_up and not (self._stop_requests or self._fatal):
                for lost in self._listen():
                    self._replace(lost)
                if not self._over_cap():
                    self._started_epoch = -1
                    return True
        if self._count_crash():
            self.abort(f"{over}, soon after every restart. Raise the cap.")
        else:
            log.warning("%s. Restarting the workers once their work is safe.", over)
            RESTARTS.inc(by=self._settings.workers)
        return False

    def _count_crash(self) -> bool:
        """Record a crash, and return whether there have been too many in the last minute."""
        now = time.monotonic()
        self._crashes = [*(when for when in self._crashes if when > now - 60), now]
        return len(self._crashes) >= MAX_CRASHES_PER_MINUTE

    def _drain(self) -> None:
        self._workers.send(Drain())
        give_up = time.monotonic() + self._settings.drain_s
        if self._settings.kafka.brokers:
            give_up += LEAVE_GROUP_WITHIN_S
        while time.monotonic() < give_up and self._stop_requests < 2 and not self._fatal:
            if self._listen():
                return
            reports = self._current_reports()
            if reports and all(
                report.draining and not report.activity.pending for report in reports
            ):
                return

    def _close(self) -> None:
        self._workers.send(Stop())
        give_up = time.monotonic() + CLOSE_WITHIN_S
        while time.monotonic() < give_up and self._stop_requests < 3:
            self._listen()
            if all(worker.pipe.closed for worker in self._workers.processes):
                return

    def _current_reports(self) -> list[WorkerReport]:
        """Every worker's latest report, or none until all have reported in this epoch."""
        reports = [worker.report for worker in self._workers.processes]
        current = [report for report in reports if report and report.epoch == self._workers.epoch]
        return current if len(current) == len(reports) else []

    def _listen(self) -> list[WorkerProcess]:
        """Wait for one turn at most, and return the workers that have ended."""
        processes = [worker for worker in self._workers.processes if not worker.pipe.closed]
        started = time.monotonic()
        try:
            ready = multiprocessing.connection.wait([worker.pipe for worker in processes], TURN_S)
        except InterruptedError:  # Only Windows ends the wait at Ctrl-C.
            ready = []
        # Capped, so that a suspended laptop does not look like a hung bolt.
        elapsed_s = min(time.monotonic() - started, TURN_S)
        ended = []
        for worker in processes:
            worker.observe(elapsed_s)
            if worker.report and worker.process.pid:
                self._memory.sample(worker.process.pid, started)
            if worker.hung(self._settings.timeout_s):
                worker.process.kill()
            if worker.pipe in ready and not self._read(worker):
                ended.append(worker)
        self._on_turn()
        return ended

    def _read(self, worker: WorkerProcess) -> bool:
        try:
            message = worker.pipe.recv()
        except (EOFError, OSError):
            worker.process.join(CLOSE_WITHIN_S)
            worker.pipe.close()
            return False
        if isinstance(message, WorkerReport):
            worker.report, worker.silent_s = message, 0.0
        elif isinstance(message, Fatal):
            self._fatal = self._fatal or message.error
        else:
            logging.getLogger(message.name).handle(message)
        return True

    def _replace(self, lost: WorkerProcess) -> None:
        hung = lost.hung(self._settings.timeout_s)
        cause = "a component hung" if hung else lost.cause_of_death()
        for_memory = self._memory.explains_death(lost.process.pid or 0)
        running, last = (
            origin_in(max(lost.running_tree[0], 0)),
            origin_in(abs(lost.running_tree[0])),
        )
        if lost.process.exitcode == KILLED and not hung:
            self._note_kill(running, last, for_memory=for_memory)
        elif hung or lost.process.exitcode != RESTART_EXIT_CODE:
            # A tick's tree has no origin, and no spout that could give up on it.
            if running:
                self._suspects[running] = f"took a worker down ({cause})"
            elif self._count_crash():
                self.abort(f"workers keep dying ({cause}); the log above may say why.")
        if self._fatal:
            return
        if lost.process.exitcode != RESTART_EXIT_CODE:
            log.warning("Worker %d was lost (%s). Restarting it.", lost.address, cause)
        RESTARTS.inc()
        self._retire([lost])
        self._workers.replace(lost)

    def _note_kill(self, running: int, last: int, *, for_memory: bool) -> None:
        now = time.monotonic()
        if origin := self._kills.note(running, last, for_memory=for_memory, now=now):
            self._suspects[origin] = "got a worker killed again and again, probably for memory"
        if self._kills.isolates(now):
            log.warning("Workers keep being killed for memory. Taking one tuple at a time for now.")
            self._suspects[ANY_MESSAGE] = "killed for memory"

    def _retire(self, processes: list[WorkerProcess]) -> None:
        """Keep the counters of ended workers, as totals must not fall, but drop their gauges."""
        for worker in processes:
            if report := worker.report:
                kept = {
                    name: family
                    for name, family in report.metrics.items()
                    if family.kind != "gauge"
                }
                with self._retiring:
                    self._retired = metrics.total([self._retired, kept])
                    worker.report = dataclasses.replace(report, metrics={})
