"""Hands a dict of settings to the code that reads `-c`, and rewords what that says of options."""

import datetime
import math
import os
import re
from collections.abc import Mapping
from typing import Any

import yaml

from fluxcrawl.errors import UsageError

_REWORDINGS = (
    (r"^-c \S+: ", ""),
    (r"-c crawl\.max\.pages=null lifts --max-pages", "max_pages=None lifts it"),
    (r"-c ([\w.]+)=null\b", r'config={"\1": None}'),
    (r"-c ([\w.]+)=(\d+|\.\.\.)", r'config={"\1": \2}'),
    (r"Write --seeds (.+)\.$", r'Give Path("\1").'),
    (r"--seeds FILE", "the Path of a file"),
    (r"(that|Give) --(out|since)\b", r"\1 `\2`"),
    (r"\b([Tt]he same) command\b", r"\1 call"),
)


def overrides_of(config: Mapping[str, Any]) -> list[str]:
    """Each setting as `KEY=YAML`."""
    return [f"{key}={_yaml(_plain(key, value))}" for key, value in config.items()]


def in_pythons_words(message: str) -> str:
    """A message with arguments in place of options. A whole command line stays as it is."""
    return "\n".join(
        line if line.lstrip().startswith("fluxcrawl ") else _reworded(line)
        for line in message.split("\n")
    )


def _reworded(line: str) -> str:
    for pattern, words in _REWORDINGS:
        line = re.sub(pattern, words, line)
    return line


def _yaml(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, width=math.inf).strip()[1:-1]


def _plain(key: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(key, member) for name, member in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(key, member) for member in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, datetime.date):
        return value
    for kind in bool, int, float, str:
        if isinstance(value, kind):
            return kind(value)
    raise UsageError(
        f"{key} cannot be a {type(value).__name__}. Give text, a number, a list or a dict."
    )
