"""The signals that workers send each other, and the `Transport` that a runtime carries them by."""

from collections.abc import Iterable
from typing import Protocol

import msgspec

from topology.records import AnyRecord


class _Signal(msgspec.Struct, array_like=True, gc=False):
    pass


class RemoteTuple(_Signal, tag=0):
    """A tuple for a task in another process. `token` stands for it in its tree's checksum."""

    component: str
    task: int
    tree: int
    owner: int
    deadline: float
    token: int
    kind: int
    body: msgspec.Raw


class Ack(_Signal, tag=1):
    """To a tree's owner: the tokens that one process finished and started, XORed together."""

    tree: int
    checksum: int
    note: str


class Fail(_Signal, tag=2):
    """To a tree's owner: one of its tuples has failed."""

    tree: int
    reason: str
    own_fault: bool


class Park(_Signal, tag=3):
    """To a tree's owner: a tuple in `worker` waits for the rest of the tree."""

    tree: int
    worker: int
    token: int


class Release(_Signal, tag=4):
    """From a tree's owner: the parked tuple is now the last."""

    token: int


class FlushRequest(_Signal, tag=5):
    """To every worker: write your partial batches, because parked tuples wait for them."""


Signal = RemoteTuple | Ack | Fail | Park | Release | FlushRequest


def sendable(text: object) -> str:
    """Replace lone surrogates in a bolt's text. A signal that cannot be encoded blocks its link."""
    return str(text).encode(errors="replace").decode()


class Transport(Protocol):
    """How a worker reaches the others. Signals from one worker to another keep their order."""

    address: int
    moves_tasks: bool

    def owns_tasks(self) -> bool:
        """False while this process's tasks may be running elsewhere."""

    def send(self, worker: int, signal: Signal) -> None: ...

    def broadcast(self, signal: Signal) -> None: ...

    def flush(self) -> None:
        """Send now what would otherwise leave at the end of this turn of the event loop."""


class RecordCodec:
    """Packs records by their declared types, so that nothing is ever pickled."""

    def __init__(self, kinds: Iterable[type[AnyRecord]]) -> None:
        unique = list(dict.fromkeys(kinds))
        self._index = {kind: index for index, kind in enumerate(unique)}
        self._decoders = [msgspec.msgpack.Decoder(kind) for kind in unique]
        self._encode = msgspec.msgpack.Encoder().encode

    def pack(self, record: AnyRecord) -> tuple[int, msgspec.Raw]:
        kind = self._index.get(type(record))
        if kind is None:  # A subclass arrives as the class that was declared.
            kind = next(
                (self._index[base] for base in type(record).__mro__ if base in self._index), None
            )
        if kind is None:
            raise TypeError(f"no component's outputs declare {type(record).__name__}")
        return kind, msgspec.Raw(self._encode(record))

    def unpack(self, kind: int, body: msgspec.Raw) -> AnyRecord:
        return self._decoders[kind].decode(body)
