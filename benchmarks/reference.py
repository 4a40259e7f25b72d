"""Race fluxcrawl against its peers on the reference work.

Exit 0: every target that was measured is met. 1: one is missed, or a crawler did not do the
whole job. 2: the benchmark cannot run here.
"""

import argparse
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks import chart, namespace, report, site, targets
from benchmarks.crawlers import Crawler, Fluxcrawl, Peer, Wget
from benchmarks.expected import expected_pages
from benchmarks.prerequisites import compile_sources, require_modules
from benchmarks.race import Results, race

OURS = "fluxcrawl"
BASELINE = "tuned-scrapy"
BARE_LOOP = "bare-loop"
ONE_WORKER = "fluxcrawl-1-worker"
# The default is a worker for each core.
TWO_WORKERS = OURS if len(os.sched_getaffinity(0)) == 2 else "fluxcrawl-2-workers"
CHART_LABELS = {
    OURS: OURS,
    BASELINE: "Scrapy, tuned",
    "stock-scrapy": "Scrapy, stock",
    "crawlee": "Crawlee",
    "wget": "wget (extracts no text)",
    BARE_LOOP: "A bare aiohttp loop",
}
COMPARISONS = [
    (OURS, BASELINE, targets.against_scrapy),
    (OURS, BARE_LOOP, targets.against_bare_loop),
    (TWO_WORKERS, ONE_WORKER, targets.against_one_worker),
]


def contestants(extra_settings: Sequence[str] = ()) -> list[Crawler]:
    settings = ["fetcher.server.delay=0", "fetcher.threads.per.queue=8", *extra_settings]
    crawlers: list[Crawler] = [
        Peer("stock-scrapy", "stock_scrapy.py", ["scrapy", "uvloop"]),
        Peer("crawlee", "parsel_crawlee.py", ["crawlee", "uvloop"]),
        Wget(),
        Peer(BASELINE, "tuned_scrapy.py", ["scrapy", "uvloop"]),
        Peer(BARE_LOOP, "bare_loop.py", ["aiohttp", "uvloop", "selectolax", "can_ada"]),
        Fluxcrawl(OURS, settings),
        Fluxcrawl(ONE_WORKER, [*settings, "topology.workers=1"]),
    ]
    if TWO_WORKERS != OURS:
        crawlers.append(Fluxcrawl(TWO_WORKERS, [*settings, "topology.workers=2"]))
    return crawlers


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reference", description=__doc__)
    add = parser.add_argument
    names = [crawler.name for crawler in contestants()]
    add("--only", action="append", choices=names, help="run this crawler; may be repeated")
    add("--targets-only", action="store_true", help="leave out the peers that no target names")
    add("--chart", type=Path, metavar="FILE", help="draw the first layout as SVG")
    add("--layout", choices=list(site.LAYOUTS), help="default: both")
    add("--runs", type=int, default=3, help="runs of each crawler (default: %(default)s)")
    add("--timeout", type=int, default=300, help="seconds a run may take (default: %(default)s)")
    add("-c", dest="settings", action="append", default=[], metavar="KEY=VALUE", help=f"for {OURS}")
    arguments = parser.parse_args()
    if arguments.runs < 1 or arguments.timeout < 1:
        parser.error("--runs and --timeout must be at least 1")
    if arguments.targets_only and not arguments.only:
        arguments.only = [name for ours, peer, _ in COMPARISONS for name in (ours, peer)]
    return arguments


def print_targets(by_layout: Mapping[str, Results]) -> bool:
    """Judge fluxcrawl with its default workers, and say whether it missed nothing."""
    all_met = True
    for layout, results in by_layout.items():
        figures = results.figures
        for ours, peer, judge in COMPARISONS:
            if ours in figures and peer in figures:
                all_met &= report.print_verdicts(judge(figures[ours], figures[peer]), layout)
            else:
                print(f"- not measured, {layout}: {ours} against {peer}")
        if OURS in figures:
            all_met &= report.print_verdicts(targets.limits(figures[OURS]), layout)
    return all_met


def draw(results: Results, file: Path) -> None:
    speeds = {
        CHART_LABELS[name]: figures.pages_per_cpu_s
        for name, figures in results.figures.items()
        if name in CHART_LABELS
    }
    if speeds:
        pages = max(figures.pages for figures in results.figures.values())
        file.write_text(chart.bars(f"Pages per CPU-second, on {pages:,} real pages", speeds, OURS))


def main() -> int:
    arguments = parse_arguments()
    crawlers = [
        crawler
        for crawler in contestants(arguments.settings)
        if not arguments.only or crawler.name in arguments.only
    ]
    modules = sorted({module for crawler in crawlers for module in crawler.modules})
    require_modules(*modules)
    namespace.enter()
    compile_sources()

    by_layout = {}
    for layout in [arguments.layout] if arguments.layout else site.LAYOUTS:
        print(layout, file=sys.stderr)
        with site.serve(layout) as served:
            expected = expected_pages(served)  # This also warms the disk cache.
            by_layout[layout] = race(
                served, expected, crawlers, runs=arguments.runs, timeout_s=arguments.timeout
            )

    print(f"{report.hardware(modules)}.")
    print(f"Runs of each: {arguments.runs}. Times are medians; RSS is the highest of any process.")
    report.print_settings(arguments.settings)
    failures = list(report.failures(by_layout))
    print("", report.table(by_layout), sep="\n", end="\n\n")
    for failure in failures:
        print(failure, end="\n\n")
    if arguments.chart:
        draw(next(iter(by_layout.values())), arguments.chart)
    all_met = print_targets(by_layout)
    return 0 if all_met and not failures else 1


if __name__ == "__main__":
    report.run(main)
