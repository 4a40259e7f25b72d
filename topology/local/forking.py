"""Starts a worker as a copy of this process, which spares it a third of a second of imports."""

import contextlib
import os
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from topology import metrics


def is_safe() -> bool:
    """Whether this process has only one thread, counting those of libraries.

    A lock that another thread held during the fork would stay locked in the child.
    """
    with contextlib.suppress(OSError):
        return sys.platform == "linux" and len(list(Path("/proc/self/task").iterdir())) == 1
    return False


def open_descriptors() -> set[int]:
    listed = list(Path("/proc/self/fd").iterdir())
    # One of them was the listing's own.
    return {int(path.name) for path in listed if path.is_symlink()} - {0, 1, 2}


def as_if_spawned(close: Collection[int], main: Callable[..., None], *args: object) -> None:
    """Run `main` in a forked child, without the parent's descriptors and metric values.

    An inherited descriptor would hold the parent's file lock, or keep a dead worker's socket open.
    """
    for descriptor in close:
        os.close(descriptor)
    for family in metrics.REGISTRY.values():
        family.values.update(dict.fromkeys(family.values, 0.0))
    main(*args)
