"""A crawl that is watched and killed while it runs. `meter` is for those that end by themselves."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import psutil

from benchmarks.race import FailedRun


class Crawl:
    def __init__(self, process: psutil.Popen, output: Path) -> None:
        self.supervisor = process
        self._output = output

    def workers(self) -> list[psutil.Process]:
        workers = []
        for child in self.supervisor.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                command = " ".join(child.cmdline())
                if command and "resource_tracker" not in command:  # A zombie has no command.
                    workers.append(child)
        return workers

    def cpu_s(self) -> float:
        return sum(sum(process.cpu_times()[:4]) for process in [self.supervisor, *self.workers()])

    def rss_mb(self) -> float:
        """Of all processes together, now."""
        return sum(self._status_mb("VmRSS"))

    def peak_rss_mb(self) -> float:
        """Of the largest process, since it began or since `reset_peak_rss`."""
        return max(self._status_mb("VmHWM"))

    def reset_peak_rss(self) -> None:
        for process in [self.supervisor, *self.workers()]:
            with contextlib.suppress(OSError):
                Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # See proc(5).

    def _status_mb(self, field: str) -> Iterator[float]:
        for process in [self.supervisor, *self.workers()]:
            with contextlib.suppress(OSError, IndexError):  # It has just ended.
                status = Path(f"/proc/{process.pid}/status").read_text()
                yield int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6

    def sleep(self, seconds: float) -> None:
        with contextlib.suppress(psutil.TimeoutExpired):
            raise self._failure(f"the crawl ended with code {self.supervisor.wait(seconds)}")

    def wait_for(self, what: str, happened: Callable[[], object], timeout_s: float = 180) -> None:
        deadline = time.monotonic() + timeout_s
        while not happened():
            if time.monotonic() > deadline:
                raise self._failure(f"no {what} within {timeout_s} s")
            self.sleep(0.25)

    def stop(self, timeout_s: float = 180) -> None:
        self.supervisor.terminate()
        self.finish(timeout_s)

    def finish(self, timeout_s: float = 180) -> None:
        try:
            code = self.supervisor.wait(timeout_s)
        except psutil.TimeoutExpired:
            raise self._failure(f"the crawl did not end within {timeout_s} s") from None
        if code != 0:
            raise self._failure(f"the crawl ended with code {code}")

    def _failure(self, what: str) -> FailedRun:
        last_words = self._output.read_text(errors="replace").splitlines()[-15:]
        return FailedRun("\n".join([what, *(f"> {line}" for line in last_words)]))


@contextlib.contextmanager
def crawling(command: Sequence[str], output: Path, **variables: str) -> Iterator[Crawl]:
    """Leaving the block is a `kill -9` of all the crawl's processes."""
    env = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
    with output.open("ab") as log:
        process = psutil.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=env | variables,
            process_group=0,
        )
    crawl = Crawl(process, output)
    try:
        yield crawl
    finally:
        workers = crawl.workers() if process.is_running() else []
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        psutil.wait_procs(workers, timeout=1)  # They hold the folder's lock until they have gone.
