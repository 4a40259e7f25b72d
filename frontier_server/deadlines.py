"""Refuses the writes of a client that may have moved to another server meanwhile.

A server that was frozen or cut off would otherwise store old writes over the newer ones. So a
client that has fallbacks gives each write a deadline, and does not move before that has passed.
"""

import math
from contextvars import ContextVar

from frontier_client import FrontierError
from topology import clock

DEADLINE = ContextVar("deadline", default=math.inf)
"""The deadline of the write under way, by `clock.now`. A store may check it again, at its end."""


class LateWriteError(FrontierError):
    """The write is past its deadline. A client that is still here sends it again."""

    def __init__(self) -> None:
        super().__init__("the write came too late")


def require_in_time() -> None:
    if clock.now() > DEADLINE.get():
        raise LateWriteError
