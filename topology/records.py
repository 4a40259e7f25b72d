"""What travels through a topology, and what comes back to a spout."""

import typing
from typing import Any, NamedTuple

import msgspec


class Record(msgspec.Struct, frozen=True, array_like=True):
    """The values of a tuple. Subclass it, and its attributes are the stream's declared fields."""

    def replace(self, **changes: Any) -> typing.Self:
        return msgspec.structs.replace(self, **changes)


AnyRecord = msgspec.Struct
"""The engine carries any struct, so a library can define records without importing it."""


class To(NamedTuple):
    """Names a record's stream where its type does not, or the task for a DIRECT grouping."""

    stream: str
    record: AnyRecord
    task: int | None = None


Output = AnyRecord | To


class Message(NamedTuple):
    """The root of a tuple tree. `id` comes back to the spout's `ack` or `fail`."""

    id: str
    output: Output
    timeout_s: float | None = None


class Failure(NamedTuple):
    """Why a tree failed. `own_fault` is false for time-outs, outages and lost workers."""

    reason: str
    own_fault: bool


TIMED_OUT = Failure("timed out", own_fault=False)


class FatalError(Exception):
    """Raise this to stop the whole topology with a message: a full disk, say."""


class RefusedError(FatalError):
    """The topology cannot start, because its configuration does not fit what is already running."""


def record_types(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or the one type."""
    return typing.get_args(annotation) or (annotation,)


def fields_of(annotation: Any) -> list[str]:
    """The fields that every record of a stream has."""
    first, *others = (kind.__struct_fields__ for kind in record_types(annotation))
    return [name for name in first if all(name in fields for fields in others)]
