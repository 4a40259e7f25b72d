"""Caches that drop their least recently used entries, so that memory stays bounded.

They are for state that is stored and changed by key. To cache a function's results, use
`functools.lru_cache`.
"""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class LruCache(OrderedDict[K, V]):
    """A dictionary of at most `limit` entries.

    Add entries with `put`. Only `put` and `use` count as using one, so `get` and `in` cost what
    they do for any dictionary.
    """

    def __init__(self, limit: int, on_evict: Callable[[K], object] | None = None) -> None:
        super().__init__()
        self._limit = limit
        self._on_evict = on_evict

    def put(self, key: K, value: V) -> V:
        """Store `value` as the most recently used entry, and return it."""
        self[key] = value
        self.move_to_end(key)
        if len(self) > self._limit:
            evicted, _ = self.popitem(last=False)
            if self._on_evict:
                self._on_evict(evicted)
        return value

    def use(self, key: K) -> V | None:
        """Like `get`, but the entry becomes the most recently used."""
        if key not in self:
            return None
        self.move_to_end(key)
        return self[key]


class SizedLruCache(Generic[K, V]):
    """Like `LruCache`, for entries that differ widely in size. It limits their total bytes."""

    def __init__(self, limit_bytes: int) -> None:
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._free_bytes = limit_bytes

    def __len__(self) -> int:
        return len(self._entries)

    def put(self, key: K, value: V, size: int) -> None:
        """Store `value`. One that is larger than the limit empties the cache, and is not kept."""
        self.pop(key)
        self._entries[key] = value, size
        self._free_bytes -= size
        while self._free_bytes < 0:
            self._free_bytes += self._entries.popitem(last=False)[1][1]

    def use(self, key: K) -> V | None:
        if (entry := self._entries.get(key)) is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def pop(self, key: K) -> V | None:
        value, size = self._entries.pop(key, (None, 0))
        self._free_bytes += size
        return value
