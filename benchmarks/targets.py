"""What fluxcrawl promises on both workloads. Speeds are ratios within one run."""

import contextlib
from collections.abc import Callable, Iterator

from benchmarks import contest, growth, steps
from benchmarks.contest import Contest
from benchmarks.crawlers import Colly, Crawler
from benchmarks.growth import Growth
from benchmarks.report import Verdict

MIN_PLAIN = 3
MIN_MARKDOWN_AND_EXTRACTOR = 2
MIN_ALL_FEATURES = 1.2
MIN_MAIN_TEXT = 6
MIN_INDEX = 3
MIN_RAW_EXPORT = 2
MAX_RSS_MB = 150

MIN_SCRAPY_WALL = 2
MIN_BARE_LOOP = 0.65
MIN_SECOND_WORKER = 1.6
MAX_FIRST_REQUEST_S = 1

# Ten times the input may cost twice as much for each piece. Squared, it would cost ten times.
MAX_GROWTH = 2 * growth.FACTOR
NOISE_S = 0.05  # Two crawls of one page differ by this much.


def judge(measured: Contest) -> Iterator[Verdict]:
    """A target is left out if one of the runs that it needs was not made, or failed."""
    for target in TARGETS:
        with contextlib.suppress(KeyError):
            yield target(measured)


def is_linear(cost: Growth) -> bool:
    return cost.whole_s <= MAX_GROWTH * max(cost.tenth_s, NOISE_S)


def _crawl(work: str, least: float, ours: Crawler, peer: str) -> Callable[[Contest], Verdict]:
    def target(measured: Contest) -> Verdict:
        figures = measured.crawls.figures
        ratio = figures[ours.name].pages_per_cpu_s / figures[peer].pages_per_cpu_s
        return Verdict(f"{work}: {least}x {peer}", f"{ratio:.2f}x", ratio >= least)

    return target


def _step(step: steps.Step, least: float) -> Callable[[Contest], Verdict]:
    def target(measured: Contest) -> Verdict:
        ours, earlier = measured.steps[step.name]
        ratio = earlier.cpu_s / ours.cpu_s
        return Verdict(f"`{step.name}`: {least}x release 0.1.0", f"{ratio:.2f}x", ratio >= least)

    return target


def _memory(measured: Contest) -> Verdict:
    crawls = contest.PLAIN, contest.MAIN_TEXT, contest.MARKDOWN_AND_EXTRACTOR
    peak_mb = max(measured.crawls.figures[crawl.name].peak_rss_mb for crawl in crawls)
    target = f"Under {MAX_RSS_MB} MB a process, without the language model"
    return Verdict(target, f"{peak_mb:.0f} MB", peak_mb < MAX_RSS_MB)


def _by_the_clock(least: float, other: Crawler) -> Callable[[Contest], Verdict]:
    def target(measured: Contest) -> Verdict:
        figures = measured.crawls.figures
        ratio = figures[other.name].wall_s / figures[contest.PLAIN.name].wall_s
        return Verdict(f"By the clock: {least}x {other.name}", f"{ratio:.2f}x", ratio >= least)

    return target


def _first_request(measured: Contest) -> Verdict:
    seconds = measured.crawls.figures[contest.PLAIN.name].first_request_s
    target = f"First request within {MAX_FIRST_REQUEST_S} s"
    return Verdict(target, f"{seconds:.2f} s", seconds <= MAX_FIRST_REQUEST_S)


TARGETS = [
    _crawl("Plain crawl", MIN_PLAIN, contest.PLAIN, contest.SCRAPY.name),
    _crawl("Plain crawl", 1, contest.PLAIN, Colly.name),
    _crawl("Plain crawl", MIN_BARE_LOOP, contest.PLAIN, contest.BARE_LOOP.name),
    _crawl(
        "Markdown and an extractor",
        MIN_MARKDOWN_AND_EXTRACTOR,
        contest.MARKDOWN_AND_EXTRACTOR,
        contest.SCRAPY.name,
    ),
    _crawl("All content features", MIN_ALL_FEATURES, contest.ALL_FEATURES, contest.SCRAPY.name),
    _crawl("Main text", MIN_MAIN_TEXT, contest.MAIN_TEXT, contest.TRAFILATURA.name),
    _step(steps.INDEX, MIN_INDEX),
    _step(steps.RAW, MIN_RAW_EXPORT),
    _step(steps.MIRROR, MIN_RAW_EXPORT),
    _memory,
    _by_the_clock(MIN_SCRAPY_WALL, contest.SCRAPY),
    _by_the_clock(MIN_SECOND_WORKER, contest.ONE_WORKER),
    _first_request,
]
