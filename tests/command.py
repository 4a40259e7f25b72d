"""Runs the real command in a process of its own."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
FLUXCRAWL = [sys.executable, "-m", "fluxcrawl"]


def settings(values):
    return [word for key, value in values.items() for word in ("-c", f"{key}={json.dumps(value)}")]


FAST = settings({"fetcher.server.delay": 0, "fetcher.threads.per.queue": 4})


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fluxcrawl(*args, expect=0, timeout=120, open_files=None, **options):
    # Not `preexec_fn`: it forks with gRPC's threads, which then abort when their files are closed.
    prefix = ["prlimit", f"--nofile={open_files}"] if open_files else []
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    done = subprocess.run(
        [*prefix, *FLUXCRAWL, *map(str, args)],
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
        **options,
    )
    assert done.returncode == expect, done.stderr
    assert expect == 0 or "Traceback" not in done.stderr, done.stderr
    return done


_METER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, check=True, timeout=150)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def peak_mb(*args):
    """Runs the command, and gives the peak memory of its largest process."""
    # A small parent, since a child's peak starts at the size of the process that it is forked from.
    command = [sys.executable, "-c", _METER, *FLUXCRAWL, *map(str, args)]
    return int(subprocess.check_output(command)) * 1024 / 1e6


def has_ended(process, timeout=60):
    """Wait for a `psutil.Process` that is not our child. Nobody may be there to reap it."""
    deadline = time.monotonic() + timeout
    with contextlib.suppress(psutil.NoSuchProcess):
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            psutil.wait_procs([process], 0.05)
    return True


def export(*folders):
    """The exported rows by URL. No URL may be there twice."""
    rows = [json.loads(line) for line in fluxcrawl("export", *folders).stdout.split("\n") if line]
    by_url = {row["url"]: row for row in rows}
    assert len(by_url) == len(rows)
    return by_url


def fetched(*folders):
    return {url for url, row in export(*folders).items() if row["status"] == "FETCHED"}


class Running(contextlib.AbstractContextManager):
    """The command in the background, in a process group that ends with the block."""

    def __init__(self, *args, prefix=(), **options):
        options.setdefault("stdin", subprocess.DEVNULL)
        self.process = subprocess.Popen(
            [*prefix, *FLUXCRAWL, *map(str, args)],
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **options,
        )
        self.log = ""
        self._changed = threading.Condition()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.process.stderr:
            for line in self.process.stderr:
                with self._changed:
                    self.log += line
                    self._changed.notify_all()

    def wait_for_log(self, text, count=1, timeout=60):
        with self._changed:
            seen = self._changed.wait_for(lambda: self.log.count(text) >= count, timeout)
            assert seen, f"never logged {text!r}:\n{self.log}"

    def workers(self):
        pid = self.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [int(process) for process in children if _is_worker(_command_line(process))]

    def signal_group(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def finish(self, expect=0, timeout=120):
        try:
            self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"it did not end:\n{self.log}") from None
        self._reader.join(10)
        assert self.process.returncode == expect, self.log
        return self.log

    def __exit__(self, *_):
        self.signal_group(signal.SIGKILL)
        self.process.wait()


def _is_worker(command_line):
    """Spawned or forked. A zombie has no command line."""
    return bool(command_line) and b"resource_tracker" not in command_line


def _command_line(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    return b""
