"""Issues, checks and revokes API keys. Only a hash of each key is stored."""

import hashlib
import hmac
import secrets
import time
import unicodedata
from dataclasses import dataclass
from typing import Any

from fluxcrawl.service.state.store import StateEntry, StateStore

VARIABLE = "FLUXCRAWL_API_KEY"
OPERATOR = "operator"
"""The operator's client id, and name."""
SHORTEST_SAFE_KEY = 16


class ApiKey(StateEntry, frozen=True, kw_only=True):
    """A stored key. Its id is the middle part of the key's text.

    That is also the id of its client, unless the key is the operator's.
    """

    kind = "key"
    name: str
    digest: str
    created: float
    is_operator: bool = False


class Preference(StateEntry, frozen=True, kw_only=True):
    """A client's default notification.

    It is stored apart from the client's key, so that writing it can never undo a revocation.
    """

    kind = "preference"
    notification: dict[str, Any] | None


@dataclass(frozen=True)
class Client:
    """The caller that a key stands for."""

    id: str
    name: str
    is_operator: bool
    notification: dict[str, Any] | None = None


class NameTakenError(Exception):
    """A new key cannot have this name. The message is shown to the operator."""


async def issue_to_client(store: StateStore, name: str, key_id: str, text: str) -> ApiKey:
    """Like `issue`, if no other key has the name. Keys from format 1 may share theirs."""

    def first_with_name() -> ApiKey | None:
        return next((key for key in store.all(ApiKey).values() if _fold(key.name) == wanted), None)

    if (wanted := _fold(name)) == OPERATOR:
        raise NameTakenError(f"The name {OPERATOR!r} is reserved. Choose another.")
    await store.sync()
    if (earlier := store.get(ApiKey, key_id)) and earlier.digest == _digest(text):
        return earlier
    if first_with_name() is None:
        key = await issue(store, name, key_id, text)
        # Of two that are made at once, the first in the store stays.
        if (first := first_with_name()) and first.id == key_id:
            return key
        await store.delete(ApiKey, key_id)
    raise NameTakenError("Another key has this name. Choose another, or revoke that key first.")


def _fold(name: str) -> str:
    """Equal for names that differ only in case, spacing or how their letters are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def key_text(store: StateStore, key_id: str, seed: str | None = None) -> str:
    """A new key's text. It is random, or else follows from `seed` and the service's secret key."""
    if seed is None:
        return f"fc_{key_id}_{secrets.token_hex(24)}"
    derived = hmac.digest(store.secret_key.derive("keys"), f"{key_id} {seed}".encode(), "sha256")
    return f"fc_{key_id}_{derived[:24].hex()}"


async def issue(
    store: StateStore, name: str, key_id: str, text: str, *, is_operator: bool = False
) -> ApiKey:
    """Stores a key's hash, from which its text cannot be recovered."""
    key = ApiKey(
        id=key_id, name=name, digest=_digest(text), created=time.time(), is_operator=is_operator
    )
    await store.put(key)
    return key


async def revoke(store: StateStore, key_id: str) -> None:
    await store.delete(ApiKey, key_id)
    await store.delete(Preference, key_id)


async def prefer(store: StateStore, client_id: str, notification: dict[str, Any] | None) -> None:
    await store.put(Preference(id=client_id, notification=notification))


async def settle_operator_key(store: StateStore, chosen: str) -> str | None:
    """Makes sure that the operator has a key, and returns it if it was generated just now.

    A key that the operator has `chosen` revokes any generated one.
    """
    generated = [key.id for key in store.all(ApiKey).values() if key.is_operator]
    if not (chosen or generated):
        text = key_text(store, key_id := secrets.token_hex(8))
        await issue(store, OPERATOR, key_id, text, is_operator=True)
        return text
    for key_id in generated if chosen else ():
        await store.delete(ApiKey, key_id)
    return None


async def client_with_key(store: StateStore, text: str) -> Client | None:
    """The client to whom this key was issued, or None if it is unknown."""
    key_id = text.removeprefix("fc_").partition("_")[0]
    if store.get(ApiKey, key_id) is None:
        await store.sync()  # Another coordinator may have issued it this moment.
    key = store.get(ApiKey, key_id)
    if key is None or not hmac.compare_digest(key.digest, _digest(text)):
        return None
    return client(store, OPERATOR if key.is_operator else key.id, key.name)


def client(store: StateStore, client_id: str, name: str) -> Client:
    preference = store.get(Preference, client_id)
    notification = preference.notification if preference else None
    return Client(client_id, name, client_id == OPERATOR, notification)


def same(text: str, other: str) -> bool:
    return hmac.compare_digest(_digest(text), _digest(other))


def _digest(text: str) -> str:
    """An issued key has 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
