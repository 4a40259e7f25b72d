"""File locks that end with the process that holds them, however it dies."""

import sys
from typing import IO, Any


def try_lock(file: IO[Any], *, shared: bool = False) -> bool:
    """Lock `file` until it is closed. False if someone else has it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            if not shared:  # Windows has no shared lock.
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
