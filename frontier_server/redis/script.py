"""The connection to Redis. Each operation is one run of one Lua script, and so is atomic."""

import contextlib
from collections.abc import Iterator
from importlib import resources
from typing import Any

import msgspec

from crawlkit.extras import require
from frontier_client import FrontierError
from frontier_server.settings import RedisFrontierSettings

FORMAT_VERSION = 1
TIMEOUT_S = 10.0
_PARTS = ("queues.lua", "urls.lua", "handout.lua")


class RedisOutageError(FrontierError):
    """Clients are told that the frontier is down, and wait."""


class Script:
    def __init__(self, settings: RedisFrontierSettings) -> None:
        require("redis", "redis", "a frontier in Redis")
        from redis import Redis

        self._prefix = settings.prefix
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
        """Begin a frontier under the prefix, or check the format of the one that is there."""
        key = f"{self._prefix}format"
        with self._explained():
            self._redis.setnx(key, FORMAT_VERSION)
            found = self._redis.get(key).decode(errors="replace")
        if found != str(FORMAT_VERSION):
            raise FrontierError(
                f"the frontier in Redis has format {found:.20}, and this fluxcrawl reads "
                f"{FORMAT_VERSION}. Upgrade fluxcrawl, or choose another frontier.redis.prefix."
            )

    def risks(self) -> Iterator[str]:
        """The ways in which this Redis is set up to lose URLs."""
        from redis.exceptions import ResponseError

        with self._explained():
            try:
                found = self._redis.config_get("append*") | self._redis.config_get("maxmemory*")
            except ResponseError:  # Hosted servers do not answer this.
                yield "Redis hides its settings. See that it keeps an AOF and evicts no keys."
                return
        if (found.get("appendonly"), found.get("appendfsync")) != ("yes", "always"):
            yield (
                "Redis confirms writes before they are on disk, so a crash can lose URLs. "
                "Start it with `--appendonly yes --appendfsync always`."
            )
        # The other policies evict only keys that expire, and ours never do.
        if found.get("maxmemory-policy", "").startswith("allkeys"):
            yield (
                "Redis may evict keys, which would corrupt the frontier. "
                "Start it with `--maxmemory-policy noeviction`."
            )

    def run(self, operation: str, now: int | None, arguments: dict[str, Any]) -> bytes:
        """The answer is MessagePack. Without `now`, Redis's own clock counts."""
        with self._explained():
            packed = msgspec.msgpack.encode(arguments)
            given: list[Any] = [FORMAT_VERSION, operation, "" if now is None else now, packed]
            answer: bytes = self._script([self._prefix], given)
        return answer

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        from redis import exceptions

        try:
            yield
        except exceptions.AuthenticationError:
            raise RedisOutageError("Redis refuses the password in frontier.redis.url.") from None
        except (exceptions.ConnectionError, exceptions.TimeoutError):
            # Not the driver's words: with a stray `/` or `#`, the "host" is part of the password.
            raise RedisOutageError(
                "the Redis at frontier.redis.url does not answer, or is still loading."
            ) from None
        except exceptions.RedisError as error:
            if str(error).startswith("LOST"):
                raise RedisOutageError(
                    "Redis no longer has the frontier. Restore its data, or restart the frontier "
                    "server to begin an empty one."
                ) from None
            raise RedisOutageError(f"Redis answered: {str(error).rstrip('.')}.") from None
