"""Hands a dict of settings to the code that reads `-c`."""

import datetime
import math
import os
import re
from collections.abc import Mapping
from typing import Any

import yaml

from fluxcrawl.errors import UsageError


def overrides_of(config: Mapping[str, Any]) -> list[str]:
    """Each setting as `KEY=YAML`."""
    return [f"{key}={_yaml(_plain(key, value))}" for key, value in config.items()]


def in_pythons_words(message: str) -> str:
    """An error about such a setting, without the option that the caller never typed."""
    return re.sub(r"^-c \S+: ", "", message, flags=re.MULTILINE)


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
