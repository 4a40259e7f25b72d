"""The files that a spout's arguments name, in StormCrawler's two forms."""

import fnmatch
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from topology.settings import ConfigError

_FLAGS = {"true": True, "false": False}  # Also when a flux quotes them.


def split_arguments(args: Sequence[Any]) -> tuple[bool, list[str]]:
    """Split a spout's arguments into its boolean flag and its texts, which may be in lists."""
    flat = [value for arg in args for value in (arg if isinstance(arg, list) else [arg])]
    flat = [_FLAGS.get(str(value).lower(), value) for value in flat]
    texts = [str(value) for value in flat if not isinstance(value, bool)]
    return any(value is True for value in flat), texts


def named_paths(names: Sequence[str], folders: Sequence[Path]) -> list[Path]:
    """`names` are paths, or a folder and a pattern such as `*.{txt,gz}`."""
    first = locate(names[0], folders) if len(names) == 2 else None
    if first and first.is_dir() and not ("/" in names[1] or _is_folder(names[1], folders)):
        patterns = _alternatives(names[1])
        files = [
            file for file in first.glob("*") if any(fnmatch.fnmatch(file.name, p) for p in patterns)
        ]
        if not (files := sorted(filter(Path.is_file, files))):
            raise ConfigError(f"no file in {first} matches {names[1]!r}.")
        return files
    paths = []
    for name in names:
        if not (path := locate(name, folders)):
            raise ConfigError(f"there is no {name!r} in this directory or beside the flux file.")
        paths.append(path)
    return paths


def locate(name: str, folders: Sequence[Path]) -> Path | None:
    """Find a file. The working directory comes first, since Storm looks only there."""
    name = os.path.expanduser(name)  # noqa: PTH111 - `Path` may raise.
    return next(filter(os.path.exists, [Path(name), *(folder / name for folder in folders)]), None)


def _is_folder(name: str, folders: Sequence[Path]) -> bool:
    path = locate(name, folders)
    return path is not None and path.is_dir()


def _alternatives(pattern: str) -> list[str]:
    if not (braces := re.search(r"\{([^{}]*)\}", pattern)):
        return [pattern]
    before, after = pattern[: braces.start()], pattern[braces.end() :]
    return [
        expanded
        for choice in braces[1].split(",")
        for expanded in _alternatives(before + choice + after)
    ]
