"""Groupings: which of a bolt's tasks receive a tuple."""

import enum
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import msgspec


class GroupingType(enum.Enum):
    SHUFFLE = enum.auto()
    LOCAL_OR_SHUFFLE = enum.auto()
    FIELDS = enum.auto()
    ALL = enum.auto()
    GLOBAL = enum.auto()
    NONE = enum.auto()
    DIRECT = enum.auto()
    CUSTOM = enum.auto()


@runtime_checkable
class CustomGrouping(Protocol):
    def choose(self, record: Any, tasks: int) -> Sequence[int]:
        """The indexes, below `tasks`, of the tasks that get this record."""


@dataclass(frozen=True)
class Grouping:
    """A grouping type, with the fields or the custom object that it needs."""

    type: GroupingType
    fields: tuple[str, ...] = ()
    custom: CustomGrouping | None = None

    def __str__(self) -> str:
        detail = type(self.custom).__name__ if self.custom else ", ".join(self.fields)
        return f"{self.type.name}({detail})" if detail else self.type.name


_encode = msgspec.msgpack.Encoder(order="deterministic").encode


def stable_task(values: Any, tasks: int) -> int:
    """The same task for equal values in every process, which the salted `hash` would not give."""
    # A CRC is linear, so its low bits alone would put look-alike keys on the same few tasks.
    mixed = zlib.crc32(_encode(values)) * 0x9E3779B1 & 0xFFFFFFFF
    return mixed * tasks >> 32
