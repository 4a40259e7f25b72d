"""The service's state: a small key-value store, of which each process keeps a copy in memory."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeVar

import msgspec

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


class StateEntry(msgspec.Struct, frozen=True, kw_only=True):
    """The base of all that is stored. An entry's key is its `kind` and its `id`.

    The last write wins, so give each kind one writer where two could race.
    """

    kind: ClassVar[str]
    id: str

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


E = TypeVar("E", bound=StateEntry)


class StateUnavailableError(Exception):
    """The state cannot be read or written for now. A write may or may not have been made."""


class StateStore:
    """The interface of the back ends. Reads come from memory.

    When a write returns, it is durable and visible in this copy.
    """

    def __init__(self) -> None:
        self._encoded: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        self._decoded: dict[str, tuple[type[StateEntry], dict[str, Any]]] = {}
        self._watchers: list[Callable[[str, str], object]] = []

    async def open(self) -> None:
        await self.sync()
        self._follower = asyncio.create_task(self._follow())

    async def close(self) -> None:
        self._follower.cancel()
        await asyncio.wait([self._follower])

    def all(self, kind: type[E]) -> Mapping[str, E]:
        """All entries of a kind, by id.

        The map changes at any `await`, so copy it to loop over one.
        """
        if kind.kind not in self._decoded:
            stored = self._encoded.pop(kind.kind, {})
            entries = {key: msgspec.json.decode(body, type=kind) for key, body in stored.items()}
            self._decoded[kind.kind] = kind, entries
        return self._decoded[kind.kind][1]

    def get(self, kind: type[E], entry_id: str) -> E | None:
        return self.all(kind).get(entry_id)

    async def put(self, entry: StateEntry) -> None:
        await self._write(entry.kind, entry.id, msgspec.json.encode(entry))
        await self.sync()

    async def delete(self, kind: type[StateEntry], entry_id: str) -> None:
        await self._write(kind.kind, entry_id, None)
        await self.sync()

    def watch(self, on_change: Callable[[str, str], object]) -> Callable[[], None]:
        """Calls `on_change` with each change's kind and id. Returns a function to unsubscribe."""
        self._watchers.append(on_change)
        return lambda: self._watchers.remove(on_change)

    async def sync(self) -> None:
        """Bring this copy up to every write that any process has finished."""
        raise NotImplementedError

    async def _write(self, kind: str, entry_id: str, body: bytes | None) -> None:
        raise NotImplementedError

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(0.1)
            try:
                await self.sync()
            except StateUnavailableError:
                pass
            except Exception:  # A worker whose copy stood still would never hear of a pause.
                log.exception("A change of the service's state could not be followed.")

    def _apply(self, kind: str, entry_id: str, body: bytes | None) -> None:
        if body is None:
            self._encoded[kind].pop(entry_id, None)
            self._decoded.get(kind, (StateEntry, {}))[1].pop(entry_id, None)
        elif kind in self._decoded:
            entry_type, entries = self._decoded[kind]
            entries[entry_id] = msgspec.json.decode(body, type=entry_type)
        else:
            self._encoded[kind][entry_id] = body
        for on_change in list(self._watchers):
            on_change(kind, entry_id)
