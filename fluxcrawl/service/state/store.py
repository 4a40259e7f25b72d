"""The service's state: a small key-value store, of which each process keeps a copy in memory."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeVar

import msgspec

from fluxcrawl.errors import UsageError
from fluxcrawl.service.state.encryption import KeySource, SecretKey

FORMAT_VERSION = 2
# These hold no secret, and are read without the key. All other kinds are encrypted whole.
_PLAIN_KINDS = {"key-check", "node"}


class StateEntry(msgspec.Struct, frozen=True, kw_only=True):
    """The base of all that is stored. An entry's key is its `kind` and its `id`.

    The last write wins, so give each kind one writer where two could race.
    """

    kind: ClassVar[str]
    id: str

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


E = TypeVar("E", bound=StateEntry)


class KeyCheck(StateEntry, frozen=True, kw_only=True):
    """Tells the service's secret key from others. Of nodes that start together, the first wins."""

    kind = "key-check"
    fingerprint: bytes


class EncryptionDone(StateEntry, frozen=True, kw_only=True):
    """Says that all which format 1 had stored in plain text is encrypted."""

    kind = "encryption-done"


class StateUnavailableError(Exception):
    """The state cannot be read or written for now. A write may or may not have been made."""


class StateStore:
    """The interface of the back ends. Reads come from memory.

    When a write returns, it is durable and visible in this copy.
    """

    secret_key: SecretKey

    def __init__(self, key_source: KeySource | None) -> None:
        """Without a `key_source`, it can be used only to read heartbeats."""
        self._key_source = key_source
        self._encoded: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        self._decoded: dict[str, tuple[type[StateEntry], dict[str, Any]]] = {}
        self._unencrypted: dict[tuple[str, str], bytes] = {}
        self._watchers: list[Callable[[str, str], object]] = []

    async def open(self) -> None:
        """Raises `UsageError` if the secret key is missing or wrong."""
        await self._connect()
        try:
            if self._key_source:
                await self._check_key(self._key_source)
                await self._encrypt_old_entries()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        raise NotImplementedError

    def all(self, kind: type[E]) -> Mapping[str, E]:
        """All entries of a kind, by id, in the order in which they came.

        The map changes at any `await`, so copy it to loop over one.
        """
        if kind.kind not in self._decoded:
            stored = self._encoded[kind.kind]
            entries = {key: self._decode(kind, key, body) for key, body in stored.items()}
            self._decoded[kind.kind] = kind, entries
            stored.clear()
        return self._decoded[kind.kind][1]

    def get(self, kind: type[E], entry_id: str) -> E | None:
        return self.all(kind).get(entry_id)

    async def put(self, entry: StateEntry) -> None:
        await self._put_json(entry.kind, entry.id, msgspec.json.encode(entry))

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

    async def _connect(self) -> None:
        """Reads all entries, and starts to follow changes."""
        raise NotImplementedError

    async def _erase_old_versions(self) -> None:
        """Sees to it that the bytes of replaced and deleted entries go."""
        raise NotImplementedError

    async def _check_key(self, source: KeySource) -> None:
        self.secret_key = source.key(is_in_use=bool(self.all(KeyCheck)))
        fingerprint = self.secret_key.derive("fingerprint")
        if not self.all(KeyCheck):
            await self.put(KeyCheck(id=secrets.token_hex(8), fingerprint=fingerprint))
        if next(iter(self.all(KeyCheck).values())).fingerprint != fingerprint:
            raise UsageError(
                f"the secret key in {self.secret_key.origin} is not this service's. Give the one "
                "that it was first started with. Nothing was changed."
            )

    async def _encrypt_old_entries(self) -> None:
        """Migrates format 1. After a crash, the next start goes on with it.

        So it does if a node of that format was still running, and has written more.
        """
        if self.all(EncryptionDone) and not self._unencrypted:
            return
        while self._unencrypted:  # Each write syncs, so what another node has done is skipped.
            (kind, entry_id), body = next(iter(self._unencrypted.items()))
            await self._put_json(kind, entry_id, body)
        await self._erase_old_versions()
        await self.put(EncryptionDone(id=""))

    async def _put_json(self, kind: str, entry_id: str, body: bytes) -> None:
        if kind not in _PLAIN_KINDS:
            body = self.secret_key.encrypt(f"{kind}/{entry_id}", body)
        await self._write(kind, entry_id, body)
        await self.sync()

    def _decode(self, kind: type[E], entry_id: str, body: bytes) -> E:
        if not _is_json(body):
            body = self.secret_key.decrypt(f"{kind.kind}/{entry_id}", body)
        return msgspec.json.decode(body, type=kind)

    def _apply(self, kind: str, entry_id: str, body: bytes | None) -> None:
        self._unencrypted.pop((kind, entry_id), None)
        if body and _is_json(body) and kind not in _PLAIN_KINDS:
            self._unencrypted[kind, entry_id] = body
        if body is None:
            self._encoded[kind].pop(entry_id, None)
            self._decoded.get(kind, (StateEntry, {}))[1].pop(entry_id, None)
        elif kind in self._decoded:
            entry_type, entries = self._decoded[kind]
            entries[entry_id] = self._decode(entry_type, entry_id, body)
        else:
            self._encoded[kind][entry_id] = body
        for on_change in list(self._watchers):
            on_change(kind, entry_id)


def _is_json(body: bytes) -> bool:
    return body.startswith(b"{")
