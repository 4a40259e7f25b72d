"""Writes a file through a draft, so that it is either whole or as it was."""

import contextlib
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from crawlkit import disk
from crawlkit.file_lock import try_lock
from fluxcrawl.errors import UsageError

_PATTERN = f".export-{'[0-9a-f]' * 8}.part"
_DESCRIPTORS = Path("/proc/self/fd")


def write_file(path: Path, chunks: Iterable[bytes]) -> None:
    with writing(path) as file:
        file.writelines(chunks)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file, such as {path / 'pages.jsonl'}.")
    if not path.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no folder {path.parent}.")
    if _is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    remove_abandoned(target.parent)
    with replacing(target, shown_as=path) as file:
        if target.exists() and hasattr(os, "fchmod"):
            os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
        yield file
        disk.sync_file(file)


def _is_stream(path: Path) -> bool:
    """A pipe, a device or an open descriptor, none of which can be replaced."""
    descriptor = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return descriptor or (path.exists() and not path.is_file())


@contextlib.contextmanager
def replacing(target: Path, shown_as: Path | None = None) -> Iterator[BinaryIO]:
    """What is written replaces `target` at the end. A link there is replaced, not followed."""
    draft = target.with_name(f".export-{secrets.token_hex(4)}.part")
    try:
        nameless = _open_nameless(target.parent)
        with nameless or draft.open("xb") as file:
            with contextlib.suppress(OSError):  # Some network file systems have no locks.
                try_lock(file)
            yield file
            file.flush()
            if nameless:
                # Only with a folder's descriptor does Python ask the system to follow the link.
                source = _DESCRIPTORS / str(file.fileno())
                os.link(source, draft.absolute(), src_dir_fd=file.fileno(), follow_symlinks=True)
            if os.name == "nt":
                file.close()  # Windows renames no open file.
            disk.replace(draft, target)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(shown_as or target)
        raise
    finally:
        draft.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    """The drafts of exports that were killed. One that still runs has locked its own."""
    for draft in folder.glob(_PATTERN):
        with contextlib.suppress(OSError):
            if draft.is_file() and _is_abandoned(draft):
                draft.unlink()


def _is_abandoned(draft: Path) -> bool:
    with draft.open("rb") as file:
        return try_lock(file)


def _open_nameless(folder: Path) -> BinaryIO | None:
    """On Linux, a file that goes with its process, however that ends."""
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir():
        with contextlib.suppress(OSError):  # Not every file system has them.
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None
