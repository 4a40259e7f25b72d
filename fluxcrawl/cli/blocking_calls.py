"""Runs a command's short async steps on one event loop.

gRPC may call back into a loop after its channel is closed, so the loop outlives each step.
"""

import asyncio
import functools
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run(step: Coroutine[Any, Any, T]) -> T:
    return _loop().run_until_complete(step)


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()
