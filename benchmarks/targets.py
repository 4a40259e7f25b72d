"""What fluxcrawl promises on the reference work."""

from benchmarks.race import Figures
from benchmarks.report import Verdict

MIN_SCRAPY_CPU = 3.5
MIN_SCRAPY_WALL = 2
MIN_BARE_LOOP_SHARE = 0.65
MIN_SECOND_WORKER = 1.6
MAX_RSS_MB = 300
MAX_FIRST_REQUEST_S = 1


def against_scrapy(ours: Figures, scrapy: Figures) -> list[Verdict]:
    by_cpu, by_wall = ours.pages_per_cpu_s / scrapy.pages_per_cpu_s, scrapy.wall_s / ours.wall_s
    return [
        times(MIN_SCRAPY_CPU, "tuned Scrapy in pages per CPU-second", by_cpu),
        times(MIN_SCRAPY_WALL, "tuned Scrapy in wall time", by_wall),
    ]


def against_bare_loop(ours: Figures, loop: Figures) -> list[Verdict]:
    share = ours.pages_per_cpu_s / loop.pages_per_cpu_s
    target = f"{MIN_BARE_LOOP_SHARE:.0%} of the bare loop in pages per CPU-second"
    return [Verdict(target, f"{share:.1%}", share >= MIN_BARE_LOOP_SHARE)]


def against_one_worker(two: Figures, one: Figures) -> list[Verdict]:
    return [times(MIN_SECOND_WORKER, "one worker in wall time, with two", one.wall_s / two.wall_s)]


def times(least: float, what: str, ratio: float) -> Verdict:
    return Verdict(f"{least}x {what}", f"{ratio:.2f}x", ratio >= least)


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
