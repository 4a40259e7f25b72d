"""Redis: each page's records, in a hash."""

import contextlib
import logging
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from crawlkit.metadata import REDIRECTS
from crawlkit.records import Document
from crawlstore.database import StoreError
from crawlstore.external.interface import (
    DELETIONS_KEPT_S,
    READ_AHEAD,
    REQUEST_S,
    ExternalStore,
    OutageError,
    StoreSettings,
    must_be,
)
from crawlstore.external.items import StoreItem, visit_of
from crawlstore.pages import Content, Visit
from topology.settings import Problem, setting

log = logging.getLogger(__name__)

# A hash without `json` is a deletion's marker. The first line has a full server refuse the script
# before it starts, and not in the middle.
_WRITE = f"""#!lua
for i = 2, #KEYS do
    local key, time, json = ARGV[3 * i - 5], ARGV[3 * i - 4], ARGV[3 * i - 3]
    if tonumber(redis.call('HGET', KEYS[i], 'time') or 0) <= tonumber(time) then
        redis.call('DEL', KEYS[i])
        if json == '' then
            redis.call('HSET', KEYS[i], 'time', time)
            redis.call('EXPIRE', KEYS[i], {DELETIONS_KEPT_S})
            redis.call('ZREM', KEYS[1], key)
        else
            redis.call('HSET', KEYS[i], 'time', time, 'json', json)
            redis.call('ZADD', KEYS[1], 0, key)
        end
    end
end
"""
_PASSING_STATES = ("BUSY", "MISCONF", "NOREPLICAS")


class RedisSettings(StoreSettings):
    url: str = setting(
        "redis.url", "", "As in `redis://USER:PASSWORD@HOST:6379/0`; `rediss` is TLS.", secret=True
    )
    prefix: str = setting("redis.prefix", "fluxcrawl:", "What every key starts with.")

    def problems(self) -> Iterator[Problem]:
        if not self.url.startswith(("redis://", "rediss://", "unix://")):
            yield must_be("redis.url", "a URL such as redis://localhost:6379")


class RedisStore(ExternalStore[RedisSettings]):
    """Stores a hash for each page, and a sorted set of their keys for reading them back."""

    name = driver = "redis"
    settings_class = RedisSettings
    _checked = False

    def content(self, document: Document) -> Content:
        """Only the title and the records, because Redis keeps everything in memory."""
        content = Content(document.title, records=document.records, extraction=document.extraction)
        if document.extraction and REDIRECTS in document.metadata:  # A list may name an old URL.
            content.metadata = {REDIRECTS: document.metadata[REDIRECTS]}
        return content

    async def connect(self) -> None:
        from redis.asyncio import Redis

        try:
            self._redis: Any = Redis.from_url(
                self.settings.url, socket_timeout=REQUEST_S, socket_connect_timeout=5, retry=None
            )
        except ValueError:  # Its message quotes a piece of the URL, which may be of the password.
            raise StoreError("redis.url is malformed. Percent-encode its password") from None
        self._connections.push_async_callback(self._redis.aclose)
        await self._redis.ping()

    async def prepare(self) -> None:
        from redis.exceptions import ResponseError

        await self._require_no_eviction()
        if not self._checked:
            self._checked = True
            with contextlib.suppress(ResponseError):  # Hosted servers do not answer this.
                found = await self._redis.config_get("append*")
                if (found.get("appendonly"), found.get("appendfsync")) != ("yes", "always"):
                    log.warning(
                        "Redis confirms writes before they are on disk, so a crash can lose pages. "
                        "Start it with `--appendonly yes --appendfsync always`."
                    )

    async def write(self, items: list[StoreItem]) -> dict[str, str]:
        keys = [self._index, *(self._page(item.key) for item in items)]
        values = (
            value for item in items for value in (item.key, repr(item.time), item.value or b"")
        )
        await self._redis.eval(_WRITE, len(keys), *keys, *values)
        await self._require_no_eviction()  # The policy can change while the server runs.
        return {}

    async def read(self) -> AsyncGenerator[Visit, None]:
        after = b"-"  # SCAN could give a key twice.
        while keys := await self._redis.zrangebylex(self._index, after, b"+", 0, READ_AHEAD):
            after, requests = b"(" + keys[-1], self._redis.pipeline(transaction=False)
            for key in keys:
                requests.hget(self._page(key.decode()), "json")
            for key, value in zip(keys, await requests.execute(), strict=True):
                if value:
                    yield visit_of(value)
                elif await self._is_lost(key):
                    raise StoreError(f"it has lost pages, such as {key.decode()}. Crawl them again")

    def classify(self, error: Exception) -> type[StoreError] | None:
        from redis import exceptions

        match error:
            case exceptions.AuthenticationError():
                return StoreError
            case exceptions.OutOfMemoryError() | exceptions.ReadOnlyError():
                return OutageError
            case exceptions.ResponseError():
                return OutageError if str(error).startswith(_PASSING_STATES) else StoreError
        return OutageError if isinstance(error, exceptions.RedisError) else None

    async def _require_no_eviction(self) -> None:
        """Refuse a server that may evict pages.

        `volatile` policies are safe: pages never expire.
        """
        memory = await self._redis.info("memory")  # Hosted servers answer this, unlike CONFIG.
        policy = memory.get("maxmemory_policy", "")
        if policy.startswith("allkeys") and memory.get("maxmemory") != 0:
            raise StoreError(
                f"its maxmemory-policy is {policy}, so it would drop pages when it is full. "
                "Set that to noeviction"
            )

    async def _is_lost(self, key: bytes) -> bool:
        """Whether the page was evicted: it is still in the index, which a deleted page is not."""
        both = self._redis.pipeline().zscore(self._index, key).exists(self._page(key.decode()))
        score, exists = await both.execute()
        return score is not None and not exists

    @property
    def _index(self) -> str:
        return f"{self.settings.prefix}pages"

    def _page(self, key: str) -> str:
        return f"{self.settings.prefix}page:{key}"
