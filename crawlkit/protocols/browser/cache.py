"""The scripts and styles that a site's pages share. No I/O, and the time is passed in."""

from crawlkit.records import Page
from topology.lru import SizedLruCache

CACHE_BYTES = 32 * 1024 * 1024
ENTRY_BYTES = 1000
LASTS_S = 3600

Key = tuple[str, str]
"""The URL and the Origin header, since a server may tailor its CORS answer to that."""


class ResourceCache:
    def __init__(self, limit_bytes: int = CACHE_BYTES) -> None:
        self._entries = SizedLruCache[Key, tuple[Page, float]](limit_bytes)

    def get(self, key: Key, now: float) -> Page | None:
        response, expires = self._entries.use(key) or (None, now)
        return response if now < expires else None

    def put(self, key: Key, response: Page, now: float) -> None:
        lasting = response.http_status < 400 or response.http_status in (404, 410)
        if not lasting or "no-store" in response.header("cache-control").lower():
            return
        texts = (*key, *(name + value for name, value in response.headers))
        size = ENTRY_BYTES + len(response.content) + sum(map(len, texts))
        self._entries.put(key, (response.replace(gzipped=b""), now + LASTS_S), size)
