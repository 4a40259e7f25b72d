"""Checks the key, the rate and the size of a call before any route reads a byte of it."""

import asyncio
import contextlib
import time
import weakref
from collections.abc import AsyncIterator

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fluxcrawl.service.api.problems import ApiError, problem_of
from fluxcrawl.service.api.settings import ApiSettings
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.process_pool import QUEUE_S, BusyError
from fluxcrawl.service.state import api_keys
from fluxcrawl.service.state.store import StateUnavailableError
from topology.lru import LruCache

PREFIX = "/api/v1"
SMALL_BODY_BYTES = 64 << 10
STALL_S = 60
GUESSES_PER_MIN = 60
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
MAX_CALLERS = 10_000


class ConcurrencyLimiter:
    """Lets each client have only a few operations of one kind, such as downloads, at once."""

    def __init__(self, each: int, what: str) -> None:
        self._each, self._what = each, what
        self._slots = weakref.WeakValueDictionary[str, asyncio.Semaphore]()

    @contextlib.asynccontextmanager
    async def take(self, client_id: str) -> AsyncIterator[None]:
        """Waits until the client has a free slot. Raises `BusyError` if that takes too long."""
        slots = self._slots.setdefault(client_id, asyncio.Semaphore(self._each))
        try:
            await asyncio.wait_for(slots.acquire(), QUEUE_S)
        except TimeoutError:
            raise BusyError(f"You may have {self._each} {self._what} at once.") from None
        try:
            yield
        finally:
            slots.release()


class RateLimiter:
    """A token bucket for each caller. The time is passed in.

    A caller may spend a minute's calls at once, and earns them back evenly.
    """

    def __init__(self, per_min: int) -> None:
        self._cost_s = 60 / per_min
        self._paid_until = LruCache[str, float](MAX_CALLERS)

    def wait_s(self, caller: str, now: float) -> float:
        """How long the caller must wait before its next call, or 0 if it may call now."""
        owed_s = self._paid_until.get(caller, now) - now
        return max(round(owed_s + self._cost_s - 60, 6), 0)

    def spend(self, caller: str, now: float) -> None:
        self._paid_until.put(caller, max(self._paid_until.get(caller, now), now) + self._cost_s)


class AdmissionMiddleware:
    """Refuses a call that has no valid key, exceeds its rate limit, or has too large a body."""

    def __init__(
        self, app: ASGIApp, coordinator: Coordinator, settings: ApiSettings, chosen_key: str
    ) -> None:
        self._app = app
        self._store = coordinator.store
        self._settings = settings
        self._chosen_key = chosen_key
        self._calls = RateLimiter(settings.calls_per_min)
        self._guesses = RateLimiter(GUESSES_PER_MIN)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(PREFIX):
            return await self._app(scope, receive, send)
        try:
            client = await self._identify(scope)
            self._count(client)
            bounded = self._bounded(scope, receive)
        except (ApiError, StateUnavailableError) as error:
            return await problem_of(error).response()(scope, receive, send)
        scope.setdefault("state", {})["client"] = client

        async def send_private(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_PRIVATE)
            await send(message)

        return await self._app(scope, bounded, send_private)

    async def _identify(self, scope: Scope) -> api_keys.Client:
        scheme, _, text = Headers(scope=scope).get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (text := text.strip()):
            raise ApiError(401, "No key", "Send your key in a header: `Authorization: Bearer KEY`.")
        if client := await api_keys.client_with_key(self._store, text):
            return client
        if self._is_chosen_key(text):
            return api_keys.client(self._store, api_keys.OPERATOR, api_keys.OPERATOR)
        raise ApiError(401, "Wrong key", "This key is unknown, or was revoked.")

    def _is_chosen_key(self, text: str) -> bool:
        """Whether `text` is the key that the operator set in the environment.

        Guesses are limited only if that key is short, since the limit also locks out the operator.
        They are counted together: behind a proxy, a caller's address is whatever it claims.
        """
        matches = bool(self._chosen_key) and api_keys.same(text, self._chosen_key)
        if 0 < len(self._chosen_key) < api_keys.SHORTEST_SAFE_KEY:
            now = time.monotonic()
            if wait_s := self._guesses.wait_s("", now):
                detail = "Too many calls had a wrong key."
                raise ApiError(429, "Too many wrong keys", detail, retry_after_s=wait_s)
            if not matches:
                self._guesses.spend("", now)
        return matches

    def _count(self, client: api_keys.Client) -> None:
        now = time.monotonic()
        if wait_s := self._calls.wait_s(client.id, now):
            detail = f"The limit is {self._settings.calls_per_min:,} calls a minute."
            raise ApiError(429, "Too many calls", detail, retry_after_s=wait_s)
        self._calls.spend(client.id, now)

    def _bounded(self, scope: Scope, receive: Receive) -> Receive:
        limit = self._settings.max_body_bytes
        if not scope["path"].startswith(f"{PREFIX}/jobs"):
            limit = min(limit, SMALL_BODY_BYTES)  # The other routes parse on the event loop.
        if int(Headers(scope=scope).get("content-length", 0)) > limit:
            raise _too_large(limit)
        size, more = 0, True

        async def receive_bounded() -> Message:
            nonlocal size, more
            try:
                async with asyncio.timeout(STALL_S if more else None):
                    message = await receive()
            except TimeoutError:
                raise ApiError(408, "Incomplete body", f"Nothing came for {STALL_S} s.") from None
            size, more = size + len(message.get("body", b"")), message.get("more_body", False)
            if size > limit:
                raise _too_large(limit)
            return message

        return receive_bounded


def _too_large(limit: int) -> ApiError:
    return ApiError(413, "Body too large", f"This call may send {limit:,} bytes.")
