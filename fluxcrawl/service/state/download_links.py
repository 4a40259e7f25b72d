"""Signs and verifies download links, so that any coordinator can serve one without an API key."""

import base64
import hmac
import re
import secrets
import time
from typing import Any

import msgspec

from fluxcrawl.service.state.store import StateEntry, StateStore

FORMAT_VERSION = 1


class SigningKey(StateEntry, frozen=True, kw_only=True):
    """The secret that links are signed with.

    Coordinators that find none at the same moment each add one, so a token names the key that
    signed it.
    """

    kind = "signing-key"
    secret: bytes


class BadLinkError(Exception):
    """A link cannot be used. The message is shown to whoever followed it."""


class ExpiredLinkError(BadLinkError):
    pass


async def signing_key(store: StateStore) -> SigningKey:
    """The oldest signing key. One is made if there is none."""
    if not store.all(SigningKey):
        await store.sync()
    if not store.all(SigningKey):
        key_id = f"{int(time.time() * 1000):011x}{secrets.token_hex(2)}"
        await store.put(SigningKey(id=key_id, secret=secrets.token_bytes(32)))
    return store.all(SigningKey)[min(store.all(SigningKey))]


async def sign(store: StateStore, claims: dict[str, Any], expires: float) -> str:
    """A token that is safe in a URL's path. Whoever has it can read the claims."""
    return _token(await signing_key(store), _text(msgspec.json.encode([expires, claims])))


def verify(store: StateStore, token: str) -> dict[str, Any]:
    """Returns the claims, or raises `BadLinkError`. Sync the store first: the key may be new."""
    version, key_id, payload, *_ = *token.split("."), "", ""
    if re.fullmatch("[0-9]{1,3}", version) and int(version) > FORMAT_VERSION:
        raise BadLinkError("This link is from a later fluxcrawl. The service needs an upgrade.")
    key = store.get(SigningKey, key_id)
    if not (key and token.isascii() and hmac.compare_digest(token, _token(key, payload))):
        raise BadLinkError("This link was changed or cut short, or is from another service.")
    expires, claims = msgspec.json.decode(
        base64.urlsafe_b64decode(payload + "=="), type=tuple[float, dict[str, Any]]
    )
    if time.time() >= expires:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(expires))
        raise ExpiredLinkError(f"This link expired at {when} UTC.")
    return claims


def _token(key: SigningKey, payload: str) -> str:
    signed = f"{FORMAT_VERSION}.{key.id}.{payload}"
    # In hex, because mail programs take a last `-` or `_` for punctuation.
    signature = hmac.digest(key.secret, f"link {signed}".encode(), "sha256")[:16].hex()
    return f"{signed}.{signature}"


def _text(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
