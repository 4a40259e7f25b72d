"""Remembers the links that the frontier has confirmed, so that repeats need not travel."""

from collections.abc import Iterable

from crawlkit.metadata import PRIORITY, Metadata, number
from topology.settings import Settings, setting

GENERATION_S = 1800


class SeenSettings(Settings):
    enabled: bool = setting(
        "status.updater.use.cache", True, "Drop links that the frontier has recently confirmed."
    )
    size: int = setting(
        "status.updater.cache.size",
        400_000,
        "Links remembered by each updater task, at about 70 bytes each, for an hour at most.",
        minimum=2,
    )


def sighting(url: str, metadata: Metadata) -> str:
    """A link with a markedly different priority is news again, since the frontier may raise it."""
    return f"{url} {number(metadata, PRIORITY) // 10}" if PRIORITY in metadata else url


class SeenLinks:
    """Two generations of 64-bit hashes. Forgetting costs only a question to the frontier."""

    def __init__(self, settings: SeenSettings) -> None:
        self._settings = settings
        self._young: set[int] = set()
        self._old: set[int] = set()
        self._born = 0.0

    def unseen(self, crawl_id: str, links: Iterable[str], now: float) -> list[str]:
        # Ageing lets a crawl that was deleted from the frontier be discovered afresh.
        if (age := now - self._born) > GENERATION_S:
            self._old = self._young if age < 2 * GENERATION_S else set()
            self._young, self._born = set(), now
        young, old, salt = self._young, self._old, hash(crawl_id)
        return [it for it in links if (mark := hash(it) + salt) not in young and mark not in old]

    def add(self, crawl_id: str, link: str) -> None:
        if self._settings.enabled:
            if len(self._young) >= self._settings.size // 2:
                self._old, self._young = self._young, set()
            self._young.add(hash(link) + hash(crawl_id))
