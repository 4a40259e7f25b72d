"""The files that a spout's arguments name, in StormCrawler's two forms."""

import fnmatch
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crawlkit.user_files import UserFileError

_FLAGS = {"true": True, "false": False}  # Also when a flux quotes them.


def split_arguments(args: Sequence[Any]) -> tuple[bool, list[str]]:
    """The flag, wherever it stands, and all the text, in a list or not."""
    flat = [it for arg in args for it in (arg if isinstance(arg, list) else [arg])]
    flat = [_FLAGS.get(str(it).lower(), it) for it in flat]
    texts = [str(it) for it in flat if not isinstance(it, bool)]
    return any(it is True for it in flat), texts


def named_paths(names: Sequence[str], folders: Sequence[Path]) -> list[Path]:
    """`names` are paths, or a folder and a pattern such as `*.{txt,gz}`."""
    first = locate(names[0], folders) if len(names) == 2 else None
    if first and first.is_dir() and not ("/" in names[1] or _is_folder(names[1], folders)):
        patterns = _alternatives(names[1])
        files = [it for it in first.glob("*") if any(fnmatch.fnmatch(it.name, p) for p in patterns)]
        if not (files := sorted(filter(Path.is_file, files))):
            raise UserFileError(f"no file in {first} matches {names[1]!r}.")
        return files
    paths = []
    for name in names:
        if not (path := locate(name, folders)):
            raise UserFileError(f"there is no {name!r} in this directory or beside the flux file.")
        paths.append(path)
    return paths


def locate(name: str, folders: Sequence[Path]) -> Path | None:
    """The working directory comes first, since Storm looks only there."""
    name = os.path.expanduser(name)  # noqa: PTH111 - `Path` may raise.
    return next(filter(os.path.exists, [Path(name), *(it / name for it in folders)]), None)


def _is_folder(name: str, folders: Sequence[Path]) -> bool:
    path = locate(name, folders)
    return path is not None and path.is_dir()


def _alternatives(pattern: str) -> list[str]:
    if not (braces := re.search(r"\{([^{}]*)\}", pattern)):
        return [pattern]
    before, after = pattern[: braces.start()], pattern[braces.end() :]
    return [it for choice in braces[1].split(",") for it in _alternatives(before + choice + after)]
