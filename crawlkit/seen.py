"""Remembers the links that the frontier has confirmed, so that repeats need not travel."""

import mmap
from collections.abc import Iterable

from crawlkit.metadata import PRIORITY, Metadata, number
from topology.settings import Settings, setting

MEMORY_S = 3600


class SeenSettings(Settings):
    enabled: bool = setting(
        "status.updater.use.cache", True, "Drop links that the frontier has recently confirmed."
    )
    size: int = setting(
        "status.updater.cache.size",
        400_000,
        "Links remembered by each updater task, at 8 bytes each, for an hour at most.",
        minimum=2,
        maximum=1 << 30,
    )


def sighting(url: str, metadata: Metadata) -> str:
    """A link with a markedly different priority is news again, since the frontier may raise it."""
    return f"{url} {number(metadata, PRIORITY) // 10}" if PRIORITY in metadata else url


class SeenLinks:
    """A table of 64-bit hashes, two to a place. Forgetting costs only a question to the frontier.

    It has its full size after a few thousand links, so a long crawl's memory does not creep up.
    """

    def __init__(self, settings: SeenSettings) -> None:
        self._settings = settings
        self._places = settings.size // 2
        self._forget(0.0)

    def unseen(self, crawl_id: str, links: Iterable[str], now: float) -> list[str]:
        # Ageing lets a crawl that was deleted from the frontier be discovered afresh.
        if now > self._born + MEMORY_S:
            self._forget(now)
        young, old, places, salt = self._young, self._old, self._places, ~hash(crawl_id)
        return [
            it
            for it in links
            if young[at := (mark := hash(it) ^ salt) % places] != mark and old[at] != mark
        ]

    def add(self, crawl_id: str, link: str) -> None:
        if self._settings.enabled:
            mark = hash(link) ^ ~hash(crawl_id)  # Inverted, or equal names would give 0: empty.
            if self._young[at := mark % self._places] != mark:
                self._old[at], self._young[at] = self._young[at], mark

    def _forget(self, now: float) -> None:
        table = memoryview(mmap.mmap(-1, 16 * self._places)).cast("q")  # Zeros, mapped when used.
        self._young, self._old, self._born = table[::2], table[1::2], now
