"""Remembers the links that the frontier has confirmed, so that repeats need not travel."""

import mmap
from collections.abc import Iterable

from crawlkit.metadata import PRIORITY, REQUISITE, Metadata, number
from topology.settings import Settings, setting

MEMORY_S = 3600


class SeenSettings(Settings):
    enabled: bool = setting(
        "status.updater.use.cache", True, "Drop links that the frontier has recently confirmed."
    )
    size: int = setting(
        "status.updater.cache.size",
        400_000,
        "Links remembered by each updater task, at 16 bytes each, for an hour at most.",
        minimum=2,
        maximum=1 << 30,
    )


def seen_key(url: str, metadata: Metadata) -> str:
    """Return what a link is remembered by.

    A link with a markedly different priority counts as new, since the frontier may raise it. So
    does a requisite that is known only as a page.
    """
    if REQUISITE in metadata:
        return requisite_key(url)
    return f"{url} {number(metadata, PRIORITY) // 10}" if PRIORITY in metadata else url


def requisite_key(url: str) -> str:
    return f"{url} requisite"


class SeenLinks:
    """A table of 64-bit hashes of links, with two entries in each bucket.

    Forgetting a link only costs a question to the frontier. Each entry has the distance at which
    its link was seen, since a shorter path to it counts as new. The table has its full size after a
    few thousand links, so a long crawl's memory does not creep up.
    """

    def __init__(self, settings: SeenSettings) -> None:
        self._settings = settings
        self._places = settings.size // 2
        self._born = 0.0
        self.forget()

    def unseen(
        self, crawl_id: str, links: Iterable[str], now: float, distance: int = 0
    ) -> list[str]:
        # Ageing lets a crawl that was deleted from the frontier be discovered afresh.
        if now > self._born + MEMORY_S:
            self._born = now
            self.forget()
        places, salt = self._places, ~hash(crawl_id)
        young, young_distance, old, old_distance = self._columns
        return [
            link
            for link in links
            if (
                young[at := (mark := hash(link) ^ salt) % places] != mark
                or young_distance[at] > distance
            )
            and (old[at] != mark or old_distance[at] > distance)
        ]

    def add(self, crawl_id: str, link: str, distance: int = 0) -> None:
        if not self._settings.enabled:
            return
        young, young_distance, old, old_distance = self._columns
        mark = hash(link) ^ ~hash(crawl_id)  # Inverted, or equal names would give 0: empty.
        if young[at := mark % self._places] == mark:
            distance = min(distance, young_distance[at])
        else:
            old[at], old_distance[at], young[at] = young[at], young_distance[at], mark
        young_distance[at] = distance

    def forget(self) -> None:
        table = memoryview(mmap.mmap(-1, 32 * self._places)).cast("q")  # Zeros, mapped when used.
        self._columns = table[::4], table[1::4], table[2::4], table[3::4]
