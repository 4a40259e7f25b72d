"""The connection to Redis. Each operation is one run of one Lua script, and so is atomic."""

import contextlib
import math
import secrets
import time
from collections.abc import Iterator
from importlib import resources
from typing import Any

import msgspec

from crawlkit.extras import require
from frontier_client import FrontierError
from frontier_server.deadlines import DEADLINE, LateWriteError
from frontier_server.settings import RedisFrontierSettings
from frontier_server.store import StoreOutageError
from topology import clock

FORMAT_VERSION = 1
TIMEOUT_S = 10.0
CHECK_EVERY_S = 1.0
_PARTS = ("queues.lua", "urls.lua", "shared_values.lua", "handout.lua")
_WITH_DEADLINE = ("take", "update", "release", "configure", "set_operator_block")


class RedisScript:
    """Runs the frontier's Lua script, and checks that Redis is set up to keep its data."""

    def __init__(self, settings: RedisFrontierSettings) -> None:
        require("redis", "redis", "a frontier in Redis")
        from redis import Redis

        self.rollbacks = 0
        self._prefix = settings.prefix
        self._requires_aof = settings.requires_aof
        self._writer, self._writes = secrets.token_hex(8), 0
        self._check_at = math.inf
        self._ahead_s = math.inf  # How far Redis's clock is ahead of `clock.now`, at least.
        try:
            # No retry: a hand-out whose answer was lost must not be made again unasked.
            self._redis: Any = Redis.from_url(
                settings.url or "", socket_timeout=TIMEOUT_S, socket_connect_timeout=2, retry=None
            )
            self._redis.connection_pool.make_connection()
        except (ValueError, TypeError):  # These quote the URL, and so perhaps the password.
            raise FrontierError(
                "frontier.redis.url is malformed. Percent-encode its password."
            ) from None
        files = resources.files(__package__)
        source = "".join(files.joinpath(part).read_text("utf-8") for part in _PARTS)
        self._script = self._redis.register_script(source)

    def close(self) -> None:
        self._redis.close()

    def claim(self) -> None:
        """Create a frontier under the prefix, or check the one there."""
        with self._explained():
            # The identity is first, since other servers go on as soon as there is a format.
            self._redis.setnx(f"{self._prefix}identity", secrets.randbits(62))
            self._redis.setnx(f"{self._prefix}format", FORMAT_VERSION)
        self.require_format()

    def identity(self) -> int:
        with self._explained():
            return int(self._redis.get(f"{self._prefix}identity") or 0)

    def require_format(self) -> None:
        with self._explained():
            stored = self._redis.get(f"{self._prefix}format")
        if stored is None:
            raise StoreOutageError(f"Redis has no frontier under the prefix {self._prefix!r}.")
        if (found := stored.decode(errors="replace")) != str(FORMAT_VERSION):
            raise FrontierError(
                f"the frontier in Redis has format {found:.20}, and this fluxcrawl reads "
                f"{FORMAT_VERSION}. Upgrade fluxcrawl, or choose another frontier.redis.prefix."
            )

    def require_safe_settings(self) -> None:
        """Refuse a Redis that is set up to lose data, now and whenever that changes."""
        from redis.exceptions import ResponseError

        with self._explained():
            try:
                found = self._redis.info("memory") | self._redis.info("persistence")
            except ResponseError:  # An ACL may forbid it.
                found = {}
        # The other policies evict only keys that expire, and ours never do.
        if found.get("maxmemory_policy", "").startswith("allkeys"):
            raise StoreOutageError(
                "Redis may evict keys, which would corrupt the frontier. "
                "Give it `--maxmemory-policy noeviction`."
            )
        if self._requires_aof and found.get("aof_enabled") == 0:
            raise StoreOutageError(
                "Redis keeps no append-only file, so a restart would lose the crawl. "
                "Give it `--appendonly yes --appendfsync always`. If it keeps its data in "
                "another way, set frontier.redis.require.aof to false."
            )
        self._check_at = time.monotonic() + CHECK_EVERY_S

    def risks(self) -> Iterator[str]:
        """The ways in which this Redis may still lose its latest writes."""
        from redis.exceptions import ResponseError

        with self._explained():
            try:
                found = self._redis.config_get("append*")
            except ResponseError:  # Hosted servers do not answer this.
                yield "Redis hides its settings. See that it syncs every write to disk."
                return
        if (found.get("appendonly"), found.get("appendfsync")) != ("yes", "always"):
            yield (
                "Redis confirms writes before they are on disk, so a crash can lose URLs that "
                "were just injected, and pages are then fetched again. "
                "Start it with `--appendonly yes --appendfsync always`."
            )

    def run(
        self, operation: str, now: int | None, arguments: dict[str, Any], *, exact: bool = False
    ) -> bytes:
        """Run one operation, and return its result as MessagePack.

        Unless `exact`, the script goes by Redis's own clock if that is close to `now`.
        """
        if time.monotonic() >= self._check_at:
            self.require_safe_settings()
        with self._explained():
            packed = msgspec.msgpack.encode(arguments)
            given: list[Any] = [FORMAT_VERSION, operation, "" if now is None else now, packed]
            given += [self._writer, self._writes, "exact" if exact else ""]
            deadline = DEADLINE.get() + self._ahead_s if operation in _WITH_DEADLINE else math.inf
            given.append(int(deadline * 1000) if deadline < math.inf else "")
            answer: bytes
            self._writes, answer, redis_ms = self._script([self._prefix], given)
            self._ahead_s = redis_ms / 1000 - clock.now()
        return answer

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        from redis import exceptions

        try:
            yield
        except exceptions.AuthenticationError:
            raise StoreOutageError("Redis refuses the password in frontier.redis.url.") from None
        except (exceptions.ConnectionError, exceptions.TimeoutError):
            # Not the driver's words: with a stray `/` or `#`, the "host" is part of the password.
            raise StoreOutageError(
                "the Redis at frontier.redis.url does not answer, or is still loading."
            ) from None
        except exceptions.RedisError as error:
            if str(error).startswith("LATE"):
                raise LateWriteError from None
            if str(error).startswith("REWOUND"):
                self.rollbacks += 1
                self._writer, self._writes = secrets.token_hex(8), 0
                raise StoreOutageError("Redis has come back without its latest writes.") from None
            if str(error).startswith("LOST"):
                raise StoreOutageError(
                    "Redis no longer has the frontier. Restore its data, or restart the frontier "
                    "server to begin an empty one."
                ) from None
            raise StoreOutageError(f"Redis answered: {str(error).rstrip('.')}.") from None
