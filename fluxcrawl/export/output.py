"""Writes a file so that it is either whole or as it was."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from fluxcrawl.errors import UsageError
from fluxcrawl.export.drafts import remove_abandoned, replacing


def write_file(path: Path, chunks: Iterable[bytes]) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file, such as {path / 'pages.jsonl'}.")
    if not path.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no folder {path.parent}.")
    if _is_stream(path):
        with path.open("ab") as stream:
            stream.writelines(chunks)
        return
    target = Path(os.path.realpath(path))
    remove_abandoned(target.parent)
    with replacing(target, shown_as=path) as file:
        if target.exists() and hasattr(os, "fchmod"):
            os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())


def _is_stream(path: Path) -> bool:
    """A pipe, a device or an open descriptor, none of which can be replaced."""
    descriptor = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return descriptor or (path.exists() and not path.is_file())
