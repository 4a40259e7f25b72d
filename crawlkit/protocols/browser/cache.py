"""The scripts and styles that a site's pages share. No I/O, and the time is passed in."""

from collections import OrderedDict

from crawlkit.records import Page

CACHE_BYTES = 32 * 1024 * 1024
ENTRY_BYTES = 1000
LASTS_S = 3600

Key = tuple[str, str]
"""The URL and the Origin header, since a server may tailor its CORS answer to that."""


class ResourceCache:
    def __init__(self, limit_bytes: int = CACHE_BYTES) -> None:
        self._free_bytes = limit_bytes
        self._entries: OrderedDict[Key, tuple[Page, float, int]] = OrderedDict()

    def get(self, key: Key, now: float) -> Page | None:
        if key not in self._entries:
            return None
        self._entries.move_to_end(key)
        response, expires, _ = self._entries[key]
        return response if now < expires else None

    def put(self, key: Key, response: Page, now: float) -> None:
        lasting = response.http_status < 400 or response.http_status in (404, 410)
        if not lasting or "no-store" in response.header("cache-control").lower():
            return
        if old := self._entries.pop(key, None):
            self._free_bytes += old[2]
        texts = (*key, *(name + value for name, value in response.headers))
        size = ENTRY_BYTES + len(response.content) + sum(map(len, texts))
        self._entries[key] = response.replace(gzipped=b""), now + LASTS_S, size
        self._free_bytes -= size
        while self._free_bytes < 0:
            self._free_bytes += self._entries.popitem(last=False)[1][2]
