"""Race fluxcrawl against StormCrawler in local mode with the Java URLFrontier.

STORMCRAWLER_CLASSPATH must hold stormcrawler-core, stormcrawler-urlfrontier, storm-server and all
that they depend on. Exit 0: the targets are met. 1: one is missed, or a crawler did not do the
whole job. 2: the benchmark cannot run here.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

import psutil

from benchmarks import namespace, race, report, site
from benchmarks.crawlers import Fluxcrawl
from benchmarks.expected import Page, expected_pages
from benchmarks.footprint import sampling
from benchmarks.prerequisites import compile_sources, require_modules, system_program
from benchmarks.report import Verdict
from benchmarks.storm_crawl import JDK, Cost, StormRun, compile_peer, run_stormcrawler

MIN_CPU = 1.5
MAX_MEMORY_SHARE = 1 / 3
MAX_WARM_UP_SHARE = 1 / 5

OURS = Fluxcrawl("fluxcrawl", ["fetcher.server.delay=0", "fetcher.threads.per.queue=8"])


def run_fluxcrawl(served: site.Site, expected: Mapping[str, Page], timeout_s: int) -> Cost:
    def under_the_meter() -> list[psutil.Process]:
        return [
            process
            for child in psutil.Process().children()
            for process in child.children(recursive=True)
        ]

    with sampling(under_the_meter) as footprint:
        figures = race.run_once(served, OURS, expected, timeout_s)
    rss_mb = footprint.peak_rss_mb(until=math.inf)
    return Cost(figures.cpu_s, figures.wall_s, rss_mb, len(served.log.read()))


def summary(runs: Sequence[Cost]) -> Cost:
    return Cost(
        cpu_s=median(run.cpu_s for run in runs),
        wall_s=median(run.wall_s for run in runs),
        rss_mb=median(run.rss_mb for run in runs),
        requests=max(run.requests for run in runs),
    )


def row(name: str, pages: int, cost: Cost) -> list[str]:
    work = [f"{pages:,}", f"{cost.requests:,}", f"{pages / cost.cpu_s:.0f}"]
    return [name, *work, f"{cost.cpu_s:.1f}", f"{cost.wall_s:.1f}", f"{cost.rss_mb:.0f}"]


def print_results(pages: int, our_runs: Sequence[Cost], storm_runs: Sequence[StormRun]) -> bool:
    """Returns whether the targets are met."""
    ours, storm = summary(our_runs), summary([run.cost for run in storm_runs])
    columns = ["Crawler", "Pages", "Requests", "Pages per CPU-second", "CPU s", "Wall s", "RSS MB"]
    rows = [row("fluxcrawl", pages, ours), row("StormCrawler and URLFrontier", pages, storm)]
    print("", report.markdown(columns, rows), sep="\n", end="\n\n")

    frontier_cpu_s = median(run.frontier_cpu_s for run in storm_runs)
    frontier_rss_mb = median(run.frontier_rss_mb for run in storm_runs)
    cpu_share = median(run.warm_up_cpu_s / run.cost.cpu_s for run in storm_runs)
    wall_share = median(run.warm_up_wall_s / run.cost.wall_s for run in storm_runs)
    print(f"Of that, the frontier takes {frontier_cpu_s:.1f} CPU s and {frontier_rss_mb:.0f} MB.")
    print(
        f"Once warm, the two do {pages / storm.cpu_s / (1 - cpu_share):.0f} pages per CPU-second.\n"
    )
    memory_share = ours.rss_mb / storm.rss_mb
    verdicts = [
        Verdict(
            "JVM warm-up under a fifth of its time, else raise --copies",
            f"{cpu_share:.1%} of CPU time, {wall_share:.1%} of wall time",
            max(cpu_share, wall_share) < MAX_WARM_UP_SHARE,
        ),
        report.times(MIN_CPU, "StormCrawler in pages per CPU-second", storm.cpu_s / ours.cpu_s),
        Verdict("a third of its memory", f"{memory_share:.1%}", memory_share <= MAX_MEMORY_SHARE),
    ]
    return report.print_verdicts(verdicts)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stormcrawler", description=__doc__)
    add = parser.add_argument
    add("--copies", type=int, default=90, help="of the three manuals (default: %(default)s)")
    add("--runs", type=int, default=3, help="runs of each crawler (default: %(default)s)")
    arguments = parser.parse_args()
    if arguments.runs < 1 or arguments.copies not in range(2, 101, 2):
        parser.error("--runs must be at least 1, and --copies an even number from 2 to 100")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    require_modules(*OURS.modules)
    namespace.enter()
    ours, storm = [], []
    with tempfile.TemporaryDirectory(prefix="benchmark-classes-") as classes:
        classpath = compile_peer(Path(classes))
        compile_sources()
        with site.serve(copies=arguments.copies) as served:
            expected = expected_pages(served)  # This also warms the disk cache.
            for number in range(1, arguments.runs + 1):
                storm.append(run_stormcrawler(served, expected, classpath))
                ours.append(run_fluxcrawl(served, expected, timeout_s=60 * arguments.copies))
                print(
                    f"  run {number} of {arguments.runs}: StormCrawler {storm[-1].cost.cpu_s:.1f} "
                    f"CPU s, fluxcrawl {ours[-1].cpu_s:.1f} CPU s",
                    file=sys.stderr,
                )

    java = subprocess.check_output([system_program("java", package=JDK), "--version"], text=True)
    print(f"{report.hardware(['fluxcrawl'])}, {java.splitlines()[0]}.")
    print(f"Medians of {arguments.runs} on {len(served.seeds)} hosts. RSS is a sum over processes.")
    return 0 if print_results(len(expected), ours, storm) else 1


if __name__ == "__main__":
    report.run(main)
