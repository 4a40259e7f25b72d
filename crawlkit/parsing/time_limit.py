"""Stops the reading of a page in the worker once it has used too much CPU time.

A signal does that between two steps of Python, so no loop needs a check of its own. One long call
into a library cannot be stopped: `parse_cost` and `extraction.costs` keep those out of the worker.
"""

import signal
import threading

WORKER_S = 0.5


class NeedsChildError(BaseException):
    """The page must be read again where that can be stopped. No `except Exception` takes this."""


def is_available() -> bool:
    return hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()


class TimeLimit:
    """Raises `NeedsChildError` inside its `with` block after `WORKER_S`, if it `is_available`."""

    _is_installed = _is_running = False

    def __enter__(self) -> None:
        if not TimeLimit._is_installed:
            signal.signal(signal.SIGVTALRM, self._expire)
            TimeLimit._is_installed = True
        TimeLimit._is_running = True
        signal.setitimer(signal.ITIMER_VIRTUAL, WORKER_S)

    def __exit__(self, *_: object) -> None:
        TimeLimit._is_running = False
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    @staticmethod
    def _expire(_signal: int, _frame: object) -> None:
        if TimeLimit._is_running:
            raise NeedsChildError
