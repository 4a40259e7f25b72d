"""Metrics of the URLs taken from the frontier by depth, in total and within a recent window."""

import collections

from crawlkit.metadata import DEPTH, Metadata, number
from topology.metrics import Counter, Gauge
from topology.settings import Settings, setting

TOTAL = Counter("fluxcrawl_urls_by_depth_total", "URLs taken from the frontier.", "depth")
RECENT = Gauge(
    "fluxcrawl_recent_urls_by_depth", "URLs taken within urlfrontier.depth.window.secs.", "depth"
)
SLOTS = 10


class DepthSettings(Settings):
    deepest: int = setting(
        "urlfrontier.depth.metric.max",
        10,
        "Depths from this one on share a label in the metrics.",
        minimum=1,
        maximum=1000,
    )
    window_s: float = setting(
        "urlfrontier.depth.window.secs", 300.0, "What counts as recent in them.", minimum=1
    )


class DepthCounts:
    def __init__(self, settings: DepthSettings) -> None:
        self._settings = settings
        self._slots: collections.deque[tuple[float, collections.Counter[str]]] = collections.deque()

    def count(self, metadata: Metadata, now: float) -> None:
        depth, deepest = number(metadata, DEPTH, -1), self._settings.deepest
        label = "unknown" if depth < 0 else f"{deepest}+" if depth >= deepest else str(depth)
        if not self._slots or now >= self._slots[-1][0] + self._settings.window_s / SLOTS:
            self._slots.append((now, collections.Counter()))
        self._slots[-1][1][label] += 1
        TOTAL.inc(label)
        RECENT.inc(label)

    def age(self, now: float) -> None:
        while self._slots and self._slots[0][0] + self._settings.window_s <= now:
            for label, count in self._slots.popleft()[1].items():
                RECENT.inc(label, by=-count)
