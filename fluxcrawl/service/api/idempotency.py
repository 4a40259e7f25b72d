"""Makes a call that creates something safe to repeat, by its `Idempotency-Key` header.

Before anything is created, a claim in the state store ties the key to a new id. Every call with
that key then creates under this id unless the thing exists. So there is one, even if a coordinator
dies halfway or two take the call at once.
"""

import asyncio
import contextlib
import hashlib
import math
import secrets
import time
import weakref
from collections.abc import AsyncIterator
from typing import Annotated, Any

import msgspec
from fastapi import Depends, Header, Request

from crawlkit.extras import MissingExtraError
from fluxcrawl.service.api.problems import ApiError
from fluxcrawl.service.jobs.cleanup import ORPHAN_S
from fluxcrawl.service.jobs.coordinator import new_id
from fluxcrawl.service.jobs.field_errors import InvalidError
from fluxcrawl.service.jobs.quota import QuotaError
from fluxcrawl.service.state.store import StateEntry, StateStore

HEADER = "Idempotency-Key"
KEPT_S = 86_400
# Later, the cleaner may be removing what an interrupted call has left under the claim's id.
UNFINISHED_S = ORPHAN_S / 2
SEARCH_EVERY_S = 600
GONE: dict[int | str, dict[str, Any]] = {
    410: {"description": f"What an earlier call with this `{HEADER}` created has been deleted."}
}


class Claim(StateEntry, frozen=True, kw_only=True):
    """A use of a key. Its id starts with a hash of the client and the key."""

    kind = "idempotency-claim"
    fingerprint: str
    """A hash of the call's path and body."""
    made_id: str
    created: float
    is_done: bool = False


class Idempotency:
    """One call's key, which may be unset."""

    def __init__(
        self,
        request: Request,
        key: Annotated[
            str | None,
            Header(
                alias=HEADER,
                min_length=1,
                max_length=255,
                description="This header makes the call safe to repeat for a day: the same key "
                "and body give what the first call created. Use a random text, such as a UUID.",
            ),
        ] = None,
    ) -> None:
        self.key = key and (key.strip('"') or key)  # The header's specification has it in quotes.
        self._path, self._client = request.url.path, request.state.client.id
        self._store: StateStore = request.app.state.coordinator.store
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = request.app.state.claims

    @contextlib.asynccontextmanager
    async def new_id(self, kind: type[StateEntry], body: Any) -> AsyncIterator[str]:
        """The id under which to create an entry of this kind, unless the store already has it."""
        if self.key is None:
            yield new_id()
            return
        store, name = self._store, _digest([self._client, self.key])
        async with self._locks.setdefault(name, asyncio.Lock()):
            claim = await self._claim(name, _digest([self._path, body]), kind)
            made = store.get(kind, claim.made_id)
            if claim.is_done and made is None:
                raise gone()
            try:
                yield claim.made_id
            except (ApiError, InvalidError, MissingExtraError, QuotaError):
                if made is None:  # It was refused, which does not use up the key.
                    await store.delete(Claim, claim.id)
                raise
            if not claim.is_done:
                await store.put(claim.replace(is_done=True))

    async def _claim(self, name: str, fingerprint: str, kind: type[StateEntry]) -> Claim:
        store, now = self._store, time.time()

        def first() -> Claim | None:
            valid = [
                claim
                for claim in store.all(Claim).values()
                if claim.id.startswith(name)
                and (
                    claim.is_done
                    or store.get(kind, claim.made_id)
                    or claim.created > now - UNFINISHED_S
                )
            ]
            return min(valid, key=lambda claim: not claim.is_done, default=None)

        await store.sync()
        if (claim := first()) is None:
            own_id = f"{name}-{secrets.token_hex(4)}"
            own = Claim(id=own_id, fingerprint=fingerprint, made_id=new_id(), created=now)
            await store.put(own)
            claim = first() or own
            if claim.id != own.id:  # Another coordinator's came first.
                await store.delete(Claim, own.id)
        if claim.fingerprint != fingerprint:
            detail = (
                f"This {HEADER} came with another path or body before. To create something else, "
                "send a new key."
            )
            raise ApiError(422, "Idempotency key already used", detail, field=HEADER)
        return claim


IdempotencyDep = Annotated[Idempotency, Depends()]


def gone() -> ApiError:
    detail = f"What this {HEADER} created has been deleted. To create it again, send a new key."
    return ApiError(410, "Already created and deleted", detail, field=HEADER)


class ClaimCleaner:
    """Deletes old claims. The leading coordinator calls it repeatedly."""

    def __init__(self, store: StateStore) -> None:
        self._store = store
        self._searched = -math.inf

    async def __call__(self) -> None:
        if time.monotonic() > self._searched + SEARCH_EVERY_S:
            for claim in list(self._store.all(Claim).values()):
                if claim.created < time.time() - KEPT_S:
                    await self._store.delete(Claim, claim.id)
            self._searched = time.monotonic()


def _digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:32]
