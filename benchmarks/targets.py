"""What fluxcrawl promises on the reference work."""

from dataclasses import dataclass

from benchmarks.race import Figures

MIN_SPEED_UP = 2
MAX_RSS_MB = 300
MAX_FIRST_REQUEST_S = 1


@dataclass(frozen=True)
class Verdict:
    target: str
    measured: str
    met: bool


def against_scrapy(ours: Figures, scrapy: Figures) -> list[Verdict]:
    speed_ups = {
        "pages per CPU-second": ours.pages_per_cpu_s / scrapy.pages_per_cpu_s,
        "wall time": scrapy.wall_s / ours.wall_s,
    }
    return [
        Verdict(f"{MIN_SPEED_UP}x tuned Scrapy in {unit}", f"{ratio:.2f}x", ratio >= MIN_SPEED_UP)
        for unit, ratio in speed_ups.items()
    ]


def limits(ours: Figures) -> list[Verdict]:
    return [
        Verdict(
            f"under {MAX_RSS_MB} MB a process",
            f"{ours.peak_rss_mb:.0f} MB",
            ours.peak_rss_mb < MAX_RSS_MB,
        ),
        Verdict(
            f"first request within {MAX_FIRST_REQUEST_S} s",
            f"{ours.first_request_s:.2f} s",
            ours.first_request_s <= MAX_FIRST_REQUEST_S,
        ),
    ]
