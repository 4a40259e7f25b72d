"""Turns Ctrl-C and a service manager's signal into a call, so that a command can stop in order."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import Callable, Iterator

from topology.local.entry_point import STOP_SIGNALS


@contextlib.contextmanager
def signals_call(stop: Callable[[], object]) -> Iterator[None]:
    before = {number: signal.signal(number, lambda *_: stop()) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def call_in_loop_on_signal(stop: Callable[[], None]) -> None:
    """Have the running loop call `stop` at each such signal, for as long as it is open."""
    loop = asyncio.get_running_loop()

    def hand_to_loop(*_: object) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop)

    for number in STOP_SIGNALS:
        if sys.platform == "win32":  # Its loops have no `add_signal_handler`.
            signal.signal(number, hand_to_loop)
        else:
            loop.add_signal_handler(number, stop)
