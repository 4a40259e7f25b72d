"""Kills a browser process that outgrows its limit. V8's own limit misses buffers and the DOM."""

import asyncio
import contextlib
import mmap
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from playwright.async_api import Browser, Error

CHECK_EVERY_S = 0.2


async def enforce_memory_limit(
    browser: Browser, limit_bytes: int, in_use: Callable[[], bool]
) -> None:
    """Runs until the browser ends. Each page has a process of its own, so only it is lost."""
    if sys.platform != "linux":  # The sizes come from /proc.
        return
    with contextlib.suppress(Error):
        session = await browser.new_browser_cdp_session()
        while True:
            await asyncio.sleep(CHECK_EVERY_S)
            if not in_use():
                continue
            for process in (await session.send("SystemInfo.getProcessInfo"))["processInfo"]:
                with contextlib.suppress(OSError):  # It has ended, or there is no /proc.
                    if _is_ours(pid := process["id"]) and _private_bytes(pid) > limit_bytes:
                        os.kill(pid, signal.SIGKILL)


def _private_bytes(pid: int) -> int:
    _, resident, shared, *_ = Path(f"/proc/{pid}/statm").read_text().split()
    return (int(resident) - int(shared)) * mmap.PAGESIZE


def _is_ours(pid: int) -> bool:
    """A browser in a container of its own (Flatpak) reports numbers that mean nothing here."""
    while pid > 1:
        pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
        if pid == os.getpid():
            return True
    return False
