"""Measure a command together with every process that it starts.

The measuring is done by a small process of its own, this file run as a script. Linux starts a
child's peak RSS at its parent's, and a meter with no other children can wait for all of them.
"""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

PR_SET_CHILD_SUBREAPER = 36  # From linux/prctl.h.


class Usage(NamedTuple):
    exit_code: int  # Negative for a signal.
    timed_out: bool
    started_at: float  # Seconds since the epoch, to compare with a server's log.
    wall_s: float  # Until the last process has gone.
    cpu_s: float  # User and system, of all processes.
    peak_rss_mb: float  # Of the largest single process.


def measure(command: Sequence[str], *, cwd: Path, output: Path, timeout_s: int) -> Usage:
    """Run a command, with both its output streams going to the file `output`."""
    # Some crawlers would send even loopback requests to a proxy named in the environment.
    env = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
    meter = [sys.executable, "-I", __file__, str(timeout_s), str(output), *command]
    return Usage(*json.loads(subprocess.check_output(meter, cwd=cwd, env=env)))


def _adopt_orphans() -> None:
    # A process that outlives its parent would otherwise take its CPU time to init.
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def _run(command: Sequence[str], output: Path, timeout_s: int) -> Usage:
    _adopt_orphans()
    started_at, start = time.time(), time.monotonic()
    with output.open("wb") as log:
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
        )

    def kill(*_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)

    for signal_number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, kill)
    signal.alarm(timeout_s)

    cpu_s, peak_rss_kib = 0.0, 0
    with contextlib.suppress(ChildProcessError):  # Raised when no child is left.
        while True:
            # The figures for a process include the descendants that it waited for.
            pid, status, usage = os.wait4(-1, 0)
            cpu_s += usage.ru_utime + usage.ru_stime
            peak_rss_kib = max(peak_rss_kib, usage.ru_maxrss)
            if pid == child.pid:
                child.returncode = os.waitstatus_to_exitcode(status)
    wall_s = time.monotonic() - start
    return Usage(
        child.returncode, wall_s >= timeout_s, started_at, wall_s, cpu_s, peak_rss_kib * 1024 / 1e6
    )


if __name__ == "__main__":
    print(json.dumps(_run(sys.argv[3:], Path(sys.argv[2]), int(sys.argv[1]))))
