"""Stops the reading of a page in the worker once it has used too much CPU time.

A signal does that between two steps of Python, so no loop needs a check of its own. One long call
into a library cannot be stopped: `parse_cost` and `extraction.costs` keep those out of the worker.
"""

import contextlib
import functools
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

WORKER_S = 0.5
_AGAIN_S = 0.05
"""The signal repeats, because an exception that lands in a finalizer is lost."""

T = TypeVar("T")

_deadline = math.inf


class NeedsChildError(BaseException):
    """The page must be read again where that can be stopped. No `except Exception` takes this."""


class OverdueError(BaseException):
    """A user's function has not returned in time. Its own `except Exception` does not take this."""


def is_available() -> bool:
    return sys.platform != "win32" and threading.current_thread() is threading.main_thread()


def within_time_limit(work: Callable[[], T]) -> T | None:
    """The result of `work`, or None if it needs the child process. It needs `is_available`."""
    global _deadline  # noqa: PLW0603  A process has one such timer.
    if sys.platform == "win32":
        return None
    _install_handler()
    try:
        try:
            _deadline = time.thread_time() + WORKER_S
            signal.setitimer(signal.ITIMER_VIRTUAL, WORKER_S, _AGAIN_S)
            return work()
        finally:
            _deadline = math.inf
    except NeedsChildError:
        _deadline = math.inf  # The signal may have come just before the line above.
        return None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


@contextlib.contextmanager
def interrupted_after(limit_s: float) -> Iterator[None]:
    """Raises `OverdueError` in the block, also while that waits. It needs `is_available`."""
    if sys.platform == "win32":
        yield
        return

    def interrupt(_signal: int, _frame: object) -> None:
        raise OverdueError(f"no result within the {limit_s:g} s of parser.timeout.secs")

    handler = signal.signal(signal.SIGALRM, interrupt)
    timer = signal.setitimer(signal.ITIMER_REAL, limit_s, limit_s)  # A bare `except` may take one.
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


@functools.cache
def _install_handler() -> None:
    if sys.platform != "win32":
        signal.signal(signal.SIGVTALRM, _check_deadline)


def _check_deadline(_signal: int, _frame: object) -> None:
    if time.thread_time() > _deadline:  # The timer also counts the time of other threads.
        raise NeedsChildError
