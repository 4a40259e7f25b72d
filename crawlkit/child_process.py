"""Runs functions in a child process, which can be killed and does not outlive its parent.

The parser uses it for pages that may hang or crash, and the service for slow work. Functions,
arguments and results travel as pickles over the child's standard input and output.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any

PR_SET_PDEATHSIG = 1

OWN_GROUP: dict[str, Any]
"""The arguments with which `Popen` starts a process in a group of its own."""
if sys.platform == "win32":
    OWN_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    OWN_GROUP = {"process_group": 0}


class ChildError(Exception):
    """The process has ended, and the message says how."""


class TooSlowError(ChildError):
    """The process was killed at its time limit."""


class ChildProcess:
    """One process, which does one piece of work at a time. An exception in the work ends it.

    The methods block. Linux kills the process when the thread that made this object ends.
    """

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._process = subprocess.Popen(
            python_calling(__name__, serve.__name__),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **(environment or {})},
            **OWN_GROUP,  # Out of reach of Ctrl-C, and in a group with what it starts.
        )
        assert self._process.stdin and self._process.stdout
        self._requests: IO[bytes] = self._process.stdin
        self._answers: IO[bytes] = self._process.stdout
        self.pid = self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, work: Callable[..., Iterable[object]], *arguments: object) -> None:
        """Starts the generator `work`. It runs ahead of `receive` by no more than a pipe holds."""
        with self._noticing_death():
            pickle.dump((work, arguments), self._requests)
            self._requests.flush()

    def receive(self) -> Any:
        """Waits for the next value that the work yields."""
        with self._noticing_death():
            return pickle.load(self._answers)

    def call(
        self, work: Callable[..., Iterable[object]], *arguments: object, limit_s: float
    ) -> Any:
        """The one value that `work` yields. After `limit_s`, the process is killed."""
        overdue = threading.Event()

        def give_up() -> None:
            overdue.set()
            self.kill()

        timer = threading.Timer(limit_s, give_up)
        timer.start()
        try:
            self.send(work, *arguments)
            return self.receive()
        except ChildError:
            if overdue.is_set():
                raise TooSlowError(f"no result within {limit_s:g} s") from None
            raise
        finally:
            timer.cancel()

    def kill(self) -> None:
        """Kills the process and all that it has started. Any thread may call this."""
        if self._process.returncode is None:
            with contextlib.suppress(OSError):
                if sys.platform == "win32":
                    self._process.kill()
                else:
                    os.killpg(self.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._answers.close()
        with contextlib.suppress(OSError):
            self._requests.close()

    @contextlib.contextmanager
    def _noticing_death(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            code = self._process.returncode
            raise ChildError(
                (code < 0 and signal.strsignal(-code)) or f"exit code {code}"
            ) from None


def python_calling(module: str, function: str) -> list[str]:
    """The command for a child that finds the same modules as we do, and calls one function."""
    program = f"import sys; sys.path[:] = sys.argv[2:]; import {module}; {module}.{function}()"
    return [sys.executable, "-c", program, str(os.getpid()), *sys.path]


def serve() -> None:
    """The main loop of the child."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A service manager signals every process.
    if sys.platform != "win32":
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # It prints from a background group.
    end_with_parent()
    # A user's code that prints or reads must not touch the pipes.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            _answer(requests, answers)


def _answer(requests: IO[bytes], answers: IO[bytes]) -> None:
    work, arguments = pickle.load(requests)
    for value in work(*arguments):
        pickle.dump(value, answers)
        answers.flush()


def end_with_parent() -> None:
    """For a child that `python_calling` has started."""
    parent = int(sys.argv[1])

    def watch() -> None:
        try:
            _wait_for_end(parent)
        finally:
            os._exit(0)

    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(0)
    else:
        threading.Thread(target=watch, daemon=True).start()


def _wait_for_end(parent: int) -> None:
    if sys.platform == "win32":  # There, `getppid` stays the same after the parent's death.
        import _winapi

        handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent)
        _winapi.WaitForSingleObject(handle, _winapi.INFINITE)
    else:
        while os.getppid() == parent:
            time.sleep(0.5)
