"""Puts files on disk so that they survive a power cut, in each system's own way."""

import contextlib
import errno
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

SQLITE_FULL_SYNC = "PRAGMA fullfsync = ON"
"""Makes a connection sync as `sync_file` does. Each that may write or checkpoint needs it."""

IN_USE_WAIT_S = 5.0

_UNSUPPORTED = errno.EINVAL, errno.ENOTSUP, errno.ENOTTY


def sync_file(file: IO[Any]) -> None:
    """What has been written to the file is on disk when this returns."""
    file.flush()
    _sync(file.fileno())


def sync_directory(path: Path) -> None:
    """Make the names of a directory's new files survive a power cut, where the platform can."""
    with contextlib.suppress(OSError):
        directory = os.open(path, os.O_RDONLY)
        try:
            _sync(directory)
        finally:
            os.close(directory)


def replace(source: Path, target: Path) -> None:
    """Rename a file that we have closed, over any at `target`."""
    once_free(lambda: source.replace(target))


def once_free(rename: Callable[[], object]) -> None:
    """Call `rename`, and on Windows repeat it for a while if it raises `PermissionError`.

    Windows refuses while another process has either file open, as a reader or a virus scanner
    does for a moment.
    """
    give_up = time.monotonic() + IN_USE_WAIT_S
    while True:
        try:
            rename()
        except PermissionError:
            if sys.platform != "win32" or time.monotonic() >= give_up:
                raise
            time.sleep(0.02)
        else:
            return


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # Its `fsync` leaves the data in the drive's cache.
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:  # Network file systems may lack it.
                raise
        else:
            return
    os.fsync(descriptor)
