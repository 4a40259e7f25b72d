"""A timer that can also be woken early. It costs less than a task that waits on an event."""

import asyncio
import math
from collections.abc import Callable

from topology import clock

# The loop's timers stand still while a laptop sleeps, so none is trusted for longer.
LONGEST_WAIT_S = 1.0


class WakeupTimer:
    """Calls `action` when it is due, and whenever `wake` is called."""

    def __init__(self, action: Callable[[], float], on_error: Callable[[Exception], None]) -> None:
        """`action` returns the Unix time at which it is next due. It may be called sooner."""
        self._action = action
        self._on_error = on_error
        self._loop = asyncio.get_running_loop()
        self._woken = self._stopped = False
        self._timer: asyncio.Handle | None = None
        self._timer_due = math.inf

    def wake(self) -> None:
        """Call the action at the end of this turn of the event loop, once however often woken."""
        if not self._woken:
            self._woken = True
            self._loop.call_soon(self._act)

    def stop(self) -> None:
        self._stopped = True
        if self._timer:
            self._timer.cancel()

    def _act(self) -> None:
        self._woken = False
        if self._stopped:
            return
        try:
            due = self._action()
        except Exception as error:
            self.stop()
            self._on_error(error)
            return
        if due < self._timer_due:
            if self._timer:
                self._timer.cancel()
            self._timer_due = due
            wait_s = min(max(due - clock.now(), 0.001), LONGEST_WAIT_S)
            self._timer = self._loop.call_later(wait_s, self._time_is_up)

    def _time_is_up(self) -> None:
        self._timer, self._timer_due = None, math.inf
        self._act()
