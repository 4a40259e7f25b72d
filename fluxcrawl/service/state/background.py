"""Repeats a node's background work, which follows the state store and must outlast its outages."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

log = logging.getLogger(__name__)

PAUSE_S = 0.25
PAUSE_AFTER_ERROR_S = 5


async def repeat(
    work: Callable[[], Awaitable[object]], is_wanted: Callable[[], bool] = lambda: True
) -> None:
    """Calls `work` again and again while it is wanted, whatever it raises."""
    while True:
        try:
            if is_wanted():
                await work()
        except Exception as error:
            is_verbose = log.isEnabledFor(logging.DEBUG)
            log.warning("%s; trying again.", str(error).rstrip("."), exc_info=is_verbose)
            await asyncio.sleep(PAUSE_AFTER_ERROR_S)
        await asyncio.sleep(PAUSE_S)
