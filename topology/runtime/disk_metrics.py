"""The room on the disks that a command writes to, as metrics."""

import contextlib
import shutil
from pathlib import Path

from topology.metrics import Gauge

FREE = Gauge("fluxcrawl_disk_free_bytes", "Room on the disk of a folder.", "folder")
SIZE = Gauge("fluxcrawl_disk_size_bytes", "That room, plus what is used there.", "folder")

_folders: dict[str, Path] = {}


def watch_disk(name: str, folder: Path) -> None:
    """Have each scrape of this process measure the folder's disk."""
    _folders[name] = folder


def measure_disks() -> None:
    for name, folder in _folders.items():
        with contextlib.suppress(OSError):  # The folder may not exist yet.
            usage = shutil.disk_usage(folder)
            FREE.set(usage.free, name)
            SIZE.set(usage.used + usage.free, name)  # Blocks reserved for root are in neither.
