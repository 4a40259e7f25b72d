"""Writes a file so that it is either whole or as it was."""

import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

from fluxcrawl.errors import UsageError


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
    draft = target.with_name(f".export-{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """A pipe, a device or an open descriptor, none of which can be replaced."""
    descriptor = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return descriptor or (path.exists() and not path.is_file())
