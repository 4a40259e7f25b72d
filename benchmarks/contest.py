"""The runs that the targets are judged on: fluxcrawl, its peers and an earlier release, in turn."""

import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from benchmarks import features, steps
from benchmarks.crawlers import Colly, Crawler, Fluxcrawl, Peer, Wget, program
from benchmarks.expected import Page, expected_pages
from benchmarks.race import FailedRun, Results, race, run_once
from benchmarks.site import Site
from benchmarks.steps import Cost, Crawled, Step
from benchmarks.workloads import MANUALS, MODERN, Workload

TIMEOUT_S = 600
EARLIER = "fluxcrawl 0.1.0"

SCRAPY = Peer("tuned Scrapy", "tuned_scrapy.py", ["scrapy", "uvloop"])
BARE_LOOP = Peer("a bare aiohttp loop", "bare_loop.py", ["aiohttp", "selectolax", "can_ada"])
TRAFILATURA = Peer(
    "Scrapy with trafilatura",
    "trafilatura_scrapy.py",
    ["scrapy", "trafilatura"],
    feature=features.MAIN_TEXT,
)
# No target names these. They do not all obey <base> or take gzip, so they crawl only the manuals.
MORE_PEERS = [
    Peer("stock Scrapy", "stock_scrapy.py", ["scrapy", "uvloop"]),
    Peer("Crawlee", "parsel_crawlee.py", ["crawlee", "uvloop"]),
    Wget(),
]

PLAIN = Fluxcrawl.with_feature(features.PLAIN, name="fluxcrawl")
ONE_WORKER = Fluxcrawl.with_feature(
    features.PLAIN, "topology.workers=1", name="fluxcrawl with one worker", check_archives=False
)
MARKDOWN_AND_EXTRACTOR = Fluxcrawl.with_feature(
    features.MARKDOWN_AND_EXTRACTOR, name="fluxcrawl, Markdown and an extractor"
)
ALL_FEATURES = Fluxcrawl.with_feature(features.ALL, name="fluxcrawl, all content features")
MAIN_TEXT = Fluxcrawl.with_feature(features.MAIN_TEXT, name="fluxcrawl, main text")


@dataclass(frozen=True)
class Plan:
    runs: int
    colly: Colly | None
    baseline: Path | None  # A checkout of release 0.1.0.
    more_peers: bool

    def crawlers(self, workload: Workload) -> list[Crawler]:
        crawlers: list[Crawler] = [PLAIN, MAIN_TEXT, MARKDOWN_AND_EXTRACTOR, ALL_FEATURES]
        crawlers += [SCRAPY, BARE_LOOP]
        if self.colly:
            crawlers.append(self.colly)
        if self.baseline:
            earlier = {"checkout": self.baseline, "check_archives": False}
            crawlers.append(replace(PLAIN, name=EARLIER, **earlier))
        if workload.name == MANUALS:
            crawlers += [ONE_WORKER, *(MORE_PEERS if self.more_peers else [])]
        return crawlers


@dataclass
class Contest:
    """What was measured on one workload."""

    crawls: Results
    steps: dict[str, tuple[Cost, Cost]] = field(default_factory=dict)  # Ours and 0.1.0's.


def run_contest(workload: Workload, plan: Plan) -> Contest:
    print(workload, file=sys.stderr)
    with workload.serve() as site:
        expected = expected_pages(site)  # This also warms the disk cache.
        crawls = race(site, expected, plan.crawlers(workload), runs=plan.runs, timeout_s=TIMEOUT_S)
        # One run of this takes as long as a round of all the others.
        slowest = race(site, expected, [TRAFILATURA], runs=1, timeout_s=TIMEOUT_S)
        crawls.figures |= slowest.figures
        crawls.failures |= slowest.failures
        contest = Contest(crawls)
        if plan.baseline:
            compared = [steps.INDEX]
            if workload.name == MODERN:
                compared += [steps.RAW, steps.MIRROR]
            try:
                contest.steps = _against_baseline(site, expected, compared, plan)
            except FailedRun as failure:
                crawls.failures["index or export"] = str(failure)
    return contest


def _against_baseline(
    site: Site, expected: Mapping[str, Page], compared: Sequence[Step], plan: Plan
) -> dict[str, tuple[Cost, Cost]]:
    """Each release works on a crawl of its own, made with all content features."""
    with tempfile.TemporaryDirectory(prefix="benchmark-crawls-") as temporary:
        crawls = []
        earlier = Fluxcrawl.with_feature(features.ALL_OF_0_1_0, checkout=plan.baseline)
        for number, crawler in enumerate([ALL_FEATURES, earlier]):
            folder = Path(temporary, str(number))
            run_once(site, crawler, expected, TIMEOUT_S, folder)
            crawls.append(Crawled.just_now(site, expected, program(crawler.checkout), folder))
        costs = {}
        for step in compared:
            # The runs give the same output, and checking it takes as long as they do.
            rounds = [
                [steps.run_step(step, crawl, check=number == 0) for crawl in crawls]
                for number in range(plan.runs)
            ]
            new, old = costs[step.name] = tuple(map(_summary, zip(*rounds, strict=True)))
            print(f"  {step.name}: {new.cpu_s:.1f} CPU s, from {old.cpu_s:.1f}", file=sys.stderr)
    return costs


def _summary(runs: Sequence[Cost]) -> Cost:
    return Cost(median(run.cpu_s for run in runs), max(run.peak_rss_mb for run in runs))
